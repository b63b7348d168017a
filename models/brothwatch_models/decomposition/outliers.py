"""The outlier map of a robust fit, and which rows its limits may rest on."""

from collections.abc import Sequence

import numpy as np

from brothwatch_models.arrays import BoolArray, FloatArray, IntArray
from brothwatch_models.decomposition.parts import OutlierMap
from brothwatch_models.decomposition.robust import few_rows_cutoff, orthogonal_cutoff, score_cutoff

# Rows between the map's cut-offs and these are the normal tail, which the limits must allow for.
_GROSS = 1 - 1e-4
_STAGES = 10
_AS_USUAL = 2.0


def outlier_map(
    scores: FloatArray, outside: FloatArray, variances: FloatArray, batches: Sequence[IntArray]
) -> tuple[OutlierMap, BoolArray]:
    """The map, and the rows that are no gross outliers. `outside` has the orthogonal distances."""
    within = np.sqrt((scores**2 / variances).sum(axis=1))
    count, rounded = len(variances), outside.clip(1e-6 * float(np.sqrt(variances.sum())))
    found = OutlierMap(
        score_distance=within,
        orthogonal_distance=outside,
        score_cutoff=score_cutoff(count),
        orthogonal_cutoff=orthogonal_cutoff(rounded),
    )
    normal = (within <= _allowed(within, few_rows_cutoff(count, len(scores), _GROSS), batches)) & (
        outside <= _allowed(outside, orthogonal_cutoff(rounded, _GROSS), batches)
    )
    return found, normal | (normal.sum() <= count + 2)


def _allowed(distances: FloatArray, cutoff: float, batches: Sequence[IntArray]) -> FloatArray:
    """The cut-off, raised where most batches pass it: that is a stage of the process, no fault."""
    allowed = np.full(len(distances), cutoff)
    stages = [np.array_split(own, _STAGES) for own in batches if len(own) >= _STAGES]
    if len(stages) > 1:
        levels = np.array([[np.median(distances[rows]) for rows in own] for own in stages])
        padded = np.pad(levels, ((0, 0), (1, 1)))
        nearby = np.max([padded[:, :-2], levels, padded[:, 2:]], axis=0)
        usual = _AS_USUAL * np.quantile(nearby, 0.5, axis=0, method="lower")
        for own in stages:
            for rows, level in zip(own, usual, strict=True):
                allowed[rows] = max(cutoff, level)
    return allowed

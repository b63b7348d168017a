"""The rows of a table that can be decomposed, preprocessed and split into folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np

from brothwatch_models.arrays import BoolArray, FloatArray, IntArray
from brothwatch_models.axis import Axis
from brothwatch_models.batch_reader import NO_BATCH, BatchReader
from brothwatch_models.calibration.table import Table
from brothwatch_models.calibration.training import TrainingSet
from brothwatch_models.decomposition.methods import ADDITIVE, Method
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import AnyStep, Chain, MaskScatter, missing_points
from brothwatch_models.reader import NO_SIGNAL
from brothwatch_models.recipe import Recipe, default_recipe
from brothwatch_models.regression import assign_folds

FEWEST_ROWS = 4

_FOLDS = 5
_RUNS = 10
_FEWEST_IN_RUNS = 20
_SHORTEST_SPECTRUM = 50
_MOST_MISSING = 0.5
_POINT_BY_POINT = ("dark", "mask_scatter", "drop_pairs", "missing_pairs", "regions")


def steps_of(recipe: Recipe) -> tuple[AnyStep, ...] | None:
    """All that a decomposition takes from a recipe, so that it can share a calibration's."""
    if recipe.steps is None and any(own.steps is not None for own in recipe.targets.values()):
        raise InputError(
            "the recipe has steps only for its targets, and a decomposition has none: give "
            "[[steps]] at the top"
        )
    return recipe.steps


def steps_for(method: Method, axis: Axis, steps: Sequence[AnyStep] | None) -> tuple[AnyStep, ...]:
    """Those given, or the default."""
    if steps is None and axis.kind == "pairs":
        return (MaskScatter(),)
    if steps is None:
        plain = method.kind in ADDITIVE or (axis.kind == "line" and len(axis) < _SHORTEST_SPECTRUM)
        return () if plain else default_recipe(axis).steps or ()
    return method.after(steps, axis)


class Training:
    """The readable rows. A bad one is left out with a note, as none has a reference to lose.

    Attributes
    ----------
    rows : ndarray of int
        Their positions in the table.
    x : ndarray of shape (len(rows), n_points)
        With `holes`, NaN where a row lacks a value that others have.
    batches : list of ndarrays of int
        Each batch's positions in `rows`, in time order.
    """

    def __init__(self, table: Table, steps: Sequence[AnyStep], holes: bool) -> None:
        left_out = missing_points(steps, table.spectra)
        if len(left_out) == len(table.axis):
            raise InputError("the spectra hold no values: check the table")
        outline = Chain.outline(table.axis, steps, left_out)
        missing = np.zeros(table.spectra.shape, dtype=np.bool_)
        if holes and all(step.kind in _POINT_BY_POINT for step in steps):
            table, missing = _patched(table, outline.reads)
        faults = _faults(table, outline)
        self.rows = np.flatnonzero([fault is None for fault in faults])
        self.notes = _notes(table.ids, faults)
        if len(self.rows) < FEWEST_ROWS:
            why = f" ({self.notes[0]})" if self.notes else ""
            raise InputError(
                f"{len(self.rows)} spectra can be read{why}: a decomposition needs {FEWEST_ROWS}"
            )
        self._set = TrainingSet(table, self.rows, steps, "the decomposition")
        self.chain, self.spreads, self.learns = self._set.chain, self._set.spreads, self._set.learns
        self.x = self._set.x
        self.x[missing[self.rows][:, self.chain.layout.indices]] = np.nan

        places = dict(zip(self.rows.tolist(), range(len(self.rows)), strict=True))
        ordered = ([places[row] for row in own if row in places] for own in table.batches or ())
        self.batches = [np.array(own, dtype=np.intp) for own in ordered if own]
        self.groups = np.arange(len(self.rows))
        self.grouping: Literal["batch", "runs of rows", "row"] = "row"
        if len(self.batches) > 1:
            self.grouping, self.groups = "batch", self.groups + len(self.batches)
            for number, own in enumerate(self.batches):
                self.groups[own] = number
        elif self.batches and len(self.batches[0]) == len(self.rows):
            self.grouping = "runs of rows"
            self.groups[self.batches[0]] = np.arange(len(self.rows)) * _RUNS // len(self.rows)
        elif not self.batches and (runs := _runs_of_like_rows(self.x)) is not None:
            self.grouping, self.groups = "runs of rows", runs
        self.folds = assign_folds(self.groups, _FOLDS)
        self.fewest_rows = len(self.rows) - int(np.bincount(self.folds).max())
        if self.fewest_rows < FEWEST_ROWS - 1:
            raise InputError(
                f"only {self.fewest_rows} spectra lie outside the largest batch, so it cannot be "
                "held out: add spectra to the others, or leave them out"
            )

    def without(self, outside: BoolArray) -> FloatArray:
        """`x`, from steps that learned nothing from the rows marked `outside`."""
        return self._set.without(outside) if self.learns else self.x


def _runs_of_like_rows(x: FloatArray) -> IntArray | None:
    """Each row's run, if neighbours are alike, as are repeats of a sample or steps in time.

    Held out beside its repeats a row would seem familiar, and the limits would be too tight.
    """
    if (count := len(x)) < _FEWEST_IN_RUNS:
        return None
    steps = np.nansum(np.diff(x, axis=0) ** 2, axis=1)
    # Von Neumann's ratio: 1 for rows in no order, with an SD of 1 / √count at most.
    ratio = steps.mean() / (2 * np.nansum((x - np.nanmean(x, axis=0)) ** 2) / (count - 1) or 1)
    if ratio > min(0.75, 1 - 2 / np.sqrt(count)):
        return None
    # A run ends at the largest step nearby, which falls between two samples.
    edges = ((np.arange(_RUNS) + 0.5) * (count - 1) / _RUNS).round().astype(np.intp)
    ends = [start + steps[start:stop].argmax() for start, stop in pairwise(edges)]
    return np.searchsorted(ends, np.arange(count))


def _patched(table: Table, reads: BoolArray) -> tuple[Table, BoolArray]:
    """With stand-ins for missing values, so that the rest of their rows can be screened."""
    missing = np.isnan(table.spectra) & reads
    missing &= missing.sum(axis=1, keepdims=True) <= _MOST_MISSING * reads.sum()
    if not missing.any():
        return table, missing
    return replace(table, spectra=np.where(missing, table.mean_spectrum(), table.spectra)), missing


@np.errstate(all="ignore")
def _faults(table: Table, chain: Chain) -> list[str | None]:
    if chain.needs_dark and table.dark is None:
        raise InputError("the recipe has a dark step, but there are no dark readings: remove it")
    if chain.looking_back and table.batches is None:
        raise InputError(
            f"the {chain.looking_back[0].kind} step starts anew in each batch, but the spectra "
            "have no batches: give the batch of each, or remove the step"
        )
    reader, faults = BatchReader(chain, table.axis), []
    inside = {row for batch in table.batches or () for row in batch}
    for row, spectrum in enumerate(table.spectra):
        dark = table.dark_of(row)
        fault = reader.fault(spectrum, dark) or (NO_SIGNAL * reader.is_noise(spectrum, dark))
        faults.append(NO_BATCH if chain.looking_back and row not in inside else fault or None)
    if not chain.looking_back and faults.count(NO_SIGNAL) > faults.count(None):
        # A weak region is all but noise by right, and then in most spectra.
        return [None if fault == NO_SIGNAL else fault for fault in faults]
    return faults


def _notes(ids: Sequence[str], faults: Sequence[str | None]) -> list[str]:
    found = Counter(filter(None, faults))
    if not found:
        return []
    cause = found.most_common(1)[0][0]
    example = f"such as row {ids[faults.index(cause)]}: {cause}"
    return [f"{found.total()} of the {len(ids)} spectra are bad and left out, {example}"]

"""The deviation alarm's limit, from what models of the others made of each reference batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from brothwatch_models.arrays import BoolArray, FloatArray, IntArray
from brothwatch_models.trajectory.profile import Profile, loosened, unusualness

# References that hardly differ must not give a limit that rounding could cross.
LOWEST_LIMIT = 3.0
# Times what is usual: a batch, or an input, that goes farther out is unlike the others.
MISFIT = 2.0

# Of the grid: the longest wait for an alarm.
_LONGEST_RUN = 0.02
# A longer wait, or leeway, is worth it only where the limit would be this many times as high.
_BLINDED = 1.5
# A second limit is a second chance of a false alarm, so it stands this far above the references.
_MARGIN = 1.25
_SILENCED = 1e100


def limit_rank(batches: int, rate: float) -> int:
    """The rank, from the lowest, of the reference maximum that serves as the limit."""
    return min(batches, math.ceil((1 - rate) * (batches + 1) - 1e-9))


def promised_rate(batches: int, rate: float, *, leeway: bool) -> float:
    """The chance that a new batch, drawn like the references, lies above that rank.

    With leeway it may also be the highest in the inputs that have none.
    """
    return 1 - (limit_rank(batches, rate) - leeway) / (batches + 1)


class Trial:
    """One batch as a profile sees it, from which its deviation follows for any leeway.

    Parameters
    ----------
    judged : ndarray of bool, shape (points,)
    z : ndarray of shape (judged points, 2, inputs)
        Of each input's last two measurements.
    segments : ndarray of int, shape (judged points,)
        Which of the profile's correlations hold.

    Attributes
    ----------
    runs : list of int
        The numbers of points in a row to try: two, and on a fine grid also more.
    """

    def __init__(
        self, judged: BoolArray, z: FloatArray, segments: IntArray, profile: Profile
    ) -> None:
        self._judged, self._z, self._segments = np.flatnonzero(judged), z, segments
        self._points, self._correlations = len(judged), profile.correlations
        self.runs = [2, *(run for run in (4, 8, 16) if run <= _LONGEST_RUN * len(judged))]
        self.no_leeway = np.ones(z.shape[-1])
        self._known: dict[bytes, FloatArray] = {}

    def values(self, leeway: FloatArray) -> FloatArray:
        """Shape (runs, points): the monitor's value, or zero where it has none."""
        if (key := leeway.tobytes()) not in self._known:
            precisions = np.asarray(np.linalg.inv(loosened(self._correlations, leeway)), np.float64)
            both = unusualness(self._z / leeway, precisions[self._segments]).min(axis=1)
            self._known[key] = np.array([self._sustained(both, run) for run in self.runs])
        return self._known[key]

    @cached_property
    def reaches(self) -> FloatArray:
        """Shape (runs, inputs): the farthest that each input alone stayed out, in SD."""
        lowest, reaches = np.nan_to_num(np.abs(self._z).min(axis=1)), []
        covered = 2
        for run in self.runs:
            for _ in range(run - covered):
                lowest = np.minimum(lowest[1:], lowest[:-1])
            covered = run
            reaches.append(lowest.max(axis=0, initial=0))
        return np.array(reaches)

    def culprit(self, point: int, leeway: FloatArray) -> int:
        """The input that lay farthest out at a grid point."""
        at = self._z[self._judged == point, 0]
        return int(np.nan_to_num(np.abs(at) / leeway).argmax()) if len(at) else 0

    def _sustained(self, values: FloatArray, run: int) -> FloatArray:
        """The lowest of the last `run` judged points, from values that each cover two."""
        known, lowest = ~np.isnan(values), np.zeros(self._points)
        if known.sum() >= run - 1:
            windows = sliding_window_view(values[known], run - 1)
            lowest[self._judged[known][run - 2 :]] = windows.min(axis=1)
        return lowest


@dataclass(frozen=True, eq=False)
class Limit:
    """`run` is a position in the trials' `runs`. Each input's SD is multiplied by its `leeway`."""

    run: int
    value: float
    leeway: FloatArray

    @property
    def has_leeway(self) -> bool:
        return bool((self.leeway > 1).any())

    def values(self, trial: Trial) -> FloatArray:
        return np.asarray(trial.values(self.leeway)[self.run])


def choose_limit(trials: Sequence[Trial], rate: float) -> Limit:
    """One limit for all inputs, from held-out batches.

    A dosing pump's brief pulses can lie hundreds of SD out in a good batch, and a limit above
    them is blind. So a longer run is asked for, but only where it lowers the limit a great deal.
    An input that stays far out for longer gets leeway, and the limit comes from the others.
    """
    rank = limit_rank(len(trials), rate)

    def maxima(leeway: FloatArray) -> FloatArray:
        return np.sort([trial.values(leeway).max(axis=1) for trial in trials], axis=0)

    def limits(leeway: FloatArray) -> FloatArray:
        return np.asarray(maxima(leeway)[rank - 1].clip(LOWEST_LIMIT))

    ones = trials[0].no_leeway
    by_run = limits(ones)
    run = int(np.argmax(by_run <= _BLINDED * by_run[-1]))
    plain = Limit(run, by_run.item(run), ones)

    reaches = np.max([trial.reaches[run] for trial in trials], axis=0)
    usual = min(np.median(maxima(ones)[:, run]), np.quantile(reaches, 0.5, method="lower"))
    far = MISFIT * max(float(usual), LOWEST_LIMIT)
    if plain.value <= far or not (wild := reaches > far).any():
        return plain
    common = _MARGIN * max(maxima(np.where(wild, _SILENCED, 1.0)).item(-1, run), LOWEST_LIMIT)
    if plain.value <= _BLINDED * common:
        return plain
    # Wild inputs share one chance. Their tails are taken to fall no faster than 1 / z, so each
    # stands off by their number, but none beyond the limit that it would have without leeway.
    own = np.minimum(max(int(wild.sum()), _MARGIN) * reaches, plain.value)
    leeway = np.where(wild, own / common, 1.0).clip(1)
    return Limit(run, max(common, limits(leeway).item(run)), leeway)

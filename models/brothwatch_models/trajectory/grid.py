"""The time grid, and batches laid on it as a monitor would have met them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brothwatch_models.arrays import BoolArray, FloatArray, IntArray
from brothwatch_models.errors import InputError
from brothwatch_models.trajectory.records import BatchData

FEWEST_BATCHES = 3
MOST_GRID_POINTS = 1200

# In steps of the grid. Times this near are the same, written with other rounding.
_SAME_TIME = 1e-3
# With this share of the rows at times that most batches have, those times are the grid.
_ON_SCHEDULE = 0.9
# In an input's longer intervals: one lost measurement is bridged, and two are not.
_AGE_IN_INTERVALS = 2.5


def tolerance(grid: FloatArray) -> float:
    """How far apart two times may be and still be the same."""
    steps = np.diff(grid)
    return float(min(_SAME_TIME * np.median(steps), steps.min() / 4))


def intervals(batches: Sequence[BatchData]) -> tuple[FloatArray, FloatArray]:
    """Each input's usual interval, and its default maximum age.

    An input that is measured once in a batch stands for all of it.
    """
    longest = max(float(batch.times[-1] - batch.times[0]) for batch in batches)
    usual, longer = np.full((2, batches[0].values.shape[1]), longest)
    for k in range(len(usual)):
        gaps = np.concatenate([np.diff(b.times[~np.isnan(b.values[:, k])]) for b in batches])
        if len(gaps := gaps[gaps > 1e-9 * longest]):
            usual[k], longer[k] = np.quantile(gaps, [0.5, 0.9])
    return usual, _AGE_IN_INTERVALS * longer


def choose_grid(batches: Sequence[BatchData], step: float) -> FloatArray:
    """The times that the batches share, or else one every `step`, while three batches run."""
    start = sorted(float(batch.times[0]) for batch in batches)[FEWEST_BATCHES - 1]
    end = sorted(float(batch.times[-1]) for batch in batches)[-FEWEST_BATCHES]
    if not end > start:
        raise InputError(
            f"no {FEWEST_BATCHES} batches run over the same stretch of time: count each batch's "
            "times from its own start, and give it two times or more"
        )
    near = _SAME_TIME * step
    times = np.sort(np.concatenate([np.unique(batch.times) for batch in batches]))
    times = times[(times >= start - near) & (times <= end + near)]
    firsts = np.flatnonzero(np.diff(times, prepend=-np.inf) > near)
    sizes = np.diff(firsts, append=len(times))
    running = sum((b.times[0] - near <= times[firsts]) & (times[firsts] <= b.times[-1] + near)
                  for b in batches)  # fmt: skip
    shared = sizes >= np.maximum(FEWEST_BATCHES, np.asarray(running) / 2)
    if shared.sum() > 1 and sizes[shared].sum() >= _ON_SCHEDULE * len(times):
        grid = times[(firsts + sizes // 2)[shared]]
        stride = -(-(len(grid) - 1) // (MOST_GRID_POINTS - 1))
        return np.append(grid[:-1:stride], grid[-1])
    count = min(max(round((end - start) / step), 1) + 1, MOST_GRID_POINTS)
    return np.linspace(start, end, count)


def interpolate(positions: FloatArray, grid: FloatArray, table: FloatArray) -> FloatArray:
    """The rows of `table` at some positions on `grid`. Beyond its ends, the end rows."""
    place = np.interp(positions, grid, np.arange(len(grid)))
    below, above = np.floor(place).astype(np.intp), np.ceil(place).astype(np.intp)
    return np.asarray(table[below] + (place - below)[:, None] * (table[above] - table[below]))


@dataclass(frozen=True)
class Sampling:
    """Which measurement of one batch stands at each grid point. All have shape (points, inputs).

    Attributes
    ----------
    rows : ndarray of int
        The newest row at or before the point; -1 if it is over-age or the batch has ended.
    fresh : ndarray of bool
        Whether that row came after the point before.
    now, before : ndarray of int
        The points at which this measurement and the one before it were fresh, or -1.
    """

    rows: IntArray
    fresh: BoolArray
    now: IntArray
    before: IntArray

    @classmethod
    def of(cls, batch: BatchData, grid: FloatArray, max_age: FloatArray) -> "Sampling":
        near, times = tolerance(grid), batch.times
        known = np.where(np.isnan(batch.values), -1, np.arange(len(times))[:, None])
        newest = np.vstack([np.full(len(max_age), -1), np.maximum.accumulate(known)])
        rows = newest[np.searchsorted(times, grid + near, side="right")]
        standing = (rows >= 0) & (grid[:, None] - times[rows] <= max_age + near)
        standing &= (grid <= times[-1] + near)[:, None]
        fresh = standing & (times[rows] > np.append(-np.inf, grid[:-1] + near)[:, None])
        now = np.maximum.accumulate(np.where(fresh, np.arange(len(grid))[:, None], -1))
        before = np.where(now > 0, np.take_along_axis(now, (now - 1).clip(0), axis=0), -1)
        now, before, rows = (np.where(standing, each, -1) for each in (now, before, rows))
        return cls(rows, fresh, now, before)


def average_path(batches: Sequence[BatchData], grid: FloatArray) -> FloatArray:
    """Shape (points, inputs): the mean of the batches, each interpolated between its own rows."""
    near = tolerance(grid)
    sums, counts = np.zeros((2, len(grid), batches[0].values.shape[1]))
    for batch in batches:
        known = ~np.isnan(batch.values)
        together = known.all()
        for columns in [slice(None)] if together else [slice(k, k + 1) for k in range(len(sums.T))]:
            rows = known[:, columns][:, 0]
            if len(times := batch.times[rows]):
                inside = (grid >= times[0] - near) & (grid <= times[-1] + near)
                inside[np.abs(grid - times[0]).argmin()] |= not inside.any()
                values = batch.values[:, columns][rows]
                sums[inside, columns] += interpolate(grid[inside], times, values)
                counts[inside, columns] += 1
    return fill_gaps(sums / np.where(counts > 0, counts, np.nan), grid)


def fill_gaps(table: FloatArray, grid: FloatArray) -> FloatArray:
    """Replace each NaN from its column's neighbours, or by zero where it has none."""
    for column in table.T:
        if (gaps := np.isnan(column)).any():
            column[gaps] = 0 if gaps.all() else np.interp(grid[gaps], grid[~gaps], column[~gaps])
    return table


def lay(batch: BatchData, sampling: Sampling, grid: FloatArray, path: FloatArray) -> FloatArray:
    """Shape (points, inputs), NaN where missing.

    What is held from a measurement to a grid point is its distance from `path`. A raw value would
    fall behind a batch that is on its way.
    """
    distances = batch.values - interpolate(batch.times, grid, path)
    return np.where(
        sampling.rows >= 0, path + np.take_along_axis(distances, sampling.rows, 0), np.nan
    )

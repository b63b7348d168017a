"""A batch's inputs at one moment, set against the average batch."""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from brothwatch_models.arrays import FloatArray
from brothwatch_models.trajectory.grid import tolerance
from brothwatch_models.trajectory.parts import Parts
from brothwatch_models.trajectory.profile import complete

# Aligned on maturity, a slow batch is followed for this many times the references' duration.
_OVERTIME = 1.5


class Lookup:
    """A table along a grid, read between its rows. Beyond its ends stand the end rows."""

    def __init__(self, grid: FloatArray, table: FloatArray, near: float = 0.0) -> None:
        self._grid, self._near = grid.tolist(), near
        self._rows = list(table)
        self._slopes = list(np.diff(table, axis=0) / np.diff(grid)[:, None])

    def __call__(self, position: float) -> tuple[int, FloatArray]:
        """The point at or before a position, and the row there, which must not be changed."""
        at = bisect_right(self._grid, position + self._near) - 1
        if at < 0:
            return 0, self._rows[0]
        beyond = position - self._grid[at]
        if beyond <= self._near or at == len(self._slopes):
            return at, self._rows[at]
        return at, self._rows[at] + beyond * self._slopes[at]


@dataclass(slots=True, eq=False)
class Comparison:
    """Arrays have an entry for each input, and lists one for each component.

    Attributes
    ----------
    position : float
        On the profile: the batch time, or the maturity.
    observed, carried : ndarray
        The held measurements; and the same carried along the average batch to `time`, with the
        missing ones filled in.
    expected, sd, z : ndarray
        `expected` is the average batch at the time of each measurement. `z` is NaN for an input
        that is missing, and `sd` too for one that is not watched.
    away : ndarray
        `observed` less `expected`, where `z` is a number.
    missing : list of int
        The watched inputs that have no value.
    whole, judged : bool
        Whether every `z` is a number, and whether enough of them are.
    """

    time: float
    position: float
    observed: FloatArray
    carried: FloatArray
    expected: FloatArray
    sd: FloatArray
    z: FloatArray
    away: FloatArray
    precision: FloatArray
    missing: list[int]
    whole: bool
    judged: bool
    scores: list[float]
    score_means: list[float]
    score_sds: list[float]
    maturity: float
    usual_maturity: float
    squared_residual: float


class Comparer:
    """All that can be computed before a batch starts. Monitors share one.

    Attributes
    ----------
    points : list of float
        The times at which the deviation is judged.
    near : float
        Times no farther apart are the same.
    """

    def __init__(self, parts: Parts) -> None:
        latent, profile, grid = parts.latent, parts.profile, parts.grid
        self.inputs, self.components = profile.mean.shape[1], latent.components
        self.near, self.end = tolerance(grid), float(grid[-1])
        self.points: list[float] = grid.tolist()
        self._on_time, self._spectral = parts.align == "time", parts.spectral is not None
        if not self._on_time:
            duration = grid[-1] - grid[0]
            step = duration / (len(grid) - 1)
            self.points += (grid[-1] + np.arange(step, (_OVERTIME - 1) * duration, step)).tolist()
        self.max_age = np.resize(parts.max_age, self.inputs) + self.near

        # One product gives the scores, the maturity and the residuals.
        count = len(latent.centre)
        self.weights = np.zeros((self.components, self.inputs))
        self.weights[:, :count] = latent.weights
        scaling = np.eye(count, self.inputs) / latent.scale[:, None]
        to_maturity = latent.time_loadings @ self.weights
        self._linear = np.vstack(
            [self.weights, to_maturity, scaling - latent.loadings.T @ self.weights]
        )
        self._centre = np.append(latent.centre, np.zeros(self.inputs - count))
        self._to_maturity, self._time_mean = to_maturity, latent.time_mean

        columns = [profile.mean, profile.watched_sd, latent.scores(profile.mean), parts.score_sd]
        usual = latent.maturity(profile.mean if self._on_time else parts.path)[:, None]
        timed = [parts.path, *columns, usual] if self._on_time else [parts.path, usual]
        self.by_time = Lookup(grid, np.hstack(timed), self.near)
        if not self._on_time:  # the same columns, of which the first and the last go unread
            columns = [profile.mean, *columns, profile.grid[:, None]]
            self._by_maturity = Lookup(profile.grid, np.hstack(columns))
        self._precisions, self._segment_length = list(profile.precisions), profile.segment_length

    def compare(
        self,
        time: float,
        observed: FloatArray,
        distances: FloatArray,
        timed: tuple[int, FloatArray] | None = None,
    ) -> Comparison:
        """Compare held `distances` from the path, NaN where missing. `timed` is `by_time(time)`."""
        inputs, components = self.inputs, self.components
        at, row = timed or self.by_time(time)
        path, usual_maturity, position = row[:inputs], row.item(-1), time
        x = path + distances
        if not self._on_time:
            filled = np.where(np.isnan(x), path, x)
            position = float(self._to_maturity.dot(filled - self._centre)) + self._time_mean
            at, row = self._by_maturity(position)
        mean, sd = row[inputs : 2 * inputs], row[2 * inputs : 3 * inputs]
        tail = row[3 * inputs :].tolist()
        score_means, score_sds = tail[:components], tail[components:-1]
        precision = self._precisions[at // self._segment_length]
        away = x - mean
        z, expected = away / sd, observed - away
        whole = judged = z.dot(z) < math.inf
        missing: list[int] = []
        if not whole:
            absent, watched = np.isnan(z), ~np.isnan(sd)
            missing = np.flatnonzero(absent & watched).tolist()
            judged = not absent.all() and 2 * len(missing) <= watched.sum()
            expected = np.where(absent, mean, expected)
            x = mean + np.where(watched, complete(z, precision) * sd, 0.0)
            if missing:  # what is filled in is not known, and must not take a score outside
                reach = self.weights[:, missing] * sd[missing]
                doubt = np.linalg.solve(precision[np.ix_(missing, missing)], reach.T).T
                score_sds = np.sqrt(np.square(score_sds) + np.vecdot(doubt, reach)).tolist()
        terms = self._linear.dot(x - self._centre)
        residuals, scores = terms[components + 1 :], terms[: components + 1].tolist()
        squared_residual = float(residuals.dot(residuals))
        if self._spectral:
            squared_residual += math.exp(min(x.item(-1), 700.0))
            if z.item(-1) < 0:  # less noise than usual is no fault
                z[-1] = 0.0
        maturity = scores.pop() + self._time_mean
        return Comparison(
            time,
            position,
            observed,
            x,
            expected,
            sd,
            z,
            away,
            precision,
            missing,
            bool(whole),
            bool(judged),
            scores,
            score_means,
            score_sds,
            maturity,
            usual_maturity,
            squared_residual,
        )

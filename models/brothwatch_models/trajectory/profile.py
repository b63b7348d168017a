"""The average batch, the spread around it, and how unusual a batch is against them."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist
from typing import Self

import numpy as np
from pydantic import model_validator

from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.document import Array, Document, require_shape
from brothwatch_models.trajectory.grid import FEWEST_BATCHES, fill_gaps, interpolate

_POOLED = 2  # neighbours on each side
_FLOOR = 0.01  # of an input's overall standard deviation
_SHRINKAGE = 0.2
_MOST_SEGMENTS = 100
_MOST_CORRELATIONS = 40_000
_ROUNDING = 1e-10
_TAIL = 1e-3
_WILD = 4.0
_TAMING_ROUNDS = 10


class Profile(Document):
    """The reference batches along `grid`, which is batch time or maturity.

    Attributes
    ----------
    grid : ndarray of shape (points,)
    mean, sd : ndarray of shape (points, inputs)
        An `sd` of zero says that too few batches have this input here, and it is not watched.
    correlations : ndarray of shape (segments, inputs, inputs)
        Each holds for ceil(points / segments) points in a row.
    """

    grid: Array
    mean: Array
    sd: Array
    correlations: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_rising("grid", self.grid)
        points, inputs = len(self.grid), self.mean.shape[-1] if self.mean.ndim else 0
        require_shape("mean", self.mean, points, inputs)
        require_shape("sd", self.sd, points, inputs)
        segments = len(np.atleast_1d(self.correlations))
        require_shape("correlations", self.correlations, segments, inputs, inputs)
        if ((self.sd != 0) & (self.sd < 1e-150)).any():
            raise ValueError("sd holds a number that is negative or too small")
        symmetric = np.allclose(self.correlations, self.correlations.mT)
        if not symmetric or np.linalg.eigvalsh(self.correlations).min() < 1e-6:
            raise ValueError("correlations must be symmetric and positive definite")
        return self

    @cached_property
    def precisions(self) -> FloatArray:
        return np.asarray(np.linalg.inv(self.correlations), dtype=np.float64)

    @cached_property
    def segment_length(self) -> int:
        return -(-len(self.grid) // len(self.correlations))

    @cached_property
    def watched_sd(self) -> FloatArray:
        """`sd`, with NaN where an input is not watched."""
        return np.where(self.sd > 0, self.sd, np.nan)

    def widened(self, leeway: FloatArray) -> "Profile":
        """With each input's SD multiplied by its leeway."""
        correlations = loosened(self.correlations, leeway)
        return Profile(
            grid=self.grid, mean=self.mean, sd=self.sd * leeway, correlations=correlations
        )


def loosened(correlations: FloatArray, leeway: FloatArray) -> FloatArray:
    """The variance that leeway adds is an input's own, shared with no other."""
    return np.where(np.eye(len(leeway)), 1.0, correlations / np.outer(leeway, leeway))


def require_rising(name: str, grid: FloatArray) -> None:
    """Raise a ValueError unless this can be a grid."""
    if grid.ndim != 1 or len(grid) < 2 or not (np.diff(grid) > 0).all():
        raise ValueError(f"{name} must be two or more rising numbers")


@dataclass(frozen=True)
class Moments:
    """Sums over batches of their distances from one path. A batch leaves by subtraction."""

    batches: FloatArray
    counts: FloatArray
    sums: FloatArray
    squares: FloatArray
    products: FloatArray

    @classmethod
    def of(cls, distances: FloatArray, *, products: bool = True) -> "Moments":
        """From shape (batches, points, inputs), NaN where missing. `band` needs no products."""
        known = ~np.isnan(distances)
        filled = np.where(known, distances, 0.0)
        squares = np.einsum("bgk,bgk->gk", filled, filled)
        paired = _products(filled) if products else np.empty(0)
        counts, batches = known.sum(0, dtype=np.float64), known.any(2).sum(0, dtype=np.float64)
        return cls(batches, counts, filled.sum(0), squares, paired)

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(
            self.batches - other.batches,
            self.counts - other.counts,
            self.sums - other.sums,
            self.squares - other.squares,
            self.products - other.products,
        )

    def profile(self, grid: FloatArray, path: FloatArray, fewest: int = FEWEST_BATCHES) -> Profile:
        """The profile of these batches. An input is watched where `fewest` of them have it."""
        mean, sd = self.band(grid, path, fewest)
        # Here a missing value counts as lying on the path, which keeps the matrix positive.
        shifts = self.sums / np.sqrt(self.batches.clip(1))[:, None]
        scatter = self.products - _products(shifts[None])
        length = -(-len(grid) // len(scatter))
        scatter = pooled(scatter, -(-_POOLED // length))
        # The variance that the floor added is noise of the input's own, shared with no other.
        expected = np.add.reduceat(sd**2 * (self.counts - 1).clip(0), range(0, len(grid), length))
        variances = np.maximum(scatter.diagonal(0, 1, 2), pooled(expected, -(-_POOLED // length)))
        scales = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
        correlations = (1 - _SHRINKAGE) * scatter * scales[:, :, None] * scales[:, None, :]
        diagonal = np.arange(len(mean.T))
        correlations[:, diagonal, diagonal] = 1
        sd *= _widening(self.counts.astype(np.intp))
        return Profile.model_construct(grid=grid, mean=mean, sd=sd, correlations=correlations)

    def band(
        self, grid: FloatArray, path: FloatArray, fewest: int
    ) -> tuple[FloatArray, FloatArray]:
        """The mean, and the standard deviation pooled over five points, with its floor."""
        counts = self.counts
        shift = self.sums / counts.clip(1)
        scatter = (self.squares - shift * self.sums).clip(0)
        variance = pooled(scatter, _POOLED) / pooled((counts - 1).clip(0), _POOLED).clip(1)
        mean, total = path + shift, counts.sum(0).clip(1)
        level = np.einsum("gk,gk->k", counts, mean) / total
        overall = np.sqrt((scatter + counts * (mean - level) ** 2).sum(0) / total)
        sd = np.maximum(np.sqrt(variance), _FLOOR * usable_scale(overall, level))
        return mean, np.where(counts >= fewest, sd, 0.0)


def tamed(distances: FloatArray, grid: FloatArray, path: FloatArray) -> FloatArray:
    """Distances of shape (batches, points, inputs), with the wildest drawn in to 4 SD.

    Otherwise one batch's upset would widen the band at that time, and hide the next one's.
    """
    for _ in range(_TAMING_ROUNDS):
        mean, sd = Moments.of(distances, products=False).band(grid, path, fewest=0)
        low, high = mean - path - _WILD * sd, mean - path + _WILD * sd
        if not ((distances < low - 0.1 * sd) | (distances > high + 0.1 * sd)).any():
            break
        distances = distances.clip(low, high)
    return distances


def usable_scale(sd: FloatArray, level: FloatArray) -> FloatArray:
    """`sd`; for an input that never moves, a tenth of its level, or 1 where that is zero."""
    fallback = np.where(np.abs(level) > 1e-100, np.abs(level) / 10, 1.0)
    return np.where(sd > np.maximum(_ROUNDING * np.abs(level), 1e-100), sd, fallback)


def pooled(table: FloatArray, reach: int) -> FloatArray:
    """Each row plus its `reach` neighbours on both sides."""
    sums = table.copy()
    for shift in range(1, reach + 1):
        sums[shift:] += table[:-shift]
        sums[:-shift] += table[shift:]
    return sums


def _products(filled: FloatArray) -> FloatArray:
    batches, points, inputs = filled.shape
    most = max(1, min(_MOST_SEGMENTS, _MOST_CORRELATIONS // inputs**2))
    segments = -(-points // -(-points // most))
    length = -(-points // segments)
    padded = np.zeros((segments * length, batches, inputs))
    padded[:points] = filled.swapaxes(0, 1)
    blocks = padded.reshape(segments, -1, inputs)
    return blocks.mT @ blocks


def _widening(counts: IntArray) -> FloatArray:
    """How much farther a new batch may lie where fewer batches are left, by Student's t."""
    from scipy.special import stdtrit  # monitoring needs no SciPy

    sizes = np.arange(max(counts.max(), FEWEST_BATCHES) + 1).clip(FEWEST_BATCHES)
    widths = stdtrit(sizes - 1, 0.995) * np.sqrt(1 + 1 / sizes)
    return np.asarray(widths[counts] / widths[-1])


def by_maturity(held: FloatArray, maturity: FloatArray, size: int) -> tuple[FloatArray, FloatArray]:
    """Sort rows of shape (rows, inputs) into groups of like maturity.

    Returns each group's mean maturity, and its rows in shape (members, groups, inputs), with NaN
    where a group has fewer. A group has about `size` rows, each moved along the average batch to
    the maturity of its group.
    """
    order = np.argsort(maturity, kind="stable")
    ranked = maturity[order]
    groups = max(2, len(order) // size)
    firsts = np.arange(groups) * len(order) // groups
    sizes = np.diff(firsts, append=len(order))
    grid = np.add.reduceat(ranked, firsts) / sizes
    # Groups that tie are set a hair apart, so that the grid rises.
    grid += np.arange(groups) * 1e-9 * max(float(np.abs(ranked).max()), 1.0)
    group = np.repeat(np.arange(groups), sizes)
    members = np.arange(len(order)) - firsts[group]
    rows, where = np.full((sizes.max(), groups, held.shape[1]), np.nan), (members, group)
    rows[where] = held[order]
    path = fill_gaps(mean_of(rows), grid)
    from_path = held[order] - interpolate(ranked, grid, path)
    rows[where] = path[group] + from_path
    return grid, rows


def mean_of(rows: FloatArray) -> FloatArray:
    """The mean along the first dimension, of what is not NaN."""
    counts = (~np.isnan(rows)).sum(0)
    return np.asarray(np.nansum(rows, axis=0) / np.where(counts > 0, counts, np.nan))


def complete(z: FloatArray, precision: FloatArray) -> FloatArray:
    """Replace each NaN in z of shape (..., inputs) by its expectation, given the other inputs."""
    missing = np.isnan(z)
    filled = np.where(missing, 0.0, z)
    some = missing.any(-1) & ~missing.all(-1)
    if some.any():
        gaps = missing[some]
        precisions = np.broadcast_to(precision, (*z.shape, z.shape[-1]))[some]
        system = np.where(gaps[:, :, None] & gaps[:, None, :], precisions, np.eye(z.shape[-1]))
        pull = (precisions @ filled[some][:, :, None]) * gaps[:, :, None]
        filled[some] -= np.linalg.solve(system, pull)[:, :, 0]
    return filled


def unusualness(z: FloatArray, precision: FloatArray, *, whole: bool = False) -> FloatArray:
    """The larger of the largest |z| and the Mahalanobis distance, brought to the same scale.

    Parameters
    ----------
    z : ndarray of shape (..., rows, inputs)
        NaN where missing; the distance is then that of the other inputs. With none, it is NaN.
    precision : ndarray of shape (..., inputs, inputs)
    whole : bool
        A promise that nothing is missing, which saves time.
    """
    scales = _distance_scales(z.shape[-1])
    if whole:
        filled, scale = z, scales[-1]
    else:
        filled, scale = complete(z, precision[..., None, :, :]), scales[(~np.isnan(z)).sum(-1)]
    squares = np.maximum(np.fmax.reduce(z * z, -1), np.vecdot(filled @ precision, filled) * scale)
    return np.asarray(np.sqrt(squares))


@cache
def _distance_scales(inputs: int) -> FloatArray:
    """By the number of inputs: what makes a squared distance as rare as an equal largest z².

    For normal inputs, at one in a thousand. The chi-squared quantile is Wilson and Hilferty's.
    """
    quantile, scales = NormalDist().inv_cdf, [math.nan]
    for count in range(1, inputs + 1):
        spread = 2 / (9 * count)
        chi_squared = count * (1 - spread + quantile(1 - _TAIL) * math.sqrt(spread)) ** 3
        scales.append(quantile(1 - _TAIL / (2 * count)) ** 2 / chi_squared)
    return np.array(scales)

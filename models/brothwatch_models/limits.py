"""Limits for T² and Q, and the width of an interval."""

import math
from typing import NamedTuple

import numpy as np

from brothwatch_models.arrays import FloatArray, IntArray

# Student's t on fewer degrees of freedom is so wide that a limit would flag nothing.
_FEWEST_DEGREES = 3.0
# A row at the very centre says nothing about the upper tail, but its logarithm would widen it.
_LEAST_T2 = 0.1
# An average over any distribution, taken at the quantiles of these normal scores.
_SCORES = np.linspace(-6, 6, 121)
_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()


def hotelling_limit(n_rows: int, n_components: int, confidence: float) -> float:
    """T² for a new, independent observation: A (N² - 1) / (N (N - A)) F(A, N - A)."""
    from scipy.special import fdtri  # scoring needs no SciPy

    spare = n_rows - n_components
    quantile = float(fdtri(n_components, spare, confidence))
    return n_components * (n_rows**2 - 1) / (n_rows * spare) * quantile


def t2_limit(
    held_out: FloatArray,
    groups: IntArray,
    n_components: int,
    confidence: float,
    states: FloatArray | None = None,
) -> float:
    """An upper prediction limit for the T² of one spectrum from a new group.

    Hotelling's limit takes rows as independent. Rows of one batch are not, and a new batch lies
    farther out than it allows. So where groups hold several rows, the limit is raised to that of
    the held-out T², found as in `q_limit`: a batch multiplies T² as it does Q.
    """
    limit = hotelling_limit(len(held_out), n_components, confidence)
    if len(np.unique(groups)) == len(groups):
        return limit
    return max(limit, q_limit(held_out.clip(_LEAST_T2), groups, confidence, states))


def q_limit(
    held_out: FloatArray, groups: IntArray, confidence: float, states: FloatArray | None = None
) -> float:
    """An upper prediction limit for the Q of one spectrum from a new group.

    Takes log Q as normal, with a part that each group shows once and one that each row does. Each
    is a Student's t on its own degrees of freedom, and the limit is a quantile of their sum, as
    in the Behrens-Fisher problem. Pooling the two would let many rows vouch for few groups, most
    of all when those groups happen to be alike.

    Parameters
    ----------
    held_out : ndarray of shape (n_rows,)
        Positive Q values, each from a model that saw nothing of the row's group.
    states : ndarray of shape (n_rows, n), optional
        Where each row lies in the process, such as its scores. The change of Q that they explain
        within groups is a batch's course, which it runs once however many rows follow it.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr, stdtr, stdtrit

    parts = _parts(np.log(held_out), groups, states)
    by_group, by_row = math.sqrt(parts.by_group), math.sqrt(parts.by_row)
    terms = [(by_group, parts.group_degrees), (by_row, parts.row_degrees)]
    (small, small_degrees), (large, large_degrees) = sorted(terms)
    if not small:
        return math.exp(parts.centre + large * float(stdtrit(large_degrees, confidence)))
    offsets = small / large * stdtrit(small_degrees, ndtr(_SCORES))
    reach = brentq(lambda at: stdtr(large_degrees, at - offsets) @ _WEIGHTS - confidence, -1e3, 1e3)
    return math.exp(parts.centre + large * reach)


def interval_factor(errors: FloatArray, groups: IntArray, coverage: float) -> float:
    """Student's t for an interval, on Satterthwaite's degrees of freedom for grouped errors."""
    from scipy.special import stdtrit

    parts = _parts(errors, groups, None)
    variance = parts.by_group + parts.by_row
    share = parts.by_group / variance if variance else 1.0
    degrees = 1 / (share**2 / parts.n_between + (1 - share) ** 2 / parts.n_within)
    return float(stdtrit(max(degrees, _FEWEST_DEGREES), (1 + coverage) / 2))


class _Parts(NamedTuple):
    """A mean, and two variances with their degrees of freedom."""

    centre: float
    by_group: float
    by_row: float
    n_between: int
    n_within: int

    @property
    def group_degrees(self) -> float:
        return max(self.n_between, _FEWEST_DEGREES)

    @property
    def row_degrees(self) -> float:
        return max(self.n_within, _FEWEST_DEGREES)


def _parts(values: FloatArray, groups: IntArray, states: FloatArray | None) -> _Parts:
    """What goes into predicting a value of a new group.

    This is the one-way random-effects model on unweighted group means. With G groups of harmonic
    mean size m, the variance is (1 + 1/G) s²(means) + (1 - 1/m) s²(within). For groups of one row
    it is that of the textbook prediction interval.
    """
    _, labels, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    columns = np.column_stack([values] if states is None else [values, states, states**2])
    means = np.column_stack([np.bincount(labels, column) / sizes for column in columns.T])
    inside = columns - means[labels]
    n_groups, spare = len(sizes), max(len(values) - len(sizes), 1)
    within = noise = float(inside[:, 0] @ inside[:, 0]) / spare
    if 0 < 2 * (columns.shape[1] - 1) <= spare:
        weights, _, rank, _ = np.linalg.lstsq(inside[:, 1:], inside[:, 0])
        spare -= int(rank)
        noise = min(within, float(np.sum((inside[:, 0] - inside[:, 1:] @ weights) ** 2)) / spare)
    between = (1 + 1 / n_groups) * float(means[:, 0].var(ddof=1))
    unseen = float(1 - np.mean(1 / sizes))
    by_group = between + unseen * (within - noise)
    return _Parts(float(means[:, 0].mean()), by_group, unseen * noise, n_groups - 1, spare)

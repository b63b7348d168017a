"""Limits for T² and Q, and the width of an interval."""

import math

import numpy as np

from brothwatch_models.arrays import FloatArray, IntArray

# Student's t on fewer degrees of freedom is so wide that a limit would flag nothing.
_FEWEST_DEGREES = 3.0
# A row at the very centre says nothing about the upper tail, but its logarithm would widen it.
_LEAST_T2 = 0.1


def hotelling_limit(n_rows: int, n_components: int, confidence: float) -> float:
    """T² for a new, independent observation: A (N² - 1) / (N (N - A)) F(A, N - A)."""
    from scipy.special import fdtri  # scoring needs no SciPy

    spare = n_rows - n_components
    quantile = float(fdtri(n_components, spare, confidence))
    return n_components * (n_rows**2 - 1) / (n_rows * spare) * quantile


def t2_limit(held_out: FloatArray, groups: IntArray, n_components: int, confidence: float) -> float:
    """An upper prediction limit for the T² of one spectrum from a new group.

    Hotelling's limit takes rows as independent. Rows of one batch are not, and a new batch lies
    farther out than it allows. So where groups hold several rows, the limit is raised to that of
    the held-out T², found as in `q_limit`: a batch multiplies T² as it does Q.
    """
    limit = hotelling_limit(len(held_out), n_components, confidence)
    if len(np.unique(groups)) == len(groups):
        return limit
    return max(limit, q_limit(held_out.clip(_LEAST_T2), groups, confidence))


def q_limit(held_out: FloatArray, groups: IntArray, confidence: float) -> float:
    """An upper prediction limit for the Q of one spectrum from a new group.

    Takes log Q as normal, with an effect for the group and one for the row. The limit allows for
    both, for the error of the estimated mean, and, through Student's t, for variances estimated
    from few groups.

    Parameters
    ----------
    held_out : ndarray of shape (n_rows,)
        Positive Q values, each from a model that saw nothing of the row's group.
    """
    return math.exp(_upper_limit(np.log(held_out), groups, confidence))


def interval_factor(errors: FloatArray, groups: IntArray, coverage: float) -> float:
    """Student's t for an interval, on as many degrees of freedom as grouped errors hold."""
    return _student(_new_observation(errors, groups)[2], (1 + coverage) / 2)


def _upper_limit(values: FloatArray, groups: IntArray, confidence: float) -> float:
    centre, variance, degrees = _new_observation(values, groups)
    return centre + _student(degrees, confidence) * math.sqrt(variance)


def _student(degrees: float, probability: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(max(degrees, _FEWEST_DEGREES), probability))


def _new_observation(values: FloatArray, groups: IntArray) -> tuple[float, float, float]:
    """The mean, variance and degrees of freedom for predicting a value of a new group.

    This is the one-way random-effects model on unweighted group means. With G groups of harmonic
    mean size m, the variance is (1 + 1/G) s²(means) + (1 - 1/m) s²(within), and its degrees of
    freedom are Satterthwaite's. For groups of one row it is the textbook prediction interval.
    """
    _, labels, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(labels, values) / sizes
    n_groups, spare = len(sizes), max(len(values) - len(sizes), 1)
    between = (1 + 1 / n_groups) * float(means.var(ddof=1))
    within = float((1 - np.mean(1 / sizes)) * np.sum((values - means[labels]) ** 2) / spare)
    variance = between + within
    share = between / variance if variance else 1.0
    degrees = 1 / (share**2 / (n_groups - 1) + (1 - share) ** 2 / spare)
    return float(means.mean()), variance, degrees

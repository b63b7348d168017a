"""Cross-validation of PLS: every fold and every component count from one run of the core."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.errors import InputError
from brothwatch_models.regression.pls import centre, extract_components

_FOLDS_AT_ONCE = 16


@dataclass(frozen=True)
class HeldOut:
    """What models made of the rows that they did not see; NaN for rows never held out.

    Attributes
    ----------
    predictions, t2, q : ndarray of shape (n_rows, n_components)
        Column a is for a + 1 components. `t2` and `q` are None without `diagnostics`.
    """

    predictions: FloatArray
    t2: FloatArray | None
    q: FloatArray | None


def assign_folds(groups: IntArray, folds: int | Literal["loo"]) -> IntArray:
    """Each row's fold. Groups are dealt in turn, in the order of their numbers.

    `"loo"`, or more folds than groups, gives each group a fold of its own.
    """
    if folds != "loo" and not (isinstance(folds, int | np.integer) and folds >= 2):
        raise InputError(f'folds must be a whole number from 2 up, or "loo", got {folds!r}')
    ranks = np.unique(groups, return_inverse=True)[1]
    return ranks if folds == "loo" else ranks % min(folds, len(ranks))


def cross_validate(
    x: FloatArray, y: FloatArray, folds: IntArray, n_components: int, *, diagnostics: bool = False
) -> HeldOut:
    """Predict each fold from all other rows, with 1 to `n_components` components.

    Where the data hold fewer components, the last prediction repeats.

    Parameters
    ----------
    x : ndarray of shape (n_rows, n_points)
    y : ndarray of shape (n_rows,)
    folds : ndarray of int, shape (n_rows,)
        A row with a negative fold is never held out.
    """
    # Inner products square the loss of digits, so wide rows are always centred.
    wide = np.ndim(x) == 2 and 2 * len(x) < np.shape(x)[1]
    x, _, y = centre(x, y, n_components, roughly=not wide)
    if folds.shape != y.shape or folds.min() == folds.max():
        raise InputError("cross-validation needs a fold for each row, and two folds or more")
    labels = np.unique(folds[folds >= 0])
    if wide and len(x) < 8 * len(labels) * n_components:
        x = _compress(x)
    predictions = np.full((len(y), n_components), np.nan)
    t2, q = (predictions.copy(), predictions.copy()) if diagnostics else (None, None)
    for start in range(0, len(labels), _FOLDS_AT_ONCE):
        held_out = labels[start : start + _FOLDS_AT_ONCE, None] == folds
        found = extract_components(x, y, ~held_out, n_components)
        for fold, rows in enumerate(held_out):
            scores = found.scores[fold][:, rows].T
            predictions[rows] = found.y_means[fold] + (scores * found.y_loadings[fold]).cumsum(1)
            if t2 is not None and q is not None:
                variances = found.scores[fold][:, ~rows].var(axis=1, ddof=1)
                t2[rows] = (scores**2 / np.where(variances > 0, variances, np.inf)).cumsum(axis=1)
                centred = x[rows] - found.x_means[fold]
                q[rows] = _residual_sums(centred, scores, found.loadings[fold])
    return HeldOut(predictions, t2, q)


def _compress(x: FloatArray) -> FloatArray:
    """Rows with the same inner products, which are all that PLS sees, in at most n_rows columns."""
    from scipy.linalg.lapack import dpstrf  # scoring needs no SciPy

    factor, pivots, rank, _ = dpstrf(x @ x.T, lower=1)
    compressed = np.zeros((len(x), max(rank, 1)))
    compressed[pivots - 1, :rank] = np.tril(factor)[:, :rank]
    return compressed


def _residual_sums(residuals: FloatArray, scores: FloatArray, loadings: FloatArray) -> FloatArray:
    sums = np.empty_like(scores)
    for a, loading in enumerate(loadings):
        residuals -= scores[:, a, None] * loading
        sums[:, a] = np.vecdot(residuals, residuals)
    return sums

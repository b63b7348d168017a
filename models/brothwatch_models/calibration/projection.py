"""Values, T² and Q of several members from one pass over a preprocessed spectrum."""

from collections.abc import Sequence

import numpy as np

from brothwatch_models.arrays import FloatArray
from brothwatch_models.calibration.target import LatentRegression

# A Q below this share of the sums that it is the difference of has lost too many digits.
_CANCELLED = 1e-6
# Directions with less than this share of a vector's length are rounding error.
_NEGLIGIBLE = 1e-11


class Projection:
    """Regressions that share their preprocessing.

    The time goes into reading one matrix, so it is kept small. It holds an orthonormal basis of
    each member's rotations and loadings, which for PLS takes only one vector more than there are
    components. The value, the scores and the part of the residual inside that basis all follow
    from the coordinates. The part outside is what the coordinates leave of the squared length.
    """

    def __init__(self, regressions: Sequence[LatentRegression]) -> None:
        self._regressions = regressions
        self._centre = regressions[0].x_mean
        bases = [_basis(each, each.x_mean - self._centre) for each in regressions]
        self._basis = np.ascontiguousarray(np.vstack(bases))
        count, size = len(regressions), len(self._basis)

        # Rows: the coordinates themselves, the residuals inside, scaled scores, values.
        self._linear = np.zeros((3 * size + count, size))
        self._linear[:size] = np.eye(size)
        self._offset = np.zeros(len(self._linear))
        # Rows: each member's T², then its Q less the squared length.
        self._sums = np.zeros((2 * count, len(self._linear)))
        start = 0
        for at, (each, basis) in enumerate(zip(regressions, bases, strict=True)):
            own = np.arange(start, start + len(basis))
            inside, scaled = size + own, 2 * size + own[: each.components]
            to_scores = each.rotations @ basis.T
            rows = np.r_[inside, scaled, 3 * size + at]
            block = np.vstack(
                [
                    np.eye(len(basis)) - basis @ each.loadings.T @ to_scores,
                    to_scores / np.sqrt(each.score_variances)[:, None],
                    each.y_loadings @ to_scores,
                ]
            )
            self._linear[np.ix_(rows, own)] = block
            self._offset[rows] = block @ (basis @ (self._centre - each.x_mean))
            self._offset[3 * size + at] += each.y_mean
            self._sums[at, scaled] = self._sums[count + at, inside] = 1
            self._sums[count + at, own] = -1
            start += len(basis)

    def __call__(self, spectrum: FloatArray) -> list[tuple[float, float, float]]:
        """Each member's value, T² and Q."""
        centred = spectrum - self._centre
        length = float(centred.dot(centred))
        terms = self._linear.dot(self._basis.dot(centred))
        terms += self._offset
        count = len(self._regressions)
        values = terms[-count:].tolist()
        terms *= terms
        sums = self._sums.dot(terms).tolist()
        found = []
        for at, value in enumerate(values):
            q = length + sums[count + at]
            if q < _CANCELLED * length:
                q = float(contributions(self._regressions[at], spectrum)[0].sum())
            found.append((value, sums[at], q))
        return found


def contributions(
    regression: LatentRegression, spectrum: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each point's part in Q, and in T²."""
    centred = spectrum - regression.x_mean
    scores = regression.rotations @ centred
    residual = centred - scores @ regression.loadings
    return residual**2, centred * (scores / regression.score_variances @ regression.rotations)


def _basis(regression: LatentRegression, shift: FloatArray) -> FloatArray:
    """Orthonormal rows that span the rotations, the loadings and `shift`."""
    basis = np.linalg.qr(regression.rotations.T)[0]
    others = np.vstack([regression.loadings, shift]).T
    others /= np.abs(others).max(axis=0).clip(np.finfo(float).tiny)
    others /= np.linalg.norm(others, axis=0).clip(1)
    others -= basis @ (basis.T @ others)
    directions, sizes, _ = np.linalg.svd(others, full_matrices=False)
    return np.linalg.qr(np.hstack([basis, directions[:, sizes > _NEGLIGIBLE]]))[0].T

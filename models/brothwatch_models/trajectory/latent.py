"""PLS on batch time, from sums that let a batch be left out cheaply."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from brothwatch_models.arrays import FloatArray
from brothwatch_models.document import Array, Document, require_shape
from brothwatch_models.regression import fit_pls
from brothwatch_models.trajectory.profile import usable_scale

MOST_COMPONENTS = 20
MOST_CHOSEN_COMPONENTS = 8

# A further component must take this share of the variance of batch time off the held-out error.
_WORTHWHILE = 0.01
_ROUNDING = 1e-13


class Latent(Document):
    """Scores are `rotations @ ((x - centre) / scale)`; maturity is linear in them.

    Attributes
    ----------
    centre, scale : ndarray of shape (inputs,)
    rotations, loadings : ndarray of shape (components, inputs)
    time_loadings, score_variances : ndarray of shape (components,)
    """

    centre: Array
    scale: Array
    rotations: Array
    loadings: Array
    time_mean: float
    time_loadings: Array
    score_variances: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        inputs, components = self.centre.size, self.time_loadings.size
        for name in ("centre", "scale"):
            require_shape(name, getattr(self, name), inputs)
        for name in ("rotations", "loadings"):
            require_shape(name, getattr(self, name), components, inputs)
        for name in ("time_loadings", "score_variances"):
            require_shape(name, getattr(self, name), components)
        if (self.scale <= 0).any() or (self.score_variances <= 0).any():
            raise ValueError("scale and score_variances must be positive")
        return self

    @property
    def components(self) -> int:
        return len(self.time_loadings)

    @property
    def weights(self) -> FloatArray:
        """Shape (components, inputs): each score's change for one of the input's own units."""
        return self.rotations / self.scale

    def scores(self, x: FloatArray) -> FloatArray:
        """Of rows whose first columns are the inputs."""
        return np.asarray((x[..., : len(self.centre)] - self.centre) @ self.weights.T)

    def maturity(self, x: FloatArray) -> FloatArray:
        return np.asarray(self.scores(x) @ self.time_loadings + self.time_mean)

    def squared_residuals(self, x: FloatArray) -> FloatArray:
        scaled = (x[..., : len(self.centre)] - self.centre) / self.scale
        residuals = scaled - self.scores(x) @ self.loadings
        return np.asarray(np.vecdot(residuals, residuals))


def scatter_of(x: FloatArray, times: FloatArray, origin: FloatArray) -> FloatArray:
    """The products of the columns [x - origin, time, 1], which are all that PLS needs."""
    columns = np.column_stack([x - origin, times, np.ones(len(x))])
    return np.asarray(columns.T @ columns)


def fit_latent(scatter: FloatArray, origin: FloatArray, components: int, *, scaled: bool) -> Latent:
    """Fit to the rows behind a `scatter_of`; with fewer components where the data hold fewer."""
    count = scatter[-1, -1]
    means = scatter[-1, :-1] / count
    centred = scatter[:-1, :-1] - count * np.outer(means, means)
    moves = centred.diagonal() > _ROUNDING * scatter.diagonal()[:-1]
    spread = np.sqrt(np.where(moves, centred.diagonal(), 0) / (count - 1))
    centre = origin + means[:-1]
    usable = np.append(usable_scale(spread[:-1], centre), spread[-1] or 1.0)
    moves &= usable == spread
    # A few rows with the same products stand in for the many.
    sizes, directions = np.linalg.eigh(centred / np.outer(usable, usable) * np.outer(moves, moves))
    rows = (directions * np.sqrt(np.where(sizes > _ROUNDING * sizes[-1], sizes, 0) / 2)).T
    rows = np.vstack([rows, -rows]) * usable * moves
    scale = usable[:-1] if scaled else np.ones(len(centre))
    fit = fit_pls(rows[:, :-1] / scale, rows[:, -1], components)
    return Latent.model_construct(
        centre=centre,
        scale=scale,
        rotations=fit.rotations.T,
        loadings=fit.loadings.T,
        time_mean=float(means[-1]),
        time_loadings=fit.y_loadings,
        score_variances=(fit.scores**2).sum(axis=0) / (count - 1),
    )


def held_out_q2(
    scatters: Sequence[FloatArray], origin: FloatArray, most: int, *, scaled: bool
) -> FloatArray:
    """Q² of batch time with 1 to `most` components, leaving out one batch at a time."""
    total = np.sum(scatters, axis=0)
    errors = np.zeros(most + 1)
    for own in scatters:
        latent = fit_latent(total - own, origin, most, scaled=scaled)
        slopes = np.zeros((most + 1, len(origin)))
        slopes[1 : latent.components + 1] = latent.weights * latent.time_loadings[:, None]
        slopes = slopes.cumsum(axis=0)
        intercepts = latent.time_mean + slopes @ (origin - latent.centre)
        error = np.column_stack([slopes, -np.ones(most + 1), intercepts])
        errors += np.vecdot(error @ own, error)
    return np.asarray(1 - errors[1:] / errors[0])


def choose_components(q2: FloatArray) -> int:
    """The count after which one more no longer pays. Two, if there are two, show the shape."""
    gains = np.diff(q2)[1:] < _WORTHWHILE
    return int(gains.argmax()) + 2 if gains.any() else len(q2)

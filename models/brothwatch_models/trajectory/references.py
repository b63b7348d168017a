"""The reference batches on the grid, and the model of any subset of them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.trajectory.baseline import in_bands
from brothwatch_models.trajectory.compression import Compressed
from brothwatch_models.trajectory.grid import (
    FEWEST_BATCHES,
    Sampling,
    average_path,
    fill_gaps,
    interpolate,
    lay,
)
from brothwatch_models.trajectory.latent import Latent, fit_latent, scatter_of
from brothwatch_models.trajectory.limit import Trial
from brothwatch_models.trajectory.profile import (
    Moments,
    Profile,
    by_maturity,
    mean_of,
    tamed,
)
from brothwatch_models.trajectory.records import Alignment, BatchData

# Of a score's overall standard deviation. It only keeps a tunnel from having no width.
_SCORE_FLOOR = 1e-3
_SMALLEST_GROUP = 12


class Laid:
    """Batches on the grid, of which the ones `kept` give the path.

    Attributes
    ----------
    held : ndarray of shape (batches, points, inputs)
        NaN where an input is missing.
    running : ndarray of bool, shape (batches, points)
        Where a batch has any input.
    turn : ndarray of shape (regressors, regressors)
        From a spectrum's principal coordinates to those in `held`.
    """

    def __init__(
        self,
        batches: Sequence[BatchData],
        samplings: Sequence[Sampling],
        grid: FloatArray,
        kept: Sequence[int],
        regressors: int,
    ) -> None:
        self.grid, self._regressors = grid, regressors
        self.path = average_path([batches[at] for at in kept], grid)
        pairs = zip(batches, samplings, strict=True)
        self.held = np.array([lay(batch, sampling, grid, self.path) for batch, sampling in pairs])
        self.running: BoolArray = ~np.isnan(self.held).all(axis=2)
        self._kept, self.turn = list(kept), np.eye(regressors)
        if regressors < len(self.path.T):
            self._turn_coordinates()
        self.origin = self.path.mean(axis=0)[:regressors]

    def _turn_coordinates(self) -> None:
        """Turn a spectrum's coordinates so that batches differ in each independently.

        A direction in which good batches agree then has a narrow band of its own.
        """
        count = self._regressors
        distances = (self.held[self._kept] - self.path)[self.running[self._kept]][:, :count]
        self.turn = np.linalg.eigh(distances.T @ distances)[1].T[::-1]
        self.held[..., :count] = self.held[..., :count] @ self.turn.T
        self.path[:, :count] = self.path[:, :count] @ self.turn.T

    @cached_property
    def distances(self) -> FloatArray:
        """Of the batches kept, from the path."""
        return tamed(self.held[self._kept] - self.path, self.grid, self.path)

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.distances)

    @cached_property
    def filled(self) -> FloatArray:
        """`held`, with the average batch for what is missing."""
        return np.where(np.isnan(self.held), self.path, self.held)

    @cached_property
    def scatters(self) -> list[FloatArray]:
        return [
            scatter_of(filled[rows, : self._regressors], self.grid[rows], self.origin)
            for filled, rows in zip(self.filled, self.running, strict=True)
        ]


class References:
    """Named variables, or spectra whose inputs are found anew for each subset."""

    def __init__(
        self,
        batches: Sequence[BatchData],
        compressed: Compressed | None,
        grid: FloatArray,
        max_age: FloatArray,
        align: Alignment,
    ) -> None:
        self.ids = [batch.id for batch in batches]
        self.batches, self.compressed, self.grid, self.align = batches, compressed, grid, align
        self.samplings = [Sampling.of(batch, grid, max_age) for batch in batches]
        self.regressors = compressed.coordinates if compressed else len(max_age)
        self.whole = Laid(batches, self.samplings, grid, range(len(batches)), self.regressors)

    def laid(self, kept: Sequence[int]) -> Laid:
        if self.compressed is None or len(kept) == len(self.ids):
            return self.whole
        return Laid(self.compressed.inputs(kept), self.samplings, self.grid, kept, self.regressors)


class Subset:
    """The model of the references without those `left_out`, which can then be judged by it."""

    def __init__(self, references: References, components: int, left_out: Sequence[int]) -> None:
        self._references, self._components = references, components
        self._left_out = list(left_out)
        self._kept = [at for at in range(len(references.ids)) if at not in left_out]
        self._fewest = min(FEWEST_BATCHES, len(self._kept))
        self.laid = references.laid(self._kept)

    @cached_property
    def latent(self) -> Latent:
        scatter = np.sum([self.laid.scatters[at] for at in self._kept], axis=0)
        scaled = self._references.compressed is None
        return fit_latent(scatter, self.laid.origin, self._components, scaled=scaled)

    def arrange(self, held: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The profile's grid, and the kept batches' `held` values of anything along it."""
        if self._references.align == "time":
            return self.laid.grid, held[self._kept]
        running = self.laid.running[self._kept]
        maturity = self.latent.maturity(self.laid.filled[self._kept][running])
        size = max(len(self._kept), _SMALLEST_GROUP)
        return by_maturity(held[self._kept][running], maturity, size)

    @cached_property
    def profile(self) -> Profile:
        laid = self.laid
        if self._references.align == "maturity":
            grid, rows = self.arrange(laid.held)
            path = fill_gaps(mean_of(rows), grid)
            return Moments.of(tamed(rows - path, grid, path)).profile(grid, path, self._fewest)
        moments = laid.moments
        if self._left_out and laid is self._references.whole:
            moments -= Moments.of(laid.distances[self._left_out])
        return moments.profile(laid.grid, laid.path, self._fewest)

    @cached_property
    def score_sd(self) -> FloatArray:
        """Shape (profile points, components). Unlike an input's, it is not pooled."""
        rows = self.arrange(self.laid.held)[1]
        distances = rows - mean_of(rows)
        known = ~np.isnan(distances) & (self.profile.sd > 0)
        scores = (
            np.where(known, distances, 0)[..., : len(self.latent.centre)] @ self.latent.weights.T
        )
        degrees = (known.any(axis=2).sum(axis=0) - 1).clip(1)
        sd = np.sqrt(np.einsum("bga,bga->ga", scores, scores) / degrees[:, None])
        return np.asarray(np.maximum(sd, _SCORE_FLOOR * np.sqrt(self.latent.score_variances)))

    def positions(self, batch: int) -> FloatArray:
        """Where on the profile a batch is at each point of the time grid."""
        if self._references.align == "time":
            return self.laid.grid
        return self.latent.maturity(self.laid.filled[batch])

    def _along(self, batch: int, table: FloatArray) -> FloatArray:
        if self._references.align == "time":
            return table
        return interpolate(self.positions(batch), self.profile.grid, table)

    def z(self, batch: int) -> tuple[FloatArray, BoolArray]:
        """A batch's z of shape (points, inputs), and the points at which it can be judged."""
        sd = self._along(batch, self.profile.watched_sd)
        z = (self.laid.held[batch] - self._along(batch, self.profile.mean)) / sd
        if self._references.compressed:
            z[:, -1] = z[:, -1].clip(0)
        present, watched = (~np.isnan(z)).sum(axis=1), (~np.isnan(sd)).sum(axis=1)
        return z, (2 * present >= watched) & (present > 0)

    def trial(self, batch: int) -> Trial:
        """What the calibrated monitor would meet in a batch."""
        sampling, (z, enough) = self._references.samplings[batch], self.z(batch)
        judged = enough & sampling.fresh.any(axis=1)
        padded, columns = np.vstack([z, np.full(z.shape[1], np.nan)]), np.arange(z.shape[1])
        both = np.stack([padded[sampling.now, columns], padded[sampling.before, columns]], axis=1)
        both = np.where(np.isnan(z)[:, None], np.nan, both)[judged]
        below = np.searchsorted(self.profile.grid, self.positions(batch)[judged], side="right") - 1
        return Trial(judged, both, below.clip(0) // self.profile.segment_length, self.profile)

    def summary(self, batch: int) -> tuple[FloatArray, int]:
        """The distances and the number of points that a monitor's summary of a batch would have."""
        fresh, (z, enough) = self._references.samplings[batch].fresh, self.z(batch)
        away = self.laid.held[batch] - self._along(batch, self.profile.mean)
        distances = mean_of(np.where(fresh & enough[:, None] & ~np.isnan(z), away, np.nan))
        if compressed := self._references.compressed:
            distances = in_bands(distances, self.laid.turn @ compressed.to_bands(self._kept))
        return distances, int((enough & fresh.any(axis=1)).sum())

    def tunnel(self, batch: int) -> FloatArray:
        """Shape (points,): the farthest score from its mean, in SD; NaN where not judged."""
        z, enough = self.z(batch)
        distances = np.nan_to_num(z * self._along(batch, self.profile.sd))
        scores = distances[:, : len(self.latent.centre)] @ self.latent.weights.T
        farthest = np.abs(scores / self._along(batch, self.score_sd)).max(axis=1, initial=0)
        return np.where(enough, farthest, np.nan)

    def squared_residuals(self, batch: int) -> FloatArray:
        """Of the points at which a batch runs."""
        rows = self.laid.filled[batch][self.laid.running[batch]]
        inside = self.latent.squared_residuals(rows)
        return inside + np.exp(rows[:, -1]) if self._references.compressed else inside

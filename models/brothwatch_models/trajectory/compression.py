"""Reference spectra, reduced once to coordinates from which any batch can be left out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.calibration.scorer import NO_SIGNAL, UNSCORABLE
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import AnyStep, Chain
from brothwatch_models.reader import Reader
from brothwatch_models.trajectory.bands import cut_bands, height_matrix
from brothwatch_models.trajectory.records import BatchData, Progress, Row
from brothwatch_models.trajectory.spectra import without_rays

COORDINATES = 16

# Enough directions to hold all that stands above the noise, also what only one batch shows.
_WIDE = 48
_SAMPLED_VALUES = 6_000_000
# Times the median squared residual.
_SUSPECT = 1.5


class Compressed:
    """The readable spectra of some batches.

    Attributes
    ----------
    times, heights : lists of ndarrays of shape (rows,) and (rows, bands)
    notes : list of str
        Which spectra were left out, and why.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        axis: Axis,
        batches: Sequence[BatchData],
        steps: Sequence[AnyStep],
        coordinates: int,
        progress: Progress,
    ) -> None:
        self.ids = [batch.id for batch in batches]
        self.notes: list[str] = []
        never = np.logical_and.reduce([np.isnan(batch.values).all(axis=0) for batch in batches])
        left_out = np.flatnonzero(never).tolist()
        outline = Reader(Chain.outline(axis, steps, left_out), axis)
        if outline.chain.needs_dark and any(batch.dark is None for batch in batches):
            raise InputError(
                "the recipe has a dark step, but there are no dark readings: give them, or remove "
                "the step if the instrument has subtracted them"
            )
        readable = self._readable(batches, outline)
        sample, dark = _sample(batches, readable, outline)
        self.chain = Chain.fit(axis, steps, sample, dark, left_out)
        self.bands = cut_bands(self.chain)
        self._to_heights = height_matrix(self.bands).T
        self._find_directions(self.chain.transform(sample, dark), coordinates)
        self.times: list[FloatArray] = []
        self.heights: list[FloatArray] = []
        self._wide: list[FloatArray] = []
        self._outside: list[FloatArray] = []
        for number, (batch, rows) in enumerate(zip(batches, readable, strict=True)):
            self._add(batch, rows)
            progress((number + 1) / len(batches))
        self._scatters = [wide.T @ wide for wide in self._wide]

    def _readable(self, batches: Sequence[BatchData], reader: Reader) -> list[list[int]]:
        faults = [[_fault(reader, row) for row in batch.rows()] for batch in batches]
        counts = Counter(fault for own in faults for fault in own)
        # A weak region is all but noise by right, and then in most spectra.
        harmless = (None, NO_SIGNAL) if counts[NO_SIGNAL] > counts[None] else (None,)
        readable = [[at for at, fault in enumerate(own) if fault in harmless] for own in faults]
        for batch, own, rows in zip(batches, faults, readable, strict=True):
            if found := Counter(fault for fault in own if fault and fault not in harmless):
                self._note(batch, found.total(), len(rows), found.most_common(1)[0][0])
        return readable

    def _note(self, batch: BatchData, lost: int, kept: int, cause: str) -> None:
        if kept < 2:
            raise InputError(
                f"batch {batch.id!r} has {kept} readable spectra ({cause}): leave the batch out"
            )
        self.notes.append(f"{lost} of the spectra of {batch.id} are bad and left out ({cause})")

    def _find_directions(self, sample: FloatArray, coordinates: int) -> None:
        sample = sample[np.isfinite(sample).all(axis=1)]
        if len(sample) < 2:
            raise InputError(f"no spectrum can be used ({UNSCORABLE}): check the recipe")
        self._centre = sample.mean(axis=0)
        sample -= self._centre
        # Subspace iteration (Halko, Martinsson and Tropp), seeded so that a fit repeats.
        width = min(max(_WIDE, 2 * coordinates), *sample.shape)
        basis = np.random.default_rng(0).standard_normal((sample.shape[1], width))
        for _ in range(3):
            basis = np.linalg.qr(sample.T @ np.linalg.qr(sample @ basis)[0])[0]
        _, sizes, turn = np.linalg.svd(sample @ basis, full_matrices=False)
        if not sizes[0] > 1e-10 * np.linalg.norm(self._centre):
            raise InputError("all the spectra are the same: give batches that change with time")
        self._basis = (turn @ basis.T)[sizes > 1e-7 * sizes[0]]
        self.coordinates = max(1, min(coordinates, len(self._basis), len(sample) // 4))
        lengths = np.vecdot(sample, sample)
        inside = sample @ self._basis[: self.coordinates].T
        self.least = 1e-9 * float(lengths.mean())
        usual = float(np.median(lengths - np.vecdot(inside, inside)))
        self.suspect = _SUSPECT * max(usual, self.least)

    def _add(self, batch: BatchData, rows: list[int]) -> None:
        raw, dark = batch.values[rows], None if batch.dark is None else batch.dark[rows]
        centred = self.chain.transform(raw, dark)
        centred -= self._centre
        inside = centred @ self._basis[: self.coordinates].T
        reader = Reader(self.chain, self.chain.axis)
        residuals = np.vecdot(centred, centred) - np.vecdot(inside, inside)
        for at in np.flatnonzero(residuals > self.suspect):
            mended = without_rays(reader, raw[at])
            centred[at] = reader.read(mended, None if dark is None else dark[at]) - self._centre
        lengths = np.vecdot(centred, centred)
        if not (kept := np.isfinite(lengths)).all():
            self._note(batch, int((~kept).sum()), int(kept.sum()), UNSCORABLE)
            centred, lengths = centred[kept], lengths[kept]
        wide = centred @ self._basis.T
        self.times.append(batch.times[rows][kept])
        self.heights.append(centred @ self._to_heights + self._centre @ self._to_heights)
        self._wide.append(wide)
        self._outside.append(lengths - np.vecdot(wide, wide))

    def _principal(self, kept: Sequence[int]) -> tuple[FloatArray, FloatArray]:
        """The mean and the principal directions of some batches, in the wide coordinates."""
        count = sum(len(self._wide[at]) for at in kept)
        mean = np.sum([self._wide[at].sum(axis=0) for at in kept], axis=0) / count
        scatter = np.sum([self._scatters[at] for at in kept], axis=0) - count * np.outer(mean, mean)
        directions = np.linalg.eigh(scatter)[1].T[::-1][: self.coordinates]
        largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], 1)
        return mean, directions * np.sign(largest)

    def basis(self) -> tuple[FloatArray, FloatArray]:
        """The centre and the principal directions of all batches, on the preprocessed points."""
        mean, directions = self._principal(range(len(self.ids)))
        return self._centre + mean @ self._basis, directions @ self._basis

    def to_bands(self, kept: Sequence[int]) -> FloatArray:
        """Shape (coordinates, bands): the heights along the principal directions of `kept`."""
        return np.asarray(self._principal(kept)[1] @ self._basis @ self._to_heights)

    def inputs(self, kept: Sequence[int]) -> list[BatchData]:
        """Every batch's inputs, in the principal directions of the batches `kept`."""
        mean, directions = self._principal(kept)
        batches = []
        for at, name in enumerate(self.ids):
            centred = self._wide[at] - mean
            inside = centred @ directions.T
            residual = self._outside[at] + np.vecdot(centred, centred) - np.vecdot(inside, inside)
            values = np.column_stack([inside, np.log(residual.clip(0) + self.least)])
            batches.append(BatchData(name, self.times[at], values))
        return batches


def _fault(reader: Reader, row: Row) -> str | None:
    fault = reader.fault(row.values, row.dark)
    return NO_SIGNAL if not fault and reader.is_noise(row.values, row.dark) else fault


def _sample(
    batches: Sequence[BatchData], readable: Sequence[list[int]], reader: Reader
) -> tuple[FloatArray, FloatArray | None]:
    """Spectra from all along each batch, without cosmic rays, and their dark readings."""
    each = max(8, min(2000, _SAMPLED_VALUES // len(reader.chain.axis)) // len(batches))
    random = np.random.default_rng(0)  # even steps could keep time with the feeds
    chosen = [
        (batch, row)
        for batch, rows in zip(batches, readable, strict=True)
        for row in random.permutation(rows)[:each]
    ]
    spectra = np.array(
        [without_rays(reader, batch.values[row].astype(float)) for batch, row in chosen]
    )
    darks = [batch.dark[row] for batch, row in chosen if batch.dark is not None]
    return spectra, np.array(darks) if reader.chain.needs_dark else None

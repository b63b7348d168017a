"""A spectrum cut into bands, named where a known Raman band or fluorophore lies."""

from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.axis import Axis
from brothwatch_models.document import FROM_LIST, Array, Document, require_shape
from brothwatch_models.preprocessing import Chain, Savgol

# Usual assignments for aqueous broth, in cm-1. A name says what lies there, not what has changed.
RAMAN_BANDS = {
    418: "sapphire window",
    517: "glucose",
    578: "sapphire window",
    750: "sapphire window",
    785: "nucleic acids",
    855: "lactate",
    880: "ethanol",
    911: "glucose",
    928: "acetate",
    981: "sulphate",
    1004: "phenylalanine, protein",
    1045: "lactate",
    1063: "glucose",
    1125: "glucose",
    1245: "amide III, protein",
    1340: "CH deformation",
    1367: "glucose",
    1415: "carboxylate",
    1455: "CH2 and CH3 bending",
    1555: "tryptophan, protein",
    1640: "water",
    1670: "amide I, protein",
    2852: "lipids",
    2895: "CH stretching, sugars",
    2940: "CH stretching",
    3230: "water",
    3400: "water",
}
# Excitation and emission of the peak, in nm.
FLUOROPHORES = {
    (260, 285): "phenylalanine",
    (275, 305): "tyrosine",
    (285, 350): "tryptophan",
    (330, 395): "pyridoxine",
    (345, 455): "NAD(P)H",
    (370, 525): "flavins",
    (450, 525): "flavins",
}

_RAMAN_REACH = 18.0
_FLUOROPHORE_REACH = 30.0
_PAIR_CELL = 40.0
_BANDS_ON_A_LINE = 80
_FEWEST_POINTS = 5


_Positions = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1), FROM_LIST]


class Band(Document):
    """Some preprocessed `points`. Its height is `weights` times the values at `reads`."""

    name: str = Field(min_length=1, max_length=200)
    points: _Positions
    reads: _Positions
    weights: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_shape("weights", self.weights, len(self.reads))
        return self


def cut_bands(chain: Chain) -> tuple[Band, ...]:
    """Bands that together hold each preprocessed point once."""
    axis = chain.layout.axis
    if axis.kind == "pairs":
        return _pair_bands(axis)
    owners = np.full(len(axis), -1)
    if axis.unit == "cm-1" or (axis.unit is None and _looks_like_raman(chain.axis)):
        distances = np.abs(axis.points[:, None] - np.array(list(RAMAN_BANDS)))
        owners = np.where(distances.min(axis=1) <= _RAMAN_REACH, distances.argmin(axis=1), -1)
        _close_slivers(owners, axis.points)
    names = [*RAMAN_BANDS.values(), ""]
    width = max(len(chain.axis) / _BANDS_ON_A_LINE, _FEWEST_POINTS)
    derivative = sum(step.derivative for step in chain.steps if isinstance(step, Savgol))
    bands = []
    for stretch in chain.layout.segments("bands", 1):
        breaks = np.flatnonzero(np.diff(owners[stretch])) + 1 + stretch.start
        for start, stop in pairwise([stretch.start, *breaks.tolist(), stretch.stop]):
            known = names[owners[start]]
            pieces = 1 if known else max(1, round((stop - start) / width))
            for points in np.array_split(np.arange(start, stop), pieces):
                name = f"{_span(axis.points[points])} {axis.unit or ''}".strip()
                bands.append(_band(name, known, points, *_height(points, stretch, derivative)))
    return tuple(bands)


def _close_slivers(owners: IntArray, shifts: FloatArray) -> None:
    """Give a stretch too narrow to hold a peak to the known bands on its two sides."""
    for start, stop in pairwise((np.flatnonzero(np.diff(owners)) + 1).tolist()):
        if owners[start] < 0 and abs(shifts[stop] - shifts[start]) < _RAMAN_REACH:
            middle = (start + stop) // 2
            owners[start:middle], owners[middle:stop] = owners[start - 1], owners[stop]


def _looks_like_raman(axis: Axis) -> bool:
    """A table's header has no unit. Pixels start at 0 or 1, and wavelengths end by 2500 nm."""
    return bool(2 <= axis.points.min() <= 450 and 2600 <= axis.points.max() <= 4000)


def _pair_bands(axis: Axis) -> tuple[Band, ...]:
    peaks, names = np.array(list(FLUOROPHORES)), list(FLUOROPHORES.values())
    distances = np.abs(axis.points[:, None] - peaks).max(axis=2)
    known = distances.min(axis=1) <= _FLUOROPHORE_REACH
    cell = max(_PAIR_CELL, float(np.ptp(axis.points, axis=0).max()) / 12)
    cells = np.unique(axis.points // cell, axis=0, return_inverse=True)[1].ravel()
    owners = np.where(known, distances.argmin(axis=1), len(names) + cells)
    bands = []
    for owner in np.unique(owners).tolist():
        points = np.flatnonzero(owners == owner)
        excitation, emission = map(_span, axis.points[points].T)
        name = f"ex {excitation} em {emission} nm"
        mean = np.full(len(points), 1 / len(points))
        bands.append(_band(name, names[owner] if owner < len(names) else "", points, points, mean))
    return tuple(bands)


def _span(points: FloatArray) -> str:
    low, high = f"{points.min():.5g}", f"{points.max():.5g}"
    return low if low == high else f"{low}-{high}"


def _band(name: str, known: str, points: IntArray, reads: IntArray, weights: FloatArray) -> Band:
    return Band(
        name=f"{name} ({known})" if known else name,
        points=tuple(points.tolist()),
        reads=tuple(reads.tolist()),
        weights=weights,
    )


def _height(points: IntArray, stretch: slice, derivative: int) -> tuple[IntArray, FloatArray]:
    """The points and weights that give a band's mean above a straight line through its flanks.

    So fluorescence has no part in it. A derivative is summed back, and a higher peak gives a
    higher number whatever the recipe.
    """
    flank = max(len(points) // 2, 2)
    reads = np.arange(
        max(points[0] - flank, stretch.start), min(points[-1] + 1 + flank, stretch.stop)
    )
    inside = np.isin(reads, points)
    weights = inside / len(points)
    if reads[0] < points[0] and points[-1] < reads[-1]:
        line = np.vander(reads[~inside] - points.mean(), 2)
        weights[~inside] = -np.linalg.pinv(line)[1]
    elif not inside.all():
        weights[~inside] = -1 / np.count_nonzero(~inside)
    for _ in range(derivative):
        weights = weights / 2 - weights.cumsum()
    return reads, weights


def height_matrix(bands: tuple[Band, ...]) -> FloatArray:
    """Shape (bands, preprocessed points): from a spectrum to the height of each band."""
    matrix = np.zeros((len(bands), sum(len(band.points) for band in bands)))
    for row, band in zip(matrix, bands, strict=True):
        row[list(band.reads)] = band.weights
    return matrix

"""A spectrum cut into bands, named where a known Raman band or fluorophore lies."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field

from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.axis import Axis
from brothwatch_models.document import FROM_LIST, Document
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
    2895: "CH stretching",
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


class Band(Document):
    """Some preprocessed points, by their positions."""

    name: str = Field(min_length=1, max_length=200)
    points: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1), FROM_LIST]


def cut_bands(chain: Chain) -> tuple[Band, ...]:
    """Bands that together hold each preprocessed point once."""
    axis = chain.layout.axis
    if axis.kind == "pairs":
        return _pair_bands(axis)
    owners = np.full(len(axis), -1)
    if axis.unit == "cm-1" or (axis.unit is None and _looks_like_raman(chain.axis)):
        distances = np.abs(axis.points[:, None] - np.array(list(RAMAN_BANDS)))
        owners = np.where(distances.min(axis=1) <= _RAMAN_REACH, distances.argmin(axis=1), -1)
    names = [*RAMAN_BANDS.values(), ""]
    width = max(len(chain.axis) / _BANDS_ON_A_LINE, _FEWEST_POINTS)
    breaks = np.flatnonzero((np.diff(owners) != 0) | (np.diff(chain.layout.indices) > 1)) + 1
    bands = []
    for start, stop in pairwise([0, *breaks.tolist(), len(axis)]):
        known = names[owners[start]]
        pieces = 1 if known else max(1, round((stop - start) / width))
        for points in np.array_split(np.arange(start, stop), pieces):
            name = f"{_span(axis.points[points])} {axis.unit or ''}".strip()
            bands.append(_band(name, known, points))
    return tuple(bands)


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
        bands.append(_band(name, names[owner] if owner < len(names) else "", points))
    return tuple(bands)


def _span(points: FloatArray) -> str:
    low, high = f"{points.min():.5g}", f"{points.max():.5g}"
    return low if low == high else f"{low}-{high}"


def _band(name: str, known: str, points: IntArray) -> Band:
    return Band(name=f"{name} ({known})" if known else name, points=tuple(points.tolist()))


def band_weights(chain: Chain, bands: tuple[Band, ...]) -> FloatArray:
    """Shape (points,): weighted by these, a band's points sum to its height.

    A derivative sums to nothing over a peak, so it is integrated back, and a higher peak gives a
    higher number whatever the recipe.
    """
    order = sum(step.derivative for step in chain.steps if isinstance(step, Savgol))
    weights = np.zeros(len(chain.layout))
    for band in bands:
        count = len(band.points)
        across = (2 * np.arange(count) + 1) / count - 1
        shape = np.ones(count) if order == 0 else -across if order % 2 else 3 * across**2 - 1
        weights[list(band.points)] = shape * (-1) ** (max(order - 1, 0) // 2) / count
    return weights

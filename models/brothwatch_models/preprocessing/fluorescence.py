"""Steps for excitation-emission pairs: scatter, smoothing along emission, and missing pairs."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.document import FROM_LIST
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing.layout import Layout
from brothwatch_models.preprocessing.step import Learned, Operation, Step, keeping, same_points

_WIDTH_PER_SIGMA = math.sqrt(8 * math.log(2))
_SIGMAS = 3
_MOST_EMISSIONS = 2500  # for one excitation, whose weights are a square matrix


def _pairs(step: str, layout: Layout) -> tuple[FloatArray, FloatArray]:
    if layout.source.kind != "pairs":
        raise InputError(
            f"the {step} step needs excitation-emission pairs, but the axis is {layout.source}: "
            "remove the step"
        )
    return layout.axis.points[:, 0], layout.axis.points[:, 1]


def _without(step: str, layout: Layout, dropped: BoolArray) -> Operation:
    if dropped.all():
        raise InputError(f"the {step} step leaves none of the {layout.axis}: let it drop fewer")
    return keeping(layout, ~dropped)


class MaskScatter(Step):
    """Leave out the pairs that hold scattered light, and those with emission below excitation.

    Attributes
    ----------
    rayleigh, second_order, raman : float
        How far, in nm, the mask reaches either side of the excitation, of twice the excitation,
        and of the solvent's Raman band. 0 switches a mask off.
    raman_shift : float
        Of that band, in cm-1. The default is water's.
    keep_channel : bool
        Keep each pair (ex, ex), which on a filter wheel is the scatter channel.
    """

    kind: Literal["mask_scatter"] = "mask_scatter"
    rayleigh: float = Field(default=15.0, ge=0, le=200)
    second_order: float = Field(default=15.0, ge=0, le=200)
    raman: float = Field(default=10.0, ge=0, le=200)
    raman_shift: float = Field(default=3400.0, gt=0, le=5000)
    keep_channel: bool = False

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        excitation, emission = _pairs(self.kind, layout)
        band = excitation / (1 - excitation * self.raman_shift * 1e-7)
        ridges = (
            (excitation, self.rayleigh),
            (2 * excitation, self.second_order),
            (band, self.raman),
        )
        masked = emission < excitation
        for centre, reach in ridges:
            if reach:
                masked |= np.abs(emission - centre) <= reach
        if self.keep_channel:
            masked &= emission != excitation
        return _without(self.kind, layout, masked)


class EmissionSmoothing(Step):
    """Average each pair with those of its excitation, by a Gaussian `width` nm wide at half height.

    It goes by wavelength, so rows may be short, uneven or in any order, and have gaps. Pairs with
    emission at or below excitation, such as the scatter channel, stay as they are.
    """

    kind: Literal["emission_smoothing"] = "emission_smoothing"
    width: float = Field(default=20.0, ge=0.01, le=200)

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        excitation, emission = _pairs(self.kind, layout)
        glowing, blocks = emission > excitation, []
        for nm in np.unique(excitation[glowing]):
            row = np.flatnonzero(glowing & (excitation == nm))
            if len(row) > _MOST_EMISSIONS:
                raise InputError(
                    f"the {self.kind} step takes {_MOST_EMISSIONS} emissions for an excitation, "
                    f"but {nm:g} nm has {len(row)}: put a regions step first, or use savgol"
                )
            sigmas = np.abs(emission[row, None] - emission[row]) * _WIDTH_PER_SIGMA / self.width
            weights = np.exp(-0.5 * sigmas**2) * (sigmas <= _SIGMAS)
            blocks.append((row, weights / weights.sum(axis=0)))

        def apply(spectra: FloatArray) -> FloatArray:
            smooth = spectra.copy()
            for row, weights in blocks:
                smooth[..., row] = spectra.take(row, axis=-1) @ weights
            return smooth

        def reads(needed: BoolArray) -> BoolArray:
            read = needed.copy()
            for row, weights in blocks:
                read[row] = weights @ needed[row] > 0
            return read

        return Operation(apply, reads, layout)


class DropPairs(Step):
    """Leave out `pairs`, each [excitation, emission], and every pair of the `excitations`."""

    kind: Literal["drop_pairs"] = "drop_pairs"
    pairs: Annotated[
        tuple[Annotated[tuple[float, float], FROM_LIST], ...], Field(max_length=1000), FROM_LIST
    ] = ()
    excitations: Annotated[tuple[float, ...], Field(max_length=1000), FROM_LIST] = ()

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        _pairs(self.kind, layout)
        # Looked up on the whole axis, since an earlier step may have dropped them already.
        excitation, emission = layout.source.points.T
        dropped = np.zeros(len(excitation), dtype=np.bool_)
        for ex, em in (*self.pairs, *((ex, None) for ex in self.excitations)):
            named = (excitation == ex) & (em is None or emission == em)
            if not named.any():
                what = f"the excitation {ex:g}" if em is None else f"the pair [{ex:g}, {em:g}]"
                raise InputError(
                    f"the {self.kind} step names {what}, which the axis lacks: correct or remove it"
                )
            dropped |= named
        return _without(self.kind, layout, dropped[layout.indices])


class MissingPairs(Step):
    """Leave out the pairs that are missing in at least `share` of the calibration's spectra.

    They go before any step runs, as the points that are missing in every spectrum always do.
    """

    kind: Literal["missing_pairs"] = "missing_pairs"
    share: float = Field(default=0.05, gt=0, le=1)

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        _pairs(self.kind, layout)
        return Operation(np.asarray, same_points, layout)


def missing_points(steps: Sequence[Step], spectra: FloatArray) -> list[int]:
    """The positions that a chain fitted to spectra of shape (n_rows, n_points) leaves out."""
    share = min((step.share for step in steps if isinstance(step, MissingPairs)), default=1.0)
    return np.flatnonzero(np.isnan(spectra).mean(axis=0) >= share).tolist()

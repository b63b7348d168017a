"""Which entries of an axis a step receives, and which of them are neighbours."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from brothwatch_models.arrays import BoolArray, IntArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

# A step along a line that is this many times the steps on both sides of it is a gap.
GAP = 10


@dataclass(frozen=True, eq=False)
class Layout:
    """Some entries of a model's axis.

    Attributes
    ----------
    indices : ndarray of shape (n_points,)
        Rising positions in `source`.
    """

    source: Axis
    indices: IntArray

    def __len__(self) -> int:
        return len(self.indices)

    @cached_property
    def axis(self) -> Axis:
        """These entries as an axis of their own."""
        source = self.source
        if len(self) == len(source):
            return source
        if source.kind == "line":
            return Axis.line(source.points[self.indices], source.unit)
        if source.kind == "pairs":
            return Axis.pairs(source.points[self.indices])
        units = {source.names[index]: source.units[index] for index in self.indices}
        return Axis.variables(units, units)

    def segments(self, step: str, shortest: int) -> list[slice]:
        """The unbroken runs of neighbours, along which `step` filters.

        A run ends where points were left out, at a gap in a line, and where the excitation
        changes. Each must have `shortest` points.
        """
        if self.source.kind == "variables":
            raise InputError(
                f"the {step} step needs neighbouring points, but the axis is {self.source}: "
                "remove the step"
            )
        breaks = (np.diff(self.indices) > 1) | _breaks_after(self.source)[self.indices[:-1]]
        edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(self)]
        for start, stop in pairwise(edges):
            if stop - start < shortest:
                labels = self.axis.labels
                raise InputError(
                    f"the {step} step needs {shortest} neighbouring points, but the stretch from "
                    f"{labels[start]} to {labels[stop - 1]} has {stop - start}: widen the "
                    "region, or shorten or remove the step"
                )
        return [slice(start, stop) for start, stop in pairwise(edges)]


def widen(needed: BoolArray, segments: list[slice], reach: int) -> BoolArray:
    """The points within `reach` of a needed point of the same segment."""
    wider = np.empty_like(needed)
    for segment in segments:
        before = np.concatenate([[0], np.cumsum(needed[segment])])
        at = np.arange(len(before) - 1)
        wider[segment] = before[np.minimum(at + reach + 1, len(at))] > before[(at - reach).clip(0)]
    return wider


def _breaks_after(axis: Axis) -> BoolArray:
    if axis.kind == "pairs":
        return np.asarray(np.diff(axis.points[:, 0]) != 0)
    steps = np.abs(np.diff(axis.points))
    if len(steps) < 2:
        return np.zeros(len(steps), dtype=np.bool_)
    around = np.pad(steps, 1)
    return np.asarray(steps > GAP * np.maximum(around[:-2], around[2:]))

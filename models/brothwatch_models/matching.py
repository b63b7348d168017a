"""Bringing values from an instrument's axis onto a model's."""

from dataclasses import dataclass

import numpy as np

from brothwatch_models.arrays import BoolArray, FloatArray, IntArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import AxisMismatchError

# All in steps of the model's axis. Points this near are the same, written with other rounding.
_SAME = 0.01
# Interpolating across a wider step blurs bands; across a much wider one it invents them.
_COARSE = 1.5
_TOO_COARSE = 4.0


@dataclass(frozen=True)
class AxisMatch:
    """How to read a model's points from values on another axis.

    Attributes
    ----------
    reads : ndarray of int
        The rising positions of the values that are used.
    doubt : str or None
        Why anything computed from them is at best `uncertain`.
    """

    reads: IntArray
    doubt: str | None = None
    left: IntArray | None = None
    right: IntArray | None = None
    share: FloatArray | None = None

    def apply(self, values: FloatArray) -> FloatArray:
        """Values on the model's axis, along the last dimension. Unneeded points hold anything."""
        if self.left is None:
            return values
        left = values.take(self.left, axis=-1)
        if self.right is None or self.share is None:
            return left
        return left + self.share * (values.take(self.right, axis=-1) - left)


def match_axis(model: Axis, needed: BoolArray, given: Axis) -> AxisMatch:
    """Match the `needed` entries of a model's axis, or raise AxisMismatchError.

    Points on a line are interpolated linearly, and never extrapolated. Pairs and variables are
    found by name. Units are compared where both sides have one.
    """
    if model == given:
        return AxisMatch(np.flatnonzero(needed))
    if model.kind != given.kind:
        raise AxisMismatchError(f"the model reads {model}, but the axis is {given}")
    if model.unit and given.unit and model.unit != given.unit:
        raise AxisMismatchError(f"the model's axis is in {model.unit}, not in {given.unit}")
    return (_match_line if model.kind == "line" else _match_names)(model, needed, given)


def _match_names(model: Axis, needed: BoolArray, given: Axis) -> AxisMatch:
    positions = {label: at for at, label in enumerate(given.labels)}
    left = np.array([positions.get(label, -1) for label in model.labels], dtype=np.intp)
    if absent := [model.labels[at] for at in np.flatnonzero(needed & (left < 0))]:
        more = f" and {len(absent) - 3} more" if len(absent) > 3 else ""
        raise AxisMismatchError(f"the axis lacks {', '.join(absent[:3])}{more}")
    if model.kind == "variables":
        for at in np.flatnonzero(needed):
            ours, theirs = model.units[at], given.units[left[at]]
            if ours and theirs and ours != theirs:
                raise AxisMismatchError(f"the model has {model.names[at]} in {ours}, not {theirs}")
    return AxisMatch(np.unique(left[needed]), left=left)


def _match_line(model: Axis, needed: BoolArray, given: Axis) -> AxisMatch:
    order = np.argsort(given.points)
    points, wanted, step = given.points[order], model.points, _local_steps(model.points)
    above = np.searchsorted(points, wanted).clip(0, len(points) - 1)
    below = (above - 1).clip(0)
    nearest = np.where(abs(points[above] - wanted) < abs(points[below] - wanted), above, below)
    between = needed & (abs(points[nearest] - wanted) > _SAME * step)
    if (between & ((wanted < points[0]) | (wanted > points[-1]))).any():
        raise AxisMismatchError(
            f"the axis covers {points[0]:g} to {points[-1]:g}, but the model reads "
            f"{wanted[needed].min():g} to {wanted[needed].max():g}"
        )
    left, right = order[np.where(between, below, nearest)], order[np.where(between, above, nearest)]
    reads = np.union1d(left[needed], right[needed])
    if not between.any():
        same = np.array_equal(left, np.arange(len(given)))
        return AxisMatch(reads, left=None if same else left)

    width = np.where(between, points[above] - points[below], 0.0)
    at = int(np.argmax(width / step))
    coarse = (
        f"the axis has no point between {points[below[at]]:g} and {points[above[at]]:g}, "
        f"where the model's step is {step[at]:g}"
    )
    if width[at] > _TOO_COARSE * step[at]:
        raise AxisMismatchError(coarse)
    share = np.divide(wanted - points[below], width, out=np.zeros(len(wanted)), where=between)
    return AxisMatch(reads, coarse if width[at] > _COARSE * step[at] else None, left, right, share)


def _local_steps(points: FloatArray) -> FloatArray:
    """The wider step beside each point, as rounded labels make steps uneven; but never a gap."""
    if len(points) == 1:
        return np.array([1e-6 * max(abs(points[0]), 1.0)])
    steps = np.pad(np.abs(np.diff(points)), 1, mode="edge")
    before, after = steps[:-1], steps[1:]
    return np.asarray(np.minimum(np.maximum(before, after), 2 * np.minimum(before, after)))

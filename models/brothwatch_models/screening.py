"""Probe faults in raw values: missing, flat and saturated points."""

import math

import numpy as np

from brothwatch_models.arrays import BoolArray, FloatArray, IntArray
from brothwatch_models.axis import Axis

# No instrument measures more, though some mark an overflow so. Less is safe to square twice.
LARGEST = 1e30
# A NaN with a payload of its own: missing to all that read it, but a screen can name the cause.
_SATURATED_BITS = np.uint64(0x7FFC_0000_0000_0000)
SATURATED = float(_SATURATED_BITS.view(np.float64))
_FLAT = 1e-12
_PLATEAU_POINTS = 3
_PLATEAU_ODDS = 1e6
_NOISE_POINTS = 100
_NOISE_CROSSINGS = 0.7


class Screen:
    """Judges the entries of `axis` at the rising positions `reads`, and no others.

    `saturation` is the detector's full-scale value, where known.
    """

    def __init__(self, axis: Axis, reads: IntArray, saturation: float | None = None) -> None:
        self._axis, self._reads = axis, reads
        unbroken = reads[-1] - reads[0] + 1 == len(reads)
        self._pick = slice(reads[0], reads[-1] + 1) if unbroken else reads
        self._saturation = math.inf if saturation is None else saturation
        # Named variables, and a mere pair of points, can be equal by right.
        self._is_spectrum = axis.kind != "variables" and len(reads) > 2

    def fault(self, values: FloatArray) -> str | None:
        """What is wrong with one measurement of shape (len(axis),), or None."""
        read = values[self._pick]
        # argmin and argmax stop at a NaN, and are quicker than min and max.
        low, high = read.item(read.argmin()), read.item(read.argmax())
        if not (low > -LARGEST and high < LARGEST):
            return self.unreadable(values)
        if high >= self._saturation:
            return self._name("saturated", read >= self._saturation)
        if self._is_spectrum:
            if high - low <= _FLAT * abs(high):
                return f"flat spectrum: every point reads {high:g}"
            top = read == high
            if np.count_nonzero(top) >= _PLATEAU_POINTS and high and _is_clipped(read, top):
                return self._name("saturated", top)
        return None

    def unreadable(self, values: FloatArray) -> str | None:
        """The part of `fault` that also holds for a dark reading, which may be flat."""
        read = values[self._pick]
        if (missing := ~np.isfinite(read)).any():
            saturated = read.astype(np.float64).view(np.uint64) == _SATURATED_BITS
            if saturated.any():
                return self._name("saturated", saturated)
            return self._name("missing", missing)
        if (huge := np.abs(read) >= LARGEST).any():
            return self._name("impossibly large", huge)
        return None

    def is_noise(self, values: FloatArray) -> bool:
        """Whether a line of finite values is flat but for noise, as from a dead laser.

        Noise crosses its median as often as chance has it, and a spectrum hardly ever. A weak
        region can be this flat by right, so ask only about a spectrum that a model rejects.
        """
        read = values[self._pick]
        if self._axis.kind != "line" or len(read) < _NOISE_POINTS:
            return False
        above = read > np.median(read)
        share = above.mean()
        return bool(np.diff(above).mean() > _NOISE_CROSSINGS * 2 * share * (1 - share))

    def _name(self, fault: str, where: BoolArray) -> str:
        count, first = np.count_nonzero(where), self._axis.labels[self._reads[where.argmax()]]
        if count == 1:
            return f"{fault} value at {first}"
        return f"{fault} values at {count} points, the first at {first}"


def _is_clipped(values: FloatArray, top: BoolArray) -> bool:
    """Whether the longest run at the highest value is too level to be chance.

    Rounded values tie by chance. Where neighbours differ by d rounding steps, as they do at the
    run's shoulders, k of them tie about once in d ** (k - 1) spectra.
    """
    edges = np.flatnonzero(np.diff(top, prepend=False, append=False)).reshape(-1, 2)
    start, stop = edges[np.argmax(edges[:, 1] - edges[:, 0])].tolist()
    if stop - start < _PLATEAU_POINTS:
        return False
    others = values[~top & (values != 0)]
    if len(others) > 1 and np.mean(np.diff(others) == 0) > 0.5:
        return False  # values repeat all along this spectrum
    shoulders = [values[at] for at in (start - 1, stop) if 0 <= at < len(values)]
    drop = float(values[start] - np.mean(shoulders))
    steps = drop / float(np.diff(np.unique(values)).min())
    if len(others) < 2:
        return True  # nothing is left but the plateau
    return steps >= 2 and (stop - start - 1) * math.log(steps) > math.log(_PLATEAU_ODDS)

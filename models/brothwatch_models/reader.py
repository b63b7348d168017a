"""From a raw measurement on any axis to a model's preprocessed spectrum."""

import numpy as np
from numpy.typing import ArrayLike

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.matching import match_axis
from brothwatch_models.preprocessing import Chain, Spreads
from brothwatch_models.screening import Screen

UNSCORABLE = "flat or malformed spectrum: preprocessing gives no finite values"
NO_SIGNAL = "flat spectrum: nothing but noise"


def as_spectrum(values: ArrayLike, axis: Axis) -> FloatArray:
    """One measurement as doubles, or an InputError if it does not fit the axis."""
    spectrum = np.asarray(values, dtype=np.float64)
    if spectrum.shape != (len(axis),):
        got = len(spectrum) if spectrum.ndim == 1 else f"shape {spectrum.shape}"
        raise InputError(f"the axis has {axis}: give one value for each, got {got}")
    return spectrum


def as_dark(dark: ArrayLike | None) -> FloatArray | None:
    """A dark reading as doubles. One of the wrong length is a fault, and no error."""
    return None if dark is None else np.asarray(dark, dtype=np.float64)


class Reader:
    """Screens, interpolates and preprocesses measurements on `axis` for one chain.

    Raises AxisMismatchError if the chain cannot read that axis, and InputError if it looks back.

    Attributes
    ----------
    doubt : str or None
        Why nothing read from this axis can be `good`.
    """

    _knows_batches = False

    def __init__(self, chain: Chain, axis: Axis, saturation: float | None = None) -> None:
        if chain.looking_back and not self._knows_batches:
            chain.looking_back[0].refuse()
        self.chain, self.axis = chain, axis
        self._match = match_axis(chain.axis, chain.reads, axis)
        self._screen = Screen(axis, self._match.reads, saturation)
        self.doubt = self._match.doubt

    def fault(self, values: FloatArray, dark: FloatArray | None = None) -> str | None:
        """Why a measurement of shape (len(axis),) is `bad`, or None."""
        fault = self._screen.fault(values)
        if fault or not self.chain.needs_dark:
            return fault
        if dark is None:
            return "missing dark reading"
        if dark.shape != values.shape:
            return f"dark reading of {dark.size} values for {values.size} points"
        fault = self._screen.unreadable(dark)
        return fault and f"dark reading: {fault}"

    def is_noise(self, values: FloatArray, dark: FloatArray | None = None) -> bool:
        """`Screen.is_noise` for a measurement without a fault."""
        if dark is not None and self.chain.needs_dark:
            values = values - dark
        return self._screen.is_noise(values)

    def read(
        self, values: FloatArray, dark: FloatArray | None = None, spreads: Spreads | None = None
    ) -> FloatArray:
        """Preprocess a measurement without a fault. The caller silences floating-point warnings."""
        values, dark = self._on_model_axis(values, dark)
        return self.chain.apply(values, dark, spreads)

    def _on_model_axis(
        self, values: FloatArray, dark: FloatArray | None
    ) -> tuple[FloatArray, FloatArray | None]:
        if dark is None or not self.chain.needs_dark:
            return self._match.apply(values), None
        return self._match.apply(values), self._match.apply(dark)

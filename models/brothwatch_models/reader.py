"""From a raw measurement on any axis to a model's preprocessed spectrum."""

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.matching import match_axis
from brothwatch_models.preprocessing import Chain
from brothwatch_models.screening import Screen


class Reader:
    """Screens, interpolates and preprocesses measurements on `axis` for one chain.

    Raises AxisMismatchError if the chain cannot read that axis.

    Attributes
    ----------
    doubt : str or None
        Why nothing read from this axis can be `good`.
    """

    def __init__(self, chain: Chain, axis: Axis, saturation: float | None = None) -> None:
        self.chain = chain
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

    def read(self, values: FloatArray, dark: FloatArray | None = None) -> FloatArray:
        """Preprocess a measurement without a fault. The caller silences floating-point warnings."""
        if dark is not None and self.chain.needs_dark:
            return self.chain.apply(self._match.apply(values), self._match.apply(dark))
        return self.chain.apply(self._match.apply(values))

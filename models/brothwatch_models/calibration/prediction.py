"""What a calibration answers."""

from dataclasses import dataclass
from typing import Any

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.quality import Quality


@dataclass(slots=True)
class Prediction:
    """One target's value, with its 95 % interval and the grounds for its quality.

    `bad` is a fault of the probe or its axis, and has no value, interval, T² or Q. `uncertain` is
    a readable spectrum that lies outside what the model has seen.
    """

    value: float | None
    low: float | None
    high: float | None
    unit: str | None
    quality: Quality
    reasons: list[str]
    t2: float | None
    t2_limit: float | None
    q: float | None
    q_limit: float | None

    def doubt(self, reason: str) -> None:
        """Make a value `uncertain` for one more reason. A `bad` one stays as it is."""
        if self.quality != "bad" and reason not in self.reasons:
            self.quality = "uncertain"
            self.reasons.append(reason)

    def to_json(self) -> dict[str, Any]:
        """The form used in results."""
        return {
            "value": self.value,
            "low": self.low,
            "high": self.high,
            "unit": self.unit,
            "quality": self.quality,
            "reasons": self.reasons,
            "t2": self.t2,
            "t2_limit": self.t2_limit,
            "q": self.q,
            "q_limit": self.q_limit,
        }


@dataclass(frozen=True, slots=True)
class Explanation:
    """Where along the axis a spectrum's Q and T² come from.

    Attributes
    ----------
    axis : Axis
        Of the preprocessed points.
    preprocessed, q, t2 : ndarray of shape (len(axis),)
        `q` sums to Q and is never negative. `t2` sums to T², and has signs.
    """

    axis: Axis
    preprocessed: FloatArray
    q: FloatArray
    t2: FloatArray

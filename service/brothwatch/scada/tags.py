"""What a tag is, and what it reads."""

from dataclasses import dataclass
from typing import NamedTuple

from brothwatch.engine.tag_registry import tag_name as tag_name
from brothwatch.store.records import StoredTag
from brothwatch_models.quality import Quality

Value = float | int | bool | str

# Classic OPC's numbers. Zero is bad, so that memory nobody has written never reads as good.
QUALITY_CODES: dict[Quality, int] = {"good": 192, "uncertain": 64, "bad": 0}
SIMULATED_CODE = 96
LARGEST_FLOAT32 = 3.4028234663852886e38
# Where a tag's value, quality, simulated flag and age lie in its Modbus registers.
OFFSETS = (0, 2, 3, 4)
NO_FACE = (
    "the service serves no tags: add [opcua], [modbus] or [[write_back]] to its plant file, "
    "and restart it"
)


@dataclass(frozen=True)
class Tag(StoredTag):
    """`range` is the calibrated range of the model that serves it, and follows the model."""

    path: tuple[str, ...]
    range: tuple[float, float] | None = None

    @property
    def reactor(self) -> str:
        return self.path[0]


class Reading(NamedTuple):
    """A tag at one moment.

    `value` is finite, of the tag's kind, and None exactly when the quality is `bad`. `time` is
    that of the measurement, and None for a state such as the batch or an alarm.
    """

    value: Value | None
    quality: Quality = "good"
    reasons: tuple[str, ...] = ()
    time: int | None = None
    simulated: bool = False

    @property
    def stale(self) -> bool:
        return any(reason.startswith("stale: ") for reason in self.reasons)

    @property
    def code(self) -> int:
        """The quality as a number, for a face that has no status of its own."""
        if self.simulated and self.quality != "bad":
            return SIMULATED_CODE
        return QUALITY_CODES[self.quality]


def bad(reason: str, time: int | None = None) -> Reading:
    return Reading(None, "bad", (reason,), time)


NOT_ACTIVE = bad("stale: this service does not hold the lease")

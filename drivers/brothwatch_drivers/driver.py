"""The protocol that every driver follows, ours or a third party's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, Protocol

from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

ENTRY_POINT_GROUP = "brothwatch.drivers"

# The states of NAMUR NE 107.
Health = Literal[
    "normal", "failure", "function_check", "out_of_specification", "maintenance_required"
]


class DriverError(Exception):
    """The instrument cannot be reached or understood. The message says why and what to check."""


@dataclass(frozen=True)
class InstrumentSetup:
    """One instrument's entry in the plant file, as its driver needs it.

    Attributes
    ----------
    options : mapping
        The keys that belong to the driver.
    axis : Axis or None
        None when the instrument must supply its own.
    timezone : tzinfo or None
        The zone of instrument times that carry none.
    folder : Path
        What relative paths in `options` are relative to.
    """

    id: str
    options: Mapping[str, Any]
    axis: Axis | None = None
    timezone: tzinfo | None = None
    folder: Path = field(default_factory=Path)


class Sink(Protocol):
    """Where a driver delivers. Each call returns once the thing is stored, however late."""

    async def measurement(self, measurement: Measurement) -> None:
        """Store and score a measurement. The same one again changes nothing."""

    async def gap(self, reason: str, missed: int | None = None) -> None:
        """Record measurements that were missed and that no skipped counter will reveal."""

    async def health(self, health: Health, message: str = "") -> None:
        """Report the instrument's state. The same state and message again change nothing."""

    async def unreadable(self, name: str, cause: str | None) -> None:
        """Raise an alarm about one item, such as a file, that cannot be read; None ends it."""

    async def batch(self, batch_id: str | None, time: datetime | None = None) -> None:
        """Say which batch runs on the reactor since `time`, if any. The same again is nothing."""

    async def remember(self, key: str, note: str | None) -> None:
        """Keep a note across restarts, such as that a file has been taken. None removes it."""

    async def recall(self) -> Mapping[str, str]:
        """All of this instrument's notes."""


class Driver(Protocol):
    """Reads one instrument."""

    async def run(self, sink: Sink) -> None:
        """Connect, report health, and deliver until cancelled.

        Raise `DriverError` when the connection fails, leaving nothing open: `keep_running` calls
        `run` again after a pause.
        """


# Checks the options without touching the instrument, and raises `InputError` on a mistake.
DriverFactory = Callable[[InstrumentSetup], Driver]


def create_driver(name: str, setup: InstrumentSetup) -> Driver:
    """Build the driver that an installed package offers under `name`."""
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        choices = ", ".join(sorted({"push", *installed.names}))
        raise InputError(f"driver {name!r} is not installed: use one of {choices}")
    factory: DriverFactory = installed[name].load()
    return factory(setup)

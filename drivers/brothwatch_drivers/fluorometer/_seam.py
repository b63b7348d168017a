"""What a scan needs of a fluorometer. A vendor's protocol goes behind this."""

import asyncio
from typing import NamedTuple, Protocol


class Slots(NamedTuple):
    """Where the two wheels stand. Slots count from 1, and 0 is between two slots."""

    excitation: int
    emission: int


class Identity(NamedTuple):
    """The serial number, the slots in each wheel, and the counts at which it saturates."""

    serial: str
    slots: int
    full_scale: int


class Reading(NamedTuple):
    """One exposure, with the state in which it was really made."""

    counts: int
    slots: Slots
    gain: float
    exposure_s: float


class Fluorometer(Protocol):
    """One connection. Every call has a time limit, and raises `DriverError` when it fails.

    `lost` is set when the connection is known to have ended.
    """

    lost: asyncio.Event

    async def identify(self) -> Identity:
        """Say what is connected."""

    async def configure(self, gain: float, exposure_s: float) -> None:
        """Set the detector. Each scan begins with this."""

    async def move(self, slots: Slots) -> Slots:
        """Start the wheels, and say where they are now."""

    async def wheels(self) -> Slots:
        """Say where the wheels are."""

    async def read(self, *, shutter_open: bool) -> Reading:
        """Expose the detector once."""

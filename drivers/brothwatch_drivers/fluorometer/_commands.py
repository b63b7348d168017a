"""This project's own fluorometer commands, which serial frames and OPC UA methods both carry."""

import asyncio
import reprlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

from brothwatch_drivers.driver import DriverError
from brothwatch_drivers.fluorometer._seam import Identity, Reading, Slots

Value = int | float | str


class Command(NamedTuple):
    """The names and types of what a command takes and gives, in order."""

    takes: Mapping[str, type[Value]]
    gives: Mapping[str, type[Value]]


_SLOTS: dict[str, type[Value]] = {"Excitation": int, "Emission": int}
_DETECTOR: dict[str, type[Value]] = {"Gain": float, "Exposure": float}

COMMANDS = {
    "Identify": Command({}, {"Serial": str, "Slots": int, "FullScale": int}),
    "Configure": Command(_DETECTOR, {}),
    "Move": Command(_SLOTS, _SLOTS),
    "Wheels": Command({}, _SLOTS),
    "Read": Command({"Shutter": int}, {"Counts": int, **_SLOTS, **_DETECTOR}),
}

# Takes a command, its arguments, and the seconds that the instrument needs to carry it out.
Call = Callable[[str, Sequence[Value], float], Awaitable[Sequence[object]]]

_LARGEST = 2**32 - 1


class Commanded:
    """A `Fluorometer` that obeys `COMMANDS`."""

    def __init__(self, call: Call, lost: asyncio.Event) -> None:
        self._call, self.lost = call, lost
        self._exposure_s = 0.0

    async def identify(self) -> Identity:
        return Identity(*await self._ask("Identify"))

    async def configure(self, gain: float, exposure_s: float) -> None:
        await self._ask("Configure", float(gain), float(exposure_s))
        self._exposure_s = exposure_s

    async def move(self, slots: Slots) -> Slots:
        return Slots(*await self._ask("Move", *slots))

    async def wheels(self) -> Slots:
        return Slots(*await self._ask("Wheels"))

    async def read(self, *, shutter_open: bool) -> Reading:
        answer = await self._ask("Read", int(shutter_open), busy_s=self._exposure_s)
        return Reading(answer[0], Slots(*answer[1:3]), *answer[3:])

    async def _ask(self, name: str, *arguments: Value, busy_s: float = 0.0) -> list[Any]:
        answer, gives = await self._call(name, arguments, busy_s), COMMANDS[name].gives
        try:
            values = [kind(str(each)) for kind, each in zip(gives.values(), answer, strict=True)]
            if all(isinstance(each, str) or 0 <= each <= _LARGEST for each in values):
                return values
        except ValueError:
            pass
        raise DriverError(
            f"the fluorometer answered {name} with {reprlib.repr(list(answer))}, where "
            f"{', '.join(gives) or 'nothing'} should come: check that it speaks this protocol"
        )

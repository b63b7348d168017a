"""A filter-wheel fluorometer on a serial line."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from brothwatch_drivers.driver import Driver, DriverError, InstrumentSetup
from brothwatch_drivers.fluorometer import (
    Commanded,
    Fluorometer,
    FluorometerDriver,
    ScanOptions,
    Value,
)
from brothwatch_drivers.options import parse_keys
from brothwatch_drivers.serial.line import Line, LineOptions
from brothwatch_drivers.serial.text_frames import LONGEST, Frame, encode, take


class _Options(LineOptions, ScanOptions):
    pass


def create_fluorometer(setup: InstrumentSetup) -> Driver:
    options = parse_keys(_Options, setup.options)
    return FluorometerDriver(options, setup.axis, partial(_connect, options))


@asynccontextmanager
async def _connect(options: LineOptions) -> AsyncIterator[Fluorometer]:
    async with Line.open(options) as line:
        yield Commanded(partial(_call, line), line.lost)


async def _call(line: Line, name: str, arguments: Sequence[Value], busy_s: float) -> list[str]:
    words = (name, *map(str, arguments))
    reply = await line.ask(
        lambda tag: encode(Frame(tag, words)), _reply, busy_s=busy_s, size=LONGEST
    )
    verdict, *results = reply.words
    if verdict == "ERR":
        raise DriverError(
            f"the fluorometer refused {' '.join(words)} ({' '.join(results)}): "
            "check the instrument, and its keys in the plant file"
        )
    return results


def _reply(buffer: bytearray, tag: int) -> Frame | None:
    while frame := take(buffer):
        # A two-wire adapter echoes the request, tag and all.
        if frame.tag == tag and frame.words[0] in ("OK", "ERR"):
            return frame
    return None

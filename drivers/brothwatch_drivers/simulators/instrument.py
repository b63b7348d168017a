"""What the simulated instruments with switchable faults have in common."""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AsyncExitStack
from typing import Any, Generic, Self, TypeVar

from brothwatch_drivers.serial.line import FrameError
from brothwatch_drivers.simulators.ports import LINE_FAULTS, Port, Send, TcpPort
from brothwatch_models.errors import InputError

Scene = TypeVar("Scene")
Frame = TypeVar("Frame")

SERIAL_FAULTS = (*LINE_FAULTS, "late")


class SimInstrument(ABC):
    """An async context manager.

    Attributes
    ----------
    driver : str
        The plant file's driver for it.
    faults : tuple of str
        What `set_fault` takes.
    """

    def __init__(self, driver: str, port: Port, faults: tuple[str, ...]) -> None:
        self.driver, self.port, self.faults = driver, port, faults
        self.fault: str | None = None
        self._power = AsyncExitStack()

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """The driver's keys for reading it."""

    @abstractmethod
    async def _switch_on(self) -> None:
        """Take the state that follows power-up. What needs stopping goes on `_power`."""

    async def __aenter__(self) -> Self:
        await self.port.__aenter__()
        try:
            await self._switch_on()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.port.__aexit__()
        await self._power.aclose()

    def check_fault(self, fault: str | None) -> None:
        """Raise `InputError` unless `set_fault` takes this."""
        if fault is not None and fault not in self.faults:
            raise InputError(f"the fault {fault!r} is unknown: use one of {', '.join(self.faults)}")

    async def set_fault(self, fault: str | None) -> None:
        """Switch to one of `faults`, or with None to none."""
        self.check_fault(fault)
        self.fault = fault
        await self.port.set_fault(fault if fault in SERIAL_FAULTS else None)

    async def restart(self) -> None:
        """Switch off and on. Connections break, and settings are forgotten."""
        await self.port.set_fault("unplugged")
        await self._power.aclose()
        await self._switch_on()
        await self.set_fault(self.fault)


class SimOptical(SimInstrument, Generic[Scene]):
    """An instrument that looks at a scene, which holds still for the length of a measurement.

    Attributes
    ----------
    begun : int
        The measurements that a driver has begun.
    """

    def __init__(
        self, driver: str, port: Port, faults: tuple[str, ...], scene: Scene, speed: float
    ) -> None:
        super().__init__(driver, port, faults)
        if not speed > 0:
            raise InputError(f"the speed is {speed:g}: give more than 0, such as 1 for real time")
        self.begun = 0
        self._scene, self._speed = scene, speed
        self._coming: Iterator[Scene] = iter(())
        self._played = asyncio.Event()

    def look_at(self, scene: Scene) -> None:
        """Show this from the next measurement on."""
        self.play([scene])

    def play(self, scenes: Iterable[Scene]) -> None:
        """Show one for each measurement, taken as that begins. The last one stays."""
        self._coming = iter(scenes)
        self._played.clear()

    async def played(self) -> None:
        """Return once the driver is done with the last scene, and begins another measurement."""
        await self._played.wait()

    def _begin(self) -> None:
        self.begun += 1
        try:
            self._scene = next(self._coming)
        except StopIteration:
            self._played.set()

    async def _spend(self, seconds: float) -> None:
        if seconds / self._speed:
            await asyncio.sleep(seconds / self._speed)


def serial_port(
    via: str,
    host: str,
    port: int,
    take: Callable[[bytearray], Frame | None],
    answer: Callable[[Frame], Awaitable[bytes]],
) -> Port:
    """A `tcp` or `pty` port that answers each whole frame, and passes over damaged ones."""

    async def serve(reader: asyncio.StreamReader, send: Send) -> None:
        buffer = bytearray()
        while True:
            try:
                frame = take(buffer)
            except FrameError:
                continue
            if frame is not None:
                if reply := await answer(frame):
                    await send(reply)
            elif data := await reader.read(2**16):
                buffer += data
            else:
                return

    if via == "tcp":
        return TcpPort(serve, host, port)
    if via != "pty":
        raise InputError(f"a serial instrument cannot be served via {via!r}: use tcp or pty")
    if sys.platform != "win32":
        from brothwatch_drivers.simulators._pty import PtyPort

        return PtyPort(serve)
    raise InputError("Windows has no pseudo-terminals: use tcp")

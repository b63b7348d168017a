"""Requests and their replies on a serial line, for any protocol whose frames carry a tag."""

import asyncio
import errno
import os
import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

import serialx
from pydantic import Field, field_validator

from brothwatch_drivers.driver import DriverError
from brothwatch_drivers.options import Keys
from brothwatch_drivers.waiting import finish, patiently

T = TypeVar("T")

_ATTEMPTS = 3
_MOST_BUFFERED = 2**17
_BITS_PER_BYTE = 10  # with the start and stop bits


class FrameError(Exception):
    """A frame is damaged. Whoever raises this has taken at least its first byte off the buffer."""


class LineOptions(Keys):
    """How to reach the instrument. The line is 8N1, without flow control."""

    port: str
    baudrate: int = Field(115200, ge=300, le=12_000_000)
    timeout: float = Field(5.0, gt=0, le=600)

    @field_validator("port")
    @classmethod
    def _check_port(cls, port: str) -> str:
        try:
            url = urlsplit(port)
            remote = url.scheme == "socket" and url.hostname and url.port and "@" not in port
            usable = port.isprintable() and (remote or (port.strip() and not url.scheme))
        except ValueError:
            usable = False
        if not usable:
            raise ValueError(
                f"{port!r} is not a serial port: write /dev/ttyUSB0, COM3 or socket://HOST:PORT"
            )
        return port


def skip_to(marker: bytes, buffer: bytearray) -> bool:
    """Drop what cannot belong to a frame that starts with `marker`, and say whether one does."""
    start = buffer.find(marker)
    del buffer[: start if start >= 0 else max(0, len(buffer) - len(marker) + 1)]
    return start >= 0


class Line(asyncio.Protocol):
    """An open port. `lost` is set when it has closed."""

    def __init__(self, options: LineOptions) -> None:
        self.lost = asyncio.Event()
        self._options = options
        self._buffer, self._received = bytearray(), 0
        self._news = asyncio.Event()
        # At random, because a reply can outlive the connection, and the process, that asked.
        self._tag = random.SystemRandom().getrandbits(32)
        self._transport: serialx.BaseSerialTransport | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls, options: LineOptions) -> AsyncIterator["Line"]:
        """Hold the port, and have it closed by the time the block has ended."""
        line, loop = cls(options), asyncio.get_running_loop()
        try:
            async with asyncio.timeout(options.timeout):
                transport, _ = await serialx.create_serial_connection(
                    loop, lambda: line, options.port, options.baudrate
                )
        except Exception as error:  # each platform has its own, such as termios.error
            raise DriverError(f"{options.port} cannot be opened {_why_not(error)}") from None
        line._transport = transport
        try:
            yield line
        finally:
            if not line.lost.is_set():
                transport.abort()
            await finish(asyncio.create_task(transport.wait_closed()))

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        del self._buffer[:-_MOST_BUFFERED]
        self._received += len(data)
        self._news.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()
        self._news.set()

    def tell(self, request: Callable[[int], bytes]) -> int:
        """Send `request(tag)` under a new tag, which is returned. A closed line takes nothing."""
        self._tag = (self._tag + 1) % 2**32
        if self._transport and not self._transport.is_closing():
            with suppress(OSError):  # `connection_lost` follows
                self._transport.write(request(self._tag))
        return self._tag

    async def ask(
        self,
        request: Callable[[int], bytes],
        reply: Callable[[bytearray, int], T | None],
        *,
        busy_s: float = 0.0,
        size: int = 64,
    ) -> T:
        """Send a request that does no harm if repeated, and return its reply.

        Parameters
        ----------
        reply : callable
            Takes frames off the buffer until it has the one with this tag; None if that has not
            come. After a `FrameError` the request is sent again, under a new tag.
        busy_s, size
            The time that the instrument needs, and the bytes of its reply. Both add to `timeout`.
        """
        options = self._options
        needed = busy_s + size * _BITS_PER_BYTE / options.baudrate
        for attempt in range(1, _ATTEMPTS + 1):
            self._buffer.clear()
            self._received = 0
            tag = self.tell(request)
            # The instrument may still be carrying out the earlier attempts.
            seconds = options.timeout + attempt * needed
            try:
                return await patiently(partial(self._reply, reply, tag), seconds)
            except FrameError as error:
                damage = str(error)
            except TimeoutError:
                what = "gave no whole answer" if self._received else "did not answer"
                raise DriverError(
                    f"{options.port} {what} within {seconds:.3g} s: "
                    "check the instrument, its cable and the baudrate"
                ) from None
        raise DriverError(
            f"{options.port} gave {_ATTEMPTS} damaged answers in a row ({damage}): "
            "check the cable and the baudrate"
        )

    async def _reply(self, reply: Callable[[bytearray, int], T | None], tag: int) -> T:
        while (found := reply(self._buffer, tag)) is None:
            if self.lost.is_set():
                raise DriverError(
                    f"{self._options.port} was disconnected: check the instrument and its cable"
                )
            self._news.clear()
            await self._news.wait()
        return found


def _why_not(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "in time: check the address and the network"
    number = error.errno if isinstance(error, OSError) else None
    if number in (errno.EBUSY, errno.EAGAIN):
        return "(it is in use): check for another program or instrument on this port"
    if number == errno.EACCES:
        return "(access is denied): check this user's rights, and that nothing else has it open"
    cause = os.strerror(number) if number and number > 0 else error
    return f"({cause}): check the port, and that the instrument is plugged in"

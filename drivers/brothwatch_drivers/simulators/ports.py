"""Where a simulated instrument listens, and what can go wrong on the way to it."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from brothwatch_drivers.sockets import listen, url

LINE_FAULTS = ("unplugged", "silent", "garbled", "partial")

Send = Callable[[bytes], Awaitable[None]]
# Talks to one client until its stream ends.
Serve = Callable[[asyncio.StreamReader, Send], Awaitable[None]]


class Port(ABC):
    """An async context manager that hands each client to `serve`, and can spoil the replies.

    `asked` is set once a client has had a reply.
    """

    def __init__(self, serve: Serve) -> None:
        self.fault: str | None = None
        self.asked = asyncio.Event()
        self._serve = serve
        self._tasks: set[asyncio.Task[None]] = set()
        self._held = b""

    @property
    @abstractmethod
    def address(self) -> str:
        """What a client opens."""

    @abstractmethod
    async def __aenter__(self) -> Self:
        """Start listening."""

    async def __aexit__(self, *_: object) -> None:
        await self.set_fault("unplugged")

    async def set_fault(self, fault: str | None) -> None:
        """Switch to one of `LINE_FAULTS`, or to `late`: each reply waits for the next request."""
        self.fault = fault
        if fault == "unplugged" and self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def _start(self, reader: asyncio.StreamReader, write: Send, close: Callable[[], None]) -> None:
        async def send(data: bytes) -> None:
            self.asked.set()
            await write(self._spoil(data))

        async def talk() -> None:
            with suppress(OSError):
                await self._serve(reader, send)

        task = asyncio.create_task(talk())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: close())

    def _spoil(self, data: bytes) -> bytes:
        held, self._held = self._held, b""
        match self.fault:
            case "late":
                self._held = data
                return held
            case "partial":
                self.fault = "silent"
                return data[: len(data) // 2]
            case "garbled":
                return self._garble(data)
            case "silent":
                return b""
        return held + data

    def _garble(self, data: bytes) -> bytes:
        flipped = bytearray(data)
        flipped[len(data) // 2] ^= 1
        return bytes(flipped)


class TcpPort(Port):
    """As a serial device server. Port 0 takes a free one, which `port` then tells."""

    def __init__(self, serve: Serve, host: str = "127.0.0.1", port: int = 0) -> None:
        super().__init__(serve)
        self.host, self.port = host, port

    @property
    def address(self) -> str:
        return url("socket", self.host, self.port)

    @property
    def connections(self) -> int:
        """How many clients it has."""
        return len(self._tasks)

    async def __aenter__(self) -> Self:
        listener = listen(self.host, self.port)
        self.port = listener.getsockname()[1]
        self._server = await asyncio.start_server(self._accept, sock=listener)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await super().__aexit__()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def write(data: bytes) -> None:
            if not writer.is_closing():
                writer.write(data)
                await writer.drain()

        if self.fault == "unplugged":
            writer.transport.abort()
        else:
            # asyncio sets this only on sockets that it made itself.
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._start(reader, write, writer.transport.abort)


class Relay(TcpPort):
    """Stands before an OPC UA server on this machine's port `target`, to give it line faults."""

    def __init__(self, target: int = 0, host: str = "127.0.0.1", port: int = 0) -> None:
        super().__init__(self._relay, host, port)
        self.target = target

    @property
    def address(self) -> str:
        return url("opc.tcp", self.host, self.port)

    async def _relay(self, reader: asyncio.StreamReader, send: Send) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)

        async def forward() -> None:
            with suppress(OSError):
                while data := await reader.read(2**16):
                    far_writer.write(data)
            far_writer.close()

        forwarding = asyncio.create_task(forward())
        try:
            while data := await far_reader.read(2**16):
                await send(data)
        finally:
            far_writer.transport.abort()
            forwarding.cancel()
            await asyncio.wait([forwarding])

    def _garble(self, data: bytes) -> bytes:
        # Unencrypted OPC UA leaves single bits to TCP's checksum, so it is the framing that breaks.
        return data[::-1]

"""The network between a collector and its service."""

import asyncio
from contextlib import suppress


class Link:
    """Passes all while `up`, only requests while `deaf`, and nothing at all while `cut`."""

    def __init__(self, port):
        self._port, self._state, self._ends = port, "up", set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.set("up")
        await asyncio.sleep(0.1)

    def set(self, state):
        """Connections that have lost bytes are reset when it comes up."""
        self._state = state
        while state == "up" and self._ends:
            self._ends.pop().transport.abort()

    async def _connect(self, requests, near):
        self._ends.add(near)
        with suppress(OSError):
            answers, far = await asyncio.open_connection("127.0.0.1", self._port)
            self._ends.add(far)
            await asyncio.gather(
                self._copy(requests, far, ("up", "deaf")), self._copy(answers, near, ("up",))
            )
        near.close()

    async def _copy(self, source, sink, passing):
        with suppress(OSError):
            while chunk := await source.read(2**16):
                if self._state in passing:
                    sink.write(chunk)
                    await sink.drain()
        sink.close()

"""An event loop for Windows whose servers outlast a client that hangs up early."""

import asyncio
import socket
import sys
from asyncio import windows_events
from typing import Any

assert sys.platform == "win32"

_PAUSE_S = 0.01


class _Proactor(windows_events.IocpProactor):
    """asyncio closes a listening socket for good at any error of `accept` (CPython issue 93821).

    A connection that is reset before it has been accepted, as by a port scan, is such an error.
    """

    def accept(self, listener: socket.socket) -> asyncio.Future[Any]:
        return asyncio.ensure_future(self._accept_patiently(listener))

    async def _accept_patiently(self, listener: socket.socket) -> Any:
        while True:
            try:
                return await super().accept(listener)
            except OSError:  # a reset comes under many codes
                if listener.fileno() == -1:
                    raise
                await asyncio.sleep(_PAUSE_S)


def new_event_loop() -> asyncio.AbstractEventLoop:
    return asyncio.ProactorEventLoop(_Proactor())

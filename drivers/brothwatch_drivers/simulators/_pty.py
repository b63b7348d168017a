"""A serial port made of a pseudo-terminal. Only POSIX has them."""

import asyncio
import os
import sys
import tty
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from brothwatch_drivers.simulators.ports import Port

assert sys.platform != "win32"


class PtyPort(Port):
    """Its address is a link that comes and goes with the device, like a USB adapter's."""

    @property
    def address(self) -> str:
        return str(self._link)

    async def __aenter__(self) -> Self:
        self._folder = TemporaryDirectory(prefix="brothwatch-")
        self._link = Path(self._folder.name, "simulated-port")
        await self.set_fault(self.fault)
        return self

    async def __aexit__(self, *_: object) -> None:
        await super().__aexit__()
        self._folder.cleanup()

    async def set_fault(self, fault: str | None) -> None:
        await super().set_fault(fault)
        if fault != "unplugged" and not self._tasks:
            self._plug_in()

    def _plug_in(self) -> None:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        # The client's end is held open too, or reading ours would fail while there is no client.
        ours, theirs = os.openpty()
        tty.setraw(theirs)
        os.set_blocking(ours, False)
        self._link.symlink_to(os.ttyname(theirs))
        loop.add_reader(ours, lambda: reader.feed_data(os.read(ours, 2**16)))

        async def write(data: bytes) -> None:
            while data:
                try:
                    data = data[os.write(ours, data) :]
                except BlockingIOError:
                    writable = asyncio.Event()
                    loop.add_writer(ours, writable.set)
                    await writable.wait()
                    loop.remove_writer(ours)

        def close() -> None:
            loop.remove_reader(ours)
            loop.remove_writer(ours)
            self._link.unlink(missing_ok=True)
            os.close(ours)
            os.close(theirs)

        self._start(reader, write, close)

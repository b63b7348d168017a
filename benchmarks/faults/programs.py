"""`brothwatch` processes that can be killed, frozen and started again. Linux only.

Most of a start is Python's imports, in which a kill can harm nothing. So each process is forked
from one that has done those and nothing else, and then runs the command line as usual.
"""

import asyncio
import multiprocessing
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from brothwatch import cli

TOKEN = "campaign"

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "brothwatch.server",
        "brothwatch.collector.running",
        "brothwatch.scada.modbus",
        "brothwatch.engine.kinds.outcome",
        "brothwatch_drivers.folder",
        "brothwatch_drivers.formats.reading",
        "brothwatch_drivers.opcua",
        "sqlalchemy.dialects.postgresql",
        "psycopg",
    ]
)


def _run(arguments, folder, log, cold):
    os.setsid()  # its workers are then found by their session
    os.chdir(folder)
    for name in [each for each in os.environ if each.startswith("BROTHWATCH_")]:
        del os.environ[name]
    os.environ.update(BROTHWATCH_ADMIN_TOKEN=TOKEN, BROTHWATCH_TOKEN=TOKEN)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if cold:
        os.execv(sys.executable, [sys.executable, "-m", "brothwatch", *arguments])
    sys.argv = ["brothwatch", *arguments]
    cli.main()


class Program:
    """One command, run in `folder` with its output in `log`. `cold` starts do their own imports."""

    def __init__(self, name, arguments, folder, cold):
        self.name, self.arguments, self.log = name, arguments, folder / f"{name}.log"
        self._folder, self._cold, self._process = folder, cold, None

    @property
    def pid(self):
        return self._process.pid

    @property
    def runs(self):
        return self._process is not None and self._process.is_alive()

    def start(self):
        run = (self.arguments, self._folder, self.log, self._cold)
        self._process = _FORKS.Process(target=_run, args=run)
        self._process.start()

    def signal(self, number):
        if self.runs:
            os.kill(self.pid, number)

    def freeze(self):
        """Returns once every thread stands still, so that what is seen next is how it will die."""
        self.signal(signal.SIGSTOP)
        threads = Path(f"/proc/{self.pid}/task")
        while self.runs and any(_status(each)[0] not in "TZX" for each in _listed(threads, "*")):
            time.sleep(0.0005)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def kill(self):
        self.signal(signal.SIGKILL)
        if self._process:
            self._process.join()

    async def ended(self):
        while self.runs:
            await asyncio.sleep(0.02)
        return self._process.exitcode


def _listed(folder, pattern):
    with suppress(OSError):
        return list(folder.glob(pattern))
    return []


def _status(task):
    """State, parent, group and session. One that has gone is `X`."""
    with suppress(OSError):
        return (task / "stat").read_text().rpartition(")")[2].split()
    return ["X", "0", "0", "0"]


def session_of(pid):
    """The living processes that a program has started, itself included."""
    found = ((int(each.name), _status(each)) for each in _listed(Path("/proc"), "[0-9]*"))
    return [n for n, status in found if status[3] == str(pid) and status[0] not in "ZX"]


def reserve_port(stack):
    """A port that stays ours while nothing listens on it, so that no retry reaches a stranger."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]

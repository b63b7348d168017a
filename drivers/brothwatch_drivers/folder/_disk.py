"""All access to the folder. It only reads, and never on the event loop."""

import asyncio
import fnmatch
import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from brothwatch_drivers.driver import DriverError
from brothwatch_drivers.folder._options import Options
from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.folders import is_passed_over
from brothwatch_drivers.waiting import patiently

T = TypeVar("T")

LOCKED = "locked"
MAX_FILES = 1_000_000

_LARGEST_HASHED = 4_000_000
_MAX_DEPTH = 8
_FILES_A_CALL = 50


@dataclass(frozen=True, slots=True)
class Look:
    """A file's state. Two that are equal mean that nothing has been written between them.

    Attributes
    ----------
    modified : int
        Nanoseconds, by the clock of whoever keeps the folder.
    fingerprint : str
        A hash of the bytes, since a share may round or freeze `modified`, and a writer may set the
        size first. Empty for a large file, and `LOCKED` for one that cannot be opened.
    placed : int
        When the file was put there, by the same clock. A copy keeps `modified`, but not this.
    """

    size: int
    modified: int
    fingerprint: str
    placed: int = field(default=0, compare=False)


class Disk:
    """A folder that may be absent, or on a share that stops answering."""

    def __init__(self, folder: Path, options: Options) -> None:
        self.folder, self._options = folder, options
        self._wanted = re.compile("|".join(map(fnmatch.translate, options.pattern)), re.IGNORECASE)
        self.listing_s = 0.0  # The processor time of the last listing.
        self._job: Future[None] | None = None

    async def names(self) -> set[str]:
        """The files to be taken, as paths below the folder."""
        try:
            return await self.call(self._list)
        except OSError as error:
            raise DriverError(
                f"the folder {self.folder} cannot be listed ({error.strerror}): check the path, "
                "its permissions, and that its share is connected"
            ) from None

    async def looks(self, names: Sequence[str]) -> dict[str, Look | None]:
        """Each file's state; None for one that is gone."""
        return await self._each(names, self._look)

    async def changed(self, known: Mapping[str, Look]) -> list[str]:
        """The files whose size or time is not as known. None of them is opened."""

        def differs(name: str) -> bool:
            try:
                status = (self.folder / name).stat()
            except OSError:
                return True
            return (status.st_size, status.st_mtime_ns) != (known[name].size, known[name].modified)

        return [name for name, found in (await self._each(list(known), differs)).items() if found]

    def content(self, name: str, look: Look) -> Content | None:
        """A file's bytes, unless it is no longer as it looked. This blocks: use it in `call`."""
        held = Content.read(self.folder / name).whole()
        if _fingerprint(held) != look.fingerprint or self._look(name) != look:
            return None
        return Content.of(name, held)

    async def call(self, work: Callable[[], T]) -> T:
        """Do blocking work, within the time limit.

        It gets a thread of its own, and there is only ever one: a dead share cannot be interrupted,
        and must hold up neither the threads that other instruments share nor the service's exit.
        """
        if self._job and not self._job.done():
            await self._wait(self._job)
        outcome: Future[T] = Future()
        job = self._job = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:  # It is raised again below.
                outcome.set_exception(error)
            job.set_result(None)

        job.set_running_or_notify_cancel()
        threading.Thread(target=run, name="folder", daemon=True).start()
        await self._wait(job)
        return outcome.result()

    async def _wait(self, job: Future[None]) -> None:
        try:
            await patiently(lambda: asyncio.wrap_future(job), self._options.timeout)
        except TimeoutError:
            raise DriverError(
                f"the folder {self.folder} has not answered for {self._options.timeout:g} s: "
                "check its share, or raise timeout"
            ) from None

    async def _each(self, names: Sequence[str], work: Callable[[str], T]) -> dict[str, T]:
        def some(start: int) -> Callable[[], dict[str, T]]:
            return lambda: {name: work(name) for name in names[start : start + _FILES_A_CALL]}

        found: dict[str, T] = {}
        for start in range(0, len(names), _FILES_A_CALL):
            found |= await self.call(some(start))
        return found

    def _list(self) -> set[str]:
        began = time.thread_time()
        names: set[str] = set()
        for name in self._walk(""):
            names.add(name)
            if len(names) > MAX_FILES:
                raise DriverError(
                    f"the folder {self.folder} holds over {MAX_FILES:,} files: check the path, "
                    "or move old files out"
                )
        self.listing_s = time.thread_time() - began
        return names

    def _walk(self, below: str) -> Iterator[str]:
        with os.scandir(self.folder / below) as entries:
            for entry in entries:
                if is_passed_over(entry.name):
                    continue
                if entry.is_file():
                    if self._wanted.match(entry.name):
                        yield below + entry.name
                elif self._descends(entry, below):
                    try:
                        yield from self._walk(f"{below}{entry.name}/")
                    except FileNotFoundError:
                        continue
                    except PermissionError:  # It cannot be read either, so it gets an alarm.
                        yield below + entry.name

    def _descends(self, entry: os.DirEntry[str], below: str) -> bool:
        wanted = self._options.subfolders and below.count("/") < _MAX_DEPTH
        return wanted and entry.is_dir(follow_symlinks=False)

    def _look(self, name: str) -> Look | None:
        path = self.folder / name
        try:
            status = path.stat()
            fingerprint = _fingerprint(path.read_bytes()) if _is_hashed(status.st_size) else ""
        except FileNotFoundError:
            return None
        except OSError:
            return Look(0, 0, LOCKED)
        return Look(status.st_size, status.st_mtime_ns, fingerprint, status.st_ctime_ns)


def _is_hashed(size: int) -> bool:
    return size <= _LARGEST_HASHED


def _fingerprint(held: bytes) -> str:
    return hashlib.sha256(held).hexdigest()[:24] if _is_hashed(len(held)) else ""

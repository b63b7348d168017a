"""A file's bytes: held, so that a pipe works and a growing file stands still, or left on disk."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from brothwatch_models.errors import InputError

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 500_000_000

_ALWAYS_HELD = 4_000_000
_START = 8192


@dataclass(frozen=True)
class Content:
    """What a reader reads.

    Attributes
    ----------
    source : str
        The file's name.
    start : bytes
        Enough of its beginning to tell the format.
    held : bytes or None
        All of it, unless it stays on disk.
    """

    source: str
    start: bytes
    held: bytes | None
    size_and_time: tuple[int, int] | None = None

    @classmethod
    def of(cls, source: str, held: bytes) -> "Content":
        """Bytes that are already in memory."""
        return cls(source, held[:_START], held)

    @classmethod
    def read(cls, path: FilePath, *, any_size: bool = False) -> "Content":
        """Read a file. With `any_size`, a large one stays on disk and has no limit."""
        source = os.fspath(path)
        with _opened(source) as file:
            size, modified = _size_and_time(file)
            if any_size and size > _ALWAYS_HELD:
                return cls(source, file.read(_START), None, (size, modified))
            if size <= MAX_FILE_BYTES:
                held = file.read(size + 1)
                if len(held) > size:  # A pipe states no size.
                    held += file.read(MAX_FILE_BYTES - size)
                if len(held) <= MAX_FILE_BYTES:
                    return cls.of(source, held)
        raise InputError(f"{source} is larger than {MAX_FILE_BYTES // 10**6} MB: split the file")

    def whole(self) -> bytes:
        """Every byte, within the limit on a file's size."""
        return Content.read(self.source).whole() if self.held is None else self.held

    @contextmanager
    def stream(self) -> Iterator[BinaryIO]:
        """One pass over the bytes, independent of any other."""
        if self.held is not None:
            yield io.BytesIO(self.held)
            return
        with _opened(self.source) as file:
            yield file
            if _size_and_time(file) != self.size_and_time:
                raise InputError(
                    f"{self.source} changed while it was read: try again once it is written"
                )


@contextmanager
def _opened(source: str) -> Iterator[BinaryIO]:
    try:
        with Path(source).open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}: give a file that can be read") from None


def _size_and_time(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns

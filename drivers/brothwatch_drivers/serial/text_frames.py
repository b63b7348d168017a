"""This project's own frames for fluorometers: `$TAG WORD ...*CRC`, and CR LF.

TAG and CRC are eight hexadecimal digits. CRC is the CRC-32 of all between `$` and `*`.
"""

import re
import zlib
from typing import NamedTuple

from brothwatch_drivers.serial.line import FrameError, skip_to

LONGEST = 256

_FRAME = re.compile(rb"\$(([0-9A-F]{8}) ([ -~]+))\*([0-9A-F]{8})\r\n")


class Frame(NamedTuple):
    """A command and its arguments; or `OK` and the results; or `ERR` and a message."""

    tag: int
    words: tuple[str, ...]


def encode(frame: Frame) -> bytes:
    """The words must be printable ASCII without `$`."""
    body = f"{frame.tag:08X} {' '.join(frame.words)}".encode("ascii")
    return b"$%b*%08X\r\n" % (body, zlib.crc32(body))


def take(buffer: bytearray) -> Frame | None:
    """Take the next frame off `buffer`, or None until it is whole. Raises `FrameError`."""
    if not skip_to(b"$", buffer):
        return None
    end = buffer.find(b"\n", 0, LONGEST) + 1
    if not end and len(buffer) < LONGEST:
        return None
    match = _FRAME.fullmatch(bytes(buffer[:end]))
    if not match or zlib.crc32(match[1]) != int(match[4], 16):
        del buffer[0]  # a whole frame may start inside one that broke off
        raise FrameError("wrong checksum" if match else "not a frame")
    del buffer[:end]
    return Frame(int(match[2], 16), tuple(match[3].decode("ascii").split(" ")))

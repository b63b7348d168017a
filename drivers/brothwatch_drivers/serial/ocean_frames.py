"""Frames of the Ocean Binary Protocol, version 0x1100."""

import hashlib
import struct
from enum import IntEnum
from typing import NamedTuple

from brothwatch_drivers.serial.line import FrameError, skip_to

RESPONSE, ACK, ACK_WANTED, NACK, HARDWARE_FAULT = 1, 2, 4, 8, 16

_START, _END = b"\xc1\xc0\x00\x11", b"\xc5\xc4\xc3\xc2"  # the start takes in the version
# Start, flags, error, message, tag, checksum kind, inline length, inline data, bytes to follow.
_HEADER = struct.Struct("<4sHHII6xBB16sI")
_INLINE, _CHECKSUM = 16, 16
_TRAILER = _CHECKSUM + len(_END)

LONGEST = _HEADER.size + 2 * 8192 + _TRAILER


class Message(IntEnum):
    """The message types in use."""

    SERIAL_NUMBER = 0x00000100
    RAW_SPECTRUM = 0x00101100
    INTEGRATION_TIME = 0x00110010
    LAMP_ENABLE = 0x00110410
    COEFFICIENT_COUNT = 0x00180100
    WAVELENGTH_COEFFICIENT = 0x00180101


class Frame(NamedTuple):
    """A request or a reply. `checked` says that it carries an MD5 checksum."""

    tag: int
    message: int
    data: bytes = b""
    flags: int = 0
    error: int = 0
    checked: bool = True


def encode(frame: Frame) -> bytes:
    """Short data travel in the header, and longer after it."""
    inline, payload = (frame.data, b"") if len(frame.data) <= _INLINE else (b"", frame.data)
    fields = (frame.flags, frame.error, frame.message, frame.tag, frame.checked)
    body = _HEADER.pack(_START, *fields, len(inline), inline, len(payload) + _TRAILER) + payload
    return body + (_md5(body) if frame.checked else bytes(_CHECKSUM)) + _END


def take(buffer: bytearray) -> Frame | None:
    """Take the next frame off `buffer`, or None until it is whole. Raises `FrameError`."""
    if not skip_to(_START, buffer) or len(buffer) < _HEADER.size:
        return None
    _, flags, error, message, tag, checked, length, inline, following = _HEADER.unpack_from(buffer)
    end = _HEADER.size + following
    if checked > 1 or length > _INLINE or following < _TRAILER or end > LONGEST:
        damage = "impossible header"
    elif len(buffer) < end:
        return None
    else:
        body, trailer = bytes(buffer[: end - _TRAILER]), buffer[end - _TRAILER : end]
        if trailer.endswith(_END) and (not checked or trailer.startswith(_md5(body))):
            del buffer[:end]
            data = body[_HEADER.size :] or inline[:length]
            return Frame(tag, message, data, flags, error, bool(checked))
        damage = "wrong checksum or ending"
    del buffer[0]  # a whole frame may start inside one that broke off
    raise FrameError(damage)


def _md5(body: bytes) -> bytes:
    return hashlib.md5(body, usedforsecurity=False).digest()

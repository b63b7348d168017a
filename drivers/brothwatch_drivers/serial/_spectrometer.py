"""What can be asked of a spectrometer in the Ocean Binary Protocol."""

import struct
from functools import partial
from typing import Any

import numpy as np

from brothwatch_drivers.driver import DriverError
from brothwatch_drivers.serial import ocean_frames as ocean
from brothwatch_drivers.serial.line import FrameError, Line
from brothwatch_drivers.serial.ocean_frames import Frame, Message
from brothwatch_models.arrays import FloatArray

_FEWEST_PIXELS = 16
_BAD_CHECKSUM, _DEFERRED = 3, 255
_ERRORS = {
    1: "it speaks another version of the protocol",
    2: "it does not know the message",
    5: "the data have the wrong length",
    6: "the value is not allowed",
    7: "it is not ready",
    8: "it does not know the checksum",
    9: "it has restarted",
    12: "it does not hold that information",
    13: "it has an internal fault",
}


class Spectrometer:
    """One connection. Without `checksum`, replies that carry none are believed."""

    def __init__(self, line: Line, *, checksum: bool) -> None:
        self._line, self._checksum = line, checksum
        self._exposure_s, self._last = 0.0, b""

    async def serial_number(self) -> str:
        text = (await self._ask(Message.SERIAL_NUMBER)).partition(b"\0")[0]
        return text.decode("ascii", "replace").strip()

    async def coefficients(self) -> tuple[float, ...]:
        """The wavelength in nm as a polynomial in the pixel's index, lowest power first."""
        count = await self._number("<B", Message.COEFFICIENT_COUNT)
        message = Message.WAVELENGTH_COEFFICIENT
        return tuple([await self._number("<f", message, bytes([i])) for i in range(count)])

    async def set_exposure(self, seconds: float) -> None:
        microseconds = struct.pack("<I", round(seconds * 1e6))
        await self._ask(Message.INTEGRATION_TIME, microseconds, ocean.ACK_WANTED)
        self._exposure_s = seconds

    async def set_laser(self, *, on: bool) -> None:
        """Switch the lamp-enable output."""
        await self._ask(Message.LAMP_ENABLE, bytes([on]), ocean.ACK_WANTED)

    def drop_laser(self) -> None:
        """Ask for the output to go off, without waiting to hear that it has."""
        self._line.tell(partial(self._request, Message.LAMP_ENABLE, b"\0", 0))

    async def expose(self, count: int) -> FloatArray:
        """Counts of shape (count, pixels), all exposed after the last change of a setting."""
        # A free-running detector hands over the exposure that was under way, so one is let go.
        spectra = [await self._spectrum() for _ in range(count + 1)][1:]
        size = len(spectra[0])
        if size % 2 or size < 2 * _FEWEST_PIXELS or any(len(each) != size for each in spectra):
            raise _not_understood(Message.RAW_SPECTRUM, min(spectra, key=len))
        return np.array([np.frombuffer(each, "<u2") for each in spectra], dtype=np.float64)

    async def _spectrum(self) -> bytes:
        # One that waits for the next whole exposure may need two.
        busy_s = 2 * self._exposure_s
        counts = await self._ask(Message.RAW_SPECTRUM, busy_s=busy_s, size=ocean.LONGEST)
        is_level = counts[2:] == counts[:-2]  # as when every pixel is saturated
        if counts == self._last and not is_level:
            raise DriverError(
                "the values are frozen, the same in two exposures to the last digit: "
                "check the detector"
            )
        self._last = counts
        return counts

    async def _number(self, layout: str, message: Message, data: bytes = b"") -> Any:
        answer = await self._ask(message, data)
        if len(answer) != struct.calcsize(layout):
            raise _not_understood(message, answer)
        return struct.unpack(layout, answer)[0]

    async def _ask(
        self,
        message: Message,
        data: bytes = b"",
        flags: int = 0,
        busy_s: float = 0,
        size: int = 128,
    ) -> bytes:
        request = partial(self._request, message, data, flags)
        reply = await self._line.ask(request, partial(_reply, message), busy_s=busy_s, size=size)
        if reply.error or reply.flags & (ocean.NACK | ocean.HARDWARE_FAULT):
            unnamed = f"error {reply.error}" if reply.error else "it reports a fault"
            raise DriverError(
                f"the spectrometer refused the {_name(message)} "
                f"({_ERRORS.get(reply.error, unnamed)}): "
                "check the instrument, and its keys in the plant file"
            )
        if self._checksum and not reply.checked:
            raise DriverError(
                "the spectrometer answers without a checksum, so a garbled spectrum would pass: "
                "check its settings, or accept that with checksum = false"
            )
        return reply.data

    def _request(self, message: Message, data: bytes, flags: int, tag: int) -> bytes:
        return ocean.encode(Frame(tag, message, data, flags, checked=self._checksum))


def _reply(message: Message, buffer: bytearray, tag: int) -> Frame | None:
    while frame := ocean.take(buffer):
        answers = frame.flags & (ocean.RESPONSE | ocean.ACK | ocean.NACK)
        if answers and (frame.tag, frame.message) == (tag, message) and frame.error != _DEFERRED:
            if frame.error == _BAD_CHECKSUM:
                raise FrameError("the request arrived garbled")
            return frame
    return None


def _name(message: Message) -> str:
    return message.name.lower().replace("_", " ")


def _not_understood(message: Message, answer: bytes) -> DriverError:
    return DriverError(
        f"the spectrometer's {_name(message)} of {len(answer)} bytes is not understood: "
        "check that its model uses these messages"
    )

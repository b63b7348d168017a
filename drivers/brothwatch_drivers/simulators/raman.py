"""A simulated Raman spectrometer that speaks the Ocean Binary Protocol."""

import struct
from typing import Any

import numpy as np

from brothwatch_drivers.serial import ocean_frames as ocean
from brothwatch_drivers.serial.ocean_frames import Frame, Message
from brothwatch_drivers.simulators.instrument import SERIAL_FAULTS, SimOptical, serial_port
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

LASER_NM = 785.0
FULL_SCALE = 65535
OWN_FAULTS = ("frozen", "dead_laser", "cosmic_rays")

_OFFSET, _DARK_CURRENT = 900, 40  # counts; and counts a second, on average over the pixels
_READ_NOISE, _ELECTRONS_PER_COUNT = 6.0, 4
_RAYS_PER_S = 0.05
_UNKNOWN_MESSAGE, _INVALID_DATA = 2, 6


class SimRaman(SimOptical[FloatArray]):
    """Looks at spectra in counts a second on `axis`, with its laser on the lamp-enable output.

    Parameters
    ----------
    axis : Axis
        Rising Raman shifts. The detector's `pixels` span them; `shifts` tells where each lies.
    spectrum : ndarray of shape (len(axis),)
        What it looks at, until `look_at` or `play`. By default, darkness.
    via : str
        `tcp` or `pty`.
    speed : float
        At 1 an exposure takes its real time, and at `math.inf` none.
    """

    def __init__(
        self,
        axis: Axis,
        spectrum: FloatArray | None = None,
        *,
        pixels: int = 2048,
        via: str = "tcp",
        host: str = "127.0.0.1",
        port: int = 0,
        speed: float = 1.0,
        seed: int = 0,
    ) -> None:
        if axis.kind != "line" or not -5000 < axis.points[0] < axis.points[-1] < 5000:
            raise InputError(f"a Raman spectrometer cannot see {axis}: give rising Raman shifts")
        if not 16 <= pixels <= 8192:
            raise InputError(f"the detector has {pixels} pixels: give 16 to 8192")
        line = serial_port(via, host, port, ocean.take, self._answer)
        scene = np.zeros(len(axis)) if spectrum is None else spectrum
        super().__init__("serial", line, (*SERIAL_FAULTS, *OWN_FAULTS), scene, speed)
        self._axis, self._rng = axis, np.random.default_rng(seed)
        # A grating's dispersion falls a little towards the red.
        first, last = 1 / (1 / LASER_NM - 1e-7 * axis.points[[0, -1]]) + (-0.01, 0.01)
        step = (last - first) / (pixels - 1)
        self.coefficients = np.array([first, 1.1 * step, -0.1 * step / (pixels - 1)], np.float32)
        nm = np.polynomial.polynomial.polyval(np.arange(pixels, dtype=float), self.coefficients)
        self.shifts: FloatArray = 1e7 / LASER_NM - 1e7 / nm
        self._dark_current = self._rng.gamma(4, _DARK_CURRENT / 4, pixels)
        self._counts = np.full(pixels, _OFFSET, dtype="<u2")
        self.laser_on = True

    def options(self) -> dict[str, Any]:
        return {
            "kind": "raman",
            "port": self.port.address,
            "laser_nm": LASER_NM,
            "exposure_s": 1.0,
            "full_scale": FULL_SCALE,
            "dark": "subtract",
        }

    async def _switch_on(self) -> None:
        self._exposure_s, self.laser_on = 0.1, True
        self._under_way = (self._exposure_s, self.laser_on)

    async def _answer(self, request: Frame) -> bytes:
        reply = request._replace(data=b"", flags=ocean.RESPONSE)
        try:
            data = await self._obey(Message(request.message), request.data)
        except ValueError:
            error = _INVALID_DATA if request.message in tuple(Message) else _UNKNOWN_MESSAGE
            return ocean.encode(reply._replace(flags=ocean.RESPONSE | ocean.NACK, error=error))
        if request.flags & ocean.ACK_WANTED:
            return ocean.encode(reply._replace(data=data, flags=ocean.RESPONSE | ocean.ACK))
        return ocean.encode(reply._replace(data=data)) if data else b""

    async def _obey(self, message: Message, data: bytes) -> bytes:
        number = int.from_bytes(data, "little")
        match message, len(data):
            case Message.SERIAL_NUMBER, 0:
                return b"SIMULATED-RAMAN"
            case Message.COEFFICIENT_COUNT, 0:
                return bytes([len(self.coefficients)])
            case Message.WAVELENGTH_COEFFICIENT, 1 if number < len(self.coefficients):
                return struct.pack("<f", self.coefficients[number])
            case Message.INTEGRATION_TIME, 4 if 10 <= number <= 600e6:
                self._exposure_s = number / 1e6
                self._begin()
                return b""
            case Message.LAMP_ENABLE, 1:
                self.laser_on = bool(number)
                return b""
            case Message.RAW_SPECTRUM, 0:
                # The detector runs free, so a new setting shows only in the exposure after next.
                made_with, self._under_way = self._under_way, (self._exposure_s, self.laser_on)
                await self._spend(self._exposure_s)
                if self.fault != "frozen":
                    self._counts = self._detect(*made_with).astype("<u2")
                return self._counts.tobytes()
        raise ValueError(message)

    def _detect(self, exposure_s: float, laser_on: bool) -> FloatArray:
        rate = self._dark_current
        if laser_on and self.fault != "dead_laser":
            rate = rate + np.interp(self.shifts, self._axis.points, self._scene).clip(0)
        signal = rate * exposure_s
        spread = np.sqrt(signal / _ELECTRONS_PER_COUNT + _READ_NOISE**2)
        counts = _OFFSET + signal + spread * self._rng.standard_normal(len(signal))
        rays = 3 if self.fault == "cosmic_rays" else self._rng.poisson(_RAYS_PER_S * exposure_s)
        for pixel in self._rng.integers(len(counts) - 1, size=rays):
            counts[pixel : pixel + 2] += self._rng.uniform(2000, 20000) * np.array([1, 0.2])
        return np.asarray(counts.round().clip(0, FULL_SCALE))

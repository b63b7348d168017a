"""A Raman spectrometer on a serial line."""

from functools import lru_cache, partial
from typing import Literal

import numpy as np
from pydantic import Field

from brothwatch_drivers.detector import assemble
from brothwatch_drivers.driver import Driver, DriverError, InstrumentSetup, Sink
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.options import parse_keys
from brothwatch_drivers.polling import Poller
from brothwatch_drivers.serial._averaging import average
from brothwatch_drivers.serial._spectrometer import Spectrometer
from brothwatch_drivers.serial.line import Line, LineOptions
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

_NM_PER_CM = 1e7
# A detector that sees Raman light covers some shift between these, in cm-1.
_RAMAN_SHIFTS = (50, 4500)


class _Options(LineOptions):
    laser_nm: float = Field(ge=200, le=2000)
    exposure_s: float = Field(ge=1e-5, le=3600)
    full_scale: int = Field(ge=255, le=65535)
    dark: Literal["subtract", "keep", "none"]
    accumulations: int = Field(3, ge=1, le=200)
    reject_cosmic_rays: bool = True
    checksum: bool = True
    interval: float = Field(300.0, ge=0.01, le=86400)


def create_raman(setup: InstrumentSetup) -> Driver:
    options = parse_keys(_Options, setup.options)
    if setup.axis is not None:
        raise InputError(
            f"the axis is given as {setup.axis}, but a Raman spectrometer's comes from its own "
            "wavelength calibration: remove it"
        )
    return RamanDriver(options)


class RamanDriver:
    """Exposes with the laser off and then on, and averages each."""

    def __init__(self, options: _Options) -> None:
        self._options = options
        self._poller = Poller(options.interval)

    async def run(self, sink: Sink) -> None:
        """Deliver until cancelled. Raise `DriverError` when the connection fails."""
        async with Line.open(self._options) as line:
            spectrometer = Spectrometer(line, checksum=self._options.checksum)
            try:
                await self._poller.run(sink, partial(self._measure, spectrometer), line.lost)
            finally:
                if self._options.dark != "none":
                    spectrometer.drop_laser()

    async def _measure(self, spectrometer: Spectrometer) -> Measurement:
        options = self._options
        # A serial line does not tell when its instrument is swapped or restarted between spectra.
        probe, coefficients = await spectrometer.serial_number(), await spectrometer.coefficients()
        await spectrometer.set_exposure(options.exposure_s)
        if options.dark == "none":
            light, dark = await self._accumulate(spectrometer), None
        else:
            await spectrometer.set_laser(on=False)
            dark = await self._accumulate(spectrometer)
            await spectrometer.set_laser(on=True)
            light = await self._accumulate(spectrometer)
            await spectrometer.set_laser(on=False)
            if len(dark) != len(light):
                raise DriverError("the number of pixels changed: check the spectrometer")
        axis, fault = _shifts(coefficients, len(light), options.laser_nm)
        if fault is None and dark is not None and _unlit(light - dark):
            fault = (
                "there is no more light with the laser on than off: "
                "check the laser, its enable line and the detector"
            )
        settings = options.model_dump(include={"exposure_s", "accumulations", "laser_nm", "dark"})
        return assemble(
            axis,
            light,
            dark,
            subtract=options.dark == "subtract",
            settings={"probe": probe, **settings},
            fault=fault,
        )

    async def _accumulate(self, spectrometer: Spectrometer) -> FloatArray:
        options = self._options
        exposures = await spectrometer.expose(options.accumulations)
        return average(exposures, options.full_scale, reject_rays=options.reject_cosmic_rays)


def _unlit(signal: FloatArray) -> bool:
    """Whether most of a dark-subtracted spectrum is no higher than its noise."""
    signal = signal[np.isfinite(signal)]
    if len(signal) < 2:
        return False
    return bool(np.quantile(signal, 0.9) <= 3 * np.median(np.abs(np.diff(signal))))


@lru_cache(maxsize=256)
def _shifts(
    coefficients: tuple[float, ...], pixels: int, laser_nm: float
) -> tuple[Axis, str | None]:
    """Each pixel's Raman shift. Without a usable calibration: the pixels, and the fault."""
    index = np.arange(pixels, dtype=np.float64)
    with np.errstate(all="ignore"):
        nm = np.polynomial.polynomial.polyval(index, coefficients or (0.0,))
        shifts = (_NM_PER_CM / laser_nm - _NM_PER_CM / nm).round(4)
        steps = np.diff(shifts)
    low, high = _RAMAN_SHIFTS
    if not ((nm > 0).all() and ((steps > 0).all() or (steps < 0).all())):
        fault = (
            f"the wavelength coefficients {list(coefficients[:6])} give no axis: "
            "check the spectrometer's calibration"
        )
    elif shifts.max() < low or shifts.min() > high:
        fault = (
            f"the detector covers {nm.min():.0f} to {nm.max():.0f} nm, where a laser of "
            f"{laser_nm:g} nm gives no Raman light: check laser_nm"
        )
    else:
        return Axis.line(shifts, "cm-1"), None
    return Axis.line(index, "pixel"), fault

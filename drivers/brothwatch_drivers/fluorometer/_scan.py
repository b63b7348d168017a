"""One scan: a dark reading, each pair in turn, and a dark reading again."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

import numpy as np

from brothwatch_drivers.detector import assemble
from brothwatch_drivers.driver import DriverError, Sink
from brothwatch_drivers.fluorometer._options import ScanOptions, plan_scan
from brothwatch_drivers.fluorometer._seam import Fluorometer, Reading, Slots
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.polling import Poller
from brothwatch_models.axis import Axis

_WHEEL_POLL_S = 0.02
# A detector's noise lets a reading equal the one before by chance, but not this often in a row.
_TOO_MANY_TIES = 20


class FluorometerDriver:
    """Scans the `Fluorometer` that `connect` opens. A scan that breaks off delivers nothing."""

    def __init__(
        self,
        options: ScanOptions,
        axis: Axis | None,
        connect: Callable[[], AbstractAsyncContextManager[Fluorometer]],
    ) -> None:
        self._options, self._connect = options, connect
        self._axis, self._slots = plan_scan(options, axis)
        self._order = sorted(range(len(self._slots)), key=self._slots.__getitem__)
        excitation, emission = self._axis.points[self._order].T
        self._is_scatter = excitation == emission
        self._poller = Poller(options.interval)

    async def run(self, sink: Sink) -> None:
        """Deliver until cancelled. Raise `DriverError` when the connection or a scan fails."""
        async with self._connect() as fluorometer:
            await self._poller.run(sink, partial(self._scan, fluorometer), fluorometer.lost)

    async def _scan(self, fluorometer: Fluorometer) -> Measurement:
        options = self._options
        # A serial line does not tell when its instrument is swapped or restarted between scans.
        identity = await fluorometer.identify()
        if (listed := max(map(max, self._slots))) > identity.slots:
            raise DriverError(
                f"slot {listed} is wanted, but the wheels have {identity.slots}: "
                "check excitation_filters and emission_filters"
            )
        await fluorometer.configure(options.gain, options.exposure_s)
        # The two dark readings are made through different filters, so that a leaking shutter shows.
        await self._turn(fluorometer, self._slots[self._order[0]])
        dark = partial(self._dark, fluorometer)
        lights = (partial(self._light, fluorometer, self._slots[pair]) for pair in self._order)
        counts = [await dark()]
        for read in (*lights, dark):
            counts.append(await _fresh(read, counts[-1], identity.full_scale))

        usable = np.array([each if each < identity.full_scale else np.nan for each in counts])
        light = np.empty(len(self._axis))
        light[self._order] = usable[1:-1]
        return assemble(
            self._axis,
            light,
            np.full(len(light), (usable[0] + usable[-1]) / 2),
            subtract=options.dark == "subtract",
            settings={
                "probe": identity.serial,
                "gain": options.gain,
                "exposure_s": options.exposure_s,
                "dark": options.dark,
            },
            fault=self._fault(counts, identity.full_scale),
        )

    async def _turn(self, fluorometer: Fluorometer, wanted: Slots) -> None:
        clock = asyncio.get_running_loop().time
        slots = await fluorometer.move(wanted)
        deadline = clock() + self._options.move_timeout
        while slots != wanted:
            overdue = clock() > deadline
            await asyncio.sleep(_WHEEL_POLL_S)
            slots = await fluorometer.wheels()
            if slots != wanted and overdue:
                raise _astray(
                    wanted, slots, f"did not arrive within {self._options.move_timeout:g} s"
                )

    async def _dark(self, fluorometer: Fluorometer) -> int:
        return (await self._read(fluorometer, shutter_open=False)).counts

    async def _light(self, fluorometer: Fluorometer, wanted: Slots) -> int:
        await self._turn(fluorometer, wanted)
        reading = await self._read(fluorometer, shutter_open=True)
        if reading.slots != wanted:
            raise _astray(wanted, reading.slots, "left its slot during a reading")
        return reading.counts

    async def _read(self, fluorometer: Fluorometer, *, shutter_open: bool) -> Reading:
        options, reading = self._options, await fluorometer.read(shutter_open=shutter_open)
        agree = partial(math.isclose, rel_tol=1e-4)
        if not (
            agree(reading.gain, options.gain) and agree(reading.exposure_s, options.exposure_s)
        ):
            raise DriverError(
                f"the fluorometer read at gain {reading.gain:g} for {reading.exposure_s:g} s, and "
                f"not at {options.gain:g} for {options.exposure_s:g} s, so the scan is dropped: "
                "check that it can do these, has not restarted, and has no other user"
            )
        return reading

    def _fault(self, counts: Sequence[int], full_scale: int) -> str | None:
        """What the readings, in the order made, show to be wrong with the whole scan."""
        if abs(counts[-1] - counts[0]) > self._options.dark_drift:
            return (
                f"the dark reading moved by more than {self._options.dark_drift:g} counts during "
                "the scan: check the shutter and the detector, or raise dark_drift"
            )
        # Any broth scatters, however little it fluoresces.
        scatter = np.array(counts[1:-1])[self._is_scatter]
        if len(scatter) and scatter.max() <= counts[0] + self._options.dark_drift < full_scale:
            return "no light comes through the open slot: check the lamp and the light guide"
        return None


async def _fresh(read: Callable[[], Awaitable[int]], before: int, full_scale: int) -> int:
    """A reading that is not the one before over again, as a detector gives that hangs briefly."""
    for _ in range(_TOO_MANY_TIES):
        counts = await read()
        if counts != before or counts >= full_scale:
            return counts
    raise DriverError(
        f"the values are frozen, the same in {_TOO_MANY_TIES} readings, so the scan is dropped: "
        "check the detector"
    )


def _astray(wanted: Slots, found: Slots, what: str) -> DriverError:
    wheel = "excitation" if found.excitation != wanted.excitation else "emission"
    return DriverError(f"the {wheel} wheel {what}, so the scan is dropped: check the wheel")

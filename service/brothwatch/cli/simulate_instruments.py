"""`brothwatch simulate fluorometer`, `raman` and `tags`: instruments with switchable faults."""

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from brothwatch.cli.output import remark
from brothwatch.cli.running import run_until_stopped
from brothwatch.cli.simulate_common import Host, Port, Seed, Step, Wait, plant_entry
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch_drivers.simulators.instrument import SimInstrument


class FluorometerVia(StrEnum):
    """How the simulated fluorometer is reached."""

    tcp = "tcp"
    pty = "pty"
    opcua = "opcua"


class RamanVia(StrEnum):
    """How the simulated spectrometer is reached."""

    tcp = "tcp"
    pty = "pty"


_LINE = "unplugged, silent, garbled, partial, frozen"

Interval = Annotated[float, typer.Option(help="Seconds between measurements.")]
Speed = Annotated[float, typer.Option(help="How much faster than real it works; inf is at once.")]
FaultAfter = Annotated[float, typer.Option(help="Seconds until the fault begins.")]
FaultFor = Annotated[float, typer.Option(help="Seconds that the fault lasts.")]


def fluorometer(
    via: Annotated[FluorometerVia, typer.Option(help="The kind of port.")] = FluorometerVia.tcp,
    seed: Seed = 100,
    step: Step = 0.1,
    interval: Interval = 5.0,
    speed: Speed = 50.0,
    fault: Annotated[
        str | None,
        typer.Option(metavar="KIND", help=f"{_LINE}, late, stuck_wheel, light_leak or dead_lamp."),
    ] = None,
    fault_after: FaultAfter = 0.0,
    fault_for: FaultFor = math.inf,
    wait: Wait = False,
    host: Host = "127.0.0.1",
    port: Port = 4842,
) -> None:
    """Be a filter-wheel fluorometer that watches a simulated yeast batch, a step for each scan."""
    from brothwatch_drivers.simulators.fluorometer import SimFluorometer, watching
    from brothwatch_drivers.simulators.yeast import simulate_batch

    batch = simulate_batch(seed, interval_h=step)
    simulator = SimFluorometer(via=via.value, host=host, port=port, speed=speed, seed=seed)
    simulator.play(watching(batch))
    outage = _Outage(fault, fault_after, fault_for)
    _serve(simulator, {"interval": interval}, outage, simulator.played, wait)


def raman(
    via: Annotated[RamanVia, typer.Option(help="The kind of port.")] = RamanVia.tcp,
    seed: Seed = 100,
    step: Step = 0.5,
    interval: Interval = 5.0,
    speed: Speed = 50.0,
    fault: Annotated[
        str | None,
        typer.Option(metavar="KIND", help=f"{_LINE}, late, dead_laser or cosmic_rays."),
    ] = None,
    fault_after: FaultAfter = 0.0,
    fault_for: FaultFor = math.inf,
    wait: Wait = False,
    host: Host = "127.0.0.1",
    port: Port = 4843,
) -> None:
    """Be a serial Raman spectrometer on a simulated CHO batch, a step for each spectrum."""
    from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
    from brothwatch_drivers.simulators.raman import SimRaman

    batch = simulate_batch(seed, interval_h=step)
    # With fewer pixels, a model of `simulate history` would call every value uncertain.
    simulator = SimRaman(
        AXIS, pixels=4096, via=via.value, host=host, port=port, speed=speed, seed=seed
    )
    simulator.play(batch.spectra)
    outage = _Outage(fault, fault_after, fault_for)
    _serve(simulator, {"interval": interval}, outage, simulator.played, wait)


def tags(
    seed: Seed = 100,
    step: Step = 0.5,
    interval: Interval = 5.0,
    fault: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help=f"{_LINE}, lost_controller, bad_tag, uncertain_tag or bad_batch_tag.",
        ),
    ] = None,
    fault_after: FaultAfter = 0.0,
    fault_for: FaultFor = math.inf,
    wait: Wait = False,
    host: Host = "127.0.0.1",
    port: Port = 4844,
) -> None:
    """Be a control system with the process tags and the id of a simulated CHO batch, on OPC UA."""
    import asyncio

    from brothwatch_drivers.simulators.cho import simulate_batch
    from brothwatch_drivers.simulators.tags import CHO_UNITS, SimTags, cho_tags

    rows = cho_tags(simulate_batch(seed, interval_h=step), seed)
    simulator = SimTags(rows[0], host=host, port=port)

    async def play() -> None:
        await simulator.set_batch(f"simulated-{seed:03}")
        for row in rows:
            await simulator.publish(row)
            await asyncio.sleep(interval)
        await simulator.set_batch(None)

    keys = {"interval": interval, "variables": list(CHO_UNITS), "units": CHO_UNITS}
    _serve(simulator, keys, _Outage(fault, fault_after, fault_for), play, wait)


@dataclass
class _Outage:
    fault: str | None
    after: float
    lasting: float

    def __post_init__(self) -> None:
        if self.fault is None and (self.after or self.lasting != math.inf):
            raise InputError("--fault-after and --fault-for describe a fault: add --fault KIND")
        if not (0 <= self.after < math.inf and self.lasting > 0):
            raise InputError(
                f"the fault begins after {self.after:g} s and lasts {self.lasting:g} s: "
                "give --fault-after 0 or more, and --fault-for more than 0"
            )
        self.fault = self.fault and self.fault.replace("-", "_")

    async def strike(self, simulator: "SimInstrument") -> None:
        import asyncio

        if self.fault is None:
            return
        await asyncio.sleep(self.after)
        await simulator.set_fault(self.fault)
        remark(f"The fault {self.fault} has begun.")
        if self.lasting < math.inf:
            await asyncio.sleep(self.lasting)
            await simulator.set_fault(None)
            remark(f"The fault {self.fault} has ended.")


def _serve(
    simulator: "SimInstrument",
    keys: Mapping[str, object],
    outage: _Outage,
    play: Callable[[], Awaitable[None]],
    wait: bool,
) -> None:
    import asyncio

    interval = keys["interval"]
    if not (isinstance(interval, float) and 0.01 <= interval <= 86400):
        raise InputError(f"the interval is {interval} s: give 0.01 to 86400 s")
    simulator.check_fault(outage.fault)

    async def serve() -> None:
        async with simulator, asyncio.TaskGroup() as tasks:
            options = simulator.options()
            own = {"id": f"simulated-{options['kind']}", "driver": simulator.driver}
            remark(f"A simulated instrument is on {simulator.port.address}. Its plant-file entry:")
            print(plant_entry({**own, **options, **keys}), flush=True)
            if wait:
                await simulator.port.asked.wait()
            tasks.create_task(outage.strike(simulator))
            await play()
            remark("The batch is over. Its last state stays readable until Ctrl-C.")
            await asyncio.Event().wait()

    run_until_stopped(serve())

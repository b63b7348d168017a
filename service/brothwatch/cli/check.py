"""`brothwatch check`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from brothwatch.cli.output import counted, printable

_VERDICTS = {
    "works": "answers, and accepts each token",
    "waits": "is reached, but takes nothing at present",
    "fails": "FAILED",
}


def check(
    plant_file: Annotated[Path, typer.Argument(help="The plant file.")],
    connect: Annotated[
        bool, typer.Option("--connect", help="Also try each instrument and each write-back.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(help="With --connect: seconds to wait for a measurement.")
    ] = 180.0,
    collector: Annotated[
        str | None, typer.Option(help="Check only what this collector reads, on its computer.")
    ] = None,
) -> None:
    """Check a plant file and show what it describes. Nothing is stored."""
    from brothwatch.cli.check_scada import describe, try_write_back, warn_of_expiry
    from brothwatch.config import load_config
    from brothwatch.engine.clock import SECOND
    from brothwatch_models.errors import InputError

    if not 0 < timeout <= 86400:
        raise InputError(f"--timeout is {timeout:g} s: give more than 0, and at most 86400")
    if collector:
        _check_collector(plant_file, collector, timeout if connect else None)
        return
    config = load_config(plant_file)
    plant = config.plant
    if not plant.reactors:
        raise InputError(f"{plant_file} has no reactor: add a [[reactors]] table with an id")
    print(f"{plant_file} is valid.")
    for reactor in plant.reactors:
        print(f"Reactor {reactor.id}" + ("" if reactor.instruments else ": no instruments"))
        for each in reactor.instruments:
            axis = each.axis or "axis from the instrument"
            driver = each.driver + (f" on the collector {each.collector}" if each.collector else "")
            print(f"  {each.id}: {driver}, {axis}, stale after {each.max_age / SECOND:g} s")
    for rule in plant.retention:
        good = "also" if rule.include_good else "not"
        spared = f", {good} of good batches" * (rule.what != "events")
        print(f"Retention deletes {rule.what} older than {rule.age}{spared}")
    describe(config.scada)
    warn_of_expiry(config)
    if connect:
        from brothwatch.cli.check_connect import try_instruments

        failed = try_write_back(config.scada)
        drivers = {name: each.poller for name, each in plant.instruments.items() if each.poller}
        pushed = len(plant.instruments) - len(drivers)
        print(
            f"Trying {counted(len(drivers), 'instrument')}, for up to {timeout:g} s."
            + " Those that push or have a collector cannot be tried from here." * bool(pushed),
            flush=True,
        )
        try_instruments(drivers, timeout)
        if failed:
            raise InputError(f"write-back would fail for {', '.join(failed)}: see above")


def _check_collector(plant_file: Path, name: str, timeout: float | None) -> None:
    import asyncio

    from brothwatch.cli.check_connect import try_instruments
    from brothwatch.collector.settings import load_collector
    from brothwatch.collector.trying import try_address
    from brothwatch_models.errors import InputError

    settings = load_collector(plant_file, name)
    drivers, verdicts = settings.drivers, set()
    print(f"{plant_file} is valid for the collector {name}, which reads {', '.join(drivers)}.")
    if not timeout:
        return
    for url in settings.urls:
        trial = asyncio.run(try_address(settings, url, os.environ.get("BROTHWATCH_TOKEN")))
        verdicts.add(trial.verdict)
        print(f"The service at {printable(url)}: {_VERDICTS[trial.verdict]}")
        for each in trial.findings:
            print(f"  {printable(each)}")
    if not settings.urls:
        print("The service is not tried, since the collector has no urls.")
    print(f"Trying {counted(len(drivers), 'instrument')}, for up to {timeout:g} s.", flush=True)
    try_instruments(drivers, timeout)
    if "fails" in verdicts or verdicts == {"waits"}:
        raise InputError("the collector would not get through to the service: see above")

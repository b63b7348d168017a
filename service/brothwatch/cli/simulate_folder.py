"""`brothwatch simulate folder`: an analyser that saves files."""

import math
from collections.abc import Iterable
from datetime import UTC, timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brothwatch.cli.output import counted, remark
from brothwatch.cli.running import run_until_stopped
from brothwatch.cli.simulate_common import plant_entry
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch_drivers.simulators.folder_writer import Fault, SimFolderAnalyser
    from brothwatch_models.arrays import FloatArray


class FileFormat(StrEnum):
    """What the simulated analyser writes."""

    spc = "spc"
    csv = "csv"


def folder(
    path: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write; made if absent.")],
    spectra: Annotated[
        Path | None, typer.Option(help="Save these spectra, not a simulated CHO batch's.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Picks the CHO batch.")] = 100,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after so many files.")] = None,
    interval: Annotated[float, typer.Option(help="Seconds between files.")] = 1.0,
    file_format: Annotated[
        FileFormat, typer.Option("--format", help="The files' format.")
    ] = FileFormat.spc,
    timezone: Annotated[str, typer.Option(help="The zone of the analyser's clock.")] = "UTC",
    clock_error: Annotated[float, typer.Option(help="Seconds that its clock is ahead.")] = 0.0,
    fault: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="slow, pause, temporary, same_name, wrong_mtime, garbled, partial or frozen.",
        ),
    ] = None,
    every: Annotated[int, typer.Option(min=1, help="The fault strikes every Nth file.")] = 1,
    delay: Annotated[float, typer.Option(help="Seconds that a slow or paused file takes.")] = 5.0,
) -> None:
    """Save simulated spectra into a folder, one file each, stamped with the present time."""
    from brothwatch_drivers.formats import read_spectra
    from brothwatch_drivers.formats.times import find_zone
    from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
    from brothwatch_drivers.simulators.folder_writer import FAULTS, SimFolderAnalyser

    _check_seconds("--interval", interval, 0)
    _check_seconds("--delay", delay, 0)
    _check_seconds("--clock-error", clock_error, -86400)
    kind = next((each for each in FAULTS if each == (fault or "").replace("-", "_")), None)
    if fault is not None and kind is None:
        raise InputError(f"--fault is {fault!r}: give one of {', '.join(FAULTS)}")
    zone = find_zone(timezone) or UTC
    found = read_spectra(spectra) if spectra else None
    axis, values = (found.axis, found.values) if found else (AXIS, simulate_batch(seed).spectra)
    analyser = SimFolderAnalyser(
        path, axis, file_format=file_format.value, timezone=zone, delay=delay
    )
    analyser.clock_error = timedelta(seconds=clock_error)
    path.mkdir(parents=True, exist_ok=True)
    keys = {"id": "simulated-1", "driver": "folder", **analyser.options()}
    remark(f"Saving {counted(len(values[:count]), 'simulated file')}. The plant-file entry:")
    print(plant_entry(keys), flush=True)
    run_until_stopped(_save(analyser, values[:count], interval, kind, every))


def _check_seconds(option: str, seconds: float, least: int) -> None:
    if not (math.isfinite(seconds) and least <= seconds <= 86400):
        raise InputError(f"{option} is {seconds:g} s: give {least} to 86400 s")


async def _save(
    analyser: "SimFolderAnalyser",
    spectra: Iterable["FloatArray"],
    interval: float,
    fault: "Fault | None",
    every: int,
) -> None:
    import asyncio

    for row, values in enumerate(spectra):
        await asyncio.sleep(interval if row else 0)
        analyser.fault = None if (row + 1) % every else fault
        await analyser.publish(values)

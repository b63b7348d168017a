"""`brothwatch simulate`: instruments to rehearse with, and history to calibrate on."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from brothwatch.cli import simulate_folder, simulate_instruments
from brothwatch.cli.output import counted, remark
from brothwatch.cli.running import run_until_stopped
from brothwatch.cli.simulate_common import Host, Port, Seed, Step, Wait, plant_entry
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch_drivers.simulators.cho import Fault, FaultKind
    from brothwatch_drivers.simulators.opcua_server import SimAnalyser
    from brothwatch_drivers.simulators.playback import Playback

app = typer.Typer(
    help="Run a simulated instrument, or write simulated history.", no_args_is_help=True
)
app.command()(simulate_instruments.fluorometer)
app.command()(simulate_instruments.raman)
app.command()(simulate_instruments.tags)
app.command()(simulate_folder.folder)

_DEFAULT_ONSET_H = 96.0


class Layout(StrEnum):
    """The simulated server's node layout."""

    adi = "adi"
    ic = "ic"


Interval = Annotated[float, typer.Option(help="Seconds between spectra.")]
LayoutOption = Annotated[Layout, typer.Option(help="The server's node layout.")]
Skip = Annotated[
    str, typer.Option(metavar="COUNTERS", help="Leave these spectra out, such as 5,20-22.")
]
FaultName = Annotated[
    str | None,
    typer.Option(
        metavar="KIND",
        help="Of a CHO batch: missed_feed, overfeed, contamination, slow_growth, probe_fouling, "
        "probe_drift or probe_failure.",
    ),
]
Onset = Annotated[
    float | None, typer.Option(help=f"The fault's hour; {_DEFAULT_ONSET_H:g} by default.")
]
Size = Annotated[float | None, typer.Option(help="The fault's size.")]


@app.command("file")
def serve_file(
    spectra: Annotated[Path, typer.Argument(help="A table of spectra: CSV, TSV or XLSX.")],
    interval: Interval = 1.0,
    host: Host = "127.0.0.1",
    port: Port = 4841,
    layout: LayoutOption = Layout.adi,
    wait: Wait = False,
    skip: Skip = "",
) -> None:
    """Serve a file's spectra over OPC UA, each stamped with the present time."""
    from brothwatch_drivers.formats import read_spectra
    from brothwatch_drivers.simulators.opcua_server import SimAnalyser
    from brothwatch_drivers.simulators.playback import Playback

    table = read_spectra(spectra)
    playback = Playback(table.values, interval, _counters(skip, len(table.values)))
    analyser = SimAnalyser(table.axis, host=host, port=port, layout=layout.value)
    run_until_stopped(_serve(analyser, playback, wait))


@app.command("cho")
def serve_cho(
    seed: Seed = 100,
    fault: FaultName = None,
    onset: Onset = None,
    size: Size = None,
    step: Step = 0.5,
    backdate: Annotated[
        bool,
        typer.Option("--backdate", help="Stamp spectra with the hours of a batch in the past."),
    ] = False,
    interval: Interval = 1.0,
    host: Host = "127.0.0.1",
    port: Port = 4841,
    layout: LayoutOption = Layout.adi,
    wait: Wait = False,
    skip: Skip = "",
) -> None:
    """Serve the Raman spectra of a simulated 12-day CHO fed-batch over OPC UA."""
    from brothwatch_drivers.simulators.cho import AXIS, simulate_batch
    from brothwatch_drivers.simulators.opcua_server import SimAnalyser
    from brothwatch_drivers.simulators.playback import Playback

    batch = simulate_batch(seed, interval_h=step, fault=_fault(fault, onset, size))
    skipped = _counters(skip, len(batch.hours))
    playback = Playback(batch.spectra, interval, skipped, batch.hours if backdate else None)
    analyser = SimAnalyser(AXIS, host=host, port=port, layout=layout.value)
    run_until_stopped(_serve(analyser, playback, wait))


@app.command()
def history(
    folder: Annotated[Path, typer.Argument(help="Where to write; made if absent.")],
    batches: Annotated[int, typer.Option(help="How many.")] = 12,
    seed: Annotated[int, typer.Option(help="The first batch's seed.")] = 0,
    all_spectra: Annotated[
        bool, typer.Option("--all-spectra", help="Also the spectra that have no sample.")
    ] = False,
    culture: Annotated[
        str, typer.Option(help="cho, seen by a Raman probe, or yeast, seen by a fluorometer.")
    ] = "cho",
    step: Annotated[
        float | None, typer.Option(help="Hours between spectra; 0.5 for cho and 0.1 for yeast.")
    ] = None,
    fault: FaultName = None,
    onset: Onset = None,
    size: Size = None,
) -> None:
    """Write simulated batches to calibrate on: spectra, references and a recipe."""
    from brothwatch_drivers.simulators.history import write_history

    paths = write_history(
        folder,
        batches=batches,
        seed=seed,
        all_spectra=all_spectra,
        culture=culture,
        step_h=step,
        fault=_fault(fault, onset, size),
    )
    print(*paths, sep="\n")
    seeds = f"seeds {seed} to {seed + batches - 1}" if batches > 1 else f"seed {seed}"
    remark(f"Wrote {counted(batches, 'simulated batch', 'simulated batches')}, with {seeds}.")


def _fault(kind: str | None, onset: float | None, size: float | None) -> "Fault | None":
    from brothwatch_drivers.simulators.cho import Fault

    if kind is None:
        if onset is not None or size is not None:
            raise InputError("--onset and --size describe a fault: add --fault KIND")
        return None
    name = cast("FaultKind", kind.replace("-", "_"))  # Fault checks it
    return Fault(name, _DEFAULT_ONSET_H if onset is None else onset, size)


def _counters(text: str, count: int) -> set[int]:
    counters: set[int] = set()
    for part in filter(None, text.replace(" ", "").split(",")):
        first, dash, last = part.partition("-")
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= count):
            raise InputError(f"--skip has {part!r}: give counters from 1 to {count}, as in 5,20-22")
        counters.update(range(int(first), int(last) + 1))
    return counters


async def _serve(analyser: "SimAnalyser", playback: "Playback", wait: bool) -> None:
    import asyncio

    async with analyser:
        keys = {"id": "simulated-1", "driver": "opcua", **analyser.options()}
        remark(f"A simulated analyser listens on {analyser.endpoint}. Its plant-file entry:")
        print(plant_entry(keys), flush=True)
        if wait:
            remark("Waiting for a client to read.")
            await analyser.wait_for_reader()
        start = playback.batch_start(datetime.now(UTC))
        remark(
            f"Publishing {len(playback.spectra) - len(playback.skip)} spectra, one every "
            f"{playback.interval:g} s, stamped from {start.isoformat()}."
        )
        await playback.play(analyser, start)
        remark("All are published. The last stays readable until Ctrl-C.")
        await asyncio.Event().wait()

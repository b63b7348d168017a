"""`brothwatch samples`: send laboratory values to a running service, and list them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from brothwatch.cli.connecting import LOCAL_URL, DateOrder, Timezone, Token, Url, connected
from brothwatch.cli.output import aligned, printable, remark, results
from brothwatch.cli.sample_options import Delay, Draws, Only, Rename, Units, sample_options
from brothwatch_models.errors import InputError

app = typer.Typer(help="Laboratory samples.", no_args_is_help=True, rich_markup_mode=None)

_Json = Annotated[bool, typer.Option("--json", help="Print the service's answer as JSON.")]
_STATUSES = {
    "known": "already stored",
    "superseded": "corrected or withdrawn since",
    "elsewhere": "of other batches",
    "refused": "refused",
}


@app.command()
def add(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A table, or an analyser's export.")],
    batch: Annotated[
        str | None, typer.Option(metavar="ID", help="Of rows that name none; others' are left out.")
    ] = None,
    reactor: Annotated[str | None, typer.Option(metavar="ID", help="Likewise.")] = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    delay: Delay = None,
    draws: Draws = None,
    units: Units = None,
    rename: Rename = None,
    only: Only = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Store the rest when some samples are refused.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would happen, and store nothing.")
    ] = False,
    as_json: _Json = False,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Store the samples in a file, all or none. Repeating it is safe."""
    import orjson

    from brothwatch.transfer.readings import readings_json
    from brothwatch_drivers.formats.content import Content
    from brothwatch_drivers.formats.samples import read_samples

    options = sample_options(timezone, date_order, delay, draws, units, rename, only)
    file = read_samples(Content.read(path), options)
    for each in file.remarks:
        remark(each)
    keys = ("place", "time", "analysed_at", "label", "batch", "reactor")
    samples = [{k: getattr(d, k) for k in keys} | readings_json(d.readings) for d in file.draws]
    body = {"source": printable(path.name), "analyser": file.analyser, "samples": samples}
    with connected(url, token) as client:
        wish = {"batch": batch, "reactor": reactor, "check": dry_run, "partial": partial}
        report = client.upload("/samples", orjson.dumps(body), "application/json", **wish)
    for each in report["remarks"]:
        remark(each)
    with results():
        print(orjson.dumps(report).decode() if as_json else "\n".join(_report_lines(report)))
    if dry_run and report["counts"]["refused"] and not partial:
        raise InputError("nothing would be stored: mend what is refused, or add --partial")


@app.command("list")
def list_samples(
    batch: Annotated[str | None, typer.Option(metavar="ID", help="Only this batch's.")] = None,
    unpaired: Annotated[
        bool, typer.Option("--unpaired", help="Only those that have no spectrum.")
    ] = False,
    as_json: _Json = False,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Print stored samples, each with its spectra or the reason that it has none."""
    import orjson

    from brothwatch.client import route

    with connected(url, token) as client:
        path = route("batches", batch, "samples") if batch else "/samples"
        samples = list(client.items(path, unpaired=unpaired))
    rows = [
        [str(each["id"]), each["batch"] or "-", each["time"], _values(each), _pairing(each)]
        for each in samples
    ]
    lines = aligned([["id", "batch", "drawn", "values", "spectra"], *rows], left=5)
    with results():
        print(orjson.dumps(samples).decode() if as_json else "\n".join(lines))


def _report_lines(report: Mapping[str, Any]) -> Sequence[str]:
    """A check shows every sample. Storing shows those that are refused."""
    shown = [e for e in report["samples"] if not report["stored"] or e["status"] == "refused"]
    rows = [
        [e["label"] or e["place"], e["batch"] or "-", e["time"], e["status"], _about(e)]
        for e in shown
    ]
    counts = report["counts"]
    parts = [f"{counts['new']} new"]
    parts += [f"{counts[status]} {words}" for status, words in _STATUSES.items() if counts[status]]
    opening = "Samples" if report["stored"] else "Nothing was stored. Samples"
    return [*aligned(rows, left=5), f"{opening}: {', '.join(parts)}"]


def _about(row: Mapping[str, Any]) -> str:
    return str(row["reason"] or _values(row))


def _values(sample: Mapping[str, Any]) -> str:
    from brothwatch_models.samples import readings_in

    return ", ".join(f"{name} {reading}" for name, reading in readings_in(sample).items())


def _pairing(sample: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{each['instrument']} at {each['spectra'][0]['offset_s']:+.0f} s"
        if each["spectra"]
        else f"unpaired: {each['reason']}"
        for each in sample["pairing"]
    )

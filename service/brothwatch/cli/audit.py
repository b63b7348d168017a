"""`brothwatch verify`."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any

import typer

from brothwatch.cli.output import aligned, counted, printable, progress_bar, results
from brothwatch.cli.serve import DatabaseUrl, PlantFile, database_of
from brothwatch_models.errors import InputError

_STATUS = {"verified": 0, "failed": 1, "incomplete": 3}
_TITLES = ("Batch", "Reactor", "Measurements", "Verified", "Faulty", "No output", "Not recomputed")


def verify(
    batch: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Also recompute this batch's results. May be repeated."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also recompute every result, in a batch or not.")
    ] = False,
    seal: Annotated[
        str | None, typer.Option(help="A seal from an earlier run, which must still be there.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: PlantFile = None,
    database: DatabaseUrl = None,
) -> None:
    """Check the audit trail, and recompute results from their spectra and models.

    It changes nothing, and the service may run meanwhile. Exits with status 1 if anything has been
    edited, added or removed behind the service's back, and 3 if a result cannot be recomputed.
    """
    from brothwatch.store.database import open_current

    if batch and everything:
        raise InputError("both --batch and --all are given: keep one")
    seal = seal and seal.strip().lower()
    if seal and not re.fullmatch("[0-9a-f]{64}", seal):
        raise InputError(f"--seal is {seal!r}: give all 64 characters that `verify` printed")
    found = None
    with closing(open_current(database_of(config, database))) as opened:
        with opened.read() as store:
            trail = store.verify_trail(seal)
        if batch or everything:
            from brothwatch.engine.verifying.recomputing import recompute

            with progress_bar("Recomputing") as progress:
                found = recompute(opened, batch, progress).to_json()
    outcome = "incomplete" if found and found["not_recomputed"] else "verified"
    if not trail["intact"] or (found and found["fault_count"]):
        outcome = "failed"
    with results():
        if as_json:
            print(json.dumps({"outcome": outcome, "trail": trail, "results": found}))
        else:
            print("\n".join(map(printable, (*_of_results(found), *_of_trail(trail)))))
    raise typer.Exit(_STATUS[outcome])


def _of_trail(trail: dict[str, Any]) -> Iterator[str]:
    yield from (f"FAULT: {fault}" for fault in trail["faults"])
    if trail["intact"]:
        yield f"The audit trail is intact: {counted(trail['entries'], 'change')}."
        yield f"Note its seal somewhere else, and give it as --seal later: {trail['seal']}"


def _of_results(found: dict[str, Any] | None) -> Iterator[str]:
    if found is None:
        yield "No result was recomputed: for that, add --batch ID or --all."
        return
    from brothwatch.engine.verifying.verdict import CAUSES

    keys = ("measurements", "verified", "faulty", "without_output")
    rows = [
        [
            each["batch"] or "(no batch)",
            each["reactor"],
            *(f"{each[key]:,}" for key in keys),
            f"{sum(each['not_recomputed'].values()):,}",
        ]
        for each in found["batches"]
    ]
    yield from (*aligned([_TITLES, *rows], left=2), "")
    yield from (f"FAULT: {fault['message']}" for fault in found["faults"])
    if more := found["fault_count"] - len(found["faults"]):
        yield f"... and {more:,} more."
    for cause, count in found["not_recomputed"].items():
        yield f"NOT RECOMPUTED: {count:,} of the measurements, since {CAUSES[cause]}."
    yield f"Verified {found['verified']:,} of {counted(found['measurements'], 'measurement')}."

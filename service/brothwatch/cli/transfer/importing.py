"""An import from beginning to end: read, plan, check, store."""

from collections import Counter
from dataclasses import replace

from brothwatch.cli.output import aligned, counted, remark, results
from brothwatch.cli.trajectory_options import progress_bar
from brothwatch.cli.transfer import batch_tables, cells, entries, planning, sending, sources
from brothwatch.cli.transfer.checking import Requests, checked_requests
from brothwatch.cli.transfer.exported import read_export
from brothwatch.cli.transfer.history import History, Source, Wishes
from brothwatch.cli.transfer.stored import DATES, Stored
from brothwatch.client import Client, route
from brothwatch.engine.clock import to_text
from brothwatch_drivers.formats import read_table
from brothwatch_drivers.formats.names import listed
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError


def import_history(client: Client, wishes: Wishes) -> None:
    stored = Stored(client)
    with progress_bar("Reading"):
        history = _read(wishes, stored)
    try:
        planning.plan(history, stored)
    finally:
        for text in dict.fromkeys(history.remarks):
            remark(text)
    requests = checked_requests(history, stored)
    with progress_bar("Checking") as show:
        checked = history.sources if wishes.dry_run else _doubtful(history, stored)
        new = sending.send(client, checked, True, show)
    if not wishes.dry_run:
        try:
            new = _store(client, history, requests)
        except InputError as error:
            raise InputError(
                f"{error}. What was stored before that stays, and the same command completes it"
            ) from None
    with results():
        _report(history, stored, requests, new)


def _read(wishes: Wishes, stored: Stored) -> History:
    paths, instruments = wishes.paths, wishes.instruments
    tables = [*wishes.batch_tables, *wishes.samples, *wishes.notes]
    if not paths and not tables:
        raise InputError("nothing to import: give an export's folder, or tables of your own")
    if wishes.interval is not None and not 1e-6 <= wishes.interval <= 1e7:
        raise InputError(f"--interval is {wishes.interval:g}: give 0.000001 to 10000000 seconds")
    if exports := [path for path in paths if (path / cells.CONTENTS).is_file()]:
        if len(paths) > 1 or tables or instruments or wishes.reactor or wishes.product:
            raise InputError(
                f"{exports[0]} is an export, which names its own instruments, reactors and "
                "products: import it alone"
            )
        history = History(wishes, stored.batches, exact=True)
        read_export(history, exports[0])
    else:
        history = History(wishes, stored.batches)
        _read_own(history, stored)
    named = (*wishes.conditions, *wishes.outcomes, *wishes.batch_columns, *wishes.time_columns)
    if unmet := [name for name in named if name not in history.columns_met]:
        raise InputError(f"no table has the column {listed(unmet)}: check the spelling")
    return history


def _read_own(history: History, stored: Stored) -> None:
    wishes = history.wishes
    paths, instruments = wishes.paths, wishes.instruments
    for path in paths:
        if not path.exists():
            raise InputError(f"there is no file or folder {path}: check the path")
    if paths and not instruments:
        raise InputError(
            f"{paths[0]} has no {cells.CONTENTS}, so it is no whole export: say whose "
            "measurements it holds with --instrument"
        )
    if len(instruments) not in (len(paths), min(1, len(paths))):
        raise InputError(
            f"--instrument is given {counted(len(instruments), 'time')} for "
            f"{counted(len(paths), 'path')}: give it once, or once for each path in their order"
        )
    for path in wishes.batch_tables:
        batch_tables.add_table(history, read_table(path))
    for path in wishes.samples:
        entries.add_samples(history, read_table(path))
    for path in wishes.notes:
        entries.add_notes(history, read_table(path))
    for path, instrument in zip(paths, list(instruments) * len(paths), strict=False):
        axis = stored.instrument(instrument)["axis"]
        sources.add_path(history, path, instrument, axis and Axis.from_json(axis))


def _doubtful(history: History, stored: Stored) -> list[Source]:
    """The rows at whose times the instrument has measurements, which may have other values."""
    found = []
    for source in history.sources:
        groups = {}
        for name, own in source.rows.groups.items():
            times = source.rows.times[own]
            span = int(times.min()), int(times.max()) + 1
            if stored.first_measurement("instruments", source.instrument, *span) is not None:
                groups[name] = own
        found.append(source._replace(rows=replace(source.rows, groups=groups)))
    return found


def _store(client: Client, history: History, requests: Requests) -> Counter[str]:
    with progress_bar("Importing") as show:
        for _, body in requests.new_batches:
            client.post("/batches", body)
        for what, each in (("samples", requests.samples), ("notes", requests.notes)):
            for batch, body in each:
                client.post(route("batches", batch, what), body)
        new = sending.send(client, history.sources, False, show)
        for batch, body in requests.additions:
            client.patch(route("batches", batch), body)
    return new


def _report(history: History, stored: Stored, requests: Requests, new: Counter[str]) -> None:
    counts = sending.row_counts(history.sources)
    table = [["batch", "reactor", "start", "end", "product", "good", "measurements", "new"]]
    for name, own in history.batches.items():
        batch = stored.batches.get(name, {}) | own
        good = {True: "yes", False: "no", None: "-"}[batch.get("good")]
        dates = [to_text(batch[key])[:19] + "Z" for key in DATES]
        described = [name, batch["reactor"], *dates, batch.get("product") or "-", good]
        table.append([*described, str(counts[name]), str(new[name])])
    print("\n".join(aligned(table, left=6)))
    added = [
        counted(len(requests.new_batches), "batch", "batches"),
        counted(new.total(), "measurement"),
        counted(len(requests.samples), "sample"),
        counted(len(requests.notes), "note"),
    ]
    dry_run = history.wishes.dry_run
    print(f"{'Would import' if dry_run else 'Imported'} {', '.join(added)}.")
    if known := len(history.batches) - len(requests.new_batches):
        print(
            f"Already stored: {counted(known, 'batch', 'batches')}, "
            f"{counted(counts.total() - new.total(), 'measurement')}."
        )
    if requests.additions:
        names = [batch for batch, _ in requests.additions]
        print(f"New marks, conditions or outcomes for {listed(names)}.")
    if dry_run:
        print("Dry run: nothing was stored.")

"""Giving each batch its reactor and dates, and each row its batch and time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from brothwatch.engine.clock import DAY, to_text
from brothwatch.transfer.history import History, Rows
from brothwatch.transfer.stored import DATES, Stored, micros
from brothwatch.wording import counted
from brothwatch_drivers.formats.names import choices, listed, quoted
from brothwatch_models.errors import InputError

_Span = tuple[int, int, str]


def plan(history: History, stored: Stored) -> None:
    """Afterwards every batch has its reactor, start and end, and all rows are dated."""
    for instrument, rows, _ in history.sources:
        _find_by_time(history, stored, rows, stored.instrument(instrument)["reactor"])
    for rows, _ in (*history.samples, *history.notes):
        _find_by_time(history, stored, rows, _usual_reactor(history, stored))
    _choose(history, stored)
    _settle_reactors(history, stored)
    for name, batch in history.batches.items():
        if name in stored.batches:
            _adopt_dates(history, name, batch, stored.batches[name])
    counting = {name: None for rows in history.all_rows() if not rows.dated for name in rows.groups}
    if known := [name for name in counting if name in stored.batches]:
        history.remarks.append(f"Times count from the stored start of {listed(known, 3)}.")
    _derive_dates(history)
    _make_up_dates(history, stored)
    for rows in history.all_rows():
        _date(history, rows)
    for rows in history.bounded_rows():
        _keep_inside(history, rows)


def _usual_reactor(history: History, stored: Stored) -> str | None:
    reactors = {stored.instrument(each.instrument)["reactor"] for each in history.sources}
    return history.wishes.reactor or (reactors.pop() if len(reactors) == 1 else None)


def _find_by_time(history: History, stored: Stored, rows: Rows, reactor: str | None) -> None:
    """Put rows that name no batch into the finished batch that holds their time."""
    if "" not in rows.groups or not rows.dated:
        return
    if reactor is None:
        raise InputError(f"{rows.where(rows.groups[''][0])} names no batch: add it, or --reactor")
    for name in dict.fromkeys([*history.batches, *stored.batches]):
        batch = stored.batches.get(name, {}) | history.batches.get(name, {})
        start, end = map(batch.get, DATES)
        if start is None or end is None or batch.get("voided"):
            continue
        times = rows.times[rows.groups[""]]
        inside = (start <= times) & (times < end)
        if batch.get("reactor", reactor) == reactor and inside.any():
            found = rows.groups[""][inside]
            rows.groups[name] = np.union1d(rows.groups.get(name, found), found)
            rows.groups[""] = rows.groups[""][~inside]


def _choose(history: History, stored: Stored) -> None:
    """Settle which batches are imported, and leave out the rows of all others."""
    measured = [name for each in history.sources for name in each.rows.groups if name]
    described = [name for rows in history.all_rows() for name in rows.groups]
    if not history.exact:
        for name in (*measured, *(name for name in described if name in stored.batches)):
            history.batches.setdefault(name, {})
    if only := [history.batch_id(name) for name in history.wishes.only]:
        if unknown := [name for name in only if name not in history.batches]:
            raise InputError(
                f"--batch: the files have no batch {quoted(unknown[0])}: "
                f"{choices(unknown[0], history.batches)}"
            )
        history.batches = {name: history.batches[name] for name in only}
    has_rows = {name for rows in history.bounded_rows() for name in rows.groups}
    if empty := [
        name
        for name, batch in history.batches.items()
        if not (name in has_rows or name in stored.batches or all(key in batch for key in DATES))
    ]:
        history.remarks.append(f"Left out {listed(empty)}: no rows, and no start and end.")
        history.batches = {n: b for n, b in history.batches.items() if n not in empty}
    for rows in history.all_rows():
        _leave_out_others(history, rows)
    if not history.batches:
        raise InputError(
            "no row lies in a batch: add a column `batch`, or give the batches' start and end "
            "with --batch-table, and check --timezone"
        )


def _leave_out_others(history: History, rows: Rows) -> None:
    others = {n: rows.groups.pop(n) for n in list(rows.groups) if n not in history.batches}
    if (nowhere := others.pop("", None)) is not None and len(nowhere):
        history.remarks.append(
            f"{rows.source}: left out {counted(len(nowhere), 'row')} in no batch, the first at "
            f"{rows.place(nowhere[0])}."
        )
    if others:
        history.remarks.append(
            f"{rows.source}: left out {counted(sum(map(len, others.values())), 'row')} of batches "
            f"that are not imported: {listed(list(others))}."
        )


def _settle_reactors(history: History, stored: Stored) -> None:
    wishes = history.wishes
    for name, batch in history.batches.items():
        if known := stored.batches.get(name, {}).get("reactor") or wishes.reactor:
            batch.setdefault("reactor", known)
        if wishes.product:
            batch.setdefault("product", wishes.product)
    # In an export, a batch keeps the reactor that it had, wherever the instrument is now.
    for instrument, rows, _ in () if history.exact else history.sources:
        reactor = stored.instrument(instrument)["reactor"]
        for name in rows.groups:
            if (own := history.batches[name].setdefault("reactor", reactor)) != reactor:
                raise InputError(
                    f"{rows.source}: batch {quoted(name)} is on reactor {own!r}, but instrument "
                    f"{instrument!r} is on {reactor!r}: give that reactor's instrument, or choose "
                    "the batches with --batch"
                )
    for name, batch in history.batches.items():
        if not batch.setdefault("reactor", _usual_reactor(history, stored)):
            raise InputError(f"batch {quoted(name)} has no reactor: give --reactor, or a column")


def _extent(history: History, name: str, dated: bool) -> Iterator[int]:
    """The first and last time of each table's rows of a batch."""
    for rows in history.bounded_rows():
        if rows.dated == dated and name in rows.groups:
            times = rows.times[rows.groups[name]]
            yield from (int(times.min()), int(times.max()))


def _times_from(history: History, name: str, start: int) -> list[int]:
    return [*_extent(history, name, True), *(start + t for t in _extent(history, name, False))]


def _adopt_dates(history: History, name: str, batch: dict[str, Any], known: dict[str, Any]) -> None:
    if known["voided"] or known["ended_at"] is None:
        state = "void" if known["voided"] else "still running"
        raise InputError(
            f"batch {quoted(name)} is {state} in the service, and only finished batches take "
            "imports: end or correct it, or give this one another id"
        )
    if not history.exact and batch.get("ended_at") == known["ended_at"] - 1:
        del batch["ended_at"]  # An earlier import has moved it past the last row.
    for key in DATES:
        batch.setdefault(key, known[key])


def _derive_dates(history: History) -> None:
    """A batch with dated rows starts with the first. Any batch ends just after its last."""
    started, moved = [], []
    for name, batch in history.batches.items():
        if "started_at" not in batch:
            dated = list(_extent(history, name, True))
            if (dated or "ended_at" in batch) and any(True for _ in _extent(history, name, False)):
                raise InputError(
                    f"batch {quoted(name)} has dates, and also times that count from a start "
                    "which no table gives: add it in a column `start`, with --batch-table"
                )
            if not dated:
                continue
            batch["started_at"] = min(dated)
            started.append(name)
        times = _times_from(history, name, batch["started_at"])
        if "ended_at" not in batch:
            batch["ended_at"] = max(*times, batch["started_at"]) + 1
        elif times and max(times) == batch["ended_at"] and not history.exact:
            batch["ended_at"] += 1
            moved.append(name)
    if started:
        history.remarks.append(f"No start is given for {listed(started)}: it is the first row.")
    if moved:
        history.remarks.append(
            f"The end of {listed(moved)} is moved by a microsecond, to hold a row at that time."
        )


def _make_up_dates(history: History, stored: Stored) -> None:
    """Each takes the first free day. As they are stored in this order, a repeat finds the same."""
    undated = [name for name, batch in history.batches.items() if "started_at" not in batch]
    if not undated:
        return
    origin = micros(history.wishes.start)
    taken: dict[str, list[_Span]] = {}
    for name in undated:
        batch = history.batches[name]
        reactor, length = batch["reactor"], max(0, *_extent(history, name, False)) + 1
        if reactor not in taken:
            taken[reactor] = spans_with(history, stored, reactor)
        while True:
            start = _first_free(taken[reactor], origin, length)
            if start + length > stored.now:
                raise InputError(
                    f"made-up dates from {to_text(origin)} on leave no room in the past for batch "
                    f"{quoted(name)} on reactor {reactor!r}: give an earlier --start"
                )
            stray = stored.first_measurement("reactors", reactor, start, start + length)
            if stray is None:
                break
            taken[reactor].append((stray, stray + 1, ""))
        batch.update(started_at=start, ended_at=start + length)
        taken[reactor].append((start, start + length, name))
    history.remarks.append(
        f"The dates of {listed(undated, 3)} are made up, from {to_text(origin)} on: the files "
        "give none."
    )


def spans_with(history: History, stored: Stored, reactor: str) -> list[_Span]:
    """A reactor's batches, with the new ones that have dates."""
    return stored.spans(reactor) + [
        (batch["started_at"], batch["ended_at"], name)
        for name, batch in history.batches.items()
        if batch["reactor"] == reactor and "started_at" in batch and name not in stored.batches
    ]


def _first_free(taken: list[_Span], start: int, length: int) -> int:
    taken.sort()
    for begins, ends, _ in taken:
        if begins < start + length and start < ends:
            start -= (start - ends) // DAY * DAY
    return start


def _date(history: History, rows: Rows) -> None:
    if not rows.dated:
        for name, own in rows.groups.items():
            rows.times[own] += history.batches[name]["started_at"]
        rows.dated = True


def _keep_inside(history: History, rows: Rows) -> None:
    left_out = 0
    for name, own in list(rows.groups.items()):
        start, end = (history.batches[name][key] for key in DATES)
        outside = (rows.times[own] < start) | (rows.times[own] >= end)
        if outside.any() and not history.wishes.skip_outside:
            row = own[outside.argmax()]
            raise InputError(
                f"{rows.where(row)}: {to_text(int(rows.times[row]))} is outside batch "
                f"{quoted(name)} ({to_text(start)} to before {to_text(end)}). Check the zone and "
                "the batch's dates, or leave such rows out with --skip-outside"
            )
        left_out += int(outside.sum())
        rows.groups[name] = own[~outside]
        if outside.all():
            del rows.groups[name]
    if left_out:
        history.remarks.append(
            f"{rows.source}: left out {counted(left_out, 'row')} outside their batch's dates."
        )

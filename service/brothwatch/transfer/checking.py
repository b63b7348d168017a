"""The requests of an import, and finding beforehand those that the service would refuse."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from brothwatch.api import bodies
from brothwatch.api.sample_bodies import NewSample
from brothwatch.client import route
from brothwatch.engine.clock import refuse_future, to_text
from brothwatch.engine.notes import NEEDED
from brothwatch.engine.samples.adding import held_before
from brothwatch.transfer.history import Entries, History, Source
from brothwatch.transfer.planning import spans_with
from brothwatch.transfer.readings import readings_json
from brothwatch.transfer.stored import DATES, Stored
from brothwatch_drivers.formats.names import fold, quoted
from brothwatch_models.errors import InputError
from brothwatch_models.samples import Reading, readings_in

_Body = dict[str, Any]


@dataclass(frozen=True)
class Requests:
    """What the service lacks, apart from measurements. Each is a batch's id and a body."""

    new_batches: list[tuple[str, _Body]]
    additions: list[tuple[str, _Body]]
    samples: list[tuple[str, _Body]]
    notes: list[tuple[str, _Body]]


def checked_requests(history: History, stored: Stored) -> Requests:
    if not history.exact:
        _refuse_misspelt_products(history, stored)
    new, additions = [], []
    for name, batch in history.batches.items():
        body = batch | {key: to_text(batch[key]) for key in DATES}
        if name not in stored.batches:
            _check_batch(name, batch, body, stored.now)
            new.append((name, body | {"id": name}))
        elif added := _addition(name, body, stored.batches[name]):
            _validate(bodies.BatchChanges, added, f"batch {quoted(name)}")
            additions.append((name, added))
    for reactor in {batch["reactor"] for batch in history.batches.values()}:
        stored.client.get(route("reactors", reactor))
        _refuse_overlaps(reactor, spans_with(history, stored, reactor))
    for instrument in {each.instrument for each in history.sources}:
        stored.instrument(instrument)
        _refuse_repeats([each for each in history.sources if each.instrument == instrument])
    return Requests(new, additions, _samples(history, stored), _notes(history, stored))


def _validate(model: type[BaseModel], body: _Body, where: str) -> None:
    try:
        model.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        field, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InputError(f"{where}: {field} is {quoted(str(first['input']))}: {cause}") from None
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _refuse_misspelt_products(history: History, stored: Stored) -> None:
    """A product selects its models by its exact name."""
    known = {batch["product"] for batch in stored.batches.values()} - {None}
    spellings = {fold(product): product for product in known}
    for name, batch in history.batches.items():
        if (own := batch.get("product")) and own not in known:
            usual = spellings.setdefault(fold(own), own)
            if usual != own:
                raise InputError(
                    f"batch {quoted(name)} has the product {quoted(own)}, and another has "
                    f"{quoted(usual)}: spell them alike"
                )


def _check_batch(name: str, batch: _Body, body: _Body, now: int) -> None:
    _validate(bodies.NewBatch, body | {"id": name}, f"batch {quoted(name)}")
    if batch["ended_at"] <= batch["started_at"]:
        raise InputError(
            f"batch {quoted(name)} ends at {body['ended_at']}, which is not after its start, "
            f"{body['started_at']}: mend one"
        )
    refuse_future(f"the end of batch {quoted(name)},", batch["ended_at"], now)


def _addition(name: str, body: _Body, known: _Body) -> _Body:
    """The mark, conditions and outcomes that a stored batch lacks. Nothing of it is changed."""
    known = known | {key: to_text(known[key]) for key in DATES}
    added: _Body = {}

    def compare(what: str, own: object, theirs: object) -> None:
        if own != theirs:
            raise InputError(
                f"batch {quoted(name)} is in the service with {what} {theirs!r}, but here it is "
                f"{own!r}: correct one of them, or give this batch another id"
            )

    for key, value in body.items():
        if isinstance(value, dict):
            for figure in value.keys() & known[key].keys():
                compare(figure, value[figure], known[key][figure])
            if value.keys() - known[key].keys():
                added[key] = known[key] | value
        elif key == "good" and known[key] is None:
            added[key] = value
        else:
            compare(key, value, known[key])
    return added


def _refuse_overlaps(reactor: str, spans: list[tuple[int, int, str]]) -> None:
    for (_, end, earlier), (start, _, later) in pairwise(sorted(spans)):
        if start < end:
            raise InputError(
                f"batch {quoted(later)} starts at {to_text(start)}, while batch {quoted(earlier)} "
                f"runs on reactor {reactor!r}: mend the dates or the reactor. A batch runs until "
                "just after its last row"
            )


def _refuse_repeats(sources: list[Source]) -> None:
    """An instrument has one measurement at a time."""
    groups = [(each.rows, own) for each in sources for own in each.rows.groups.values()]
    if not groups:
        return
    times = np.sort(np.concatenate([rows.times[own] for rows, own in groups]))
    if len(repeated := times[1:][times[1:] == times[:-1]]):
        places = [
            rows.where(r) for rows, own in groups for r in own[rows.times[own] == repeated[0]]
        ]
        raise InputError(
            f"{places[0]} and {places[1]} have the same time, {to_text(int(repeated[0]))}, and "
            f"instrument {sources[0].instrument!r} has one measurement at a time: remove one, or "
            "give the times more digits"
        )


def _each(tables: list[Entries]) -> Iterator[tuple[str, int, _Body, str]]:
    """The batch, time, request and place of each sample or note."""
    for rows, requests in tables:
        for name, own in rows.groups.items():
            for row in own.tolist():
                if requests[row]:
                    time = int(rows.times[row])
                    yield name, time, requests[row] | {"time": to_text(time)}, rows.where(row)


def _known(history: History, stored: Stored, what: str, **query: Any) -> Iterator[_Body]:
    tables = history.samples if what == "samples" else history.notes
    for name in {name for each in tables for name in each.rows.groups} & stored.batches.keys():
        yield from stored.client.items(route("batches", name, what), **query)


def _samples(history: History, stored: Stored) -> list[tuple[str, _Body]]:
    """A value that was corrected or withdrawn since an earlier import stays so."""
    held: dict[tuple[str, str], dict[str, Reading]] = defaultdict(dict)
    versions: dict[str, list[_Body]] = defaultdict(list)
    for sample in _known(history, stored, "samples", withdrawn=True):
        versions[sample["batch"]] += sample["history"]
        if not sample["withdrawn"]:
            held[sample["batch"], sample["time"]] = readings_in(sample)
    once_held = {batch: held_before(own) for batch, own in versions.items()}
    new: dict[tuple[str, str], dict[str, Reading]] = defaultdict(dict)
    for batch, _, body, where in _each(history.samples):
        _validate(NewSample, body, where)
        time = body["time"]
        for name, reading in NewSample(**body).readings().items():
            before = once_held.get(batch, {}).get((time, name), ())
            if any(each.agrees(reading, name) for each in before):
                continue
            if name not in held[batch, time]:
                held[batch, time][name] = new[batch, time][name] = reading
            elif not held[batch, time][name].agrees(reading, name):
                raise InputError(
                    f"{where}: {quoted(name)} is {reading}, but the sample at {time} "
                    f"already has {held[batch, time][name]}: keep one value for each draw"
                )
    return [(batch, {"time": time} | readings_json(own)) for (batch, time), own in new.items()]


def _notes(history: History, stored: Stored) -> list[tuple[str, _Body]]:
    known: dict[tuple[str, str], list[_Body]] = {}
    for note in _known(history, stored, "notes"):
        known.setdefault((note["batch"], note["time"]), []).append(note)
    new = []
    for batch, time, body, where in _each(history.notes):
        if (lasts := body.pop("lasts")) is not None:
            body["ended_at"] = to_text(time + lasts)
        _validate(bodies.NewNote, body, where)
        if (needed := NEEDED.get(body["kind"])) and body[needed] in (None, ""):
            raise InputError(f"{where}: a note of kind {body['kind']} needs {needed}: add it")
        if not body["planned"]:
            refuse_future(f"{where}: the time", time, stored.now)
        same_time = known.setdefault((batch, body["time"]), [])
        if not any(body.items() <= each.items() for each in same_time):
            same_time.append(body)
            new.append((batch, body))
    return new

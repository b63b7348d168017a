"""The result of a measurement: what the live models made of it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from brothwatch.engine import deleted
from brothwatch.engine.clock import to_text
from brothwatch.engine.errors import NotFoundError
from brothwatch.engine.library import Library
from brothwatch.engine.state import batch_at
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Header, Values
from brothwatch_models.axis import Axis
from brothwatch_models.quality import worst

Result = dict[str, Any]


_LEFT_OUT = "the value is missing"


class Stored(NamedTuple):
    """A measurement as the store has it."""

    header: Header
    axis: Axis
    values: Values


def bare_result(header: Header, batch: str | None, variables: dict[str, Any]) -> Result:
    """A result before any model has added to it."""
    return {
        "id": header.id,
        "instrument": header.instrument,
        "reactor": header.reactor,
        "batch": batch,
        "time": to_text(header.time),
        "predictions": {},
        "trajectory": None,
        "outcome": {},
        "variables": variables,
        "late": header.late,
        "revision": header.revision,
        "measurement": {
            "received_at": to_text(header.received_at),
            "imported": header.imported,
            "counter": header.counter,
            "quality": header.quality,
            "reasons": header.detail("reasons", []),
        },
    }


def add_output(result: Result, body: Mapping[str, Any]) -> None:
    """Add what a live deployment made."""
    for part, served in body.items():
        if part == "trajectory":
            result[part] = served
        else:
            result.setdefault(part, {}).update(served)


def was_left_out(header: Header, served: Mapping[str, Any]) -> bool:
    """Whether a measurement just has no value for a variable, and nobody calls that bad."""
    return (
        served["value"] is None and header.quality != "bad" and served["reasons"][-1] == _LEFT_OUT
    )


def variables_json(stored: Stored) -> dict[str, Any]:
    """Each named variable of a measurement with its quality. A spectrum has none."""
    header, axis = stored.header, stored.axis
    if not axis.names:
        return {}
    verdicts = header.detail("variable_quality", {})
    shared_reasons = header.detail("reasons", [])
    variables = {}
    for name, unit, value in zip(
        axis.names, axis.units, stored.values.values.tolist(), strict=True
    ):
        own = verdicts.get(name, "good")
        reasons = [] if own == "good" else [f"the instrument calls it {own}"]
        if own != "bad" and not math.isfinite(value):
            own, reasons = "bad", [_LEFT_OUT if math.isnan(value) else "the value is infinite"]
        quality = worst(header.quality, own)
        variables[name] = {
            "value": None if quality == "bad" else value,
            "unit": unit,
            "quality": quality,
            "reasons": [*shared_reasons, *reasons],
        }
    return variables


def find_header(store: Snapshot, measurement: int) -> Header:
    header = store.header(measurement)
    if header is None:
        raise NotFoundError(f"there is no measurement {measurement}: use the id of a result")
    return header


def load(store: Snapshot, library: Library, headers: Sequence[Header]) -> list[Stored]:
    """Measurements with their values."""
    deleted.require(headers, "spectra")
    values = store.values([header.id for header in headers])
    return [Stored(each, library.axis(store, each.axis), values[each.id]) for each in headers]


def read_results(store: Snapshot, library: Library, headers: Sequence[Header]) -> list[Result]:
    """The results of some measurements, each in the batch that now holds its time."""
    if not headers:
        return []
    times = [header.time for header in headers]
    batches: dict[str, list[Batch]] = {header.reactor: [] for header in headers}
    for each in store.batches_overlapping(list(batches), min(times), max(times)):
        batches[each.reactor].append(each)
    named = {axis for axis in {each.axis for each in headers} if library.axis(store, axis).names}
    with_variables = load(store, library, [each for each in headers if each.axis in named])
    variables = {stored.header.id: variables_json(stored) for stored in with_variables}
    outputs = store.outputs(headers)
    results = []
    for header in headers:
        batch = batch_at(batches[header.reactor], header.time)
        result = bare_result(header, batch.id if batch else None, variables.get(header.id, {}))
        if header.details and header.deleted:
            result["measurement"]["deleted"] = sorted(header.deleted)
        for output in outputs[header.id]:
            if output.served:
                add_output(result, output.body)
        results.append(result)
    return results


def read_revision(store: Snapshot, library: Library, header: Header, number: int) -> Result:
    """A result as one of its revisions served it."""
    deleted.require([header], "results")
    revisions = {each.revision: each for each in store.revisions(header.id)}
    if number not in revisions:
        raise NotFoundError(
            f"result {header.id} has no revision {number}: it has {header.revision}"
        )
    (result,) = read_results(store, library, [header._replace(revision=number)])
    return result | {"batch": revisions[number].batch}

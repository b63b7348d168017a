"""A stored batch as a run of a nutrient forecast: its samples, live values and feeds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from brothwatch.engine.batches import span_of
from brothwatch.engine.clock import HOUR, to_text
from brothwatch.engine.kinds import INSTRUMENT_PARTS
from brothwatch.engine.library import Library
from brothwatch.engine.notes import notes_of
from brothwatch.engine.results import read_results
from brothwatch.engine.samples.pairing import samples_of
from brothwatch.engine.values import ValueName
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Note
from brothwatch_models.errors import InputError
from brothwatch_models.process.nutrients import Feed, Run, names
from brothwatch_models.process.nutrients.runs import spread
from brothwatch_models.samples import Reading, UnitError
from brothwatch_models.samples.results import readings_in

# A probe and a laboratory disagree a little, and a step from one to the other would pass for a
# rate. So a sample counts only where no live value is this near.
_NEAR_H = 6.0

Pairs = dict[str, list[tuple[float, float]]]


def run_of(store: Snapshot, batch: Batch, live: Pairs) -> Run:
    """Raises InputError for a feed that cannot be read, without which every rate is wrong."""
    values: Pairs = defaultdict(list)
    doubts = []
    for key, amount in batch.conditions.items():
        stem, unit = names.split_suffix(key)
        if names.analyte(stem) == "volume" and names.is_volume(unit):
            values["volume"].append((0.0, amount * names.factor("volume", unit)))
    for sample in samples_of(store, batch):
        for given, reading in readings_in(vars(sample)).items():
            if name := names.analyte(given):
                try:
                    value = names.number_of(name, reading)
                except UnitError as error:
                    doubts.append(f"a sample's value is left out, as {error}")
                else:
                    values[name].append((hours_in(batch, sample.time), value))
    for name, pairs in live.items():
        times = np.array([time for time, _ in pairs])
        values[name] = [
            *pairs,
            *(p for p in values[name] if not (abs(times - p[0]) < _NEAR_H).any()),
        ]
    notes = [each for each in notes_of(store, batch) if each.kind == "feed" and each.amount]
    doubts += [
        f"the feed of {to_text(each.time)} has no composition, and counts as water"
        for each in notes
        if not each.composition
    ][:1]
    doubts += [
        f"the feed of {to_text(each.time)} holds {missed[0]!r}, which is not read as {missed[1]}"
        for each in notes
        if (missed := names.overlooked(each.composition))
    ][:1]
    return Run.of(batch.id, values, [f for each in notes for f in _feeds(batch, each)], doubts)


def live_values(
    store: Snapshot,
    library: Library,
    batch: Batch,
    instruments: list[str] | None,
    wanted: Callable[[ValueName], bool],
) -> Pairs:
    """The `good` values that these instruments, or all, gave of what a forecast reads."""
    found: Pairs = defaultdict(list)
    factors: dict[ValueName, tuple[str, float] | None] = {}
    sources: dict[str, ValueName] = {}
    for time, source, value in _good_values(store, library, batch, instruments):
        if source not in factors:
            name = names.analyte(source.name) if wanted(source) else None
            factors[source] = (name, names.factor(name, source.unit)) if name else None
            if name and (first := sources.setdefault(name, source))[:3] != source[:3]:
                raise InputError(
                    f"in batch {batch.id!r}, {name} comes from both {first.instrument} and "
                    f'{source.instrument}: name the ones to read with "instruments"'
                )
        if read := factors[source]:
            found[read[0]].append((hours_in(batch, time), value * read[1]))
    return found


def hours_in(batch: Batch, time: int) -> float:
    return (time - batch.started_at) / HOUR


def composition_of(given: Mapping[str, Mapping[str, Any]]) -> dict[str, float]:
    """Of a feed or the medium, from each name's `value` and `unit`."""
    return {
        name: names.number_of(name, Reading(each["value"], each.get("unit")))
        for key, each in given.items()
        if (name := names.analyte(key)) and name in names.SOLUTES
    }


def _good_values(
    store: Snapshot, library: Library, batch: Batch, instruments: list[str] | None
) -> Iterator[tuple[int, ValueName, float]]:
    for instrument in [None] if instruments is None else instruments:
        for page in store.pages(replace(span_of(batch), instrument=instrument)):
            headers = [each for each in page if not each.out_of_service]
            for header, result in zip(headers, read_results(store, library, headers), strict=True):
                for part in INSTRUMENT_PARTS:
                    for name, served in result.get(part, {}).items():
                        if served["quality"] == "good":
                            source = ValueName(part, name, header.instrument, served["unit"])
                            yield header.time, source, served["value"]


def _feeds(batch: Batch, note: Note) -> list[Feed]:
    try:
        volume = (note.amount or 0) * names.millilitres(note.unit, "its amount")
        feed = Feed(hours_in(batch, note.time), volume, composition_of(note.composition))
    except UnitError as error:
        raise InputError(f"the feed of {to_text(note.time)} in {batch.id}: {error}") from None
    feed = feed._replace(planned=note.planned)
    return spread(feed, hours_in(batch, note.ended_at)) if note.ended_at else [feed]

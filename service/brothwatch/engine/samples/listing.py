"""Samples as the API shows them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from brothwatch.engine.batches import span_of
from brothwatch.engine.clock import SECOND, to_text
from brothwatch.engine.errors import NotFoundError
from brothwatch.engine.library import Library
from brothwatch.engine.samples.keeping import histories, sample_json, target_units
from brothwatch.engine.samples.pairing import Paired, pair_batch
from brothwatch.store import Snapshot
from brothwatch.store.blocks import instruments_in
from brothwatch.store.records import Batch, Sample, Span, StoredInstrument
from brothwatch_models.samples import AtFeed, UnitError, convert
from brothwatch_models.samples.pairing import NO_SPECTRA, OUTSIDE


@dataclass(frozen=True)
class PairingWish:
    """Without an `instrument`, each that has spectra in the batch."""

    instrument: str | None
    tolerance: int
    count: int
    at_feed: AtFeed


def in_detail(
    store: Snapshot, library: Library, samples: Sequence[Sample], wish: PairingWish
) -> list[dict[str, Any]]:
    """Each sample with its batch, its pairing and its history."""
    if wish.instrument is not None and store.record(StoredInstrument, id=wish.instrument) is None:
        raise NotFoundError(f"there is no instrument {wish.instrument!r}: use an id from the list")
    pairings: dict[int, list[dict[str, Any]]] = defaultdict(list)
    batches: dict[int, Batch] = {}
    for batch, held in _by_batch(store, samples):
        batches.update((each.id, batch) for each in held)
        for name in [wish.instrument] if wish.instrument else _probes(store, library, batch):
            for paired in pair_batch(
                store,
                batch,
                name,
                samples=[each for each in held if not each.withdrawn],
                tolerance=wish.tolerance,
                count=wish.count,
                at_feed=wish.at_feed,
            ):
                pairings[paired.sample.id].append(_pairing_json(name, paired))
    for sample in samples:
        if not sample.withdrawn and sample.id not in pairings:
            _, cause, reason = NO_SPECTRA if sample.id in batches else OUTSIDE
            pairings[sample.id] = [_pairing_json(None, Paired(sample, [], cause, reason))]
    history = histories(store, samples)
    targets = {name: target_units(store, name) for name in {each.reactor for each in samples}}
    return [
        sample_json(each, batches.get(each.id))
        | {
            "converted": _converted(each, targets[each.reactor]),
            "paired": any(pairing["spectra"] for pairing in pairings[each.id]),
            "pairing": pairings[each.id],
            "history": history[each.id],
        }
        for each in samples
    ]


def _converted(sample: Sample, targets: Mapping[str, str | None]) -> dict[str, Any]:
    converted = {}
    for name, value in sample.values.items():
        unit, wanted = sample.units.get(name), targets.get(name)
        if unit and wanted and unit != wanted:
            with suppress(UnitError):
                converted[name] = {"value": convert(value, unit, wanted, name), "unit": wanted}
    return converted


def _by_batch(store: Snapshot, samples: Sequence[Sample]) -> list[tuple[Batch, list[Sample]]]:
    groups: list[tuple[Batch, list[Sample]]] = []
    for sample in sorted(samples, key=lambda each: (each.reactor, each.time)):
        if groups and groups[-1][0].reactor == sample.reactor and groups[-1][0].holds(sample.time):
            groups[-1][1].append(sample)
        elif batch := store.batch_at(sample.reactor, sample.time):
            groups.append((batch, [sample]))
    return groups


def _probes(store: Snapshot, library: Library, batch: Batch) -> list[str]:
    """The batch's instruments, less those of named variables."""
    return [
        name
        for name in instruments_in(store, span_of(batch))
        if (last := store.newest(Span(batch.reactor, name, batch.started_at, batch.ended_at)))
        and not library.axis(store, last.axis).names
    ]


def _pairing_json(instrument: str | None, paired: Paired) -> dict[str, Any]:
    drawn = paired.sample.time
    spectra = [
        {"id": each.id, "time": to_text(each.time), "offset_s": (each.time - drawn) / SECOND}
        for each in paired.spectra
    ]
    why = {"cause": paired.cause, "reason": paired.reason}
    return {"instrument": instrument, "spectra": spectra} | why

"""Adding, correcting and withdrawing samples. The audit trail keeps every earlier value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from brothwatch.engine import outdating
from brothwatch.engine.batches import find_batch
from brothwatch.engine.clock import refuse_future, to_text
from brothwatch.engine.errors import ConflictError, NotFoundError
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Change, Deployment, Sample
from brothwatch_models.errors import InputError
from brothwatch_models.samples import Bound, Reading, readings_in

MAX_ANALYTES = 500


class Drawn(NamedTuple):
    """Values for a time at which their batch has no sample yet."""

    batch: Batch
    time: int
    readings: Mapping[str, Reading]
    reason: str


def sample_json(sample: Sample, batch: Batch | None) -> dict[str, Any]:
    return vars(sample) | {"time": to_text(sample.time), "batch": batch.id if batch else None}


def find_sample(store: Snapshot, sample_id: int) -> Sample:
    sample = store.record(Sample, id=sample_id)
    if sample is None:
        raise NotFoundError(f"there is no sample {sample_id}: use an id from a batch's samples")
    return sample


def histories(store: Snapshot, samples: Iterable[Sample]) -> dict[int, list[dict[str, Any]]]:
    """By sample, oldest first: who changed it, when and why, and what it held afterwards."""
    found: dict[int, list[dict[str, Any]]] = {each.id: [] for each in samples}
    for change in store.records(Change, subject=[f"samples/{each}" for each in found]):
        sample = Sample(**change.new)
        about = {key: getattr(change, key) for key in ("who", "action", "reason")}
        held = {key: getattr(sample, key) for key in ("values", "bounds", "units", "withdrawn")}
        times = {"at": to_text(change.at), "time": to_text(sample.time)}
        found[sample.id].append(about | times | held)
    return found


def target_units(store: Snapshot, reactor: str) -> dict[str, str | None]:
    """What the reactor's calibrations predict, in the unit of the newest live one."""
    deployments = store.records(Deployment, reactor=reactor, kind="calibration")
    in_force = [each for each in deployments if each.ended_at is None]
    return {
        target: unit
        for each in sorted(in_force, key=lambda each: each.mode == "live")
        for target, unit in each.settings["units"].items()
    }


def add_sample(
    turn: Turn,
    who: str,
    batch_id: str,
    time: int,
    readings: Mapping[str, Reading],
    reason: str | None = None,
) -> tuple[Sample, bool]:
    """Keep laboratory values. More for the same draw join the sample; none is overwritten.

    Returns the sample, and whether anything was new.
    """
    batch = find_batch(turn.store, batch_id)
    check_time(batch, time, turn.now)
    known = turn.store.record(Sample, reactor=batch.reactor, time=time, withdrawn=False)
    sample = known or Sample(turn.store.last_id("samples") + 1, batch.reactor, time, {}, {})
    held = readings_in(vars(sample))
    for name in held.keys() & readings.keys():
        if not held[name].agrees(readings[name], name):
            raise ConflictError(
                f"the sample at {to_text(time)} already has {name} = {held[name]}, and none is "
                f"overwritten: correct sample {sample.id}, with a reason"
            )
    if readings.keys() <= held.keys():
        return sample, False
    sample = _holding(sample, held | {n: r for n, r in readings.items() if n not in held})
    return _save(turn, who, sample, batch, "add", reason), True


def add_first_samples(turn: Turn, who: str, draws: Sequence[Drawn]) -> None:
    """Keep many samples at once. Their times and sizes must have been checked."""
    samples = [
        (Sample(number, each.batch.reactor, each.time, **as_fields(each.readings)), each.reason)
        for number, each in enumerate(draws, turn.store.last_id("samples") + 1)
    ]
    turn.store.add_samples(samples, who=who, at=turn.now)
    for (sample, _), each in zip(samples, draws, strict=True):
        turn.emit("sample", sample.reactor, sample_json(sample, each.batch))


def correct_sample(
    turn: Turn,
    who: str,
    sample_id: int,
    reason: str,
    *,
    time: int | None = None,
    results: Mapping[str, float | Bound | None] | None = None,
    units: Mapping[str, str | None] | None = None,
    withdrawn: bool | None = None,
) -> Sample:
    """Change what is given. A result of None is withdrawn alone."""
    old = find_sample(turn.store, sample_id)
    batch = turn.store.batch_at(old.reactor, old.time)
    withdrawn = old.withdrawn if withdrawn is None else withdrawn
    if old.withdrawn and withdrawn and (results or units or time is not None):
        raise ConflictError(f'sample {old.id} is withdrawn: restore it with "withdrawn": false')
    sample = _holding(old, _corrected(old, results or {}, units or {}))
    sample = replace(sample, time=old.time if time is None else time, withdrawn=withdrawn)
    if sample == old:
        return old
    if sample.time != old.time:
        # A sample that a corrected batch has left behind may go to any batch of its reactor.
        batch = batch or turn.store.batch_at(old.reactor, sample.time)
        if batch is None:
            raise InputError(f"no batch of {old.reactor} holds {to_text(sample.time)}: mend it")
        check_time(batch, sample.time, turn.now)
    other = turn.store.record(Sample, reactor=old.reactor, time=sample.time, withdrawn=False)
    if other and other.id != old.id and not withdrawn:
        raise ConflictError(
            f"sample {other.id} already has the time {to_text(sample.time)}: add the values to "
            "that one, or withdraw it"
        )
    action = "correct" if withdrawn == old.withdrawn else "withdraw" if withdrawn else "restore"
    return _save(turn, who, sample, batch, action, reason)


def check_time(batch: Batch, time: int, now: int) -> None:
    refuse_future("the sample's time", time, now)
    if batch.voided or not batch.holds(time):
        raise InputError(
            f"the sample's time {to_text(time)} is outside batch {batch.id!r} "
            f"({to_text(batch.started_at)} to before {to_text(batch.ended_at) or 'now'}): mend "
            "the time, or correct the batch"
        )


def check_size(readings: Mapping[str, Reading]) -> None:
    if len(readings) > MAX_ANALYTES:
        raise InputError(f"a sample holds {MAX_ANALYTES} values at most, not {len(readings)}")


def as_fields(readings: Mapping[str, Reading]) -> dict[str, Any]:
    """A sample's `values`, `bounds` and `units`."""
    results = {name: each.result for name, each in readings.items()}
    return {
        "values": {n: each for n, each in results.items() if not isinstance(each, Bound)},
        "bounds": {n: each._asdict() for n, each in results.items() if isinstance(each, Bound)},
        "units": {name: each.unit for name, each in readings.items() if each.unit},
    }


def _corrected(
    sample: Sample, results: Mapping[str, float | Bound | None], units: Mapping[str, str | None]
) -> dict[str, Reading]:
    held = readings_in(vars(sample))
    for name in {**results, **units}:
        if name not in held and results.get(name) is None:
            raise InputError(f"sample {sample.id} has no {name!r}: it has {', '.join(held)}")
        was = held.get(name)
        result = results[name] if name in results else held[name].result
        if result is None:
            del held[name]
        else:
            held[name] = Reading(result, units.get(name, was.unit if was else None))
    if not held:
        raise InputError(f"sample {sample.id} would have no value left: withdraw it whole")
    return held


def _holding(sample: Sample, readings: Mapping[str, Reading]) -> Sample:
    check_size(readings)
    return replace(sample, **as_fields(readings))


def _save(
    turn: Turn, who: str, sample: Sample, batch: Batch | None, action: str, reason: str | None
) -> Sample:
    old = None if action == "add" else turn.store.record(Sample, id=sample.id)
    turn.store.change(sample, action=action, who=who, at=turn.now, reason=reason)
    turn.emit("sample", sample.reactor, sample_json(sample, batch))
    outdating.on_record(turn, old, sample)
    return sample

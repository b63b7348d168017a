"""The way of one measurement: admit, store, score, judge, tell."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from brothwatch.engine import (
    admission,
    freshness,
    gaps,
    health,
    rebuilding,
    results,
    scoring,
    tag_notes,
)
from brothwatch.engine.admission import New
from brothwatch.engine.alarms import instruments, lifecycle
from brothwatch.engine.alarms.conditions import Moment
from brothwatch.engine.applied import Lane
from brothwatch.engine.plant import Instrument
from brothwatch.engine.state import Turn, batch_at, instrument_scope
from brothwatch.store.records import Header, Values
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.errors import InputError
from brothwatch_models.quality import worst


class Delivery(NamedTuple):
    """Measurements from one instrument that are stored together or not at all."""

    instrument: Instrument
    measurements: Sequence[Measurement]
    received_at: int
    polled: bool


def ingest(turn: Turn, deliveries: Sequence[Delivery]) -> list[list[bytes] | InputError]:
    """Each delivery's results as JSON, or why it was refused. A refusal costs no other."""
    taken = _times_taken(turn, deliveries)
    answers: list[list[bytes] | InputError] = []
    for delivery in deliveries:
        instrument, measurements, received_at, polled = delivery
        if polled:
            (measurement,) = measurements
            entry = admission.admit_polled(turn, instrument.id, measurement, received_at)
            answers.append(_answers(turn, delivery, [entry], taken[instrument.id]))
            continue
        try:
            admitted = admission.admit_pushed(
                turn, instrument.id, measurements, received_at, taken[instrument.id]
            )
        except InputError as refusal:
            answers.append(refusal)
            continue
        times = sorted(admitted)
        in_order = _answers(turn, delivery, [admitted[t] for t in times], taken[instrument.id])
        by_time = dict(zip(times, in_order, strict=True))
        answers.append([by_time[admission.time_of(each, received_at)] for each in measurements])
    for instrument in {each.instrument.id: each.instrument for each in deliveries}.values():
        freshness.review(turn, instrument)
    return answers


def _times_taken(turn: Turn, deliveries: Sequence[Delivery]) -> dict[str, set[int]]:
    """Which of the pushed times are in use: one query an instrument, and none for new times."""
    doubtful: dict[str, set[int]] = defaultdict(set)
    for instrument, measurements, received_at, polled in deliveries:
        if not polled:
            last = turn.last_time(instrument.id)
            times = (admission.time_of(each, received_at) for each in measurements)
            doubtful[instrument.id].update(time for time in times if time <= last)
    return defaultdict(
        set, {name: turn.store.times_taken(name, times) for name, times in doubtful.items()}
    )


def _answers(
    turn: Turn, delivery: Delivery, entries: Sequence[New | Header], taken: set[int]
) -> list[bytes]:
    repeats = [each for each in entries if isinstance(each, Header)]
    stored = iter(results.read_results(turn.store, turn.state.library, repeats))
    return [
        orjson.dumps(next(stored))
        if isinstance(each, Header)
        else _take(turn, delivery, each, taken)
        for each in entries
    ]


def _take(turn: Turn, delivery: Delivery, entry: New, taken: set[int]) -> bytes:
    taken.add(entry.time)
    state, instrument = turn.state, delivery.instrument
    if instrument.settings:
        settings = {**instrument.settings, **entry.measurement.settings}
        entry = entry._replace(measurement=replace(entry.measurement, settings=settings))
    stored = store_measurement(turn, instrument.id, instrument.reactor, entry, delivery.received_at)
    header = stored.header
    previous = turn.newest(instrument.id)
    if not header.late:
        gaps.check_counter(turn, instrument, header)
        state.newest[instrument.id] = header

    batch = batch_at(state.batches[header.reactor], header.time)
    lane: Lane = "waiting" if rebuilding.is_ahead(turn, batch, header.time) else "live"
    scored = scoring.score(turn, stored, batch, state.in_force[header.reactor], lane)
    scoring.keep(turn, header, scored)
    answer = orjson.dumps(scored.result)
    turn.emit("result", header.reactor, answer)

    variables = scored.result["variables"]
    if variables and not header.late:
        freshness.note_left_out(turn, header, previous, variables)
    if not header.late and not header.out_of_service:
        moment = Moment(header.time, batch, header.id)
        health.set_fault(turn, instrument, _reported_fault(header, variables) or scored.fault)
        instruments.on_measurement(turn, instrument, moment, entry.clock_fault)
        for source, finding in scored.findings:
            if not rebuilding.takes_over(turn, source, finding, moment):
                lifecycle.judge(turn, source, finding, moment)
        if instrument.note_rules:
            tag_notes.on_result(turn, instrument, header.time, scored.result)
    return answer


def _reported_fault(header: Header, variables: Mapping[str, Mapping[str, Any]]) -> str | None:
    if variables and all(results.was_left_out(header, each) for each in variables.values()):
        return "the measurement has no values"
    if header.details is None:
        return None
    if header.quality == "bad":
        return "; ".join(header.details["reasons"])
    verdicts = header.detail("variable_quality", {})
    failed = [name for name, quality in verdicts.items() if quality == "bad"]
    return f"the instrument calls {', '.join(failed)} bad" if failed else None


def store_measurement(
    turn: Turn, instrument: str, reactor: str, new: New, received_at: int, imported: bool = False
) -> results.Stored:
    state, measurement, axis = turn.state, new.measurement, new.measurement.axis
    if axis.digest not in state.stored_axes:
        turn.store.add_axis(axis.digest, axis.to_json())
        state.stored_axes.add(axis.digest)
    quality, reasons = measurement.quality, list(measurement.reasons)
    if quality != "good" and not reasons:
        reasons = [f"the instrument calls the measurement {quality}"]
    if idle := None if imported else health.why_out_of_service(turn, instrument, new.time):
        quality, reasons = worst(quality, "uncertain"), [f"out of service: {idle}", *reasons]
    details = {
        "reasons": reasons,
        "settings": dict(measurement.settings),
        "variable_quality": dict(measurement.variable_quality),
        "out_of_service": bool(idle),
    }
    newest, last_time = turn.newest(instrument), turn.last_time(instrument)
    late = not imported and newest is not None and new.time < newest.time
    state.last_time[instrument] = max(last_time, new.time)
    state.last_measurement += 1
    if imported and newest:
        turn.remember(instrument_scope(instrument), "live", newest.id)
    elif not imported and not late and new.time < last_time:
        turn.remember(instrument_scope(instrument), "live", state.last_measurement)
    header = Header(
        id=state.last_measurement,
        instrument=instrument,
        reactor=reactor,
        time=new.time,
        received_at=received_at,
        instrument_time=new.instrument_time,
        axis=axis.digest,
        counter=measurement.counter,
        late=late,
        imported=imported,
        quality=quality,
        details={name: detail for name, detail in details.items() if detail} or None,
        revision=0 if imported else 1,
    )
    values = Values(measurement.values, measurement.dark)
    turn.store.add_measurement(header, values)
    return results.Stored(header, axis, values)

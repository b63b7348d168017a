"""The way of one measurement: admit, store, score, judge, tell."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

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
from brothwatch.engine.plant import Instrument
from brothwatch.engine.state import Turn, batch_at, batch_scope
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
            answers.append([_answer(turn, delivery, entry, taken[instrument.id])])
            continue
        try:
            admitted = admission.admit_pushed(
                turn, instrument.id, measurements, received_at, taken[instrument.id]
            )
        except InputError as refusal:
            answers.append(refusal)
            continue
        by_time = {
            time: _answer(turn, delivery, admitted[time], taken[instrument.id])
            for time in sorted(admitted)
        }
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


def _answer(turn: Turn, delivery: Delivery, entry: New | Header, taken: set[int]) -> bytes:
    if isinstance(entry, Header):
        return orjson.dumps(results.read_results(turn.store, turn.state.library, [entry])[0])
    taken.add(entry.time)
    state, instrument = turn.state, delivery.instrument
    if instrument.settings:
        settings = {**instrument.settings, **entry.measurement.settings}
        entry = entry._replace(measurement=replace(entry.measurement, settings=settings))
    stored = store_measurement(turn, instrument.id, instrument.reactor, entry, delivery.received_at)
    header = stored.header
    if not header.late:
        gaps.check_counter(turn, instrument, header)
        state.newest[instrument.id] = header

    batch = batch_at(state.batches[header.reactor], header.time)
    waiting = rebuilding.is_ahead(turn, batch, header.time)
    deployments = state.in_force[header.reactor]
    scored = scoring.score(turn, stored, batch, deployments, "waiting" if waiting else "live")
    scoring.keep(turn, header, scored)
    answer = orjson.dumps(scored.result)
    turn.emit("result", header.reactor, answer)

    if not header.late and not header.out_of_service:
        moment = Moment(header.time, batch, header.id)
        health.set_fault(turn, instrument, _reported_fault(header) or scored.fault)
        instruments.on_measurement(turn, instrument, moment, entry.clock_fault)
        for source, finding in scored.findings:
            if not (waiting and batch and source.scope == batch_scope(batch)):
                lifecycle.judge(turn, source, finding, moment)
        if instrument.note_rules:
            tag_notes.on_result(turn, instrument, header.time, scored.result)
    return answer


def _reported_fault(header: Header) -> str | None:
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
    if idle := None if imported else state.out_of_service(instrument):
        quality, reasons = worst(quality, "uncertain"), [f"out of service: {idle}", *reasons]
    details = {
        "reasons": reasons,
        "settings": dict(measurement.settings),
        "variable_quality": dict(measurement.variable_quality),
        "out_of_service": bool(idle),
    }
    newest = None if imported else turn.newest(instrument)
    state.last_time[instrument] = max(turn.last_time(instrument), new.time)
    state.last_measurement += 1
    header = Header(
        id=state.last_measurement,
        instrument=instrument,
        reactor=reactor,
        time=new.time,
        received_at=received_at,
        instrument_time=new.instrument_time,
        axis=axis.digest,
        counter=measurement.counter,
        late=newest is not None and new.time < newest.time,
        imported=imported,
        quality=quality,
        details={name: detail for name, detail in details.items() if detail} or None,
        revision=0 if imported else 1,
    )
    values = Values(measurement.values, measurement.dark)
    turn.store.add_measurement(header, values)
    return results.Stored(header, axis, values)

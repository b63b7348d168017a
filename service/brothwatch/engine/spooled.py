"""Storing what drivers have told: at once, from the service's spool, or from a collector's.

Each item is taken once. The number that a run has reached commits with its items.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from brothwatch.engine import gaps, health, rebuilding
from brothwatch.engine.admission import time_of
from brothwatch.engine.alarms import owed
from brothwatch.engine.alarms.instruments import on_tick, on_unreadable
from brothwatch.engine.batch_tag import follow_tag
from brothwatch.engine.clock import CLOCK_TOLERANCE
from brothwatch.engine.errors import ConflictError
from brothwatch.engine.ingest import Delivery, ingest
from brothwatch.engine.kinds import KINDS, needs_batch
from brothwatch.engine.plant import Instrument, Plant
from brothwatch.engine.reloading import as_placed
from brothwatch.engine.state import Turn, batch_at, instrument_scope
from brothwatch.spool.items import (
    BatchTag,
    Missed,
    Reminder,
    Report,
    Stamp,
    Statement,
    Told,
    Unreadable,
    unpack,
)
from brothwatch.spool.pieces import Piece
from brothwatch.store.records import Batch
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.errors import InputError
from brothwatch_models.quality import worst

_RUNS_KEPT = 32
_GUESSED = "the collector's clock could not be checked, so this time is an estimate"


class Arrival(NamedTuple):
    """A piece that has been read.

    `collector` is None for a service's spool. `own` says that it comes from where its instruments
    are read now, and not from a spool that was left behind.
    """

    piece: Piece
    told: Sequence[Told]
    collector: str | None
    own: bool


def notes_scope(instrument: str) -> str:
    return f"driver/{instrument}"


def check_served(plant: Plant, name: str, collector: str | None) -> Instrument:
    """The instrument, if this collector, or else any spool, may deliver for it."""
    instrument = plant.instrument(name)
    if not instrument.has_driver or collector not in (None, instrument.collector):
        if instrument.collector:
            reader = f"is read by the collector {instrument.collector!r}"
        else:
            reader = "is read by the service" if instrument.has_driver else "pushes"
        wanted = f'collector = "{collector}"' if collector else "a driver"
        raise ConflictError(
            f"instrument {name!r} {reader}, says the service's plant file: give it {wanted} "
            "there, and reload"
        )
    return instrument


def arrive(piece: Piece, collector: str | None = None, *, own: bool = False) -> Arrival:
    """Raise `InputError` if an item cannot be read."""
    return Arrival(piece, [unpack(each) for each in piece.items], collector, own)


def take_piece(turn: Turn, arrival: Arrival) -> Counter[str]:
    """Store the items that are new. Returns how many measurements each instrument gave."""
    piece, plant = arrival.piece, turn.state.plant
    instruments = {n: check_served(plant, n, arrival.collector) for n in piece.standings}
    sent = Counter(each.instrument for each in piece.items if each.axis is not None)
    standings = piece.standings if arrival.own else {}
    # A backlog's results are told between two reports of health, so none passes for current.
    for name, standing in standings.items():
        was_silent = "collector_silent" in turn.scope(instrument_scope(name))
        health.set_standing(turn, instruments[name], standing)
        if was_silent:  # Its alarm returns now, and not at the time of a backlog's first item.
            on_tick(turn, instruments[name])
    try:
        _take_items(turn, arrival)
    except InputError as error:  # The writer would take it for a refusal that changed nothing.
        raise RuntimeError(f"a piece of a spool could not be stored: {error}") from error
    for name, standing in standings.items():
        left = standing.model_copy(update={"waiting": max(standing.waiting - sent[name], 0)})
        health.set_standing(turn, instruments[name], left)
    rebuilding.begin_owed(turn)
    return sent


def take_one(turn: Turn, instrument: Instrument, stamp: Stamp, told: Told) -> None:
    """Store an item that has not waited, so that it is known again should it be spooled too."""
    if not _is_new(turn, instrument.id, stamp.run, stamp.number):
        return
    if isinstance(told, Measurement):
        ingest(turn, [Delivery(instrument, [told], stamp.at, polled=True)])
    else:
        _act(turn, instrument, told, stamp.at)


def _take_items(turn: Turn, arrival: Arrival) -> None:
    piece, offset = arrival.piece, arrival.piece.timing.offset
    deliveries: list[Delivery] = []
    sender = piece.items and (arrival.collector or piece.items[0].stamp.run)
    rivals = {n: _rival_until(turn, n, None if piece.again else sender) for n in piece.standings}
    passed = {name: _others_until(turn, name) - CLOCK_TOLERANCE for name in piece.standings}
    before = {name: turn.newest(name) for name in piece.standings}
    for (name, stamp, _, _), told in zip(piece.items, arrival.told, strict=True):
        run = f"{stamp.run}/{stamp.number}" if piece.again else stamp.run
        if not _is_new(turn, name, run, stamp.number):
            continue
        said_at = max(stamp.at + offset, 0)
        at = min(said_at, turn.now) if arrival.collector or not arrival.own else said_at
        instrument, overtaken = turn.state.plant.instruments[name], at < rivals[name]
        if isinstance(told, Report | Unreadable):
            # Only whoever reads the instrument now can say how it stands, and take that back.
            overtaken = overtaken or not arrival.own
        else:
            instrument = as_placed(turn, instrument, at)
        if isinstance(told, BatchTag):
            reactors = turn.state.plant.reactors
            overtaken = overtaken or all(each.id != instrument.reactor for each in reactors)
        if isinstance(told, Measurement):
            guessed = piece.timing.guessed or said_at - at > CLOCK_TOLERANCE
            told = _doubted(told) if guessed and told.time is None else told
            told = replace(told, backlog=True) if overtaken else told
            deliveries.append(Delivery(instrument, [told], at, polled=True))
            if not overtaken:
                _note_debt(
                    turn, deliveries[-1], at < passed[name], piece.standings[name].waiting > 1
                )
            continue
        if not isinstance(told, Reminder):
            _flush(turn, deliveries)
        running = turn.state.running_batch(instrument.reactor)
        _act(turn, instrument, told, at, offset, overtaken)
        started = turn.state.running_batch(instrument.reactor)
        if started and started != running and turn.now - at > CLOCK_TOLERANCE:
            _note_unwatched(turn, started, at)
    _flush(turn, deliveries)
    for name, old in before.items():
        if (newest := turn.newest(name)) and newest is not old:
            turn.remember(_scope(name), "newest", [sender, newest.id])


def _flush(turn: Turn, deliveries: list[Delivery]) -> None:
    ingest(turn, deliveries)
    deliveries.clear()


def _scope(instrument: str) -> str:
    return f"spool/{instrument}"


def _is_new(turn: Turn, instrument: str, run: str, number: int) -> bool:
    """Whether an item is beyond the place that its run has reached, which it then moves."""
    reached: dict[str, int] = dict(turn.scope(_scope(instrument)).get("reached", ()))
    if number <= reached.pop(run, -1):
        return False
    turn.remember(_scope(instrument), "reached", [*reached.items(), (run, number)][-_RUNS_KEPT:])
    return True


def _rival_until(turn: Turn, instrument: str, sender: Any) -> int:
    """When the instrument's newest measurement was received, if it came some other way."""
    newest = turn.newest(instrument)
    if newest is None or turn.scope(_scope(instrument)).get("newest") == [sender, newest.id]:
        return 0
    return newest.received_at


def _others_until(turn: Turn, instrument: str) -> int:
    """How far the models that read this instrument and others have got with those others."""
    reactor = turn.state.plant.instruments[instrument].reactor
    inputs = [each.settings["instruments"] for each in turn.state.in_force[reactor]]
    others = {name for names in inputs if instrument in names for name in names} - {instrument}
    return max((newest.received_at for newest in map(turn.newest, others) if newest), default=0)


def _note_debt(turn: Turn, delivery: Delivery, passed: bool, in_backlog: bool) -> None:
    """Have a measurement's batch rebuilt, if its alarms cannot all be judged as it comes."""
    instrument, (measurement,), at, _ = delivery
    # Which of the two it is stored under is for its admission to say.
    for time in {at, min(at, time_of(measurement, at))} if passed or in_backlog else ():
        batch = batch_at(turn.state.batches[instrument.reactor], time)
        if batch is None:
            continue
        too_late = passed or not batch.is_running
        if too_late or rebuilding.is_under_way(turn, batch) or _is_skimmed(turn, instrument):
            owed.note(turn, batch, [instrument.id], time, too_late)


def _is_skimmed(turn: Turn, instrument: Instrument) -> bool:
    """Whether alarms may rest on a slow model, which judges only the newest of a backlog."""
    live = [each for each in turn.state.in_force[instrument.reactor] if each.mode == "live"]
    read = turn.state.limits[instrument.reactor] or any(KINDS[e.kind].follows for e in live)
    # A rebuild would queue the work of one that needs its batch anew, and gain nothing.
    return bool(read) and any(
        each.is_slow and each.instrument == instrument.id and not needs_batch(each) for each in live
    )


def _note_unwatched(turn: Turn, batch: Batch, since: int) -> None:
    """A batch's tag has come in a backlog. Instruments that were not cut off have run on in it."""
    names = [each.id for each in turn.state.plant.reactor(batch.reactor).instruments]
    if any(turn.last_time(each) > since for each in names):
        owed.note(turn, batch, names, since, passed=False)


def _doubted(measurement: Measurement) -> Measurement:
    quality = worst(measurement.quality, "uncertain")
    return replace(measurement, quality=quality, reasons=(*measurement.reasons, _GUESSED))


def _act(
    turn: Turn,
    instrument: Instrument,
    told: Statement,
    at: int,
    offset: int = 0,
    overtaken: bool = False,
) -> None:
    """What has been overtaken no longer says how things stand."""
    match told:
        case Missed():
            gaps.record_gap(turn, instrument, told.reason, told.missed, at, overtaken)
        case Reminder():
            turn.save_at_commit(notes_scope(instrument.id), told.key, lambda: told.note)
        case _ if overtaken:
            pass
        case Report():
            health.set_health(turn, instrument, told.health, told.message)
        case Unreadable():
            on_unreadable(turn, instrument, told.name, told.cause)
        case BatchTag():
            since = None if told.since is None else told.since + offset
            follow_tag(turn, instrument, told.batch, since, at)

"""What the writer knows between transactions.

All of it can be read back from the store, which is how it survives a restart and how a failed
commit is undone.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import orjson

from brothwatch.engine.ledger import Ledger
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Instrument, Plant
from brothwatch.store import Snapshot, Transaction
from brothwatch.store.records import (
    Alarm,
    AlarmSetting,
    Batch,
    Deployment,
    Event,
    Header,
    Limit,
    Note,
    Sample,
    Span,
    StoredInstrument,
)
from brothwatch_models.axis import Axis

REBUILDS = "rebuilds"

_started_at = attrgetter("started_at")


class State:
    """Attributes beyond the stored records:

    newest, last_time
        By instrument: its live measurement, and the latest time that it has, imports included.
    last_stamp
        By instrument: no stamp of its own clock that was set aside is later.
    checkpoints
        By scope, then name.
    working
        By batch key: models that follow the batch. One that is dropped comes back from the store.
    ledgers
        By reactor, once a model has asked: the feeds and samples of one batch.
    wake
        Tells the slow lane that a model may have work, once the transaction has committed.
    direct
        The deployments that the writer scores as measurements come, with nothing to check first.
    watched
        By deployment that has been slow: how often, and for how many more measurements it is timed.
    unheard
        By instrument: when its collector's silence was last looked at, and how long it was then.
    alarms
        By source: the alarm that its next excursion or return would change.
    """

    def __init__(
        self, store: Snapshot, plant: Plant, library: Library, wake: Callable[[str], None]
    ) -> None:
        self.wake = wake
        self.ledgers: dict[str, Ledger] = {}
        self.watched: dict[int, tuple[int, int]] = {}
        # Models made ready for an instrument. Unlike the library's, these stay while deployed.
        self.prepared: dict[tuple[Hashable, ...], Any] = {}
        self.unheard: dict[str, tuple[int, int]] = {}
        self.plant = plant
        self.library = library
        self.last_event = store.last_id("events")
        self.last_measurement = store.last_id("measurements")
        self.last_alarm, self.last_entry = store.last_id("alarms"), store.last_id("alarm_history")
        self.alarm_settings = store.records(AlarmSetting)
        self.newest: dict[str, Header | None] = {}
        self.last_time: dict[str, int] = {}
        self.last_stamp: dict[str, int] = {}
        self.stored_axes: set[str] = set()
        self.checkpoints: dict[str, dict[str, Any]] = {}
        self.working: dict[int, dict[Hashable, Any]] = defaultdict(dict)
        self.instruments = {each.id: each for each in store.records(StoredInstrument)}
        self.batches: dict[str, list[Batch]] = defaultdict(list)
        self.load_batches(store)
        self.load_deployments(store)
        self.load_limits(store)
        self.alarms: dict[str, Alarm] = {}
        for alarm in store.open_alarms():
            self.note_alarm(alarm)

    def note_alarm(self, alarm: Alarm) -> None:
        if alarm.active or alarm.state == "shelved":
            self.alarms[alarm.source] = alarm
        elif self.alarms.get(alarm.source, alarm).id == alarm.id:
            self.alarms.pop(alarm.source, None)

    def note_record(self, record: Note | Sample) -> None:
        if ledger := self.ledgers.get(record.reactor):
            ledger.take(record)

    def running_batch(self, reactor: str) -> Batch | None:
        batches = self.batches[reactor]
        return batches[-1] if batches and batches[-1].is_running else None

    def out_of_service(self, instrument: str) -> str | None:
        """The reason, if the instrument is."""
        stored = self.instruments.get(instrument)
        return stored.out_of_service if stored else None

    def load_limits(self, store: Snapshot) -> None:
        self.limits: dict[str, list[Limit]] = defaultdict(list)
        for limit in store.records(Limit):
            if limit.removed_at is None:
                self.limits[limit.reactor].append(limit)

    def load_batches(self, store: Snapshot, reactor: str | None = None) -> None:
        """Those of one reactor anew, or else of all at first."""
        if reactor is not None:
            self.batches[reactor] = []
        for batch in sorted(store.records(Batch, reactor=reactor, voided=False), key=_started_at):
            self.batches[batch.reactor].append(batch)

    def load_deployments(self, store: Snapshot) -> None:
        self.deployments: dict[str, list[Deployment]] = defaultdict(list)
        self.in_force: dict[str, list[Deployment]] = defaultdict(list)
        for deployment in store.records(Deployment):
            self.deployments[deployment.reactor].append(deployment)
            if deployment.ended_at is None:
                self.in_force[deployment.reactor].append(deployment)
        in_force = [each for own in self.in_force.values() for each in own]
        self.has_slow_lane = any(each.is_slow for each in in_force)
        self.direct: set[int] = set()
        models = {each.model for each in in_force if not each.is_slow}
        self.library.pin(models)
        self.prepared = {key: each for key, each in self.prepared.items() if key[0] in models}


@dataclass
class Turn:
    """One transaction of the writer, at one reading of the service's clock."""

    store: Transaction
    state: State
    now: int
    events: list[Event] = field(default_factory=list)
    _moved: dict[tuple[str, str], Callable[[], Any]] = field(default_factory=dict)

    def emit(self, kind: str, reactor: str | None, data: Mapping[str, Any] | bytes) -> None:
        """Add an event, which goes out once the transaction has committed."""
        self.state.last_event += 1
        body = orjson.Fragment(data) if isinstance(data, bytes) else data
        message = orjson.dumps({"id": self.state.last_event, "type": kind, "data": body})
        self.events.append(Event(self.state.last_event, reactor, message.decode()))
        self.store.add_event(self.events[-1])

    def newest(self, instrument: str) -> Header | None:
        """The measurement that an instrument's live values come from."""
        if instrument not in self.state.newest:
            self.state.newest[instrument] = live_header(self.store, instrument)
        return self.state.newest[instrument]

    def last_time(self, instrument: str) -> int:
        """The time after which the instrument has no measurement; -1 if it has none."""
        if instrument not in self.state.last_time:
            last = self.store.newest(Span(instrument=instrument))
            self.state.last_time[instrument] = last.time if last else -1
        return self.state.last_time[instrument]

    def known_axis(self, instrument: Instrument) -> Axis | None:
        """The axis in the plant file, or else that of the instrument's newest measurement."""
        newest = self.newest(instrument.id)
        return instrument.axis or (newest and self.state.library.axis(self.store, newest.axis))

    def scope(self, scope: str) -> dict[str, Any]:
        """A scope's checkpoints, by name. Change them through `remember`."""
        if scope not in self.state.checkpoints:
            self.state.checkpoints[scope] = self.store.states(scope)
        return self.state.checkpoints[scope]

    def remember(self, scope: str, name: str, checkpoint: Any) -> None:
        """Set a checkpoint, or remove it with None. It is written once, however often it moves."""
        if checkpoint is None:
            self.scope(scope).pop(name, None)
        else:
            self.scope(scope)[name] = checkpoint
        self._moved[scope, name] = lambda: checkpoint

    def save_at_commit(self, scope: str, name: str, make: Callable[[], Any]) -> None:
        """Write the checkpoint of something that keeps its own state in memory."""
        self._moved[scope, name] = make

    def forget(self, scope: str) -> None:
        self.finish()
        self.store.remove_states(scope)
        self.state.checkpoints.pop(scope, None)

    def finish(self) -> None:
        self.store.save_states({key: make() for key, make in self._moved.items()})
        self._moved.clear()


class RedoError(BaseException):
    """Has the writer undo its transaction, commit the `remedy`, and do the same work again."""

    def __init__(self, remedy: Callable[[Turn], None]) -> None:
        self.remedy = remedy


def batch_scope(batch: Batch) -> str:
    return f"batch/{batch.key}"


def reactor_scope(reactor: str) -> str:
    return f"reactor/{reactor}"


def limit_scope(limit: Limit, batch: Batch | None) -> str:
    return (
        reactor_scope(limit.reactor) if limit.between_batches or not batch else batch_scope(batch)
    )


def live_header(store: Snapshot, instrument: str) -> Header | None:
    """An instrument's newest measurement that was not imported."""
    last = store.newest(Span(instrument=instrument))
    if last and last.imported:
        # Named by a checkpoint, since finding it could mean passing years of imports.
        live = store.states(instrument_scope(instrument)).get("live")
        return store.header(live) if live else None
    return last


def instrument_scope(instrument: str) -> str:
    return f"instrument/{instrument}"


def batch_at(batches: Sequence[Batch], time: int) -> Batch | None:
    """The batch that holds a time, among one reactor's batches in order of their start."""
    index = bisect_right(batches, time, key=_started_at)
    return batches[index - 1] if index and batches[index - 1].holds(time) else None

"""The live values of a reactor: its newest results, aged by the service's clock."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from brothwatch.engine import freshness
from brothwatch.engine.applied import NO_BATCH
from brothwatch.engine.clock import HOUR, SECOND, parse_time, to_micros, to_text
from brothwatch.engine.kinds import KINDS, needs_batch, no_output
from brothwatch.engine.library import Library
from brothwatch.engine.newest import Newest, aged_value, by_age, newest_of
from brothwatch.engine.plant import Reactor
from brothwatch.engine.precedence import at_work
from brothwatch.engine.results import Result, add_output
from brothwatch.engine.slow.backlog import PENDING, STANDING, is_pending, withheld_name
from brothwatch.engine.state import batch_at
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment, LoopTest

_UNSCORED = "waiting for a measurement to score"


class Live:
    """All that a reactor's live values rest on. It gives `latest` for any time from `now` on."""

    def __init__(self, store: Snapshot, library: Library, reactor: Reactor, now: int) -> None:
        self.event_id, self._reactor = store.last_id("events"), reactor.id
        self.deployments = store.records(Deployment, reactor=reactor.id, mode="live")
        self.in_force = [each for each in self.deployments if each.ended_at is None]
        self._newest = newest_of(store, library, reactor.instruments, now)
        self._standing = _standing_of(store, self.in_force)
        self._batches = store.batches_overlapping(reactor.id, now - HOUR, sys.maxsize)

    def take(self, event_id: int, result: Result) -> bool:
        """Move on by a result that is not late. False if it must be read from the store."""
        newest = self._newest.get(result["instrument"])
        if newest is None or not newest.take(result):
            return False
        self.event_id = event_id
        return True

    def has_failed(self, instrument: str) -> bool:
        return bool(self._newest[instrument].report["health"] == "failure")

    def changes_at(self) -> Iterator[int]:
        """The moments at which time alone changes a quality or the batch."""
        for each in self._newest.values():
            yield from each.changes_at()
        for deployment in self.in_force:
            if stood := self._standing.get(str(deployment.id)):
                sources = (self._newest.get(name) for name in deployment.settings["instruments"])
                ages = [source.instrument.max_age for source in sources if source]
                for max_age in [_max_age(deployment)] if KINDS[deployment.kind].of_batch else ages:
                    yield from (stood["time"] + age for age in freshness.ages_of_change(max_age))
        for batch in self._batches:
            yield from filter(None, (batch.started_at, batch.ended_at))

    def at(self, now: int) -> dict[str, Any]:
        for each in self._newest.values():
            each.now = now
        position = {"reactor": self._reactor, "event_id": self.event_id, "time": to_text(now)}
        return position | _live(
            self._newest, self.deployments, batch_at(self._batches, now), self._standing, now
        )


def latest(store: Snapshot, library: Library, reactor: Reactor, now: int) -> dict[str, Any]:
    return all_latest(store, library, [reactor], now)[0]


def all_latest(
    store: Snapshot, library: Library, reactors: Sequence[Reactor], now: int
) -> list[dict[str, Any]]:
    ids = [reactor.id for reactor in reactors]
    batches, event_id = store.batches_at(ids, now), store.last_id("events")
    newest = newest_of(store, library, [i for each in reactors for i in each.instruments], now)
    live: dict[str, list[Deployment]] = {reactor: [] for reactor in ids}
    for deployment in store.records(Deployment, reactor=ids, mode="live"):
        live[deployment.reactor].append(deployment)
    position = {"event_id": event_id, "time": to_text(now)}
    standing = _standing_of(store, [each for own in live.values() for each in own])
    forcing = [test for test in store.records(LoopTest, open=True) if test.acts_at(now)]
    return [
        {"reactor": each.id, **position}
        | _live(
            {i.id: newest[i.id] for i in each.instruments},
            live[each.id],
            batches.get(each.id),
            standing,
            now,
        )
        | {"simulated": [test.tag for test in forcing if test.reactor == each.id]}
        for each in reactors
    ]


def _standing_of(store: Snapshot, deployments: Sequence[Deployment]) -> dict[str, Any]:
    """By deployment, the newest output that has come through the slow lane, and any hold."""
    needed = any(each.is_slow or KINDS[each.kind].withheld for each in deployments)
    return store.states(STANDING) if needed else {}


def _live(
    newest: Mapping[str, Newest],
    live: Sequence[Deployment],
    batch: Batch | None,
    standing: Mapping[str, Any],
    now: int,
) -> dict[str, Any]:
    in_force = [each for each in live if each.ended_at is None]
    answer: dict[str, Any] = {
        "batch": batch.id if batch else None,
        "product": batch.product if batch else None,
        "predictions": {},
        "trajectory": None,
        "outcome": {},
        "instruments": [each.to_json() for each in newest.values()],
    }
    for deployment, names in at_work(in_force, batch):
        kind, stood = KINDS[deployment.kind], standing.get(str(deployment.id))
        if stood and needs_batch(deployment) and stood["batch"] != (batch and batch.key):
            stood = None
        # Until the next measurement, the values of the model that this one replaced stand,
        # unless that was rolled back.
        replaced = None if "restores" in deployment.settings else deployment.replaces
        models = {deployment.model, *(each.model for each in live if each.id == replaced)}
        sources = [newest[each] for each in deployment.settings["instruments"] if each in newest]
        source = max(sources, key=lambda each: each.header.time if each.header else 0, default=None)
        if kind.of_batch:
            source, output = None, _live_of_batch(deployment, names, batch, stood, now)
        else:
            output = _live_output(source, deployment, names, models, batch, stood)
        for other in sources:
            if other is not source:
                other.doubt(output)
        if kind.withheld:
            held = _held(deployment, source, output, standing.get(withheld_name(deployment)))
            output = _withheld(output, deployment, names, answer, held)
        add_output(answer, output)
    return answer | {"monitored": batch is not None and answer["trajectory"] is not None}


def _live_output(
    source: Newest | None,
    deployment: Deployment,
    names: Mapping[str, str],
    models: set[str],
    batch: Batch | None,
    stood: Mapping[str, Any] | None,
) -> dict[str, Any]:
    result = source.result if source else None
    reasons = [_UNSCORED] if result else []
    if source is None:
        reasons = ["its instrument has left the reactor"]
    elif needs_batch(deployment) and not (batch and result and result["batch"] == batch.id):
        result, reasons = None, reasons if batch else [NO_BATCH]
    ((part, blank),) = no_output(deployment, names, reasons).items()

    def live(served: Any, earlier: Any, blank: Mapping[str, Any]) -> dict[str, Any]:
        if source is None:
            return {**blank, "instrument": None, "measured_at": None, "age_s": None}
        if stood and earlier and source.header and is_pending(served):
            return source.aged(earlier, blank, source.header._replace(time=stood["time"]))
        current = served if served and served["model"] in models else blank
        return source.aged(current, blank, source.header)

    newest, earlier = (result or {}).get(part) or {}, stood["body"][part] if stood else {}
    if part == "trajectory":
        return {part: live(newest, earlier, blank)}
    return {part: {name: live(newest.get(name), earlier.get(name), blank[name]) for name in blank}}


def _max_age(deployment: Deployment) -> int:
    return round(float(deployment.settings["max_age_s"]) * SECOND)


def _live_of_batch(
    deployment: Deployment,
    names: Mapping[str, str],
    batch: Batch | None,
    stood: Mapping[str, Any] | None,
    now: int,
) -> dict[str, Any]:
    """What a kind that judges the batch last gave. It ages from the newest thing that it read."""
    reasons = [] if stood else [PENDING if batch else NO_BATCH]
    ((part, values),) = no_output(deployment, names, reasons).items()
    more = {"instrument": None, "max_age_s": deployment.settings["max_age_s"]}
    for name, blank in values.items():
        values[name] = blank | {"measured_at": None, "age_s": None} | more
        if stood:
            standing = by_age(stood["time"], _max_age(deployment), now)
            values[name] = aged_value(stood["body"][part].get(name, blank), blank, standing) | more
    return {part: values}


def _held(
    deployment: Deployment,
    source: Newest | None,
    output: Mapping[str, Any],
    hold: Mapping[str, Any] | None,
) -> list[str]:
    """What has happened since an output's measurement that it must not outlast."""
    if source and source.header and source.header.id <= deployment.after_measurement:
        return [_UNSCORED]
    times = (each["measured_at"] for each in output[KINDS[deployment.kind].part].values())
    if hold and any(time and to_micros(parse_time(time)) <= hold["until"] for time in times):
        return [hold["reason"]]
    return []


def _withheld(
    output: dict[str, Any],
    deployment: Deployment,
    names: Mapping[str, str],
    live: Mapping[str, Any],
    held: list[str],
) -> dict[str, Any]:
    """An output without the values that are not `good`, or whose inputs are not."""
    variables = {each["id"]: each["variables"] for each in live["instruments"]}
    doubts = held.copy()
    for each in deployment.settings["inputs"]:
        own = (
            variables.get(each["instrument"])
            if each["part"] == "variables"
            else live.get(each["part"])
        )
        served = (own or {}).get(each["name"])
        if served is None or served["quality"] != "good":
            doubts.append(
                f"{each['name']} is {served['quality'] if served else 'no longer served'}"
            )
    ((part, blank),) = no_output(deployment, names, []).items()
    for name, served in output[part].items():
        if served["quality"] == "uncertain" or (doubts and served["quality"] == "good"):
            served |= blank[name] | {"reasons": served["reasons"] or doubts}
    return output

"""The live values of a reactor: its newest results, aged by the service's clock."""

from collections.abc import Mapping
from typing import Any

from brothwatch.engine import freshness
from brothwatch.engine.clock import SECOND, to_text
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Instrument, Reactor
from brothwatch.engine.results import read_results
from brothwatch.engine.scoring import at_work, no_prediction
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment, Span
from brothwatch_models.quality import Quality, worst


class Newest:
    """An instrument's newest result, and what time and the instrument's health hold against it."""

    def __init__(self, store: Snapshot, library: Library, instrument: Instrument, now: int) -> None:
        self.instrument = instrument
        self.header = store.newest(Span(instrument.reactor, instrument.id))
        self.result = read_results(store, library, [self.header])[0] if self.header else None
        self.axis = instrument.axis or (self.header and library.axis(store, self.header.axis))
        report = store.state(freshness.health_key(instrument.id)) if instrument.poller else None
        self.report = report or {"health": None, "message": ""}
        self.age = None if self.header is None else max(now - self.header.time, 0)
        self.quality: Quality = "bad"
        self.reasons = ["the instrument has sent no measurement yet"]
        if self.age is not None:
            self.quality = freshness.quality_by_age(instrument, self.age)
            limit = f"{instrument.max_age / SECOND:g} s allowed"
            stale = f"stale: {self.age / SECOND:.0f} s old, {limit}"
            self.reasons = [] if self.quality == "good" else [stale]
        if self.report["health"] not in (None, "normal", "maintenance_required"):
            self.quality = worst(self.quality, "uncertain")
            self.reasons.append(f"the instrument's health is {self.report['health']}")

    def stamp(self) -> dict[str, Any]:
        return {
            "time": self.result["time"] if self.result else None,
            "age_s": None if self.age is None else self.age / SECOND,
        }

    def aged(self, served: Mapping[str, Any]) -> dict[str, Any]:
        """A value of the newest result as it stands now."""
        live = {**served, "instrument": self.instrument.id, **self.stamp()}
        live["quality"] = worst(served["quality"], self.quality)
        live["reasons"] = [*self.reasons, *served["reasons"]]
        if live["quality"] == "bad":
            live |= {key: None for key in ("value", "low", "high") if key in live}
        return live

    def to_json(self) -> dict[str, Any]:
        variables = self.result["variables"] if self.result else {}
        return {
            "id": self.instrument.id,
            "reactor": self.instrument.reactor,
            "driver": self.instrument.driver,
            **self.report,
            **self.stamp(),
            "max_age_s": self.instrument.max_age / SECOND,
            "quality": worst(self.quality, self.header.quality if self.header else "bad"),
            "reasons": self.reasons + (self.header.detail("reasons", []) if self.header else []),
            "result": self.header.id if self.header else None,
            "variables": {name: self.aged(served) for name, served in variables.items()},
        }


def running_batch(store: Snapshot, reactor: Reactor, now: int) -> Batch | None:
    return next(iter(store.batches_overlapping(reactor.id, now, now)), None)


def latest(store: Snapshot, library: Library, reactor: Reactor, now: int) -> dict[str, Any]:
    batch = running_batch(store, reactor, now)
    newest = {each.id: Newest(store, library, each, now) for each in reactor.instruments}
    live = store.records(Deployment, reactor=reactor.id, mode="live")
    in_force = [each for each in live if each.ended_at is None]
    predictions = {}
    for deployment, names in at_work(in_force, batch.product if batch else None):
        for target, name in names.items():
            source = newest.get(deployment.instrument or "")
            predictions[name] = _prediction(source, deployment, target, name, live)
    return {
        "reactor": reactor.id,
        "event_id": store.last_id("events"),
        "time": to_text(now),
        "batch": batch.id if batch else None,
        "predictions": predictions,
        "instruments": [each.to_json() for each in newest.values()],
    }


def _prediction(
    source: Newest | None, deployment: Deployment, target: str, name: str, live: list[Deployment]
) -> dict[str, Any]:
    unit = deployment.settings["units"][target]
    if source is None:
        gone = no_prediction(deployment.model, unit, ["its instrument has left the reactor"])
        return gone | {"instrument": deployment.instrument, "time": None, "age_s": None}
    # Until the next spectrum, the value of the model that this one replaced stands.
    models = {deployment.model} | {each.model for each in live if each.id == deployment.replaces}
    served = source.result["predictions"].get(name) if source.result else None
    if served is None or served["model"] not in models:
        waiting = ["waiting for a measurement to score"] if source.result else []
        served = no_prediction(deployment.model, unit, waiting)
    return source.aged(served)

"""The live values of a reactor: its newest results, aged by the service's clock."""

from collections.abc import Mapping
from typing import Any

from brothwatch.engine import freshness
from brothwatch.engine.clock import SECOND, to_text
from brothwatch.engine.following import NO_BATCH
from brothwatch.engine.health import health_json
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Instrument, Reactor
from brothwatch.engine.results import add_output, read_results
from brothwatch.engine.scoring import at_work, no_output
from brothwatch.engine.state import instrument_scope
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment, Span, StoredInstrument
from brothwatch_models.quality import Quality, worst


class Newest:
    """An instrument's newest result, and what time and the instrument's health hold against it."""

    def __init__(self, store: Snapshot, library: Library, instrument: Instrument, now: int) -> None:
        self.instrument = instrument
        self.header = store.live(Span(instrument.reactor, instrument.id))
        self.result = read_results(store, library, [self.header])[0] if self.header else None
        self.axis = instrument.axis or (self.header and library.axis(store, self.header.axis))
        checkpoints = store.states(instrument_scope(instrument.id))
        stored = store.record(StoredInstrument, id=instrument.id)
        self.report = health_json(instrument, checkpoints, stored)
        self.age = None if self.header is None else max(now - self.header.time, 0)
        self.quality: Quality = "bad"
        self.reasons = ["the instrument has sent no measurement yet"]
        if self.age is not None:
            self.quality = freshness.quality_by_age(instrument, self.age)
            limit = f"{instrument.max_age / SECOND:g} s allowed"
            stale = f"stale: {self.age / SECOND:.0f} s old, {limit}"
            self.reasons = [] if self.quality == "good" else [stale]
        said = checkpoints.get("health", {}).get("health") if instrument.poller else None
        if self.report["out_of_service"]:
            self._doubt(self.report["message"])
        elif said not in (None, "normal", "maintenance_required"):
            self._doubt(f"the instrument's health is {said}")

    def _doubt(self, reason: str) -> None:
        self.quality = worst(self.quality, "uncertain")
        self.reasons.append(reason)

    def stamp(self) -> dict[str, Any]:
        return {
            "measured_at": self.result["time"] if self.result else None,
            "age_s": None if self.age is None else self.age / SECOND,
        }

    def aged(self, served: Mapping[str, Any], blank: Mapping[str, Any]) -> dict[str, Any]:
        """A value of the newest result as it stands now. `blank` overwrites an expired one."""
        return {
            **served,
            **(blank if self.quality == "bad" else {}),
            "quality": worst(served["quality"], self.quality),
            "reasons": list(dict.fromkeys([*self.reasons, *served["reasons"]])),
            "instrument": self.instrument.id,
            **self.stamp(),
        }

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
            "variables": {
                name: self.aged(served, {"value": None}) for name, served in variables.items()
            },
        }


def running_batch(store: Snapshot, reactor: Reactor, now: int) -> Batch | None:
    return next(iter(store.batches_overlapping(reactor.id, now, now)), None)


def latest(store: Snapshot, library: Library, reactor: Reactor, now: int) -> dict[str, Any]:
    batch = running_batch(store, reactor, now)
    newest = {each.id: Newest(store, library, each, now) for each in reactor.instruments}
    live = store.records(Deployment, reactor=reactor.id, mode="live")
    in_force = [each for each in live if each.ended_at is None]
    answer = {
        "reactor": reactor.id,
        "event_id": store.last_id("events"),
        "time": to_text(now),
        "batch": batch.id if batch else None,
        "product": batch.product if batch else None,
        "predictions": {},
        "trajectory": None,
        "outcome": {},
        "instruments": [each.to_json() for each in newest.values()],
    }
    for deployment, names in at_work(in_force, batch.product if batch else None):
        # Until the next measurement, the values of the model that this one replaced stand.
        models = {
            deployment.model,
            *(each.model for each in live if each.id == deployment.replaces),
        }
        sources = [newest[each] for each in deployment.settings["instruments"] if each in newest]
        source = max(sources, key=lambda each: each.header.time if each.header else 0, default=None)
        add_output(answer, _live_output(source, deployment, names, models, batch))
    return answer | {"monitored": batch is not None and answer["trajectory"] is not None}


def _live_output(
    source: Newest | None,
    deployment: Deployment,
    names: Mapping[str, str],
    models: set[str],
    batch: Batch | None,
) -> dict[str, Any]:
    result = source.result if source else None
    reasons = ["waiting for a measurement to score"] if result else []
    if source is None:
        reasons = ["its instrument has left the reactor"]
    elif deployment.kind != "calibration" and not (
        batch and result and result["batch"] == batch.id
    ):
        result, reasons = None, reasons if batch else [NO_BATCH]
    ((part, blank),) = no_output(deployment, names, reasons).items()

    def live(served: Mapping[str, Any] | None, blank: Mapping[str, Any]) -> dict[str, Any]:
        if source is None:
            return {**blank, "instrument": None, "measured_at": None, "age_s": None}
        return source.aged(served if served and served["model"] in models else blank, blank)

    if part == "trajectory":
        return {part: live(result and result[part], blank)}
    return {part: {name: live(result and result[part].get(name), blank[name]) for name in blank}}

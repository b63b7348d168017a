"""The service and its live values as Prometheus metrics, gathered when they are asked for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, get_args

from prometheus_client import PROCESS_COLLECTOR, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from brothwatch import __version__
from brothwatch.engine.engine import Engine
from brothwatch.engine.jobs import JobState
from brothwatch.engine.kinds import KINDS
from brothwatch.engine.latest import all_latest
from brothwatch.scada.expiry import InUse
from brothwatch.store import Snapshot
from brothwatch.store.records import Alarm, Priority
from brothwatch_drivers.certificates import thumbprint
from brothwatch_drivers.driver import Health
from brothwatch_models.quality import Quality

Rows = Iterable[tuple[Sequence[object], float | None]]

_OTHER_PARTS = [k.part for k in KINDS.values() if k.part not in ("predictions", "trajectory")]
_OPEN_STATES = ["unacknowledged", "acknowledged", "returned", "shelved"]


class Gathered:
    """Metrics in the form that `generate_latest` takes."""

    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def of_service(engine: Engine, ready: bool) -> Iterator[Metric]:
    """Those that need no database, and so are there when it is away."""
    meters, jobs = engine.meters, Counter(job.state for job in engine.jobs.jobs.values())
    yield from PROCESS_COLLECTOR.collect()
    yield _family("build_info", "The version.", ["version"], [([__version__], 1)])
    yield _family("ready", "Whether measurements can be stored.", [], [([], ready)])
    yield _family("active", "Whether it holds the lease.", [], [([], engine.duty.active)])
    yield _family("lease_epoch", "Rises with each new holder.", [], [([], engine.duty.term)])
    watching = engine.store.lease.watching
    yield _family("standing_by", "Whether it would take over.", [], [([], watching)])
    differing = len(engine.follower.differing)
    yield _family("differing_instruments", "What a takeover would change.", [], [([], differing)])
    yield _family("ticks_total", "Rises while the engine works.", [], [([], engine.ticks)])
    yield from meters.commits.collect()
    waiting = engine.writer.waiting
    yield _family("waiting_measurements", "Pushed and not yet committed.", [], [([], waiting)])
    yield _family("subscribers", "Open WebSocket streams.", [], [([], meters.subscribers)])
    yield _family(
        "measurements_total",
        "Measurements accepted, repeats included.",
        ["instrument"],
        (([each], meters.measurements[each]) for each in engine.plant.instruments),
    )
    yield _family(
        "http_responses_total",
        "Answers of the API.",
        ["status"],
        (([status], count) for status, count in meters.responses.items()),
    )
    if forwarder := engine.pollers.forwarder:
        names = sorted({*forwarder.reactors, *forwarder.spool.depths})
        yield _family(
            "spool_waiting_measurements",
            "In the service's own spool.",
            ["instrument"],
            (([each], forwarder.waiting(each).measurements) for each in names),
        )
        size = sum(each.size for each in forwarder.spool.depths.values())
        yield _family("spool_bytes", "What waits in the service's own spool.", [], [([], size)])
        usable = forwarder.trouble is None
        yield _family("spool_usable", "Whether it takes more.", [], [([], usable)])
    yield _family("jobs", "Recent jobs.", ["state"], (([s], jobs[s]) for s in get_args(JobState)))


def of_plant(engine: Engine, store: Snapshot) -> Iterator[Metric]:
    reactors = all_latest(store, engine.library, engine.plant.reactors, engine.clock())
    yield from _of_instruments([each for reactor in reactors for each in reactor["instruments"]])
    predictions = [
        ([reactor["reactor"], name, served["unit"] or ""], served)
        for reactor in reactors
        for name, served in reactor["predictions"].items()
    ]
    keys = ["reactor", "name", "unit"]
    yield _family(
        "prediction",
        "A live prediction. Absent unless its quality is good.",
        keys,
        ((key, each["value"]) for key, each in predictions if each["quality"] == "good"),
    )
    yield _one_of("prediction_quality", keys, "quality", Quality, predictions)
    others = [
        ([reactor["reactor"], part, name, served["unit"] or ""], served)
        for reactor in reactors
        for part in _OTHER_PARTS
        for name, served in reactor.get(part, {}).items()
    ]
    keys = ["reactor", "part", "name", "unit"]
    yield _family(
        "value",
        "A live score, forecast or advice. Absent unless its quality is good.",
        keys,
        ((key, each["value"]) for key, each in others if each["quality"] == "good"),
    )
    yield _one_of("value_quality", keys, "quality", Quality, others)
    alarms = Counter(
        (each.reactor, each.priority, each.state)
        for each in store.records(Alarm, state=_OPEN_STATES)
    )
    every = product([each["reactor"] for each in reactors], get_args(Priority), _OPEN_STATES)
    labels = ["reactor", "priority", "state"]
    yield _family("alarms", "Alarms in a state.", labels, ((key, alarms[key]) for key in every))


def of_webhooks(webhooks: Sequence[Mapping[str, Any]]) -> Iterator[Metric]:
    for name, about in (
        ("waiting", "Changes of alarms that it has yet to be told of."),
        ("failing", "Whether the last attempt failed, or a message was refused."),
        ("delivered_total", "Messages delivered."),
        ("failures_total", "Attempts that failed."),
    ):
        rows = (([each["id"]], each[name.removesuffix("_total")]) for each in webhooks)
        yield _family(f"webhook_{name}", about, ["webhook"], rows)


def of_certificates(certificates: Iterable[InUse]) -> Iterator[Metric]:
    ends = {(e.use, thumbprint(e.certificate)): e.expires_at.timestamp() for e in certificates}
    name, labels = "certificate_expiry_timestamp_seconds", ["use", "thumbprint"]
    yield _family(name, "When a certificate expires.", labels, ends.items())


def _of_instruments(instruments: Sequence[Mapping[str, Any]]) -> Iterator[Metric]:
    keys = ["reactor", "instrument"]
    keyed = [([each["reactor"], each["id"]], each) for each in instruments]
    ages = ((key, each["age_s"]) for key, each in keyed)
    yield _family("instrument_data_age_seconds", "Of its newest measurement.", keys, ages)
    yield _one_of("instrument_quality", keys, "quality", Quality, keyed)
    yield _one_of("instrument_health", keys, "health", Health, keyed)
    for name, about in (
        ("waiting", "Measurements of a backlog, in the service's spool or a collector's."),
        ("refused", "Items that its spool has set aside."),
    ):
        counts = ((key, each["spool"] and each["spool"][name]) for key, each in keyed)
        yield _family(f"instrument_spool_{name}", about, keys, counts)
    errors = (([*key, kind], n) for key, each in keyed for kind, n in each["errors"].items())
    yield _family("instrument_errors_total", "Errors by kind.", [*keys, "kind"], errors)


def _one_of(
    name: str,
    keys: list[str],
    key: str,
    states: Any,
    things: Sequence[tuple[list[str], Mapping[str, Any]]],
) -> Metric:
    rows = (([*at, s], thing[key] == s) for at, thing in things for s in get_args(states))
    return _family(name, f"1 for the {key} that it has now.", [*keys, key], rows)


def _family(name: str, about: str, labels: list[str], rows: Rows) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"brothwatch_{name}", about, labels=labels)
    for key, value in rows:
        if value is not None:
            family.add_metric([str(each) for each in key], float(value))
    return family

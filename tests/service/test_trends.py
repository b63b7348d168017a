"""Trends come from columns kept in memory, and must say what the results say, whatever happened."""

from collections import defaultdict
from typing import get_args

import numpy as np
import pytest

from brothwatch.engine.clock import parse_time
from brothwatch.engine.columns import Columns
from brothwatch.engine.trends import downsample
from brothwatch.engine.values import values_in
from brothwatch.store.records import Part, Span
from tests.service.batches import START, begin, course, feed, trajectory_file
from tests.service.harness import NOON, at, model_file, spectrum

FIELDS = ("value", "low", "high", "quality")


def from_results(service, path, **span):
    rows = defaultdict(list)
    for result in service.items(f"{path}/results", **span):
        for part in get_args(Part):
            own = part in ("predictions", "scores", "variables")
            source = result["instrument"] if own else None
            for name, served in values_in(result, part).items():
                row = (result["time"], result["id"], *map(served.get, FIELDS))
                rows[name, part, source, served["unit"]].append(row)
    return rows


def as_rows(series):
    return {
        (each["name"], each["part"], each["instrument"], each["unit"]): list(
            zip(each["time"], each["result"], *map(each.get, FIELDS), strict=True)
        )
        for each in series
    }


def assert_exact(service):
    narrow = {"from": at(START + 7200), "to": at(START + 30_000)}
    for path, span in [
        ("/batches/B1", {}),
        ("/reactors/R1", narrow),
        ("/reactors/R1", {}),
        ("/instruments/tags-1", {}),
        ("/instruments/raman-1", narrow),
    ]:
        series = service.get(f"{path}/trends", **span)["series"]
        assert as_rows(series) == from_results(service, path, **span), (path, span)
    (first, _) = service.get("/overview", hours=29, points=500)["reactors"]
    start = max(at(-29 * 3600), first["batch_started_at"] or "", key=lambda t: t and t[:19])
    recent = from_results(service, "/reactors/R1", **{"from": start})
    assert as_rows(first["series"]) == {
        key: rows
        for key, rows in recent.items()
        if key[1] in ("predictions", "variables") or key[0] == "deviation"
    }


def test_trends_stay_exact_through_late_data_corrections_and_rescoring(service, model):
    first = service.deploy(model)
    service.deploy(model_file(seed=3), mode="shadow")
    service.deploy(trajectory_file(), "tags-1")
    begin(service)
    values, rescore = course(1), "/batches/B1/rescore"
    doubted = {"quality": {"pH": "uncertain", "temperature": "bad"}}
    steps = [
        lambda: feed(service, values, [0, 1, 2, 6, 7]),
        lambda: [service.push(START + 3600 * n + 0.25, spectrum(seed=n)) for n in range(6)],
        lambda: feed(service, values, [3, 4]),
        lambda: service.push(START + 7300, spectrum() * 0),
        lambda: service.push(START + 26_000, [7, 35], "tags-1", **doubted),
        lambda: service.push(START + 27_000, {"pH": 7}, "tags-1", quality="uncertain"),
        lambda: service.call(
            "PATCH", "/batches/B1", {"started_at": at(START + 4000), "reason": "x"}
        ),
        lambda: service.deploy(model_file(seed=2), replaces=first["id"]),
        lambda: service.post(rescore, models="current"),
        lambda: service.post(rescore, models="original"),
        lambda: service.post("/batches/B1/end", ended_at=at(START + 20_000)),
        lambda: service.post("/batches/B1/void", reason="x"),
    ]
    for step in steps:
        step()
        assert_exact(service)


def test_a_reader_with_an_older_snapshot_sees_no_newer_result(api):
    api.push(-2, [7, 35], "tags-1")
    with api.engine.store.read() as older:
        assert older.last_id("measurements") == 1
        api.push(-1, [8, 35], "tags-1")
        assert api.get("/reactors/R1/trends")["series"][0]["value"] == [7, 8]
        (series,) = api.engine.columns.read(older, [Span("R1")])
    assert [each.shape for each in series.values()] == [(6, 1), (6, 1)]


def test_memory_is_bounded_and_a_sliding_window_lets_go(api):
    items = [{"time": at(n - 100), "values": [7, n]} for n in range(100)]
    api.call("POST", "/instruments/tags-1/measurements", items)
    columns = Columns(api.engine.library, max_bytes=3000)
    with api.engine.store.read() as store:
        for count in (10, 20, 30, 100, 25):
            (series,) = columns.read(store, [Span("R1", start=NOON - count * 10**6)])
            assert [each.shape[1] for each in series.values()] == [count, count]
            assert columns.size <= 3000
    sizes = set()
    for second in range(5):
        api.set_clock(second)
        api.push(second, [7, 35], "tags-1")
        api.get("/overview", hours=0.01)
        sizes.add(api.engine.columns.size)
    assert len(sizes) == 1


@pytest.mark.parametrize("points", [5, 60, 1000])
def test_thinning_keeps_one_point_spikes_and_both_ends(points):
    rng = np.random.default_rng(points)
    times, values = np.cumsum(rng.pareto(1, 20_000) + 1), rng.normal(size=20_000)
    values[[7001, 7002]], values[9000:12_000] = (50, -50), np.nan
    kept = downsample(times, values, 2 * np.isnan(values), points)
    assert len(kept) <= points
    assert {0, 7001, 7002, 9000, 19_999} <= set(kept)


def test_overview_is_every_latest_with_its_batch(service, model):
    service.deploy(model)
    service.deploy(model, "raman-2")
    service.push(-30)
    begin(service, start=-20)
    service.push(-10)
    service.push(-5, {"pH": 7, "temperature": 36}, "tags-1")
    service.push(-4, {"pH": 7.1}, "tags-1")
    overview = service.get("/overview", name="glucose")
    first, second = overview["reactors"]
    assert (first.pop("batch_started_at"), second.pop("batch_started_at")) == (at(-20), None)
    assert [each["time"] for each in first.pop("series")] == [[at(-10)]]
    assert second.pop("series") == []
    assert [first, second] == [service.get(f"/reactors/{each}/latest") for each in ("R1", "R2")]
    assert parse_time(overview["time"]) == parse_time(at(0))
    assert service.get("/overview", hours=0)["reactors"][0]["series"] == []


def test_overview_reaches_back_only_so_many_results(service, monkeypatch):
    monkeypatch.setattr("brothwatch.engine.overview.MOST_RESULTS", 3)
    for second in range(-5, 0):
        service.push(second, [7, second], "tags-1")
        (series,) = service.get("/overview", name="temperature")["reactors"][0]["series"]
        assert series["value"] == list(range(-5, second + 1))[-3:]

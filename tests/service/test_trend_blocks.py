"""Trend blocks are derived from the results, and must say the same, whatever happened."""

import random
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from brothwatch.api import bundle
from brothwatch.engine import packing
from brothwatch.engine.clock import parse_time
from brothwatch.engine.columns import Columns
from brothwatch.engine.series import SeriesName, joined, pack, size_of, unpack
from brothwatch.store import blocks, deleting, schema
from brothwatch.store.database import Database
from brothwatch.store.records import Span
from brothwatch.store.scanning import Scan
from brothwatch_drivers.measurement import Measurement
from tests.service.batches import START, begin, trajectory_file
from tests.service.harness import AXIS, NOON, PLANT, at, eventually, model_file, spectrum
from tests.service.lanes import settled
from tests.service.test_trends import assert_exact


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(packing, "RESULTS_A_BLOCK", 6)
    monkeypatch.setattr("brothwatch.engine.columns._HANDFUL", 0)
    monkeypatch.setattr("brothwatch.engine.series.SHORT", 8)


def pack_all(service):
    while service.run(service.engine.packer.step()):
        pass


def forget(service):
    service.engine.columns = Columns(service.engine.library)


def stored_blocks(service):
    with service.engine.store.read() as store:
        return blocks.overlapping(store, [Span("R1")], 0)[0]


def push_many(service, seconds, instrument="tags-1"):
    items = [
        {"time": at(n), "values": [7, n] if instrument == "tags-1" else spectrum(n % 5).tolist()}
        for n in seconds
    ]
    service.call("POST", f"/instruments/{instrument}/measurements", items)


@pytest.mark.parametrize("seed", [1])
def test_trends_equal_the_results_after_any_course_of_events(service, model, seed):
    rng, models = random.Random(f"{seed} {service.database[:6]}"), [model_file(seed=2), model]
    deployed = [service.deploy(model)]
    service.deploy(model, "raman-2")
    service.deploy(trajectory_file(), "tags-1")
    begin(service, "old", START - 9000, ended_at=at(START - 100))
    begin(service)

    def measure():
        for instrument in rng.sample(["tags-1", "raman-1", "raman-2"], 2):
            push_many(service, [START + rng.uniform(0, 54_000) for _ in range(4)], instrument)

    def bring_in():
        times = [parse_time(at(START - rng.uniform(200, 8000))) for _ in range(3)]
        content = bundle.pack([Measurement(time, AXIS, spectrum()) for time in times])
        service.call("POST", "/batches/old/measurements?instrument=raman-1", content=content)

    def correct():
        start = at(START + rng.uniform(0, 9000))
        service.call("PATCH", "/batches/B1", {"started_at": start, "reason": "x"})

    def rescore():
        deployed.append(service.deploy(models[len(deployed) % 2 - 1], replaces=deployed[-1]["id"]))
        service.post(f"/batches/{rng.choice(['old', 'B1'])}/rescore", models="current")

    def delete():
        def in_writer(turn):
            span = Span("R1", start=NOON + round((START + rng.uniform(-9000, 20_000)) * 1e6))
            deleting.delete_results(turn.store, turn.store.headers(span, None, 2))

        service.run(service.engine.writer.run(in_writer))

    measure()
    for happen in rng.sample([measure] * 4 + [bring_in, correct, rescore, delete] * 2, 12):
        # Whatever happens may fall between a step's reading and its saving.
        with service.engine.store.read() as store:
            step = packing.next_step(store, service.engine.library)
        happen()
        if step and rng.random() < 0.8:
            service.run(service.engine.writer.run(lambda t, s=step: packing.save(t.store, s)))
        if rng.random() < 0.4:
            pack_all(service)
        if rng.random() < 0.5:
            forget(service)
        assert_exact(service)
    pack_all(service)
    service.restart()
    assert_exact(service)
    assert sum(b.results for b in stored_blocks(service)) == len(
        service.items("/reactors/R1/results")
    )


def test_a_first_reading_scans_only_what_is_not_packed(api, monkeypatch):
    push_many(api, range(-100, -60))
    pack_all(api)
    push_many(api, [-70.5, -1])
    scanned, outputs = [], Scan.outputs

    def counting(scan):
        for rows in outputs(scan):
            scanned.extend(rows)
            yield rows

    monkeypatch.setattr(Scan, "outputs", counting)
    (series,) = api.get("/reactors/R1/trends", name="temperature")["series"]
    assert series["value"] == sorted([*range(-100, -60), -70.5, -1])
    assert len(scanned) == 2


def test_small_blocks_are_merged(api, monkeypatch):
    monkeypatch.setattr(packing, "RESULTS_A_BLOCK", 16)
    for second in range(-39, 0):
        push_many(api, [second])
        pack_all(api)
    assert [block.results for block in stored_blocks(api)] == [16, 16, 4, 2, 1]


def test_the_slow_lanes_values_replace_the_packed_ones(api, model):
    api.deploy(model, lane="slow")
    begin(api)
    push_many(api, range(-20, 0), "raman-1")
    pack_all(api)
    settled(api)
    assert_exact(api)
    eventually(lambda: all(block.size for block in stored_blocks(api)))
    forget(api)
    assert_exact(api)
    assert "bad" not in api.get("/batches/B1/trends")["series"][0]["quality"]


def test_an_instrument_that_moves_takes_no_results_along(api):
    tags = PLANT[PLANT.index('[[reactors.instruments]]\nid = "tags-1"') : PLANT.index("\n\n")]
    for turn, plant in enumerate([PLANT, f"{PLANT.replace(tags, '')}{tags}", PLANT]):
        api.plant_file.write_text(plant)
        api.run(api.engine.reload("admin"))
        push_many(api, [turn - 9])
        pack_all(api)
    owners = ("reactors/R1", "reactors/R2", "instruments/tags-1")
    found = [api.get(f"/{each}/trends")["series"][1]["value"] for each in owners]
    assert found == [[-9, -7], [-8], [-9, -8, -7]]


def test_blocks_survive_a_copy_and_an_emptied_table_fills_by_itself(
    start, empty_database, tmp_path
):
    first = start(f"sqlite:///{tmp_path / 'first.db'}")
    begin(first)
    push_many(first, range(-30, 0))
    pack_all(first)
    before = stored_blocks(first)
    with closing(Database(empty_database)) as target:
        first.engine.store.copy_into(target, lambda _: None)
    copy = start(empty_database)
    assert stored_blocks(copy) == before
    assert_exact(copy)
    emptied = schema.trend_blocks.delete().returning(schema.trend_blocks.c.size)
    copy.run(copy.engine.writer.run(lambda turn: turn.store.fetch(emptied)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "LEAST_WAITING", 1)
        eventually(lambda: stored_blocks(copy) == before)


def test_a_batch_names_only_the_instruments_within_its_times(api):
    push_many(api, [-50, -10])
    push_many(api, [-30], "raman-1")
    begin(api, "between", -40, ended_at=at(-20))
    begin(api, "after", -20)
    for _ in ("unpacked", "packed"):
        found = [api.get(f"/batches/{each}")["instruments"] for each in ("between", "after")]
        assert found == [["raman-1"], ["tags-1"]]
        pack_all(api)


def test_packing_gives_way_to_a_burst_but_not_for_good(api, monkeypatch):
    seconds = [0]
    monkeypatch.setattr(packing, "time", SimpleNamespace(monotonic=lambda: seconds[0]))
    packer, due = packing.Packer(None, None, None), []
    for look, moment in enumerate([0, 0.5, 20.1, 20.2, 25]):
        seconds[0] = moment
        with api.engine.store.read() as store:
            store.last_id = lambda _, last=[0, 500, 9000, 9500, 9501][look]: last
            due.append(packer._is_due(store))
    assert due == [False, False, True, False, True]


def test_packing_changes_no_bit():
    rng = np.random.default_rng(0)
    series = {}
    for number, length in enumerate([5, 5, 1, 9]):
        rows = rng.choice([0.0, -0.0, np.nan, np.inf, 5e-324, 0.1], (6, length))
        rows[0] = np.arange(length)
        series[SeriesName(f'"µ\0{number}', "variables", None, "g/L")] = rows
    back = joined(unpack(pack(series)))
    assert [(n, np.array(e).tobytes()) for n, e in back.items()] == [
        (n, e.tobytes()) for n, e in series.items()
    ]
    assert unpack(pack({})) == []


def test_long_series_share_their_equal_rows_also_as_they_grow():
    def part(start, end):
        times = np.arange(start, end, dtype=float)
        rows = {n: [times, times + 0.5, 0 * times, n * times, 0 * times, 0 * times] for n in (2, 3)}
        return {SeriesName(f"v{n}", "variables", None, None): np.array(e) for n, e in rows.items()}

    kept = joined([*unpack(pack(part(1, 21))), *part(21, 31).items()])
    grown = joined([*kept.items(), *part(31, 41).items()])
    assert size_of(grown) == 5 * 40 * 8
    assert [np.array(each).tolist() for each in grown.values()] == [
        each.tolist() for each in part(1, 41).values()
    ]

"""A collector and a service, over real sockets."""

import asyncio
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from brothwatch import plant_file
from brothwatch.engine import spooled
from brothwatch.engine.clock import parse_time
from brothwatch.spool import forwarding
from brothwatch.spool.pieces import AwayError
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.polling import Poller
from brothwatch_models.axis import Axis
from tests.service.batches import course, process_alarms, trajectory_file
from tests.service.collectors import COLLECTED, TAGS, DeadEnd, Idle, ThreadCollector, reading
from tests.service.harness import AXIS, NOON, PLANT, TOKEN, at, eventually, spectrum
from tests.service.test_accounts import token_for
from tests.service.test_tls import TABLE, make_certificate


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(forwarding, "RETRY_S", 0.02)
    monkeypatch.setattr(forwarding, "GREETING_S", 0.2)
    monkeypatch.setattr(plant_file, "create_driver", lambda *_: Idle())


@pytest.fixture
def served(sqlite_url, start):
    return start(sqlite_url, COLLECTED)


@pytest.fixture
def collect(tmp_path, start):
    started = []

    def collect(service, **settings):
        started.append(ThreadCollector(service, tmp_path, **settings))
        return started[-1].start()

    yield collect
    for each in started:
        each.close()


def tell(side, instrument, measurement):
    side.run(side.sink(instrument).measurement(measurement))


def kept(service, instrument="raman-1"):
    results = service.items(f"/instruments/{instrument}/results")
    return [(each["time"], each["measurement"]["quality"]) for each in results]


def a_day(service, side, midway=lambda: None):
    """All that a driver can say, from two instruments of a reactor, over a simulated day."""
    raman, tags, values = side.sink("raman-1"), side.sink("tags-1"), course(100, range(5, 9))
    dark = np.linspace(0, 1, len(AXIS))
    odd = {
        3: reading(3 * 3600, 3, counter=9, dark=dark, settings={"laser": {"mW": 400}}),
        4: reading(4 * 3600 + 900, 4),
        5: reading(60, 5),
        6: reading(None, 6, quality="uncertain", reasons=("a bubble\0",)),
        7: Measurement(None, Axis.line(AXIS.points[:90], "nm"), spectrum()[:90].astype(">f4")),
        8: reading(1800, 8, backlog=True),
        9: replace(reading(None, 9), time=datetime(1601, 1, 1, tzinfo=UTC)),
    }
    side.run(tags.batch("B1"))
    for hour in range(24):
        service.now = NOON + hour * 3600 * 10**6
        side.run(raman.measurement(odd.get(hour) or reading(hour * 3600, hour, counter=hour)))
        row = Measurement(None, TAGS, values[min(hour, 15)], variable_quality={"pH": "good"})
        side.run(tags.measurement(row))
        if hour == 10:
            side.run(raman.gap("the queue overflowed", 2))
            side.run(raman.health("maintenance_required", "the lamp is old"))
            side.run(raman.unreadable("caf\udce9.spc", "it is cut short"))
            side.run(raman.remember("caf\udce9.spc", "\0"))
            midway()
            raman, tags = side.sink("raman-1"), side.sink("tags-1")
        if hour == 20:
            side.run(tags.batch("B2", parse_time(at(20 * 3600 - 5))))


def outcome(service):
    measurements = [service.get(f"/measurements/{n}") for n in (1, 2, *range(7, 21, 2), 48)]
    service.refused(404, "GET", "/measurements/49")
    raman = service.get("/instruments/raman-1")
    return {
        "measurements": measurements,
        "results": [service.items(f"/instruments/{n}/results") for n in ("raman-1", "tags-1")],
        "alarms": [(a["kind"], a["time"], a["batch"], a["state"]) for a in process_alarms(service)],
        "others": [len(service.items("/alarms", kind=k)) for k in ("unreadable", "clock")],
        "gaps": service.items("/instruments/raman-1/gaps"),
        "batches": [(b["id"], b["started_at"], b["ended_at"]) for b in service.items("/batches")],
        "health": (raman["health"], raman["message"]),
        "notes": service.get("/instruments/raman-1/spool"),
    }


def test_a_day_cut_off_ends_as_if_polled_undisturbed(database, tmp_path, start, collect, model):
    local = start(f"sqlite:///{tmp_path / 'local.db'}")
    service = start(database, COLLECTED)
    for each in (local, service):
        each.deploy(model)
        each.deploy(trajectory_file(), "tags-1")
    a_day(local, local)
    collector = collect(service)
    collector.cut()
    a_day(service, collector, midway=collector.restart)
    assert not kept(service)
    collector.drain()

    expected = outcome(local)
    assert {"tunnel", "deviation"} <= {each[0] for each in expected["alarms"]}
    assert (len(expected["batches"]), expected["notes"]["notes"] != {}) == (2, True)
    for name, found in outcome(service).items():
        assert found == expected[name], name


def test_piece_whose_answer_is_lost_is_stored_once(served, collect):
    collector = collect(served)
    send, lost = collector.collector.uplink.send, []

    async def losing(piece, *more):
        answer = await send(piece, *more)
        if piece.items and len(lost) < 2:
            lost.append(piece)
            raise AwayError("no answer")
        return answer

    collector.collector.uplink.send = losing
    collector.cut()
    for _ in range(3):
        tell(collector, "tags-1", Measurement(None, TAGS, np.array([7.0, 37.0])))
    collector.run(collector.sink("tags-1").gap("lost"))
    collector.stop()
    copy = collector.settings.spool.read_bytes()
    collector.start().collector.uplink.send = losing
    send = type(collector.collector.uplink).send.__get__(collector.collector.uplink)
    collector.drain()
    assert len(lost) == 2

    collector.stop()
    collector.settings.spool.write_bytes(copy)  # as from a backup of that computer
    tell(collector.start(), "tags-1", Measurement(None, TAGS, np.array([7.0, 37.0])))
    collector.drain()
    assert len(kept(served, "tags-1")) == 4
    assert len(served.items("/instruments/tags-1/gaps")) == 1


def test_backlog_is_not_served_as_current_until_it_has_drained(served, collect, model, monkeypatch):
    monkeypatch.setattr(forwarding, "MOST_ITEMS", 2)
    served.deploy(model)
    collector, seen = collect(served), []
    collector.cut()
    for minute in range(5):
        served.now = NOON + minute * 60 * 10**6
        tell(collector, "raman-1", reading(minute * 60, minute))
    served.set_clock(260)
    send = collector.collector.uplink.send

    def look():
        latest = served.get("/reactors/R1/latest")
        glucose, metrics = latest["predictions"]["glucose"], served.http.get("/metrics").text
        waiting = latest["instruments"][0]["spool"]["waiting"]
        assert f'spool_waiting{{instrument="raman-1",reactor="R1"}} {waiting}.0' in metrics
        seen.append((glucose["quality"], waiting, "catching up" in str(glucose["reasons"])))

    async def watched(piece, *more):
        answer = await send(piece, *more)
        if piece.items:
            await asyncio.to_thread(look)
        return answer

    collector.collector.uplink.send = watched
    collector.drain()
    assert seen == [("uncertain", 3, True), ("uncertain", 1, True), ("good", 0, False)]


def test_way_that_takes_only_small_pieces_still_drains(served, collect):
    collector = collect(served)
    send = collector.collector.uplink.send

    async def narrow(piece, *more):
        if len(piece.items) > 2:
            raise AwayError("answered 413, but not as Brothwatch")
        return await send(piece, *more)

    collector.collector.uplink.send = narrow
    collector.cut()
    for seconds in range(-9, 0):
        tell(collector, "raman-1", reading(seconds, -seconds))
    collector.drain()
    assert kept(served) == [(at(seconds), "good") for seconds in range(-9, 0)]


def test_silent_collector_is_an_alarm_until_it_is_heard(served, collect, model):
    served.deploy(model)
    collector = collect(served)
    tell(collector, "raman-1", reading(0))
    collector.drain()
    collector.stop()
    for seconds in range(0, 40, 5):
        served.set_clock(seconds)
    instrument = served.get("/instruments/raman-1")
    assert (instrument["health"], instrument["collector"]) == ("failure", "lab")
    assert served.get("/reactors/R1/latest")["predictions"]["glucose"]["quality"] == "uncertain"
    (alarm,) = served.items("/alarms", kind="instrument_fault", reactor="R2")
    assert "collector 'lab' has been silent" in alarm["message"]
    collector.start()
    eventually(lambda: served.get(f"/alarms/{alarm['id']}")["state"] == "returned")
    assert served.get("/reactors/R1/latest")["predictions"]["glucose"]["quality"] == "good"


def test_each_instrument_has_its_token_and_a_revoked_one_holds_up_only_its_own(
    served, collect, tmp_path
):
    names = ("raman-1", "tags-1", "raman-2")
    tokens = {name: token_for(served, "operator", instrument=name) for name in names}
    files = {name: tmp_path / f"{name}.token" for name in names}
    for name, encoding in zip(names, ("utf-8", "utf-8-sig", "utf-16"), strict=True):
        files[name].write_text(tokens[name]["secret"] + "\r\n", encoding=encoding)
    collector = collect(served, token=None, token_files=files)

    def both(seconds):
        collector.cut()
        tell(collector, "raman-1", reading(seconds, -seconds))
        tell(collector, "tags-1", Measurement(None, TAGS, np.array([7.0, seconds])))
        collector.cut_off = False

    both(-9)
    collector.drain()
    served.call("DELETE", f"/tokens/{tokens['raman-1']['id']}")
    both(-8)
    eventually(lambda: len(kept(served, "tags-1")) == 2)
    assert "401" in collector.forwarder.barred["raman-1"]
    files["raman-1"].write_text(tokens["raman-2"]["secret"])
    eventually(lambda: "only push for 'raman-2'" in collector.forwarder.barred["raman-1"])
    assert len(kept(served)) == 1
    files["raman-1"].write_text(token_for(served, "operator", instrument="raman-1")["secret"])
    collector.drain()
    assert kept(served) == [(at(-9), "good"), (at(-8), "good")]


def test_instrument_that_the_service_gives_to_another_waits_for_a_reload(served, collect):
    collector = collect(served)
    served.plant_file.write_text(PLANT)
    served.post("/plant/reload")
    tell(collector, "raman-1", reading(0))
    eventually(lambda: 'collector = "lab"' in collector.forwarder.barred.get("raman-1", ""))
    served.plant_file.write_text(COLLECTED)
    served.post("/plant/reload")
    collector.drain()
    assert kept(served) == [(at(0), "good")]
    assert not served.engine.pollers.forwarder


def test_refused_item_is_set_aside_and_tried_again_at_the_next_start(served, collect, monkeypatch):
    ingest = spooled.ingest

    def failing(turn, deliveries):
        if any(each.measurements[0].counter == 2 for each in deliveries):
            raise ZeroDivisionError
        return ingest(turn, deliveries)

    monkeypatch.setattr(spooled, "ingest", failing)
    collector = collect(served)
    collector.cut()
    for number in (1, 2, 3):
        served.set_clock(number)
        tell(collector, "raman-1", reading(None, number, counter=number))
    collector.drain()
    assert [time for time, _ in kept(served)] == [at(1), at(3)]
    (alarm,) = eventually(lambda: served.items("/alarms", kind="instrument_health"))
    assert "set aside 1 item" in alarm["message"]

    monkeypatch.setattr(spooled, "ingest", ingest)
    collector.restart()
    eventually(lambda: not served.get("/instruments/raman-1")["spool"]["refused"])
    results = served.items("/instruments/raman-1/results")
    assert [(e["time"], e["late"]) for e in results] == [(at(n), n == 2) for n in (1, 2, 3)]


def test_what_is_set_aside_is_bounded_and_holds_up_no_other_instrument(served, collect):
    collector = collect(served, spool_limit_mb=0.02)
    unreadable = Axis.line(AXIS.points, "\0")
    for number in range(4):
        tell(collector, "raman-1", replace(reading(-number), axis=unreadable))
    eventually(lambda: "remove-refused" in collector.forwarder.barred.get("raman-1", ""))
    tell(collector, "tags-1", Measurement(None, TAGS, np.array([7.0, 37.0])))
    eventually(lambda: kept(served, "tags-1"))
    spool = collector.collector.spool
    assert (spool.refused["raman-1"], spool.depths["raman-1"].items) == (2, 2)


def test_wrong_clock_is_corrected_also_across_a_step_and_a_restart(served, collect):
    collector = collect(served)
    collector.cut()
    collector.skew = -86_400 * 400
    collector.restart()

    def at_minute(minute):
        served.now = NOON + minute * 60 * 10**6
        tell(collector, "raman-1", reading(None, minute))

    at_minute(1)
    collector.run(collector.sink("tags-1").batch("B1", parse_time(at(30 + collector.skew))))
    collector.drain()
    collector.cut()
    at_minute(2)
    collector.restart()
    at_minute(3)
    collector.skew = 7200
    at_minute(4)
    collector.drain()
    assert kept(served) == [(at(60 * n), "good") for n in (1, 2, 3, 4)]
    assert served.get("/batches/B1")["started_at"] == at(30)
    eventually(lambda: "clock is 7200 s ahead" in served.get("/instruments/raman-1")["message"])

    collector.cut()
    collector.stop()
    collector.skew = 600  # It is known neither before nor after.
    collector.start()
    at_minute(5)
    collector.stop()
    collector.skew, served.now = 0, NOON + 3600 * 10**6
    collector.start().drain()
    assert kept(served)[4][1] == "uncertain"


def test_notes_come_from_the_service_and_hold_while_cut_off(served, collect):
    collector = collect(served)
    collector.run(collector.sink("raman-1").remember("a", "1"))
    collector.drain()
    collector.stop()
    collector.settings.spool.unlink()  # a new computer
    assert collector.start().run(collector.sink("raman-1").recall()) == {"a": "1"}
    assert collector.run(collector.sink("tags-1").recall()) == {}
    collector.cut()
    for key, note in (("b\udce9", ""), ("c", "3"), ("c", None)):
        collector.run(collector.sink("raman-1").remember(key, note))
    collector.restart()
    assert collector.run(collector.sink("raman-1").recall()) == {"a": "1", "b\udce9": ""}
    assert collector.run(collector.sink("tags-1").recall()) == {}


def test_at_its_limit_the_driver_waits_and_records_the_gap(served, collect):
    collector, seeds = collect(served, spool_limit_mb=0.006), iter(range(10**6))
    collector.cut()

    async def measure():
        return reading(None, next(seeds))

    polling = collector.begin(Poller(0.02).run(collector.sink("raman-1"), measure, asyncio.Event()))
    eventually(lambda: "limit of 0.006 MB" in (collector.forwarder.trouble or ""))
    collector.run(asyncio.sleep(0.2))
    assert collector.collector.spool.depths["raman-1"].size <= 6000
    collector.cut_off = False
    eventually(lambda: any(g["missed"] > 5 for g in served.items("/instruments/raman-1/gaps")))
    eventually(lambda: len(kept(served)) > 6)
    polling.cancel()
    counters = [served.get(f"/measurements/{n}")["counter"] for n in range(1, 7)]
    assert counters == [1, 2, 3, 4, 5, 6]


def test_addresses_are_tried_in_turn_and_tls_needs_the_sites_authority(
    tmp_path, sqlite_url, start, collect
):
    trusted = make_certificate(tmp_path, "own")
    service = start(sqlite_url, TABLE.format("own", "own") + COLLECTED)
    with closing(DeadEnd()) as nowhere:
        collector = collect(service, urls=[nowhere.url, service.url])
        tell(collector, "raman-1", reading(0))
        eventually(lambda: "ca_file" in (collector.forwarder.away or ""))
        collector.settings = replace(collector.settings, ca_file=trusted)
        collector.restart()
        collector.drain()
    assert service.engine.meters.measurements["raman-1"] == 1


def test_answer_that_is_not_the_services_delivers_nothing(served, collect):
    collector = collect(served, urls=[f"{served.url}/elsewhere"], token=TOKEN)
    tell(collector, "raman-1", reading(0))
    eventually(lambda: collector.forwarder.away or collector.forwarder.barred)
    assert collector.forwarder.waiting("raman-1").measurements == 1

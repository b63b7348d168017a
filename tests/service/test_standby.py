"""Two services on one PostgreSQL database, as their clients and a control system see them."""

import asyncio
import math
import threading
from contextlib import closing

import pytest
from asyncua import ua
from websockets.exceptions import ConnectionClosed

from brothwatch.client import Client, ServiceError, _calls
from brothwatch.engine import polling
from brothwatch.engine.clock import SECOND, to_datetime
from brothwatch.store import lease
from brothwatch_drivers.measurement import Measurement
from tests.opcua import rig
from tests.service.harness import (
    AXIS,
    NOON,
    PLANT,
    TOKEN,
    at,
    eventually,
    receive,
    spectrum,
)
from tests.service.leases import pass_for_database, pass_for_holder
from tests.service.relay import Relay
from tests.service.scada.peers import WITH_MODBUS, ControlSystem, RawModbus, tag
from tests.service.test_webhooks import TABLE, ph, receivers, settled, watching  # noqa: F401


def probe(service, name="healthz"):
    return service.http.get(f"{service.url}/{name}").status_code


def ready(service):
    return eventually(lambda: probe(service) == 200)


def metric(service, name):
    lines = service.http.get("/metrics").text.splitlines()
    return next(float(each.split()[1]) for each in lines if each.startswith(f"brothwatch_{name} "))


def modbus_of(service):
    return RawModbus(int(service.faces.urls["Modbus TCP"].rpartition(":")[2]))


def cut_off(holder, line):
    """Between two renewals: one that is under way would end after the clocks have been moved."""
    own, parked, silent = holder.engine.store.lease, threading.Event(), threading.Event()
    fit, own.fit = own.fit, lambda: parked.set() or silent.wait()
    assert parked.wait(60)
    line.fall_silent()
    own.fit = fit
    silent.set()


def depose(holder, line, database):
    cut_off(holder, line)
    pass_for_holder(holder.engine.store.lease, lease.EXPIRED_S)
    pass_for_database(database, lease.EXPIRED_S)


def test_takeovers_there_and_back_lose_no_state(postgres_url, line, standby, model):
    first, second = standby(line.url, WITH_MODBUS), standby(postgres_url, WITH_MODBUS)
    watching(first).deploy(model)
    first.push(-50, spectrum(2))
    ph(first, -50, 8)
    address = tag(first)["address"]
    first.post("/principals", name="ana", role="viewer")
    token = first.post("/tokens", principal="ana", label="wall")
    as_ana = {"headers": {"Authorization": f"Bearer {token['secret']}"}}

    assert (probe(second), probe(second, "livez"), metric(second, "active")) == (503, 200, 0)
    assert "standing by" in second.refused(503, "GET", "/reactors/R1/latest", **as_ana)
    second.refused(503, "POST", "/instruments/raman-1/measurements", {"values": []})
    with modbus_of(first) as old, modbus_of(second) as new, first.stream("after=0") as socket:
        eventually(lambda: "R1.predictions.glucose" in second.faces.table.tags)
        assert (old.block(address).quality, new.block(address).quality) == (192, 0)

        depose(first, line, postgres_url)
        assert old.block(address).quality == 0
        assert math.isnan(old.block(address).value)
        first.refused(503, "GET", "/reactors/R1/latest")
        heard = []
        with pytest.raises(ConnectionClosed) as closed:  # noqa: PT012
            while True:
                heard.append(receive(socket))
        assert closed.value.rcvd.code == 1013
        assert closed.value.rcvd.reason.endswith(f"after={heard[-1]['id']}")

        ready(second)
        assert second.http.get("/reactors", **as_ana).status_code == 200
        second.call("DELETE", f"/tokens/{token['id']}")
        second.post("/alarms/1/acknowledge", comment="Seen.")
        ph(second, -40, 8)
        second.push(-40, spectrum(4))
        eventually(lambda: new.block(address)[:2] == (pytest.approx(4, abs=0.05), 192))
        line.come_back()
        eventually(lambda: "standing by" in first.http.get("/reactors").text)
        assert old.block(address).quality == 0

        second.stop()
        # Its own last value, 2, is never served again.
        assert eventually(lambda: (now := old.block(address)).quality and now).value > 3.9
    ready(first)
    first.refused(401, "GET", "/reactors", **as_ana)
    ph(first, -30, 6)
    first.push(-30, spectrum(3))
    assert [each["state"] for each in first.items("/alarms")] == ["normal"]
    results = first.items("/instruments/raman-1/results")
    assert [each["time"] for each in results] == [at(-50), at(-40), at(-30)]
    everything = first.items("/events")
    assert everything[: len(heard)] == heard
    assert [each["type"] for each in everything].count("restart") == 2
    takeovers = first.items("/audit", subject="lease")
    assert [(each["old"]["epoch"], each["new"]["epoch"]) for each in takeovers] == [(1, 2), (2, 3)]
    assert ["unrenewed" in each["reason"] for each in takeovers] == [True, False]
    assert first.get("/audit/verification")["intact"]
    assert metric(first, "lease_epoch") == 3


def test_only_the_holder_writes_back_and_sends_webhooks(
    postgres_url,
    line,
    standby,
    model,
    receivers,  # noqa: F811
):
    def plant(hook, *route, **more):
        routes = [("R1.predictions.glucose", *route)]
        return PLANT + TABLE.format("pager", hook.url) + control.table(*routes, **more)

    # Each service has nodes and a receiver of its own, which shows who wrote.
    with closing(ControlSystem()) as control:
        first = standby(line.url, plant(receivers[0], "Value", "Quality"))
        second = standby(postgres_url, plant(receivers[1], "Double", "Code", watchdog="Whole"))
        watching(first).deploy(model)
        first.push(-50, spectrum(2))
        ph(first, -50, 8)
        settled(first)
        receivers[0].answer = lambda _: 500
        first.post("/alarms/1/acknowledge", comment="Seen.")
        eventually(lambda: control.held.get("Quality") == 192 and len(receivers[0].tried) > 1)
        assert not control.attempts["Code"]
        assert not receivers[1].tried

        cut_off(first, line)
        pass_for_holder(first.engine.store.lease, lease.HELD_S)
        eventually(lambda: control.held["Quality"] == 0)
        pass_for_holder(first.engine.store.lease, lease.EXPIRED_S)
        pass_for_database(postgres_url, lease.EXPIRED_S)
        eventually(lambda: control.held.get("Code") == 192)
        before = control.attempts["Quality"], control.attempts["Watchdog"], len(receivers[0].tried)
        line.come_back()
        eventually(lambda: first.engine.duty.term is None and not first.faces.write_back)
        settled(second)
        assert receivers[1].types() == ["acknowledged"]
        first.stop()
        after = control.attempts["Quality"], control.attempts["Watchdog"], len(receivers[0].tried)
        assert after == before
        second.stop()


def test_opc_ua_session_on_the_standby_goes_from_bad_to_good(postgres_url, standby, model):
    first = watching(standby(postgres_url, WITH_MODBUS))
    first.deploy(model)
    first.push(-50, spectrum(2))
    tag(first)
    second = standby(postgres_url, PLANT + rig.OPCUA)

    async def watch():
        async with rig.connected(second) as client:
            glucose, level = map(client.get_node, (rig.GLUCOSE, ua.ObjectIds.Server_ServiceLevel))

            async def status():
                return (await glucose.read_data_value(False)).StatusCode.name

            async def is_good():
                return await status() == "Good" and await level.read_value() == 255

            assert (await status(), await level.read_value()) == ("BadNoCommunication", 1)
            await asyncio.to_thread(ph, first, -40, 8)
            await rig.until(lambda: list(second.faces.opcua.conditions.retained()))
            await asyncio.to_thread(first.stop)
            await rig.until(is_good)
            assert await glucose.read_value() == pytest.approx(2, abs=0.05)

    asyncio.run(watch())


def test_holder_outlasts_an_outage_that_both_have_had(postgres_url, line, standby):
    first, second = standby(line.url), standby(line.url)
    first.push(-50)
    second.engine.store.lease.fit = lambda: first.engine.duty.active
    depose(first, line, postgres_url)
    assert "unavailable" in first.refused(503, "GET", "/reactors")
    assert (probe(first), probe(first, "livez"), metric(first, "active")) == (503, 200, 0)
    line.come_back()
    ready(first)
    first.push(-40)
    assert (metric(first, "lease_epoch"), probe(second)) == (1, 503)
    assert not first.items("/audit", subject="lease")


def test_deposed_service_stops_reading_and_its_spool_is_stored_once(
    postgres_url, line, standby, monkeypatch, caplog
):
    def untimed(seed):
        return Measurement(None, AXIS, spectrum(seed=seed))

    def tell(service, sink, second, measurement):
        service.now = NOON + second * SECOND
        service.run(sink.measurement(measurement))

    def polls(service):
        return service.engine.pollers._tasks.keys() == {"folder-1"}

    caplog.set_level("INFO", "brothwatch")
    monkeypatch.setattr(polling, "PATIENCE_S", 0.2)
    plant = PLANT + '[[reactors.instruments]]\nid = "folder-1"\ndriver = "folder"\npath = "."\n'
    plant += 'pattern = "*.spc"\n'
    first, second = standby(line.url, plant), standby(postgres_url, plant)
    assert (polls(first), polls(second)) == (True, False)
    old = first.sink("raman-1")
    tell(first, old, 1, untimed(1))
    eventually(lambda: first.items("/instruments/raman-1/results"))

    depose(first, line, postgres_url)
    ready(second)
    new = second.sink("raman-1")
    timed = Measurement(to_datetime(NOON + 5 * SECOND), AXIS, spectrum(seed=5))
    for moment, measurement in ((2, untimed(2)), (3, untimed(3)), (6, timed), (7, untimed(7))):
        tell(first, old, moment, measurement)
    for moment, measurement in ((4, untimed(3)), (6, timed), (8, untimed(7)), (9, untimed(9))):
        tell(second, new, moment, measurement)
    assert (polls(first), polls(second)) == (True, True)
    eventually(lambda: len(second.items("/instruments/raman-1/results")) == 5)

    line.come_back()
    eventually(lambda: not polls(first) and metric(first, "standing_by"))
    eventually(lambda: "has been handed over" in caplog.text)
    results = second.items("/instruments/raman-1/results")
    assert [each["time"] for each in results] == [at(each) for each in (1, 2, 4, 5, 8, 9)]
    assert [each["time"] for each in results if each["late"]] == [at(2)]


def test_thawed_service_reads_nothing_until_the_database_has_answered(line, standby):
    service = standby(line.url)
    engine = service.engine

    async def freeze():
        pass_for_holder(engine.store.lease, lease.EXPIRED_S)
        engine.duty._looked_at -= lease.EXPIRED_S
        return engine.duty.epoch()

    cut_off(service, line)
    assert service.run(freeze()) is None
    eventually(lambda: not engine.reads_instruments)
    line.come_back()
    ready(service)
    assert engine.reads_instruments

    # One that stalls in an outage would otherwise read nothing for the rest of it.
    cut_off(service, line)
    pass_for_holder(engine.store.lease, lease.EXPIRED_S)
    eventually(lambda: not engine.duty._was_held)
    assert service.run(freeze()) == 1
    line.come_back()


def test_spool_keeps_what_the_successors_plant_has_no_place_for(
    postgres_url, line, standby, monkeypatch, caplog
):
    monkeypatch.setattr(polling, "PATIENCE_S", 0.2)
    first, second = standby(line.url), standby(postgres_url)
    sink = first.sink("raman-1")
    depose(first, line, postgres_url)
    first.run(sink.measurement(Measurement(None, AXIS, spectrum())))
    ready(second)
    line.come_back()
    eventually(lambda: "its items wait in the spool: instrument 'raman-1' pushes" in caplog.text)
    assert not second.items("/instruments/raman-1/results")
    second.sink("raman-1")
    first.restart()
    eventually(lambda: second.items("/instruments/raman-1/results"))


def test_standby_tells_of_another_plant_and_serves_its_file_as_it_is_then(
    postgres_url, standby, caplog
):
    first, second = standby(postgres_url), standby(postgres_url, PLANT.replace("600", "900"))
    assert metric(second, "differing_instruments") == 1
    assert "would change them: raman-1" in caplog.text
    second.plant_file.write_text(PLANT.replace("nir-2", "nir-3"))
    first.stop()
    ready(second)
    changes = second.items("/audit", subject="instruments")[4:]
    assert {each["subject"] for each in changes} == {"instruments/nir-2", "instruments/nir-3"}


def test_client_and_its_stream_follow_the_active_service(postgres_url, standby, monkeypatch):
    monkeypatch.setattr(_calls, "_FIRST_ANSWER_S", 0.3)
    first, second = standby(postgres_url), standby(postgres_url)
    with (
        closing(Relay(lambda: first.url)) as relay,
        Client(f"{second.url}, {relay.url}", TOKEN) as client,
        client.stream() as stream,
    ):
        client.start_batch("B1", "R1", at(-100))
        client.push("raman-1", at(-3), spectrum())
        assert next(stream.results())["time"] == at(-3)
        relay.freeze()
        first.stop()
        client.push("raman-1", at(-2), spectrum())
        relay.cut()
        client.end_batch("B1", at(0))
        assert next(stream.results())["time"] == at(-2)
        assert len(client.results("B1")) == 2

        second.stop()
        monkeypatch.setattr(_calls, "_TAKEOVER_S", 0.1)
        with pytest.raises(ServiceError, match=f"no service is active.*{second.url}"):
            client.reactors()

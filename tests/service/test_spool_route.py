"""The collectors' route, given what no collector would send."""

import json
import random
import struct

import numpy as np
import pytest

from brothwatch.engine import spooled
from brothwatch.spool.items import BatchTag, Missed, Reminder, Report, Stamp, Unreadable, pack, seal
from brothwatch.spool.pieces import Piece, Sender, Standing, from_wire, to_wire
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.errors import InputError
from tests.service.collectors import COLLECTED, TAGS, reading
from tests.service.harness import NOON, at
from tests.service.test_accounts import bearer, token_for

ROUTE = "/instruments/raman-1/spool"
TOLD = [
    reading(-5, counter=1, dark=np.zeros(120), settings={"laser": 1}, reasons=("why",)),
    Measurement(None, TAGS, np.array([7, 37], "f4"), variable_quality={"pH": "bad"}),
    Missed(reason="lost", missed=2),
    Report(health="failure", message="no answer"),
    Unreadable(name="a.spc", cause="cut short"),
    BatchTag(batch="B1", since=NOON - 1),
    Reminder(key="a", note="b"),
]
ODD = [
    *(None, True, -1, 0, 1.5, 2**57, -(2**57), 2**63, 1e308, "", "\0", "\\x", "x" * 3000, [], {}),
    *([[]], {"a": None}, ["a", "a"], "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
    *("bad", "line", "<f2", "measurement", [1e308, -1e308], [None, 1]),
]


def wire(items, sender=None, **more):
    standings = {each.instrument: Standing() for each in items}
    return to_wire(sender or Sender(collector="lab"), Piece(standings, items, **more))


def packed(told, number=1, instrument="raman-1", run="0"):
    return pack(instrument, Stamp(run, number, NOON), told)


def changed(document, dice):
    """With one value, at any depth, replaced by an odd one."""
    if isinstance(document, dict | list) and document and dice.random() < 0.93:
        key = dice.choice(list(document) if isinstance(document, dict) else range(len(document)))
        document[key] = changed(document[key], dice)
        return document
    return dice.choice(ODD)


def mutants(count):
    dice = random.Random(1)
    for number in range(count):
        item, part = packed(dice.choice(TOLD), number, run=f"{number:x}"), dice.randrange(5)
        if part < 2:
            end = 8 + struct.unpack_from("<I", item.body, 4)[0]
            head = json.dumps(changed(json.loads(item.body[8:end]), dice)).encode()
            item = item._replace(body=seal(head, item.body[end:]))
        elif part == 2 and item.axis:
            item = item._replace(axis=json.dumps(changed(json.loads(item.axis), dice)).encode())
        content = bytearray(wire([item]))
        if part == 3:
            end = 4 + struct.unpack_from("<I", content)[0]
            head = json.dumps(changed(json.loads(content[4:end]), dice)).encode()
            content[:end] = struct.pack("<I", len(head)) + head
        elif part == 4:
            where = dice.randrange(len(content))
            content[where : where + dice.choice((0, 1, 1, 10**6))] = dice.randbytes(1)
        yield bytes(content)


def test_parser_gives_items_or_a_message():
    read = 0
    for content in mutants(1500):
        try:
            read += len(spooled.arrive(from_wire(content)[1]).told)
        except InputError:
            continue
    assert 150 < read < 1000


def test_what_the_parser_lets_through_is_stored_and_can_be_read(database, start, model):
    service = start(database, COLLECTED)
    service.deploy(model)
    statuses = {service.http.post(ROUTE, content=each).status_code for each in mutants(100)}
    assert {200, 422} <= statuses <= {200, 404, 409, 422}
    for path in ("/reactors/R1/latest", "/instruments/raman-1/gaps", "/alarms", "/batches", ROUTE):
        service.get(path)
    for each in service.items("/instruments/raman-1/results")[:20]:
        service.get(f"/measurements/{each['id']}")


@pytest.fixture
def served(sqlite_url, start):
    return start(sqlite_url, COLLECTED)


def test_token_for_one_instrument_delivers_for_no_other(served):
    own, other = (token_for(served, "operator", instrument=n) for n in ("raman-1", "tags-1"))
    items = [packed(TOLD[0]), packed(TOLD[1], 2, "tags-1")]
    for status, tokens in ((403, {}), (403, {"tags-1": own["secret"]}), (401, {"tags-1": "no"})):
        content = wire(items, Sender(collector="lab", tokens=tokens))
        served.refused(status, "POST", ROUTE, content=content, headers=bearer(own))
    served.refused(403, "GET", ROUTE, headers=bearer(other))
    served.refused(403, "GET", ROUTE, headers=bearer(token_for(served, "viewer")))
    assert not served.items("/instruments/raman-1/results")
    content = wire(items, Sender(collector="lab", tokens={"tags-1": other["secret"]}))
    assert served.call("POST", ROUTE, content=content, headers=bearer(own)) == {"time": at(0)}


def test_token_for_one_instrument_moves_batches_only_if_that_has_a_batch_tag(served):
    own = bearer(token_for(served, "operator", instrument="raman-1"))
    content = wire([packed(BatchTag(batch="B1", since=None))])
    assert "no `batch`" in served.refused(422, "POST", ROUTE, content=content, headers=own)
    assert not served.items("/batches")
    served.plant_file.write_text(COLLECTED.replace('"lab"', '"lab"\nbatch = "ns=2;s=Batch"', 1))
    served.post("/plant/reload")
    served.call("POST", ROUTE, content=content, headers=own)
    assert served.get("/batches/B1")


def test_two_collectors_of_one_name_are_an_alarm_and_a_restart_is_none(served):
    def troubles(*processes):
        for process in processes:
            served.now += 5 * 10**6
            greeting = Piece({"raman-1": Standing()})
            sender = Sender(collector="lab", process=process)
            served.call("POST", ROUTE, content=to_wire(sender, greeting))
            yield served.get("/instruments/raman-1")["spool"]["trouble"]

    assert not any(troubles(*"aabbcc"))
    assert all("on c and d" in each for each in list(troubles(*"dcdcd"))[2:])
    served.run(served.engine.tick())
    assert "stop all but one" in served.items("/alarms", kind="instrument_health")[0]["message"]
    assert list(troubles(*"dddddd"))[-1] is None


def test_refusals_name_their_cause(served):
    item = packed(TOLD[0])
    for status, content, words in (
        (422, b'{"time": 1}', "push to /measurements"),
        (422, wire([item]).replace(b'"format":1', b'"format":2'), "upgrade the service"),
        (422, wire([item._replace(body=item.body[:-1] + b"!")]), "damaged"),
        (409, wire([item], Sender(collector="other")), "collector 'lab'"),
        (409, wire([packed(TOLD[0], 1, "nir-2")]), "pushes"),
        (413, bytes(17 * 2**20), "16 MiB"),
    ):
        assert words in served.refused(status, "POST", ROUTE, content=content)


def test_spool_that_newer_data_have_overtaken_moves_nothing(served, model):
    served.deploy(model)
    served.set_clock(300)
    served.push(300)
    told = [reading(None, 1), reading(-9, 2), reading(9000, 3), *TOLD[2:6]]
    content = wire([packed(each, n) for n, each in enumerate(told)], Sender(collector=None))
    for _ in range(2):
        served.call("POST", ROUTE, content=content)
    results = served.items("/instruments/raman-1/results")
    late = [(at(-9), True), (at(0), True), (at(1e-6), True)]
    assert [(each["time"], each["late"]) for each in results] == [*late, (at(300), False)]
    instrument = served.get("/instruments/raman-1")
    assert (instrument["measured_at"], instrument["health"]) == (at(300), None)
    assert [g["started_at"] for g in served.items("/instruments/raman-1/gaps")] == [at(-9)]
    assert served.items("/batches") == served.items("/alarms") == []

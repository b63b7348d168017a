"""Process alarms after a collector's backlog, against those of a run with no cut."""

import numpy as np
import pytest

from brothwatch.engine.clock import HOUR, parse_time
from brothwatch.spool.items import BatchTag, Stamp, pack
from brothwatch.spool.pieces import Piece, Sender, Standing, to_wire
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from tests.service.batches import course, trajectory_file
from tests.service.collectors import COLLECTED
from tests.service.harness import AXIS, NOON, at, eventually, spectrum
from tests.service.lanes import settled

# The pH comes through a collector, and the temperature does not.
SPLIT = COLLECTED.replace(
    '["pH", "temperature"]\nunits = { temperature = "degC" }', '["pH"]'
).replace(
    '[[reactors]]\nid = "R2"',
    '[[reactors.instruments]]\nid = "dcs"\ndriver = "push"\nvariables = ["temperature"]\n'
    '[[reactors]]\nid = "R2"',
)
PH = Axis.variables(["pH"])


class Line:
    """What a collector sends for one instrument, three items a piece."""

    def __init__(self, service, instrument):
        self._service, self._name, self._items, self._count = service, instrument, [], 0

    def tell(self, told):
        self._count += 1
        self._items.append(pack(self._name, Stamp("0", self._count, self._service.now), told))

    def drain(self):
        old = len(self._items) > 1
        while items := self._items[:3]:
            waiting = old * sum(each.axis is not None for each in self._items)
            piece = Piece({self._name: Standing(waiting=waiting)}, items)
            content = to_wire(Sender(collector="lab"), piece)
            self._service.call("POST", f"/instruments/{self._name}/spool", content=content)
            del self._items[:3]


def alarms(service):
    def is_owed():
        service.run(service.engine.catch_up())
        with service.engine.store.read() as store:
            return store.states("owed")

    eventually(lambda: not is_owed())
    settled(service)
    found = service.items("/alarms", kind=["tunnel", "deviation", "high"])
    return sorted(
        (
            e["kind"],
            e["time"],
            e["batch"],
            e["state"],
            e["state"] == "returned" and e["returned_at"],
        )
        for e in found
    )


def run_split(service, cut, ph_upset, hot=(), batch="running", **deployment):
    values, line = course(100, ph_upset), Line(service, "tags-1")
    values[list(hot), 1] += 2
    model = service.upload(trajectory_file())
    service.post("/deployments", model=model, reactor="R1", **deployment)
    service.post("/limits", reactor="R1", name="pH", high=7.25)
    if batch != "tagged":
        service.post("/batches", id="B1", reactor="R1", started_at=at(0))
    for hour in range(14):
        service.now = NOON + hour * HOUR
        if batch == "tagged" and hour == 0:
            line.tell(BatchTag(batch="B1", since=None))
        line.tell(Measurement(None, PH, values[hour, :1]))
        if hour not in cut:
            line.drain()
        service.push(hour * 3600, values[hour, 1:], "dcs")
    service.now += HOUR // 2
    if batch == "followed":
        service.post("/batches/B1/end", ended_at=at(13.2 * 3600))
        service.post("/batches", id="B2", reactor="R1", started_at=at(13.3 * 3600))
    line.drain()
    return alarms(service)


CASES = {
    "began before the cut": (range(4, 14), {"ph_upset": [2, 3, 4, 5, 10]}),
    "seen late by the other": (range(2, 14), {"ph_upset": [3, 7, 8, 9], "hot": range(9, 14)}),
    "followed": (range(4, 14), {"ph_upset": [2, 3, 4, 8, 12, 13], "batch": "followed"}),
    "started by a tag": (range(14), {"ph_upset": [4], "hot": [8, 9], "batch": "tagged"}),
}


@pytest.fixture
def both(tmp_path, start):
    return lambda plant: [start(f"sqlite:///{tmp_path / name}", plant) for name in ("a.db", "b.db")]


@pytest.mark.parametrize("case", CASES)
def test_trajectory_that_also_reads_an_instrument_that_was_not_cut_off(both, case):
    (calm, disturbed), (cut, story) = both(SPLIT), CASES[case]
    expected = run_split(calm, (), **story)
    assert ("tunnel", "returned") in {(each[0], each[3]) for each in expected}
    assert run_split(disturbed, cut, **story) == expected


def test_trajectory_in_the_slow_lane(both):
    cut, story = range(2, 12), {"ph_upset": [3, 4, *range(9, 14)]}
    calm, disturbed = both(SPLIT)
    assert run_split(disturbed, cut, lane="slow", **story) == run_split(calm, (), **story)


def test_later_correction_raises_only_what_holds(database, start):
    service = start(database, SPLIT)
    before = run_split(service, range(2, 14), ph_upset=[4, 5])
    assert ("tunnel", "returned") in {(each[0], each[3]) for each in before}
    service.post("/limits", reactor="R1", name="pH", high=6.95)
    service.call("PATCH", "/batches/B1", {"started_at": at(-1), "reason": "A slip."})
    assert alarms(service) == before


def test_limit_in_a_batch_that_was_ended_during_the_cut(sqlite_url, start):
    service = start(sqlite_url, SPLIT)
    service.post("/limits", reactor="R1", name="pH", high=7.25)
    service.post("/batches", id="B1", reactor="R1", started_at=at(0))
    line = Line(service, "tags-1")
    for hour, ph in enumerate(np.array([[7], [8], [7], [8], [8], [8], [7], [8.0]])):
        service.now = NOON + hour * HOUR
        line.tell(Measurement(None, PH, ph))
    service.post("/batches/B1/end", ended_at=at(5.5 * 3600))
    line.drain()
    assert alarms(service) == [
        ("high", at(3600), "B1", "returned", at(2 * 3600)),
        ("high", at(3 * 3600), "B1", "suppressed", False),
    ]


def test_limit_on_a_calibration_in_the_slow_lane(sqlite_url, start, model):
    service = start(sqlite_url, COLLECTED)
    service.post("/deployments", model=service.upload(model), instrument="raman-1", lane="slow")
    service.post("/limits", reactor="R1", name="glucose", high=3)
    service.post("/batches", id="B1", reactor="R1", started_at=at(0))
    line = Line(service, "raman-1")
    for hour, glucose in enumerate([2, 4, 4, 2, 2, 4, 2, 2, 4, 4]):
        service.now = NOON + hour * HOUR
        line.tell(Measurement(parse_time(at(hour * 3600)), AXIS, spectrum(glucose, seed=hour)))
    line.drain()
    assert alarms(service) == [
        ("high", at(1 * 3600), "B1", "returned", at(3 * 3600)),
        ("high", at(5 * 3600), "B1", "returned", at(6 * 3600)),
        ("high", at(8 * 3600), "B1", "unacknowledged", False),
    ]

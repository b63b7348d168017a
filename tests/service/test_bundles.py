"""Measurements in bulk."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.exceptions import HTTPException

from brothwatch.api import bundle
from brothwatch.engine.clock import parse_time
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from tests.service.batches import begin
from tests.service.harness import AXIS, at, spectrum

ROUTE = "/batches/old/measurements?instrument=raman-1"


def measured(seconds, values=None, **more):
    values = spectrum(seed=abs(seconds)) if values is None else values
    return Measurement(parse_time(at(seconds)), AXIS, values, **more)


def plain(measurement):
    fields = {name: getattr(measurement, name) for name in Measurement.__slots__}
    return {
        k: v.astype(float).tobytes() if isinstance(v, np.ndarray) else v for k, v in fields.items()
    }


def test_import_moves_no_live_value_alarm_or_subscriber_and_comes_back_whole(service, model):
    service.deploy(model)
    live = service.push(-500)
    begin(service, "old", -400, ended_at=at(-100))
    events = service.items("/events")
    history = [
        measured(-400, counter=0, settings={"probe": "A1"}, dark=spectrum() / 7),
        measured(-300, spectrum() * np.nan, quality="bad", reasons=("no light",)),
        replace(measured(-250), axis=Axis.line(AXIS.points + 0.5, "cm-1")),
        measured(-200, spectrum() * 0, counter=9),
    ]
    for part in (history[:2], history[2:3], history[3:]):
        content = bundle.pack(part)
        assert service.call("POST", f"{ROUTE}&dry_run=true", content=content)["new"] == len(part)
        assert service.call("POST", ROUTE, content=content)["new"] == len(part)
        assert service.call("POST", ROUTE, content=content) == {
            "new": 0,
            "already_stored": len(part),
        }
    service.call("POST", "/batches/old/rescore")
    assert service.items("/events") == events
    service.restart()

    results = service.items("/batches/old/results")
    assert [r["predictions"]["glucose"]["quality"] for r in results[::3]] == ["good", "bad"]
    assert all(each["measurement"]["imported"] for each in results)
    assert service.items("/alarms") == []
    assert service.get("/instruments/raman-1")["result"] == live["id"]
    newer = service.push(-450)
    assert (newer["late"], service.get("/instruments/raman-1")["result"]) == (False, newer["id"])
    service.refused(
        409, "POST", "/instruments/raman-1/measurements", {"time": at(-200), "values": [1] * 120}
    )

    back, head = [], {"next": "0-0"}
    while head["next"]:
        part, head = bundle.unpack(service.http.get(f"{ROUTE}&after={head['next']}").content)
        back += part
    assert list(map(plain, back)) == list(map(plain, history))


def test_import_stays_inside_a_finished_batch(api):
    content = bundle.pack([measured(-300), measured(-50)])
    api.refused(404, "POST", ROUTE, content=content)
    begin(api, "old", -400)
    assert "still running" in api.refused(409, "POST", ROUTE, content=content)
    api.post("/batches/old/end", ended_at=at(-100))
    assert "outside" in api.refused(422, "POST", ROUTE, content=content)
    assert "whole" in api.refused(422, "POST", ROUTE, content=content[:-1])
    assert api.items("/reactors/R1/results") == []


SMALL = bundle.pack(
    [Measurement(parse_time(at(0)), Axis.line([1, 2]), np.array([0.1, 2]), 3, dark=np.ones(2))]
)


@given(
    st.integers(0, len(SMALL)),
    st.integers(0, 9),
    st.sampled_from([b"", b"0", b"[]", b'"', b"null", b"{}"]),
)
def test_damaged_bundle_is_read_consistently_or_refused(place, cut, insert):
    try:
        measurements, _ = bundle.unpack(SMALL[:place] + insert + SMALL[place + cut :])
    except (InputError, HTTPException):
        return
    assert all(len(each.values) == len(each.axis) and each.time for each in measurements)


@pytest.mark.parametrize(
    ("value", "dtype"), [(1520.0, "float32"), (0.1, "float64"), (1e300, "float64")]
)
def test_values_are_narrowed_only_without_loss(value, dtype):
    (back,), head = bundle.unpack(bundle.pack([measured(0, np.full(120, value))]))
    assert (head["dtype"], float(back.values[0])) == (dtype, value)

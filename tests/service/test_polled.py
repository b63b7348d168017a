"""What a driver delivers is never discarded, whatever its instrument's clock does."""

from datetime import UTC, datetime

import pytest

from brothwatch.engine.clock import parse_time
from brothwatch_drivers.driver import DriverError
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.axis import Axis
from tests.service.harness import AXIS, at, spectrum


def deliver(service, seconds, seed, axis=AXIS, **more):
    time = parse_time(at(seconds)) if isinstance(seconds, int | float) else seconds
    measurement = Measurement(time, axis, spectrum(seed=seed)[: len(axis)], **more)
    service.run(service.sink("raman-1").measurement(measurement))


def kept(service):
    results = service.items("/instruments/raman-1/results")
    assert not any(each["late"] for each in results)
    return [(each["time"], each["measurement"]["quality"]) for each in results]


def test_distinct_spectra_with_one_time_are_a_microsecond_apart(service):
    for seed in (1, 2, 3, 2, 1):
        deliver(service, -100, seed)
    assert kept(service) == [(at(-100 + n / 1e6), "good") for n in range(3)]


@pytest.mark.parametrize("stamp", [600, -3600, datetime(1601, 1, 1, tzinfo=UTC)])
def test_wrong_clock_gives_receipt_time_and_doubt_until_mended(service, model, stamp):
    service.deploy(model)
    deliver(service, -10, 1)
    deliver(service, stamp, 2)
    service.set_clock(30)
    service.restart()
    deliver(service, stamp, 2)
    deliver(service, 25, 3)

    assert kept(service) == [(at(-10), "good"), (at(0), "uncertain"), (at(25), "good")]
    glucose = service.get("/results/2")["predictions"]["glucose"]
    assert glucose["quality"] == "uncertain"
    assert "clock" in glucose["reasons"][0]
    assert service.get("/measurements/2")["instrument_time"] is not None


def test_mended_clock_that_lags_the_receipt_time_is_trusted_again(service):
    deliver(service, 600, 1)
    deliver(service, -5, 2)
    assert kept(service) == [(at(0), "uncertain"), (at(1e-6), "good")]


def test_spectrum_without_a_time_is_not_made_fresh_by_reading_it_again(service):
    deliver(service, None, 1)
    service.set_clock(50)
    deliver(service, None, 1)
    deliver(service, None, 2)
    assert kept(service) == [(at(0), "good"), (at(50), "good")]


@pytest.mark.parametrize(
    "axis", [Axis.line(AXIS.points, "nm"), Axis.line(AXIS.points[:90], "cm-1")]
)
def test_spectrum_on_an_unreadable_axis_is_stored_but_has_no_value(service, model, axis):
    service.deploy(model)
    deliver(service, 0, 1, axis)
    glucose = service.get("/results/1")["predictions"]["glucose"]
    assert (glucose["value"], glucose["quality"]) == (None, "bad")
    assert service.get("/measurements/1")["axis"] == axis.to_json()


def test_driver_that_breaks_the_protocol_is_told(api):
    with pytest.raises(DriverError, match="timezone"):
        deliver(api, datetime(2026, 3, 2), 1)  # noqa: DTZ001
    sink = api.sink("raman-1")
    with pytest.raises(DriverError, match=r"shape \(3,\)"):
        api.run(sink.measurement(Measurement(None, AXIS, spectrum()[:3])))


def test_gap_and_health_are_told_once(service):
    sink = service.sink("raman-1")
    deliver(service, -20, 1)
    service.run(sink.gap("the queue overflowed"))
    for _ in range(2):
        service.run(sink.health("failure", "no answer"))
    (gap,) = service.items("/instruments/raman-1/gaps")
    assert (gap["started_at"], gap["ended_at"], gap["missed"]) == (at(-20), at(0), None)
    assert [each["message"] for each in service.events("health")] == ["no answer"]
    service.restart()
    instrument = service.get("/instruments/raman-1")
    assert instrument["errors"] == {
        "failures": 1,
        "bad_measurements": 0,
        "gaps": 1,
        "unreadable": 0,
    }
    assert instrument["last_error"] == {"at": at(0), "message": "no answer"}


def test_backlog_keeps_its_time_and_is_late(service):
    deliver(service, -10, 1)
    for seed in (2, 3, 2):
        deliver(service, -500, seed, backlog=True)
    results = service.items("/instruments/raman-1/results")
    assert [(each["time"], each["late"]) for each in results] == [
        (at(-500), True),
        (at(-500 + 1e-6), True),
        (at(-10), False),
    ]


def test_drivers_notes_outlast_a_restart(service):
    notes = {"a.spc": "12 bytes", "caf\udce9\\x.spc": "\0", "gone": "soon"}
    for key, note in [*notes.items(), ("gone", None)]:
        service.run(service.sink("raman-1").remember(key, note))
    service.restart()
    del notes["gone"]
    assert service.run(service.sink("raman-1").recall()) == notes
    assert service.run(service.sink("raman-2").recall()) == {}


def test_batch_tag_starts_and_ends_batches_when_it_changes(service):
    def tag(seconds, name):
        service.set_clock(seconds)
        service.run(service.sink("tags-1").batch(name))
        return [(b["id"], b["started_at"], b["ended_at"]) for b in service.items("/batches")]

    assert tag(0, " B1 ") == [("B1", at(0), None)]
    service.restart()
    assert tag(5, "B1") == [("B1", at(0), None)]
    assert tag(10, "") == [("B1", at(0), at(10))]
    assert tag(11, "B1") == [("B1", at(0), None)]
    assert tag(20, "B2") == [("B1", at(0), at(20)), ("B2", at(20), None)]
    service.post("/batches/B2/end", ended_at=at(21))
    assert tag(25, "B2")[1] == ("B2", at(20), at(21))
    service.post("/batches", id="by hand", reactor="R1")
    assert tag(30, None)[2] == ("by hand", at(25), None)
    assert tag(40, "B1")[2:] == [("by hand", at(25), None)]
    (alarm,) = service.items("/alarms", kind="unreadable")
    assert "already exists" in alarm["message"]
    tag(50, "B3")
    assert service.get(f"/alarms/{alarm['id']}")["state"] == "returned"

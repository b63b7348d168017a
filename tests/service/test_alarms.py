"""The alarm state machine, through limits and instrument alarms."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brothwatch.engine.alarms.conditions import Condition, Finding, Source
from tests.service.batches import begin
from tests.service.harness import PLANT, at, model_file, receive, spectrum
from tests.service.test_polled import deliver


def ph(service, seconds, value, **more):
    return service.push(seconds - 1000, {"pH": value}, "tags-1", **more)


def states(service, **params):
    params.setdefault("kind", ["high", "low"])
    return [each["state"] for each in service.items("/alarms", **params)]


def limit(service, **bounds):
    return service.post(
        "/limits", reactor="R1", name="pH", **({"high": 7.2, "between_batches": True} | bounds)
    )


def test_one_excursion_is_one_alarm_through_its_states(service):
    limit(service, deadband=0.1)
    with service.stream() as socket:
        first = ph(service, 0, 7.3)
        assert receive(socket)["type"] == "result"
        told = receive(socket, "alarm")["data"]
    for second, value in enumerate((7.4, 7.15, 7.25), 1):
        ph(service, second, value)
    service.restart()
    page = service.get("/alarms")
    assert page["items"] == [told]
    assert page["event_id"] == service.items("/events")[-1]["id"]
    expected = {"kind": "high", "state": "unacknowledged", "value": 7.3, "limit": 7.2}
    assert told | expected | {"time": first["time"], "result": first["id"]} == told

    service.set_clock(5)
    assert service.post("/alarms/1/acknowledge", comment="seen\0")["state"] == "acknowledged"
    service.set_clock(9)
    assert service.call("POST", "/alarms/1/acknowledge")["acknowledged_at"] == at(5)
    ph(service, 4, 7.05)
    ph(service, 5, 7.3)
    ph(service, 6, 7.0)
    assert states(service) == ["returned", "normal"]
    assert service.post("/alarms/2/acknowledge")["state"] == "normal"
    history = service.post("/alarms/1/comment", comment="base pump")["history"]
    assert [(h["action"], h["who"], h["at"], h["comment"]) for h in history] == [
        ("raised", None, at(0), None),
        ("acknowledged", "admin", at(5), "seen\0"),
        ("returned", None, at(9), None),
        ("commented", "admin", at(9), "base pump"),
    ]
    assert [each["subject"] for each in service.items("/audit")][-1] == "alarms/1"


def test_acknowledging_an_old_excursion_leaves_the_present_one_alone(api):
    limit(api)
    for second, value in enumerate((7.3, 7.0, 7.3)):
        ph(api, second, value)
    api.post("/alarms/1/acknowledge")
    assert "followed by 2" in api.refused(409, "POST", "/alarms/1/shelve", {"duration_s": 60})
    ph(api, 3, 7.0)
    assert states(api) == ["returned", "normal"]


def test_delays_run_on_measurement_time_hold_on_bad_input_and_survive_a_restart(service):
    limit(service, on_delay_s=100, off_delay_s=50)
    seen = []
    steps = [(0, 8), (90, 7), (100, 8), (160, 8), (170, 0), (400, 8), (439, 8), (440, 8)]
    for second, value in [*steps, (450, 7), (499, 7), (500, 7)]:
        ph(service, second, value, quality="good" if value else "bad")
        seen.append(states(service))
        if second in (160, 450):
            service.restart()
    assert seen == [[]] * 7 + [["unacknowledged"]] * 3 + [["returned"]]


def test_uncertain_input_raises_but_never_clears_and_no_data_clears_nothing(service):
    limit(service)
    ph(service, 0, 8, quality="uncertain")
    assert service.get("/alarms/1")["uncertain"]
    ph(service, 1, 7, quality="uncertain")
    ph(service, 2, None)
    ph(service, -5, 7)
    service.set_clock(86_400)
    assert states(service) == ["unacknowledged"]
    ph(service, 3, 8)
    assert not service.get("/alarms/1")["uncertain"]


@pytest.mark.parametrize(("last", "state"), [(8, "unacknowledged"), (7, "normal")])
def test_shelf_absorbs_excursions_and_expires(service, last, state):
    limit(service)
    ph(service, 0, 8)
    service.post("/alarms/1/acknowledge")
    assert service.post("/alarms/1/shelve", duration_s=300)["shelved_until"] == at(300)
    for second, value in enumerate((7, 8, 7, last), 1):
        ph(service, second, value)
    service.restart()
    service.set_clock(299)
    assert states(service) == ["shelved"]
    service.set_clock(300)
    assert states(service) == [state]
    service.refused(409, "POST", "/alarms/1/unshelve")


def test_shelf_needs_an_expiry_within_a_week(api):
    limit(api)
    ph(api, 0, 8)
    for body in ({}, {"duration_s": 8 * 86_400}, {"until": at(-1)}):
        api.refused(422, "POST", "/alarms/1/shelve", body)
    api.post("/alarms/1/shelve", until=at(60))
    assert api.post("/alarms/1/unshelve")["state"] == "unacknowledged"


def test_limits_are_checked_adjusted_and_removed(service, model):
    begin(service)
    wish = {"reactor": "R1", "name": "glucose", "low": 2}
    assert "serves pH, temperature" in service.refused(422, "POST", "/limits", wish)
    service.deploy(model)
    service.refused(422, "POST", "/limits", wish | {"high": 1})
    service.refused(422, "POST", "/limits", wish | {"low": None})
    assert service.post("/limits", **wish)["unit"] == "g/L"
    service.push(0, spectrum(1.5))
    service.call("PATCH", "/limits/1", {"low": 1, "high": 4})
    service.push(1, spectrum(1.5))
    service.push(2, spectrum(4.5))
    assert states(service) == ["unacknowledged", "returned"]
    service.call("DELETE", "/limits/1")
    service.push(3, spectrum(0.9))
    assert states(service) == ["returned", "returned"]
    assert service.items("/limits") == []


def test_limit_whose_value_changed_unit_says_so(api):
    begin(api)
    api.post("/limits", reactor="R1", name="temperature", low=30)
    api.plant_file.write_text(PLANT.replace("degC", "K"))
    api.restart()
    api.push(0, {"temperature": 290}, "tags-1")
    assert "now comes in K" in api.get("/alarms/1")["message"]


def kinds(service, instrument="raman-1"):
    alarms = service.items("/alarms")
    return [(each["kind"], each["active"]) for each in alarms if each["instrument"] == instrument]


def test_probe_fault_and_model_out_of_range_are_told_apart(service, model):
    service.deploy(model)
    begin(service)
    strange = spectrum() + (spectrum() > 3)
    for second, values in enumerate((strange, strange, spectrum(), strange, strange)):
        service.push(second, values)
    assert kinds(service) == []
    service.push(5, strange)
    service.push(6, strange * 0)
    service.push(7, strange * 0)
    assert kinds(service) == [("instrument_fault", True), ("model_out_of_range", True)]
    assert "flat" in service.get("/alarms/2")["message"]
    service.set_clock(5000)
    for second in (8, 9, 10):
        service.push(second)
    assert kinds(service) == [("instrument_fault", False), ("model_out_of_range", False)]


def test_replacing_a_model_returns_its_alarm(api, model):
    begin(api)
    old = api.deploy(model)
    for second in range(3):
        api.push(second, spectrum(20))
    api.deploy(model_file(seed=2), replaces=old["id"])
    assert api.get("/alarms/1")["history"][-1]["comment"] == "deployment 1 ended"


def test_silence_runs_on_the_services_clock(service):
    service.push(-86_400)
    service.set_clock(600)
    assert kinds(service) == []
    service.restart()
    service.set_clock(601)
    service.set_clock(1801)
    assert kinds(service) == kinds(service, "tags-1") == [("silence", True)]
    service.push(-90_000)
    assert kinds(service) == [("silence", True)]
    service.push(1801)
    assert kinds(service) == [("silence", False)]
    service.plant_file.write_text('[[reactors]]\nid = "R1"')
    service.restart()
    assert kinds(service, "tags-1") == [("silence", False)]


def test_lost_connection_is_one_alarm_after_a_short_delay(api):
    sink = api.sink("raman-1")
    for seconds, health in ((0, "failure"), (9, "normal"), (20, "failure"), (29, "failure")):
        api.set_clock(seconds)
        api.run(sink.health(health, f"at {seconds}"))
    assert kinds(api) == []
    api.set_clock(30)
    api.set_clock(700)
    assert kinds(api) == [("instrument_fault", True)]


def test_poor_health_and_unreadable_files_are_alarms_of_their_own(service):
    sink = service.sink("raman-1")
    service.run(sink.health("maintenance_required", "laser is ageing"))
    service.set_clock(1)
    for name in ("a.spc", "b.spc", "a.spc"):
        service.run(sink.unreadable(name, f"{name} is cut short"))
    service.run(sink.unreadable("b.spc", None))
    service.run(sink.health("normal"))
    service.set_clock(2)
    assert kinds(service) == [
        ("unreadable", False),
        ("unreadable", True),
        ("instrument_health", False),
    ]
    assert service.get("/instruments/raman-1")["errors"]["unreadable"] == 2


def test_instrument_out_of_service_is_never_good_and_raises_nothing(service, model):
    begin(service)
    service.deploy(model)
    service.post("/limits", reactor="R1", name="glucose", low=2)
    service.push(-1, spectrum() * 0)
    service.refused(422, "POST", "/instruments/raman-1/out-of-service", {"reason": " "})
    taken = service.post("/instruments/raman-1/out-of-service", reason="probe swap")
    assert (taken["health"], taken["out_of_service"]) == ("function_check", "probe swap")
    service.restart()
    for second in range(4):
        glucose = service.push(second, spectrum(1.5))["predictions"]["glucose"]
        assert (glucose["quality"], glucose["reasons"]) == (
            "uncertain",
            ["out of service: probe swap"],
        )
    service.set_clock(700)
    assert [each["state"] for each in service.items("/alarms", kind="instrument_fault")] == [
        "out_of_service"
    ]
    assert kinds(service) == [("instrument_fault", True)]

    service.call("POST", "/instruments/raman-1/in-service")
    service.set_clock(701)
    assert service.get("/alarms/1")["state"] == "normal"
    assert service.get("/reactors/R1/latest")["predictions"]["glucose"]["quality"] == "uncertain"
    assert service.push(701)["predictions"]["glucose"]["quality"] == "good"
    assert (kinds(service), states(service)) == ([("instrument_fault", False)], [])


def test_silence_that_turns_out_to_be_a_failure_stays_one_alarm(api):
    api.set_clock(601)
    api.run(api.sink("raman-1").health("failure", "no answer"))
    api.set_clock(700)
    assert kinds(api) == [("silence", True)]


def test_wrong_clock_is_one_alarm(service):
    for seed, stamp in enumerate((600, 601, 602)):
        deliver(service, stamp, seed)
    assert kinds(service) == [("clock", True)]
    deliver(service, 1, 9)
    assert kinds(service) == [("clock", False)]


@given(st.lists(st.booleans(), max_size=30), st.integers(0, 4), st.integers(0, 4))
def test_condition_follows_the_last_run_that_outlasted_its_delay(abnormal, on_delay, off_delay):
    source = Source("scope", "key", "high", "low", "R1", on_delay=on_delay, off_delay=off_delay)
    condition, expected = Condition(), False
    for time, each in enumerate(abnormal):
        condition = condition.after(source, Finding(each), time)
        needed = 1 + (on_delay if each else off_delay)
        if abnormal[: time + 1][-needed:] == [each] * needed:
            expected = each
        assert condition.active == expected


def test_probe_that_comes_and_goes_is_one_alarm_until_it_is_answered(api, model):
    api.deploy(model)
    for second in range(10):
        api.push(second, spectrum() * (second % 2))
    assert [each["action"] for each in api.get("/alarms/1")["history"]] == [
        "raised",
        "returned",
    ] * 5
    api.post("/alarms/1/acknowledge")
    api.push(10, spectrum() * 0)
    assert kinds(api) == [("instrument_fault", True), ("instrument_fault", False)]


def test_instrument_that_is_always_over_age_is_as_good_as_silent(api):
    for second in (0, 300, 600):
        api.set_clock(second)
        api.push(second - 7200)
    assert kinds(api) == []
    api.set_clock(601)
    api.push(601 - 7200)
    assert kinds(api) == [("silence", True)]
    api.push(601)
    assert kinds(api) == [("silence", False)]


def test_reading_taken_out_of_service_stays_doubted_when_it_arrives_later(api):
    limit(api, high=None, low=6)
    api.post("/instruments/tags-1/out-of-service", reason="in buffer")
    api.set_clock(300)
    api.call("POST", "/instruments/tags-1/in-service")
    assert api.push(290, {"pH": 4}, "tags-1")["variables"]["pH"]["quality"] == "uncertain"
    assert api.push(300, {"pH": 7}, "tags-1")["variables"]["pH"]["quality"] == "good"
    assert states(api) == []


def test_timers_count_neither_a_long_gap_nor_separate_blips(api):
    limit(api, on_delay_s=30, off_delay_s=3600)
    for second in (-90_000, -86_000, -82_000, -78_000):
        for offset, value in ((0, 8), (10, 8), (20, 7)):
            ph(api, second + offset, value, quality="uncertain")
    assert states(api) == []
    for second, value in ((-50_000, 8), (-49_970, 8), (-40_000, 7), (0, 7)):
        ph(api, second, value)
    assert states(api) == ["unacknowledged"]

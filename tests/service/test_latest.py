"""A live value ages; a stored result does not."""

from tests.service.harness import at, model_file, spectrum


def glucose(service):
    return service.get("/reactors/R1/latest")["predictions"]["glucose"]


def test_value_turns_uncertain_then_bad_and_subscribers_hear_once(service, model):
    service.deploy(model)
    assert (glucose(service)["value"], glucose(service)["quality"]) == (None, "bad")
    stored = service.push(0)
    seen = []
    for seconds in (600, 601, 1800, 1801):
        service.set_clock(seconds)
        service.restart()
        live = glucose(service)
        seen.append((live["quality"], live["value"] is not None, live["age_s"]))
    assert seen == [
        ("good", True, 600),
        ("uncertain", True, 601),
        ("uncertain", True, 1800),
        ("bad", False, 1801),
    ]
    assert service.get("/results/1") == stored
    service.push(1801)
    assert glucose(service)["quality"] == "good"
    assert [each["quality"] for each in service.events("staleness")] == ["uncertain", "bad", "good"]


def test_backlog_is_never_served_as_current(service, model):
    service.deploy(model)
    assert service.push(-86_400)["predictions"]["glucose"]["quality"] == "good"
    live = glucose(service)
    assert (live["quality"], live["value"], live["measured_at"]) == ("bad", None, at(-86_400))
    assert "stale" in live["reasons"][0]


def test_bad_spectrum_replaces_the_last_good_value(service, model):
    service.deploy(model)
    service.push(-1)
    service.push(0, spectrum() * 0)
    assert (glucose(service)["quality"], glucose(service)["value"]) == ("bad", None)


def test_replaced_models_value_stands_until_the_next_spectrum(service, model):
    old = service.deploy(model)
    service.push(0)
    new = service.deploy(model_file(seed=2), replaces=old["id"])
    assert (glucose(service)["model"], glucose(service)["quality"]) == (old["model"], "good")
    service.push(1)
    assert glucose(service)["model"] == new["model"]


def test_answer_names_the_event_it_reflects_and_has_the_variables(service):
    service.push(0, {"pH": 7.0, "temperature": 36.5}, "tags-1")
    latest = service.get("/reactors/R1/latest")
    assert latest["event_id"] == service.items("/events")[-1]["id"]
    raman, tags = latest["instruments"]
    assert (raman["quality"], raman["measured_at"]) == ("bad", None)
    assert (tags["quality"], tags["variables"]["temperature"]["value"]) == ("good", 36.5)

"""The plant file reloads while the service runs."""

from brothwatch.engine import polling
from brothwatch.engine.writer import stated_reason
from tests.service.harness import PLANT, Process, eventually

NEW = '[[reactors.instruments]]\nid = "new-2"\ndriver = "push"\nvariables = ["x"]\n'


def reload(service, text):
    service.plant_file.write_text(text)
    return service.call("POST", "/plant/reload")


def test_probe_moves_to_another_reactor_and_history_keeps_the_first(service, model):
    deployment = service.deploy(model)
    before = service.push(-1)
    moved = PLANT.replace("raman-1", "spare").replace("raman-2", "raman-1")
    assert reload(service, moved + NEW) == {
        "added": ["spare", "new-2"],
        "changed": ["raman-1"],
        "removed": ["raman-2"],
        "stranded_deployments": [deployment["id"]],
    }
    after = service.push(0)
    assert (after["reactor"], after["predictions"]) == ("R2", {})
    assert service.items("/reactors/R1/results") == [before]
    assert service.get("/reactors/R1/latest")["predictions"]["glucose"]["quality"] == "bad"
    assert service.push(0, {"x": 1}, "new-2")["variables"]["x"]["value"] == 1
    change = next(
        c for c in reversed(service.items("/audit")) if c["subject"] == "instruments/raman-1"
    )
    assert (change["who"], change["old"]["reactor"], change["new"]["reactor"]) == (
        "admin",
        "R1",
        "R2",
    )


def test_file_with_a_mistake_changes_nothing(api):
    api.plant_file.write_text(PLANT + NEW + "colour = 1")
    assert "colour" in api.refused(422, "POST", "/plant/reload")
    api.plant_file.unlink()
    assert "cannot be read" in api.refused(422, "POST", "/plant/reload")
    assert len(api.items("/instruments")) == 4


def test_unchanged_driver_runs_on_and_a_removed_one_stops(sqlite_url, start):
    with Process("simulate", "cho", "--port", 0, "--interval", 0.05, "--wait") as probe:
        plant = PLANT + probe.wait_for(r"(?s)\[\[reactors.instruments.*\n\n")
        service = start(sqlite_url, PLANT)

        def count():
            return len(service.items("/instruments/simulated-1/results"))

        reload(service, plant)
        eventually(count)
        _, task = service.engine.pollers._tasks["simulated-1"]
        assert reload(service, plant + NEW)["changed"] == []
        eventually(lambda seen=count(): count() > seen + 5)  # noqa: B008
        assert not task.done()
        assert service.items("/instruments/simulated-1/gaps") == []
        assert set(reload(service, PLANT)["removed"]) == {"new-2", "simulated-1"}
        assert task.cancelled()


def test_changed_rules_are_on_record_under_whoever_reloads(api):
    def entries():
        found = [*api.items("/audit", subject="plant"), *api.items("/audit", subject="retention")]
        return [(each["who"], each["reason"], *each["new"].values()) for each in found]

    api.plant_file.write_text(
        f'[service]\nrequire_approval = true\n[retention]\nevents = "30d"\n{PLANT}'
    )
    api.call("POST", "/plant/reload", params={"reason": "CC-12"})
    api.restart()
    approval, retention = entries()
    assert approval == ("admin", "CC-12", True)
    assert (*retention[:2], retention[2][0]["what"]) == ("admin", "CC-12", "events")
    api.plant_file.write_text(PLANT)
    api.restart()
    assert entries() == [approval, ("service", None, False), retention, ("service", None, [])]


def test_driver_does_not_take_on_the_reason_of_the_reload_that_started_it(api, monkeypatch):
    reasons = []

    async def keep_running(*_, **__):
        reasons.append(stated_reason.get())

    monkeypatch.setattr(polling, "keep_running", keep_running)
    api.plant_file.write_text(PLANT.replace('"push"', '"folder"\npath = "."', 1))
    api.call("POST", "/plant/reload", params={"reason": "CC-12"})
    eventually(lambda: reasons)
    assert reasons == [None]

"""Retention deletes nothing unless asked, and afterwards nothing pretends to be there."""

import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner
from websockets.exceptions import ConnectionClosed

from brothwatch.api import bundle
from brothwatch.cli import app
from brothwatch.config import load_config
from brothwatch.engine.retention import keeper
from brothwatch.store import StoreUnavailableError, deleting
from brothwatch_models.errors import InputError
from tests.service.harness import PLANT, TOKEN, at, eventually, receive, spectrum
from tests.service.histories import Days, model_files, recomputed
from tests.service.lanes import settled
from tests.service.test_bundles import measured
from tests.service.test_calibrations_in_batches import difference_model  # noqa: F401
from tests.service.test_verifying import verify

HOUR, DAY = 3600, 86400


def run(service, name, day, end=True, **more):
    """Six spectra, an hour apart, each with process values."""
    service.set_clock(day * DAY + 6 * HOUR)
    service.run(service.engine.keeper.retain())
    service.post("/batches", id=name, reactor="R1", started_at=at(day * DAY), **more)
    for hour in range(6):
        service.push(day * DAY + hour * HOUR, spectrum(seed=hour))
        service.push(day * DAY + hour * HOUR + 1, {"pH": 7, "temperature": 34}, "tags-1")
    if end:
        service.post(f"/batches/{name}/end")


def history(service, model):
    """Results 1-12 are of `old`, whose second spectrum, 3, has a sample."""
    service.deploy(model)
    run(service, "old", 0)
    service.post("/batches/old/samples", time=at(HOUR + 60), values={"glucose": 3})
    run(service, "good", 1, good=True)
    run(service, "running", 2, end=False)
    return service


def wait_days(service, first, last):
    """The clock passes them as the service watches."""
    for day in range(first, last + 1):
        service.set_clock(day * DAY)
        service.run(service.engine.keeper.retain())


def prune(service, what, day, **more):
    shown = service.get("/retention/preview", what=what, before=at(day * DAY), **more)
    wish = {"what": what, "before": shown["before"], "reason": "too old", **more}
    assert (
        service.post("/retention/deletions", at_most=shown["count"], **wish)["count"]
        == shown["count"]
    )
    service.run(service.engine.keeper.retain())
    assert not service.get("/retention")["deleting"]
    return shown


def lost(service, what):
    results = service.items("/reactors/R1/results")
    return [each["id"] for each in results if what in each["measurement"].get("deleted", ())]


def command(service, *words):
    return CliRunner().invoke(app, [*words, "--url", service.url, "--token", TOKEN])


def test_spectra_go_and_their_results_stay(service, model, tmp_path):
    history(service, model).set_clock(30 * DAY)
    before = [each["predictions"] for each in service.items("/batches/old/results")]
    shown = prune(service, "spectra", 20)
    assert (shown["count"], shown["bytes"], shown["batches"]) == (5, 5 * 120 * 8, ["old"])
    assert {e["reason"]: e["count"] for e in shown["kept"]} == {
        "running": 6,
        "good": 6,
        "sampled": 1,
    }
    assert lost(service, "spectra") == [1, 5, 7, 9, 11]
    (entry,) = service.items("/audit", subject="deletions")
    assert (entry["who"], entry["reason"], entry["new"]["count"]) == ("admin", "too old", 5)
    assert service.get("/batches/old")["deleted"] == ["spectra"]

    service.restart()
    for path in ("/measurements/1", "/results/1/preprocessed", "/results/1/contributions"):
        assert "deleted by retention" in service.refused(410, "GET", path)
    assert service.get("/measurements/3")["values"] == spectrum(seed=1).tolist()
    assert service.push(0, spectrum(seed=0))["predictions"] == before[0]
    other = {"time": at(0), "values": spectrum(seed=9).tolist()}
    service.refused(409, "POST", "/instruments/raman-1/measurements", other)
    for change in ({"product": "mAb"}, {"voided": True}, {"started_at": at(-5)}):
        assert "retention" in service.refused(
            409, "PATCH", "/batches/old", change | {"reason": "x"}
        )
    service.refused(409, "POST", "/batches/old/rescore", {})
    route = "/batches/old/measurements?instrument=raman-1"
    service.refused(409, "POST", route, content=bundle.pack([measured(77)]))
    service.call("PATCH", "/batches/old", {"id": "older", "good": False, "reason": "a slip"})
    assert [each["predictions"] for each in service.items("/batches/older/results")] == before
    assert len(service.get("/deployments/1/residuals")["targets"]["glucose"]["samples"]) == 1
    exported = command(service, "export", str(tmp_path / "out"))
    assert "deleted by retention: 5 spectra of 'older'" in exported.stderr

    found = recomputed(service.database)
    assert (found["faults"], found["verified"]) == ([], 13)
    assert found["not_recomputed"] == {"spectra_deleted": 5}
    assert verify(service.database, "--all").exit_code == 3
    assert verify(service.database, "--batch", "good").exit_code == 0

    assert prune(service, "spectra", 20, include_good=True, include_sampled=True)["count"] == 7
    (left_out,) = service.get("/deployments/1/residuals")["targets"]["glucose"]["left_out"]
    assert "deleted by retention" in left_out["reason"]


def test_a_late_spectrum_has_nothing_to_look_back_on(api, difference_model, caplog):  # noqa: F811
    history(api, difference_model)
    wait_days(api, 3, 10)
    prune(api, "spectra", 1)
    late = api.push(4.5 * HOUR, spectrum(seed=9))["predictions"]["glucose"]
    assert (late["quality"], late["value"]) == ("bad", None)
    assert late["reasons"] == ["it looks back on the batch, from which retention has deleted"]
    assert "failed" not in caplog.text
    assert set(recomputed(api.database)["not_recomputed"]) <= {"spectra_deleted", "inputs_deleted"}


def test_results_go_and_their_spectra_stay(service, model):
    history(service, model).set_clock(30 * DAY)
    trend = "/batches/old/trends"
    assert len(service.get(trend, name="glucose")["series"][0]["value"]) == 6
    assert prune(service, "results", 20)["count"] == 10
    assert len(service.get(trend, name="glucose")["series"][0]["value"]) == 1
    first, tags = service.items("/batches/old/results")[:2]
    assert (first["predictions"], first["measurement"]["deleted"]) == ({}, ["results"])
    rows = service.http.get("/batches/old/results.csv").text.splitlines()
    assert [row.split(",")[-1] for row in rows[:4]] == [
        "deleted_by_retention",
        "results",
        "results",
        "",
    ]
    assert tags["variables"]["pH"]["value"] == 7
    assert service.push(0, spectrum(seed=0)) == first
    for path in ("/results/1/outputs", "/results/1?revision=1", "/results/1/contributions"):
        service.refused(410, "GET", path)
    assert service.get("/measurements/1")["values"] == spectrum(seed=0).tolist()
    service.refused(409, "POST", "/batches/old/rescore", {})
    found = recomputed(service.database)
    assert (found["faults"], found["not_recomputed"]) == ([], {"results_deleted": 10})


def test_live_values_and_open_alarms_keep_what_they_need(api, model):
    api.deploy(model)
    api.post("/limits", reactor="R1", name="glucose", high=1)
    run(api, "alarmed", 0)
    for hour in range(3):
        api.push(7 * HOUR + hour - HOUR)
    api.set_clock(30 * DAY)
    latest = api.get("/reactors/R1/latest")["predictions"]
    shown = prune(api, "results", 20)
    assert {each["reason"]: each["count"] for each in shown["kept"]} == {
        "open_alarm": 12,
        "in_use": 1,
    }
    assert lost(api, "results") == [13, 14]
    api.restart()
    assert api.get("/reactors/R1/latest")["predictions"] == latest
    assert api.push(30 * DAY)["id"] == 16
    covering = {"id": "late", "reactor": "R1", "started_at": at(6 * HOUR)}
    assert "between R1's batches" in api.refused(409, "POST", "/batches", covering)
    api.post("/batches", id="imported", reactor="R1", started_at=at(-DAY), ended_at=at(-HOUR))


def test_events_go_up_to_the_running_batch(service, model):
    history(service, model).set_clock(30 * DAY)
    events = service.items("/events")
    count = prune(service, "events", 20)["count"]
    pruned = events[count - 1]
    assert (pruned["data"]["id"], pruned["data"]["batch"]) == (24, "good")
    service.restart()
    assert service.items("/events")[: len(events) - count] == events[count:]
    with service.stream(f"after={pruned['id']}") as socket:
        assert receive(socket) == events[count]
    for after in (0, pruned["id"] - 1):
        service.refused(410, "GET", f"/events?after={after}")
        with service.stream(f"after={after}") as socket, pytest.raises(ConnectionClosed) as closed:
            receive(socket)
        assert closed.value.rcvd.code == 4410


def test_a_rule_waits_a_day_and_counts_only_time_that_passed(start, sqlite_url, model):
    api = history(start(sqlite_url), model)
    wait_days(api, 3, 9)
    assert api.items("/retention/deletions") == []
    api.plant_file.write_text(PLANT + '[retention]\nspectra = "2w"\n')
    api.post("/plant/reload")
    wait_days(api, 10, 11)
    (entry,) = api.items("/audit", subject="retention/rules")
    assert entry["new"]["rules"][0]["age"] == "2w"

    wait_days(api, 4000, 4001)  # a clock that is years ahead
    assert lost(api, "spectra") == []
    shown = api.get("/retention/preview", what="spectra", older_than="2w")
    assert (shown["count"], shown["uncounted_s"]) == (0, 3989 * DAY)
    wait_days(api, 12, 14)
    assert lost(api, "spectra") == []
    wait_days(api, 15, 17)
    assert lost(api, "spectra") == [1, 5, 7, 9, 11]
    assert [each["batch"] for each in api.items("/retention/deletions")] == ["old"]

    api.plant_file.write_text(PLANT + '[retention]\nresults = "7d"\n')
    api.post("/plant/reload")
    wait_days(api, 17, 17)
    assert (lost(api, "results"), api.get("/retention")["next_run"]) == ([], at(18 * DAY))


@pytest.mark.parametrize(
    "age", ['"0d"', '"-5d"', '"30"', "30", '"6m"', '"1.5y"', '"1d"', '""', "true"]
)
def test_a_mistyped_age_is_refused(age, tmp_path):
    (tmp_path / "plant.toml").write_text(f"[retention]\nspectra = {age}")
    with pytest.raises(InputError, match=r"retention.spectra.*the age"):
        load_config(tmp_path / "plant.toml")


def test_the_command_shows_first_and_deletes_no_more_than_it_showed(api, model):
    wait_days(history(api, model), 3, 9)
    words = ("prune", "spectra", "--older-than", "7d")
    assert "5 spectra can go" in command(api, *words).stdout
    assert "needs a --reason" in str(command(api, *words, "--delete").exception)
    assert "below the least" in str(command(api, *words[:3], "0d").exception)
    wish = {"what": "spectra", "before": at(2 * DAY), "at_most": 4, "reason": "old"}
    api.refused(409, "POST", "/retention/deletions", wish)
    api.refused(422, "POST", "/retention/deletions", wish | {"before": at(8 * DAY), "at_most": 9})
    assert lost(api, "spectra") == []
    assert "Deleted." in command(api, *words, "--delete", "--reason", "old").stdout
    assert lost(api, "spectra") == [1, 5, 7, 9, 11]


@pytest.mark.parametrize("stopped", [False, True])
def test_a_deletion_that_is_cut_off_goes_on_unless_stopped(api, model, monkeypatch, stopped):
    history(api, model).set_clock(30 * DAY)
    delete, pages = deleting.delete_spectra, []

    def cut_off(store, *rest):
        delete(store, *rest)
        pages.append(rest)
        if len(pages) > 1:
            raise StoreUnavailableError("cut off")

    with monkeypatch.context() as patch:
        patch.setitem(keeper._AT_ONCE, "spectra", 2)
        patch.setattr(deleting, "delete_spectra", cut_off)
        wish = {"what": "spectra", "before": at(9 * DAY), "include_good": True}
        api.post("/retention/deletions", **wish, at_most=11, reason="old")
        eventually(lambda: len(pages) > 1)
        assert lost(api, "spectra") == [1, 5]
        assert recomputed(api.database)["faults"] == []
        if stopped:
            api.post("/retention/stop")
        api.stop()
    api.start().run(api.engine.keeper.retain())
    assert len(lost(api, "spectra")) == (2 if stopped else 11)
    assert len(api.items("/retention/deletions")) == (1 if stopped else 2)


def test_the_space_is_used_again(api):
    def pages():
        with closing(sqlite3.connect(api.database.removeprefix("sqlite:///"))) as database:
            return database.execute("PRAGMA page_count").fetchone()[0]

    def push(day):
        api.set_clock(day * DAY)
        items = [{"time": at(day * DAY - n), "values": values, "dark": values} for n in range(300)]
        before = pages()
        api.call("POST", "/instruments/raman-1/measurements", items)
        return pages() - before

    values = spectrum().tolist()
    first = push(0)
    api.set_clock(30 * DAY)
    for what in ("spectra", "events"):
        prune(api, what, 20)
    assert push(30) < first / 4


def test_after_any_deletion_nothing_fails_and_nothing_is_faulty(api):
    days = Days(api, 11)
    days.live(120, restarts=False)
    settled(api)
    for batch in api.items("/batches", voided=False):
        api.post(f"/batches/{batch['id']}/end")
    api.set_clock(30 * DAY)
    api.post("/batches", id="next", reactor="R1")
    for alarm in api.items("/alarms", state=["unacknowledged", "returned"]):
        api.post(f"/alarms/{alarm['id']}/acknowledge")
    assert prune(api, "spectra", 20)["count"] > 5
    gone = lost(api, "spectra")[::4]
    rise = api.upload(model_files()["rise"][0])
    for what in (None, "results"):
        if what:
            prune(api, what, 20)
        for path in api.http.get(f"{api.url}/openapi.json").json()["paths"]:
            path = path.removeprefix("/api/v1")
            ids = {
                "results": gone,
                "measurements": gone,
                "batches": ["B1", "B2"],
                "deployments": range(1, 8),
            }
            ids |= {"reactors": ["R1"], "instruments": ["raman-1"], "models": [rise]}
            for each in ids.get(path.split("/")[1], ()):
                query = {"instrument": "raman-1", "model": rise, "target": "glucose", "batch": "B1"}
                answer = api.http.get(path.replace("{id}", str(each)), params=query)
                assert answer.status_code < 500, (path, answer.text)
    api.push(2000.5)
    settled(api)
    assert recomputed(api.database)["faults"] == []

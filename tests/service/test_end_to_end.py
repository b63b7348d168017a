"""The commands together, as processes."""

import csv
import io
import itertools
import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from tests.service.databases import costly_on
from tests.service.harness import PLANT, Process, at, eventually, receive, spectrum


@pytest.fixture
def plant_file(tmp_path):
    (tmp_path / "plant.toml").write_text(PLANT)
    return tmp_path / "plant.toml"


def test_real_fermentation_over_opc_ua_equals_predict(data, brothwatch, tmp_path):
    folder, model = data / "mir-ethanol-fermentation", tmp_path / "model.json"
    online = folder / "fermentation_spectra.csv"
    training = (folder / "train_spectra.csv", folder / "train_hplc.csv")
    brothwatch("calibrate", *training, "--target", "glucose", "--budget", 2, "-o", model)
    expected = list(csv.DictReader(io.StringIO(brothwatch("predict", model, online).stdout)))

    # The model is deployed before the driver runs, so that it sees the first spectrum.
    plant = tmp_path / "plant.toml"
    with Process("simulate", "file", online, "--port", 0, "--interval", 0.02, "--wait") as probe:
        entry = probe.wait_for(r"(?s)\[\[reactors.instruments.*\n\n")
        absent = entry.replace('channel = "', 'channel = "no ')
        plant.write_text(f'[[reactors]]\nid = "R1"\n{absent}')
        with Process("serve", "--port", 0, cwd=tmp_path) as service:
            service.ready().deploy(model.read_bytes(), "simulated-1")
        plant.write_text(f'[[reactors]]\nid = "R1"\n{entry}')
        with Process("serve", "--port", 0, cwd=tmp_path) as service:
            with service.ready().stream("after=0") as socket:
                results = [receive(socket, "result")["data"] for _ in expected]
            assert service.items("/instruments/simulated-1/gaps") == []

    assert [each["measurement"]["counter"] for each in results] == list(range(1, 1630))
    live = [each["predictions"]["glucose"] for each in results]
    for served, row in zip(live, expected, strict=True):
        assert served["quality"] == row["glucose_quality"]
        for key in ("value", "low", "high", "t2", "q"):
            cell = row["glucose" if key == "value" else f"glucose_{key}"]
            assert served[key] == (pytest.approx(float(cell), rel=1e-12) if cell else None)
    assert [(each["quality"], each["value"]) for each in live[-3:]] == [("bad", None)] * 3
    assert Counter(each["quality"] for each in live)["uncertain"] > len(live) / 2


def test_skipped_counter_over_opc_ua_is_a_gap(start, sqlite_url):
    arguments = ("--port", 0, "--interval", 0.05, "--step", 24, "--wait", "--skip", "4-5")
    with Process("simulate", "cho", *arguments) as probe:
        entry = probe.wait_for(r"(?s)\[\[reactors.instruments.*\n\n")
        service = start(sqlite_url, f'[[reactors]]\nid = "R1"\n{entry}')
        (gap,) = eventually(lambda: service.items("/instruments/simulated-1/gaps"))
        assert (gap["missed"], gap["reason"]) == (2, "the counter went from 3 to 6")
        assert service.get("/instruments/simulated-1")["health"] == "normal"
    eventually(lambda: service.get("/instruments/simulated-1")["health"] == "failure")
    assert service.get("/instruments/simulated-1")["quality"] != "good"


@costly_on("sqlite")
def test_kill_9_loses_nothing_that_was_answered(database, plant_file, model):
    command = ("serve", "--config", plant_file, "--database", database, "--port", 0)
    answered, unanswered, heard, numbers = [], [], [], itertools.count()

    def push_until_killed(service):
        for number in numbers:
            try:
                answered.append(service.push(number, spectrum(seed=number)))
            except httpx.TransportError:
                return unanswered.append(number)
        return None

    def listen(service, subscribed):
        with service.stream(f"after={heard[-1]['id'] if heard else 0}") as socket:
            subscribed.set()
            try:
                while True:
                    heard.append(receive(socket))
            except ConnectionClosed:
                return

    for life in range(1, 3):
        with Process(*command) as service, ThreadPoolExecutor(7) as pool:
            service.ready()
            if life == 1:
                service.deploy(model)
            subscribed = threading.Event()
            jobs = [pool.submit(listen, service, subscribed)]
            subscribed.wait(60)
            jobs += [pool.submit(push_until_killed, service) for _ in range(6)]
            try:
                eventually(lambda wanted=200 * life: len(answered) >= wanted)
            finally:
                service.process.send_signal(signal.SIGKILL)
        for job in jobs:
            job.result()

    with Process(*command) as service:
        service.ready()
        answered += [service.push(number, spectrum(seed=number)) for number in unanswered]
        stored = service.items("/reactors/R1/results")
        last = service.get("/service")["event_id"]
        every_event = service.items("/events")
        with service.stream(f"after={heard[-1]['id']}") as socket:
            while heard[-1]["id"] < last:
                heard.append(receive(socket))

    assert stored == sorted(answered, key=lambda each: each["time"])
    assert [each["time"] for each in stored] == [at(n) for n in range(len(stored))]
    assert heard == [event for event in every_event if event["id"] <= last]
    told = [event["data"] for event in heard if event["type"] == "result"]
    assert told == sorted(stored, key=lambda each: each["id"])


def test_first_start_shows_a_token_once_and_a_second_service_is_refused(plant_file, brothwatch):
    command, folder = ("serve", "--port", 0), plant_file.parent
    with Process(*command, cwd=folder, token="") as first:
        token = first.wait_for(r"bw_\S+")
        first.ready()
        second = brothwatch(*command, cwd=folder, check=False)
        assert second.returncode == 1
        assert "already using" in second.stderr
        first.process.terminate()
        assert first.process.wait() == 0
    assert token.encode() not in (folder / "brothwatch.db").read_bytes()
    with Process(*command, "--config", plant_file, token="") as again:
        again.ready().refused(401, "GET", "/reactors")
        again.http.headers["Authorization"] = f"Bearer {token}"
        assert [each["id"] for each in again.items("/reactors")] == ["R1", "R2"]
        assert "bw_" not in again.output


def test_demo_shows_two_reactors_and_a_batch_going_wrong_and_tidies_up(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "TMPDIR", str(tmp_path))
    with Process("demo", "--port", 0, "--interval", 0.05) as demo:
        with demo.ready().stream("after=0&reactor=R1") as socket:
            results = [receive(socket, "result")["data"] for _ in range(20)]
        assert all(each["batch"].startswith("simulated") for each in results)
        glucose = [each["predictions"]["glucose"] for each in results]
        assert sum(each["quality"] == "good" and 2 < each["value"] < 7 for each in glucose) >= 18
        assert demo.get("/reactors/R1/latest")["predictions"]["glucose"]["value"] is not None
        code = demo.wait_for(r"(?<=/#/sign-in\?code=)\S+")
        assert demo.post("/session", code=code)["role"] == "administrator"
        demo.wait_for(r"R2 simulated-yeast-\d+ +\d+ h +biomass +\d")
        assert 60 < int(demo.wait_for(r"\d+(?= h +ALARM deviation.*glucose is .* below)")) < 96
        assert demo.get("/reactors/R1/latest")["outcome"]["titer"]["value"] > 0
        assert len(demo.items("/batches/simulated-cho-100/notes")) >= 2
        assert len(demo.items("/batches/simulated-cho-100/samples")) >= 5
        eventually(lambda: len(demo.items("/batches", reactor="R1", good=True)) == 20)
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait() == 0
    assert list(tmp_path.iterdir()) == []


def test_a_stop_does_not_wait_for_ever_on_a_frozen_database(line, plant_file, capfd):
    hasty = "from brothwatch.cli import main, running; running._TIDYING_S = 2; main()"
    command = ("serve", "--config", plant_file, "--database", line.url, "--port", 0)
    with Process(*command, program=("-c", hasty)) as service:
        service.ready().push(0)
        line.fall_silent()
        with pytest.raises(httpx.TimeoutException):
            service.http.post("/batches", json={"id": "B1", "reactor": "R1"}, timeout=0.5)
        service.process.terminate()
        assert service.process.wait(20) == 1
    assert "Not stopped after 2 s" in capfd.readouterr().err

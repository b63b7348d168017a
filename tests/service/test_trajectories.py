"""Trajectories at work in the service."""

import csv
import json
import signal

import numpy as np
import pytest

from brothwatch_drivers.simulators import cho
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model, load_model
from brothwatch_models.recipe import DEFAULT_RECIPE
from brothwatch_models.trajectory import (
    BatchData,
    Monitor,
    fit_trajectory,
)
from tests.service.batches import (
    HOURS,
    START,
    begin,
    course,
    feed,
    process_alarms,
    trajectory_file,
)
from tests.service.databases import costly_on
from tests.service.harness import PLANT, Process, at, spectrum

UPSET = course(100, upset=range(5, 9))


def hour(number):
    return at(START + 3600 * number)


def offline(content, values, times=HOURS):
    monitor = load_model(content).monitor()
    return [monitor.step(row) for row in BatchData("new", times, values).rows()]


def without_model(output):
    return {key: each for key, each in output.items() if key != "model"}


def test_results_equal_the_offline_monitor_across_restarts(service):
    service.deploy(trajectory_file(), "tags-1")
    begin(service)
    results = []
    for hours in (range(6), range(6, 7), range(7, 16)):
        results += feed(service, UPSET, hours)
        service.restart()
    steps = offline(trajectory_file(), UPSET)
    assert [without_model(each["trajectory"]) for each in results] == [s.output for s in steps]
    assert service.items("/batches/B1/results") == results

    tunnel, deviation = process_alarms(service)
    assert (tunnel["kind"], tunnel["priority"], tunnel["time"]) == ("tunnel", "low", hour(5))
    assert (deviation["priority"], deviation["time"], deviation["batch"]) == ("high", hour(6), "B1")
    assert tunnel["state"] == deviation["state"] == "returned"
    assert deviation["contributions"] == steps[6].deviation.contributions()
    top = deviation["contributions"][0]
    assert (top["variable"], top["observed"]) == ("pH", UPSET[6, 0])
    assert top["expected"] == pytest.approx(7.2 - 0.04 * 6, abs=0.02)
    explained = service.get(f"/results/{deviation['result']}/trajectory/contributions")
    assert explained["contributions"] == deviation["contributions"]
    service.refused(422, "GET", "/results/1/trajectory/contributions?score=3")


def test_outside_a_batch_the_trajectory_is_bad_and_a_batchs_end_suppresses_its_alarms(service):
    service.deploy(trajectory_file(), "tags-1")
    (before,) = feed(service, UPSET, [0], START - 3600)
    assert (before["trajectory"]["quality"], before["trajectory"]["t2"]) == ("bad", None)
    begin(service)
    results = feed(service, UPSET, range(8))
    assert before["trajectory"].keys() == results[0]["trajectory"].keys()
    service.set_clock(86_400)
    assert [each["state"] for each in process_alarms(service)] == ["unacknowledged"] * 2
    service.post("/batches/B1/end", ended_at=hour(6.5))
    assert [each["state"] for each in process_alarms(service)] == ["suppressed"] * 2
    corrected = service.get(f"/results/{results[7]['id']}")
    assert (corrected["batch"], corrected["trajectory"]["quality"]) == (None, "bad")

    begin(service, "B2", START + 8 * 3600)
    feed(service, UPSET, range(8), START + 8 * 3600)
    alarms = [(each["batch"], each["state"]) for each in process_alarms(service)]
    assert alarms == [("B1", "normal")] * 2 + [("B2", "unacknowledged")] * 2


@pytest.mark.parametrize(("hours", "lasting"), [(8, [5, 6]), (14, [])])
def test_back_dated_batch_is_rebuilt_and_raises_only_what_holds_now(service, hours, lasting):
    service.deploy(trajectory_file(), "tags-1")
    first_served = feed(service, UPSET, range(hours))
    begin(service)
    assert [each["time"] for each in process_alarms(service)] == [hour(n) for n in lasting]
    service.restart()
    feed(service, UPSET, range(hours, 16))
    rebuilt = [without_model(each["trajectory"]) for each in service.items("/batches/B1/results")]
    assert rebuilt == [step.output for step in offline(trajectory_file(), UPSET)]
    assert service.get("/results/1", revision=1) == first_served[0]
    assert [each["state"] for each in process_alarms(service)] == ["returned"] * len(lasting)


def test_backlog_of_an_ended_batch_sounds_no_alarm(api):
    api.deploy(trajectory_file(), "tags-1")
    begin(api, ended_at=hour(8))
    feed(api, UPSET, range(8))
    assert [each["state"] for each in process_alarms(api)] == ["suppressed"] * 2


def test_late_measurement_is_judged_but_moves_nothing(service):
    service.deploy(trajectory_file(), "tags-1")
    begin(service)
    kept = [n for n in range(16) if n not in (5, 6, 7, 8)]
    results = feed(service, UPSET, kept[:8])
    late = feed(service, UPSET, [5, 6, 7, 8])
    results += feed(service, UPSET, kept[8:])
    assert late[0]["trajectory"]["scores"] == offline(trajectory_file(), UPSET)[5].output["scores"]
    expected = [step.output for step in offline(trajectory_file(), UPSET[kept], HOURS[kept])]
    assert [without_model(each["trajectory"]) for each in results] == expected
    assert process_alarms(service) == []


def test_shadow_raises_nothing_and_settings_change_the_tunnel(api):
    api.deploy(trajectory_file(), "tags-1", mode="shadow")
    begin(api)
    assert feed(api, course(1, range(16)), range(4))[-1]["trajectory"] is None
    assert process_alarms(api) == []
    api.deploy(trajectory_file(), "tags-1", k=5, tunnel_delay_s=7200)
    score = feed(api, UPSET, range(4, 9))[0]["trajectory"]["scores"][0]
    usual = offline(trajectory_file(), UPSET)[4].output["scores"][0]
    assert score["high"] - score["mean"] == pytest.approx((usual["high"] - usual["mean"]) * 5 / 3)
    assert {a["kind"]: a["time"] for a in process_alarms(api)} == {
        "tunnel": hour(7),
        "deviation": hour(6),
    }


def test_alarm_holds_while_its_input_is_bad_or_uncertain(api):
    api.deploy(trajectory_file(), "tags-1")
    begin(api)
    feed(api, UPSET, range(7))
    for number in range(7, 13):
        quality = {"pH": "bad" if number < 10 else "uncertain"}
        result = api.push(START + 3600 * number, course(1)[number], "tags-1", quality=quality)
        assert result["trajectory"]["quality"] != "good"
    assert [each["active"] for each in process_alarms(api)] == [True, True]
    feed(api, course(1), range(13, 16))
    assert [each["active"] for each in process_alarms(api)] == [False, False]


def test_deployment_is_checked_against_the_reactor(api):
    def refusal(content, **wish):
        return api.refused(422, "POST", "/deployments", {"model": api.upload(content), **wish})

    assert "'glucose'" in refusal(trajectory_file(("glucose", "pH")), reactor="R1")
    assert "'pH'" in refusal(trajectory_file(), instrument="raman-1")
    assert '"reactor"' in refusal(trajectory_file())
    assert "names means nothing" in refusal(trajectory_file(), reactor="R1", names={"a": "b"})
    assert "interval_s" in refusal(trajectory_file(time_unit="sample"), reactor="R1")
    api.deploy(trajectory_file(time_unit="sample"), "tags-1", interval_s=3600)
    api.refused(
        409, "POST", "/deployments", {"model": api.upload(trajectory_file()), "reactor": "R1"}
    )
    begin(api)
    assert feed(api, UPSET, [3])[0]["trajectory"]["time"] == 3


def test_live_trajectory_ages_and_takes_limits(api):
    api.deploy(trajectory_file(), "tags-1")
    assert api.get("/reactors/R1/latest")["trajectory"]["reasons"][-1] == "no batch holds this time"
    api.post("/limits", reactor="R1", name="deviation", high=0)
    begin(api, start=-7200)
    newest = feed(api, UPSET, range(3), -7200)[-1]["trajectory"]
    live = api.get("/reactors/R1/latest")["trajectory"]
    assert live == newest | {"instrument": "tags-1", "measured_at": at(0), "age_s": 0}
    assert api.get("/alarms/1")["name"] == "deviation"
    api.set_clock(6000)
    live = api.get("/reactors/R1/latest")["trajectory"]
    assert (live["quality"], live["t2"], live["scores"][0]["value"]) == ("bad", None, None)


def test_failing_trajectory_costs_no_measurement_and_is_an_alarm(api, monkeypatch):
    api.deploy(trajectory_file(), "tags-1")
    begin(api)
    monkeypatch.setattr(Monitor, "step", lambda *_: 1 / 0)
    result = feed(api, UPSET, range(3))[-1]
    assert (result["trajectory"]["quality"], result["variables"]["pH"]["quality"]) == (
        "bad",
        "good",
    )
    assert (
        "ZeroDivisionError" in api.get("/alarms", kind="model_out_of_range")["items"][0]["message"]
    )


@pytest.mark.parametrize("lag", [0, 600])
def test_predictions_and_process_values_together(service, model, lag):
    """Glucose stands in for temperature. With a lag, each spectrum arrives after a newer pH."""
    rows = [course(seed) - (0, 32) for seed in range(20)]
    batches = [BatchData(str(seed), HOURS, each) for seed, each in enumerate(rows)]
    content = dump_model(fit_trajectory(Axis.variables(["pH", "glucose"]), batches, components=2))
    service.deploy(model)
    service.post("/deployments", model=service.upload(content), reactor="R1")
    begin(service)
    table, outputs = course(100) - (0, 32), []
    table[6:9, 1] -= 2
    for number, (acidity, glucose) in enumerate(table[:9]):
        service.push(START + 3600 * number + lag, {"pH": acidity}, "tags-1")
        result = service.push(START + 3600 * number, spectrum(glucose))
        table[number, 1] = result["predictions"]["glucose"]["value"]
        outputs.append(result["trajectory"])
    assert [each["inputs"]["value"][1] for each in outputs] == table[:9, 1].tolist()
    (deviation,) = [each for each in process_alarms(service) if each["kind"] == "deviation"]
    assert deviation["contributions"][0]["variable"] == "glucose"
    if not lag:
        assert [without_model(each) for each in outputs] == [
            s.output for s in offline(content, table)[:9]
        ]
        assert deviation["time"] == hour(7)
    else:
        assert deviation["time"] == at(START + 3600 * 8 + lag)
    tunnels = [each for each in process_alarms(service) if each["kind"] == "tunnel"]
    assert hour(6) in [each["time"] for each in tunnels]


@pytest.fixture(scope="module")
def raman_models():
    runs = [cho.simulate_batch(seed, interval_h=6) for seed in range(20)]
    spectra = np.vstack([run.spectra[run.sample_rows] for run in runs])
    names = ("glucose", "lactate")
    references = {name: np.concatenate([run.samples[name] for run in runs]) for name in names}
    groups = [str(seed) for seed, run in enumerate(runs) for _ in run.sample_rows]
    whole = [BatchData(str(seed), run.hours, run.spectra) for seed, run in enumerate(runs)]
    named = [
        BatchData(str(seed), run.hours, np.column_stack([run.truth[n] for n in names]))
        for seed, run in enumerate(runs)
    ]
    return {
        "calibration": dump_model(
            calibrate(cho.AXIS, spectra, references, groups=groups, recipe=DEFAULT_RECIPE)
        ),
        "spectra": dump_model(fit_trajectory(cho.AXIS, whole)),
        "predictions": dump_model(fit_trajectory(Axis.variables(names), named)),
    }


@pytest.mark.parametrize("inputs", ["spectra", "predictions"])
@pytest.mark.parametrize("fault", ["probe_failure", "contamination"])
def test_failed_probe_and_failed_process_are_different_alarms(
    start, sqlite_url, raman_models, inputs, fault
):
    service = start(
        sqlite_url, PLANT.replace("start = 400, stop = 519", "start = 100, stop = 3425")
    )
    if inputs == "predictions":
        service.deploy(raman_models["calibration"])
    service.deploy(raman_models[inputs], k=6)
    began = -300 * 3600
    begin(service, start=began)
    run = cho.simulate_batch(100, interval_h=6, fault=cho.Fault(fault, 60))
    for time, values in zip(run.hours[:20], run.spectra, strict=False):
        service.push(began + 3600 * time, values)
    alarms = service.items("/alarms")
    assert all(each["time"] >= at(began + 60 * 3600) for each in alarms)
    kinds = {each["kind"] for each in alarms}
    if fault == "probe_failure":
        assert [each["kind"] for each in alarms] == ["instrument_fault"]
    else:
        assert "deviation" in kinds
        assert "instrument_fault" not in kinds


@costly_on("postgres")
def test_blog_batch_alarms_as_the_check_does_with_a_kill_9(data, database, brothwatch, tmp_path):
    table, model = data / "batch-blog-antibody" / "long.csv", tmp_path / "model.json"
    names = ["acetate_mM", "glucose_g_L", "mg_mM", "nh3_mM", "phosphate_mM"]
    training = table.with_name("synthesized_data_train.xlsx")
    columns = ("--batch-column", "batch_id", "--time-column", "batch_time_h")
    brothwatch(
        "trajectory",
        "fit",
        training,
        *columns,
        "--variables",
        ",".join(names),
        "--components",
        2,
        "-o",
        model,
    )
    checked = json.loads(brothwatch("trajectory", "check", model, table, "--json").stdout)[
        "batches"
    ]
    with table.open() as file:
        rows = list(csv.DictReader(file))
    (tmp_path / "plant.toml").write_text(
        PLANT.replace('["pH", "temperature"]', json.dumps(names)).replace("units", "#")
    )
    starts = {each["batch"]: 30 * 3600 * number for number, each in enumerate(checked)}
    kills = [n for n, row in enumerate(rows) if (row["batch"], row["time"]) == ("S1_syn_020", "5")]

    command = ("serve", "--database", database, "--port", 0)
    for part in (rows[: kills[0]], rows[kills[0] :]):
        with Process(*command, cwd=tmp_path) as service:
            if not service.ready().items("/deployments"):
                service.deploy(model.read_bytes(), "tags-1")
            for row in part:
                began, time = starts[row["batch"]], float(row["time"])
                if not time:
                    if running := service.get("/reactors/R1")["batch"]:
                        service.post(f"/batches/{running}/end", ended_at=at(began))
                    begin(service, row["batch"], began)
                service.push(
                    began + 3600 * time, {name: float(row[name]) for name in names}, "tags-1"
                )
            alarms = process_alarms(service)
            service.process.send_signal(signal.SIGKILL)

    first = {(each["batch"], each["kind"]): each for each in reversed(alarms)}
    expected = {(e["batch"], k): e[k] for e in checked for k in ("tunnel", "deviation") if e[k]}
    assert (
        first.keys() == expected.keys() >= {("S1_syn_020", "tunnel"), ("S1_syn_020", "deviation")}
    )
    for (batch, kind), alarm in expected.items():
        assert first[batch, kind]["time"] == at(starts[batch] + 3600 * alarm["time"])
        assert first[batch, kind]["contributions"] == alarm["contributions"]
    assert expected["S1_syn_020", "tunnel"]["time"] == 4

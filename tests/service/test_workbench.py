"""From stored samples to a new live model, and back."""

import io
import os
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

from brothwatch_models.calibration import calibrate
from brothwatch_models.model_file import dump_model, load_model
from brothwatch_models.recipe import parse_recipe
from tests.service.harness import AXIS, at, eventually, model_file, spectrum
from tests.service.sampled import (
    HOUR,
    HOURS,
    RECIPE,
    TWO_PROBES,
    drift_alarms,
    job,
    run_batch,
    sample,
    start_of,
    truth,
)
from tests.service.test_accounts import bearer, token_for

HERE = {"instrument": "raman-1"}


def shifted(offset, targets=("glucose", "lactate"), unit="g/L"):
    """A calibration that reads glucose so much too high, fitted elsewhere on batch B1's rows."""
    own = np.vstack([truth(1), truth(50)])
    spectra = [spectrum(*row, 99 + n) for n, row in enumerate(own)]
    columns = {"glucose": own[:, 0] + offset, "lactate": own[:, 1]}
    recipe = parse_recipe(RECIPE + "".join(f'[targets.{t}]\nunit = "{unit}"\n' for t in targets))
    return dump_model(calibrate(AXIS, spectra, {t: columns[t] for t in targets}, recipe=recipe))


def test_a_calibration_job_equals_a_fit_on_the_same_rows_and_is_compared_fairly(service, model):
    service.deploy(model)
    for number in (1, 2, 3, 4):
        run_batch(service, number, offset=0.4)
    lost = service.post("/batches/B2/samples", time=at(start_of(2) + 1800), values={"glucose": 4})
    wish = {"targets": ["glucose"], "recipe": RECIPE, "batches": ["B1", "B2"], "test": ["B3"]}
    done = job(service, "calibration", **wish)
    assert done["details"]["paired"] == {"glucose": 3 * HOURS}
    assert [each["sample"] for each in done["details"]["unpaired"]] == [lost["id"]]

    own = np.vstack([truth(1), truth(2)])
    spectra = [spectrum(g + 0.4, v, 99 * (1 + n // 12) + n % 12) for n, (g, v) in enumerate(own)]
    groups = ["B1"] * HOURS + ["B2"] * HOURS
    direct = calibrate(
        AXIS, spectra, {"glucose": own[:, 0]}, recipe=parse_recipe(RECIPE), groups=groups
    )
    stored = service.get(f"/models/{done['model']}")["targets"]["glucose"]
    assert stored["rmsecv"] == pytest.approx(direct.targets["glucose"].validation.rmsecv)
    assert (stored["unit"], stored["test_rows"]) == ("g/L", HOURS)

    sample(service, 4, 0)
    compared = service.get(f"/models/{done['model']}/comparison", **HERE)["targets"]["glucose"]
    assert [each["candidate"]["seen"] for each in compared["samples"]] == ["sample"] * 24 + [
        None
    ] * 24
    fair = compared["figures"]["new_batches"]
    assert (compared["verdict"], fair["samples"], fair["nearer"]) == ("better", 24, 24)
    assert fair["live"]["bias"] == pytest.approx(0.4, abs=0.01)
    own_only = service.get(f"/models/{done['model']}/comparison", batch=["B1", "B2"], **HERE)
    assert own_only["targets"]["glucose"]["verdict"] == "too_few"


def test_a_bound_with_no_limit_is_left_out_wherever_samples_are_used(service, model):
    live = service.deploy(model)
    run_batch(service, 1, samples=range(1, HOURS))
    sample(service, 1, 0, glucose="<LOD")
    found = service.get(f"/deployments/{live['id']}/residuals")["targets"]["glucose"]
    assert [each["reason"] for each in found["left_out"]] == ["glucose is only known to be < limit"]
    assert drift_alarms(service) == []


def test_a_model_from_files_is_recognised_by_its_rows(api, model):
    api.deploy(model)
    run_batch(api, 1)
    run_batch(api, 2)
    compared = api.get(f"/models/{api.upload(shifted(0))}/comparison", **HERE)["targets"]
    seen = [each["candidate"]["seen"] for each in compared["glucose"]["samples"]]
    assert seen == ["sample"] * HOURS + [None] * HOURS
    worse = api.get(f"/models/{api.upload(shifted(0.5))}/comparison", **HERE)["targets"]
    assert worse["glucose"]["verdict"] == "worse"


def test_measurements_go_on_during_a_job_that_can_be_cancelled(api, model):
    api.deploy(model)
    for number in (1, 2):
        run_batch(api, number)
    started = api.post("/jobs/calibration", targets=["glucose"])
    (worker,) = eventually(
        lambda: [p for p in psutil.Process().children() if "engine.worker" in str(p.cmdline())]
    )
    # Held still, it stands for a search of any length.
    worker.suspend()
    assert [api.push(n)["predictions"]["glucose"]["quality"] for n in range(20)] == ["good"] * 20
    assert sys.platform == "win32" or worker.nice() > os.nice(0) or os.nice(0) == 19
    assert api.get(f"/jobs/{started['id']}")["state"] == "running"
    assert api.post(f"/jobs/{started['id']}/cancel")["state"] == "cancelled"
    assert not worker.is_running()
    assert len(api.items("/models")) == 1
    wish = {"targets": ["Glucose"], "batches": ["B1"]}
    assert "have glucose, lactate" in api.refused(422, "POST", "/jobs/calibration?wait=true", wish)


def test_promotion_shows_its_step_rebuilds_what_reads_it_and_rolls_back_whole(api, model):
    old = api.deploy(model, names={"lactate": "lac"})
    for number in range(1, 7):
        run_batch(api, number, samples=(), good=True, outcome={"titer": float(truth(number).sum())})
    trajectory = job(api, "trajectory", variables=["glucose", "lac"], components=1)["model"]
    outcome = job(api, "outcome", trajectory=trajectory, targets=["titer"])["model"]
    following = api.post("/deployments", model=trajectory, reactor="R1", k=4)
    api.post("/limits", reactor="R1", name="glucose", high=3.2, low=1)
    api.post("/batches", id="now", reactor="R1", started_at=at(-HOUR))
    api.push(0, spectrum(3))
    history = api.items("/batches/B3/results")
    candidate = api.deploy(shifted(0.5, ["glucose"]), mode="shadow")["model"]

    preview = api.get(f"/models/{candidate}/promotion", **HERE)
    step = preview["steps"]["glucose"]
    assert (step["step"], step["typical_step"]) == pytest.approx((0.5, 0.5), abs=0.02)
    assert [(each["side"], each["effect"]) for each in step["crosses"]] == [("high", "raises")]
    assert (preview["kept"], preview["refusal"]) == ({"lac": old["model"]}, None)
    assert {d["model"]: (d["deployments"], d["built_on"]) for d in preview["dependents"]} == {
        trajectory: ([following["id"]], [old["model"]]),
        outcome: ([], [old["model"]]),
    }

    rebuilt = {
        m: job(api, "rebuild", model=m, calibration=candidate)["model"]
        for m in (trajectory, outcome)
    }
    was, now = (
        api.get(f"/models/{m}/tunnels")["inputs"] for m in (trajectory, rebuilt[trajectory])
    )
    assert np.subtract(now["glucose"]["mean"], was["glucose"]["mean"]) == pytest.approx(
        0.5, abs=0.02
    )
    assert now["lac"] == was["lac"]
    inner = load_model(api.http.get(f"/models/{rebuilt[outcome]}/file").content).trajectory
    assert inner.tunnels()["inputs"] == now
    assert api.items("/batches/B3/results") == history
    dependents = api.get(f"/models/{candidate}/promotion", **HERE)["dependents"]
    assert {each["model"]: each["rebuilt"] for each in dependents} == rebuilt

    def working():
        return sorted(
            (d["model"], *d["names"].values())
            for d in api.items("/deployments")
            if not d["ended_at"]
        )

    route = f"/models/{candidate}/promote"
    assert "its kind" in api.refused(422, "POST", route, HERE | {"rebuilt": {trajectory: outcome}})
    promoted = api.post(route, rebuilt={trajectory: rebuilt[trajectory]}, **HERE)
    assert working() == sorted(
        [(candidate, "glucose"), (old["model"], "lac"), (rebuilt[trajectory], "trajectory")]
    )
    result = api.push(1, spectrum(3))
    assert result["predictions"]["glucose"]["value"] == pytest.approx(3.5, abs=0.02)
    assert result["predictions"]["lac"]["model"] == old["model"]
    assert result["trajectory"]["model"] == rebuilt[trajectory]
    assert "live on raman-1 already" in api.refused(409, "POST", route, HERE)

    api.restart()
    api.post(f"/deployments/{promoted['id']}/roll-back")
    assert working() == sorted([(old["model"], "glucose", "lac"), (trajectory, "trajectory")])


def test_another_unit_is_refused_and_products_keep_their_own(api, model):
    general = api.deploy(model)
    other = api.upload(shifted(0, unit="mg/L"))
    assert "same unit" in api.get(f"/models/{other}/promotion", **HERE)["refusal"]
    assert "same unit" in api.refused(409, "POST", f"/models/{other}/promote", HERE)
    api.post(f"/models/{api.upload(shifted(0))}/promote", product="mAb", **HERE)
    assert api.get(f"/deployments/{general['id']}")["ended_at"] is None
    (*_, warning) = api.get(f"/models/{api.upload(shifted(1))}/promotion", **HERE)["warnings"]
    assert warning == "for mAb, deployment 2 goes on serving glucose, lactate"


def test_a_correction_uses_the_samples_since_the_change(api, model):
    parent = api.deploy(model)["model"]
    run_batch(api, 1)
    _, samples = run_batch(api, 2, offset=-0.3)
    wish = {"model": parent, "since": at(start_of(2)), "exclude": [samples[0]["id"]], "fit": "bias"}
    child = job(api, "correction", **wish)["model"]
    origin = api.get(f"/models/{child}")["origin"]
    assert (origin["parent"], origin["figures"]["glucose"]["rows"]) == (parent, HOURS - 1)
    assert origin["figures"]["glucose"]["bias"] == pytest.approx(0.3, abs=0.01)
    assert not api.get(f"/models/{child}/promotion", **HERE)["rebuild_advised"]
    compared = api.get(f"/models/{child}/comparison", batch="B2", **HERE)["targets"]["glucose"]
    assert [each["candidate"]["seen"] for each in compared["samples"][:2]] == ["batch", "sample"]
    run_batch(api, 3, offset=-0.3, samples=range(6))
    compared = api.get(f"/models/{child}/comparison", **HERE)["targets"]["glucose"]
    assert (compared["verdict"], len(compared["left_out"])) == ("better", HOURS + 1)
    report = api.http.get(f"/models/{child}/report")
    assert "RMSECV" in report.text
    assert report.headers["content-security-policy"] == "sandbox allow-scripts"
    assert "since" in api.refused(422, "POST", "/jobs/correction", {"model": parent})


def test_a_transfer_between_stored_probes_takes_over_with_its_trajectory(start, sqlite_url, model):
    api = start(sqlite_url, TWO_PROBES)
    parent = api.deploy(model)["model"]

    def on_spare(seconds, own, seed):
        values = 2 * np.interp(np.arange(399, 522, 2) - 1.5, AXIS.points, spectrum(*own, seed)) + 1
        return api.push(seconds, values, "spare-1")

    for number in range(1, 6):
        run_batch(api, number, samples=(), good=True)
    for hour, own in enumerate(truth(5)):
        on_spare(start_of(5) + hour * HOUR + 30, own, hour)
    trajectory = job(api, "trajectory", components=1)["model"]
    api.post("/deployments", model=trajectory, reactor="R1")
    done = job(api, "transfer", model=parent, old="raman-1", new="spare-1")
    assert done["details"]["paired"] == {"spectra": HOURS}

    assert "RMSECV" in api.http.get(f"/models/{done['model']}/report").text
    api.post(f"/models/{done['model']}/promote", instrument="spare-1")
    api.post("/batches", id="now", reactor="R1", started_at=at(0))
    result = on_spare(0, (4.8, 0.2), 500)
    assert result["predictions"]["glucose"]["value"] == pytest.approx(4.8, abs=0.05)
    assert result["trajectory"]["quality"] != "bad"
    assert api.get(f"/results/{result['id']}/contributions", target="glucose")["q"]
    api.set_clock(1)
    assert api.items("/alarms", kind="unwatched") == []


def test_rescoring_with_a_chosen_model_changes_nothing(api, model):
    api.deploy(model)
    results, _ = run_batch(api, 2, samples=range(3))
    other = api.upload(shifted(0.5))
    api.deploy(model_file(seed=3), replaces=1)
    api.post("/batches/B2/rescore", models="current")
    before = api.items("/batches/B2/results"), api.get("/service")["event_id"]
    found = api.get("/batches/B2/rescored", model=other)["targets"]["glucose"]
    assert found["served"] == [each["predictions"]["glucose"]["value"] for each in results]
    assert found["value"] == pytest.approx(truth(2)[:, 0] + 0.5, abs=0.03)
    assert found["figures"]["bias"] == pytest.approx(0.5, abs=0.02)
    text = api.http.get("/batches/B2/rescored", params={"model": other, "format": "csv"}).text
    assert pd.read_csv(io.StringIO(text)).glucose.tolist() == pytest.approx(found["value"])
    assert api.items("/batches/B2/results") == before[0]
    assert api.get("/service")["event_id"] == before[1]
    wrong = {"model": other, "instrument": "tags-1"}
    assert "no measurements" in api.refused(422, "GET", "/batches/B2/rescored", params=wrong)


def test_a_model_that_looks_back_is_fitted_checked_and_rescored_as_it_is_served(api):
    for number in (1, 2, 3):
        run_batch(api, number, samples=range(0, HOURS, 2))
    recipe = 'steps = [{kind = "running_mean", window = 2}]\n' + RECIPE
    fitted = job(api, "calibration", targets=["glucose"], recipe=recipe)["model"]
    assert not any(
        "every spectrum" in n for n in api.get(f"/models/{fitted}")["targets"]["glucose"]["notes"]
    )
    deployment = api.post("/deployments", model=fitted, **HERE)
    results, _ = run_batch(api, 4, samples=(5, 9))
    served = [each["predictions"]["glucose"]["value"] for each in results]
    assert api.get("/batches/B4/rescored", model=fitted)["targets"]["glucose"]["value"] == served
    residuals = api.get(f"/deployments/{deployment['id']}/residuals")["targets"]["glucose"]
    assert [each["value"] for each in residuals["samples"]] == [served[5], served[9]]


def test_two_probes_share_a_calibration_but_not_a_correction(start, sqlite_url):
    api = start(
        sqlite_url, TWO_PROBES.replace("start = 399, stop = 521", "start = 405, stop = 521")
    )
    run_batch(api, 1)
    api.post("/batches", id="B2", reactor="R1", started_at=at(start_of(2)))
    for hour, own in enumerate(truth(2)):
        values = np.interp(np.arange(405, 522, 2), AXIS.points, spectrum(*own, hour))
        api.push(start_of(2) + hour * HOUR, values, "spare-1")
        sample(api, 2, hour)
    assert [each["names"]["glucose"] for each in api.items("/sample-counts")] == [HOURS, HOURS]
    fitted = api.get(
        f"/models/{job(api, 'calibration', targets=['glucose'], recipe=RECIPE)['model']}"
    )
    assert fitted["axis"] == "58 points from 405 to 519 cm-1"
    assert fitted["targets"]["glucose"]["rmsecv"] < 0.05
    wish = {"model": fitted["id"], "batches": ["B1", "B2"]}
    assert "its own slope" in api.refused(422, "POST", "/jobs/correction?wait=true", wish)


def test_promotion_puts_no_rebuilt_model_live_without_approval(api, model):
    api.deploy(model)
    for number in range(1, 7):
        run_batch(api, number, samples=(), good=True)
    trajectory = job(api, "trajectory", variables=["glucose"], components=1)["model"]
    api.post("/deployments", model=trajectory, reactor="R1")
    candidate = api.upload(shifted(0.5, ["glucose"]))
    rebuilt = job(api, "rebuild", model=trajectory, calibration=candidate)["model"]
    api.plant_file.write_text("[service]\nrequire_approval = true\n" + api.plant_file.read_text())
    api.restart()
    second, before = bearer(token_for(api, "scientist")), api.items("/deployments")
    promotion = ("POST", f"/models/{candidate}/promote", HERE | {"rebuilt": {trajectory: rebuilt}})
    for unapproved in (candidate, rebuilt):
        assert f"{unapproved} has not been approved" in api.refused(409, *promotion)
        assert api.items("/deployments") == before
        api.call("POST", f"/models/{unapproved}/approve", {"reason": "Checked."}, headers=second)
    api.call(*promotion)
    assert rebuilt in [each["model"] for each in api.items("/deployments") if not each["ended_at"]]

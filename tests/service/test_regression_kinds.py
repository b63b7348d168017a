"""Every kind of regression in the running service."""

import numpy as np
import pytest

from brothwatch_models.model_file import dump_model, load_model
from brothwatch_models.recipe import KINDS
from tests.regression.cultures import (
    AXIS,
    HOURS,
    RATE,
    culture,
    model_of,
    recipe_of,
    scored,
    values,
)
from tests.service.databases import costly_on
from tests.service.harness import at
from tests.service.sampled import HOUR, job, start_of

PLANT = f"""
[[reactors]]
id = "R1"
[[reactors.instruments]]
id = "eem-1"
driver = "push"
axis = {{ pairs = {AXIS.points.tolist()} }}
"""
FIGURES = ("value", "low", "high", "t2", "q")


def push(service, number, spectra, rows=slice(None)):
    items = [
        {"time": at(start_of(number) + hours * HOUR), "values": row.tolist()}
        for hours, row in zip(HOURS[rows], spectra[rows], strict=True)
    ]
    return service.call("POST", "/instruments/eem-1/measurements", items)


def begin(service, number, **more):
    service.post("/batches", id=f"B{number}", reactor="R1", started_at=at(start_of(number)), **more)


def test_values_are_the_same_live_offline_after_saving_and_across_a_restart(start, database):
    service, contents = start(database, PLANT), {k: dump_model(model_of(k)) for k in KINDS}
    for kind, content in contents.items():
        service.deploy(content, "eem-1", names={"biomass": kind}, lane="fast")
    spectra = culture(30, upkeep=RATE)[0]
    spectra[6] = 0
    begin(service, 0)
    push(service, 0, spectra, slice(12))
    service.restart()
    last = push(service, 0, spectra, slice(12, None))[-1]
    results = service.items("/batches/B0/results")
    for kind, content in contents.items():
        offline = scored(model_of(kind), spectra)
        assert scored(load_model(content), spectra) == offline
        for result, wanted in zip(results, offline, strict=True):
            served, wanted = result["predictions"][kind], wanted.to_json()
            assert (served["quality"], served["reasons"]) == (wanted["quality"], wanted["reasons"])
            assert [served[k] for k in FIGURES] == pytest.approx([wanted[k] for k in FIGURES])
        why = service.get(f"/results/{last['id']}/contributions", target=kind)
        assert sum(why["q"]) == pytest.approx(offline[-1].q)
        seen = service.get(f"/results/{last['id']}/preprocessed", target=kind)
        assert len(seen["values"]) == len(model_of(kind).targets["biomass"].main.columns)
        rescored = service.get("/batches/B0/rescored", model=last["predictions"][kind]["model"])
        found = np.array(rescored["targets"]["biomass"]["value"], dtype=float)
        assert found == pytest.approx(values(offline), nan_ok=True, rel=1e-4)


@costly_on("sqlite")
def test_the_job_fits_with_stored_times_and_with_the_samples_weights(start, database):
    service = start(database, PLANT)
    for number in range(4):
        spectra, biomass = culture(number, upkeep=RATE)
        begin(service, number, ended_at=at(start_of(number) + 13 * HOUR))
        push(service, number, spectra)
        for row in range(0, len(HOURS), 3):
            time = at(start_of(number) + HOURS[row] * HOUR)
            found = {"biomass": biomass[row], "trust": 1 + row}
            service.post(f"/batches/B{number}/samples", time=time, values=found)
    targets = '[targets.trust.regression]\nkind = "mlr"\nweights = "biomass"'
    recipe = recipe_of("luedeking_piret") + targets
    done = job(service, "calibration", targets=["biomass", "trust"], recipe=recipe, test=["B3"])
    assert done["state"] == "done", done["error"]
    found = service.get(f"/models/{done['model']}")["targets"]
    assert found["biomass"]["regression"]["rate"] == pytest.approx(RATE, rel=0.1)
    assert found["biomass"]["rmsep"] < 0.3
    assert found["trust"]["regression"] == {"kind": "mlr"}
    recipe = 'regression = {kind = "mlr", weights = "trust"}'
    weighed, plain = (
        service.get(
            f"/models/{job(service, 'calibration', targets=['biomass'], recipe=each)['model']}"
        )
        for each in (recipe, 'regression.kind = "mlr"')
    )
    assert list(weighed["targets"]) == ["biomass"]
    assert weighed["targets"]["biomass"]["rmsecv"] != plain["targets"]["biomass"]["rmsecv"]

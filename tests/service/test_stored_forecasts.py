"""Nutrient forecasts on each kind of database: fitted on stored batches, served, and kept."""

import pytest

from brothwatch_models.model_file import dump_model
from brothwatch_models.process.nutrients import Forecaster, fit_forecast
from tests.nutrients.cultures import run_of
from tests.nutrients.stored import enter, enter_finished
from tests.service.databases import costly_on
from tests.service.harness import at
from tests.service.lanes import settled


def leucine(service):
    settled(service)
    return service.get("/reactors/R1/latest")["forecasts"]["leucine"]


@costly_on("postgres")
def test_stored_batches_give_the_offline_model_and_forecast(service):
    enter_finished(service, 3)
    job = service.post("/jobs/forecast?wait=true", batches=["B2", "B0", "B1"])
    model = fit_forecast([run_of(seed) for seed in range(3)])
    assert service.http.get(f"/models/{job['model']}/file").content == dump_model(model)

    enter(service, 20, -96 * 3600, day=4)
    service.post("/deployments", model=job["model"], reactor="R1")
    expected = Forecaster(model).forecast(run_of(20), 96).values["leucine"]
    assert leucine(service)["ahead"]["low"] == pytest.approx(expected["ahead"]["low"])

    salt = {"L-Lysine HCl": {"value": 20, "unit": "mM"}}
    feed = {"kind": "feed", "amount": 5, "unit": "mL", "time": at(3600), "planned": True}
    service.post("/batches/B20/notes", **feed, composition=salt)
    assert "'L-Lysine HCl', which is not read as lysine" in "; ".join(leucine(service)["reasons"])

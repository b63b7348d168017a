"""Two products alternate in one simulated reactor."""

import numpy as np

from brothwatch_models.axis import Axis
from brothwatch_models.model_file import dump_model
from brothwatch_models.trajectory import BatchData, fit_trajectory
from tests.service.batches import HOURS, NAMES, begin, course, feed, trajectory_file
from tests.service.harness import at, model_file, spectrum

COOLER = np.array([-0.5, -4])


def run_batch(service, name, product, start, values):
    begin(service, name, start, product=product)
    results = feed(service, values, start=start)
    results.append(service.push(start + 3600, spectrum()))
    service.post(f"/batches/{name}/end", ended_at=at(start + 16 * 3600))
    for minute in range(6):  # caustic, hot, and nothing like broth
        cleaning = start + 16 * 3600 + 60 * minute
        service.push(cleaning, {"pH": 12.5, "temperature": 80}, "tags-1")
        assert (
            service.push(cleaning, spectrum(40, -9))["predictions"]["glucose"]["quality"] != "good"
        )
    return results


def test_each_is_judged_by_its_own_models_and_the_turnaround_raises_no_alarm(service, model):
    batches = [BatchData(str(seed), HOURS, course(seed) + COOLER) for seed in range(20)]
    cool = dump_model(fit_trajectory(Axis.variables(NAMES), batches, components=2))
    own = {
        "warm": (
            service.deploy(trajectory_file(), "tags-1", product="warm"),
            service.deploy(model),
        ),
        "cool": (
            service.deploy(cool, "tags-1", product="cool"),
            service.deploy(model_file(seed=2), product="cool"),
        ),
    }
    service.post(
        "/limits", reactor="R1", name="temperature", low=32, high=40, response="Call the lead."
    )
    service.post("/limits", reactor="R1", name="temperature", low=28, product="cool")
    service.call("PUT", "/alarm-settings", {"kind": "deviation", "response": "Take a sample."})
    service.call(
        "PUT", "/alarm-settings", {"kind": "deviation", "product": "warm", "priority": "medium"}
    )

    for number, product in enumerate(("warm", "cool", "warm", "cool")):
        values = course(number) + (COOLER if product == "cool" else 0)
        results = run_batch(service, f"B{number}", product, (number - 9) * 86_400, values)
        assert results[-2]["trajectory"]["model"] == own[product][0]["model"]
        assert results[-1]["predictions"]["glucose"]["model"] == own[product][1]["model"]
    assert service.items("/alarms") == []

    start = -4 * 86_400
    begin(service, "B9", start, product="warm")
    feed(service, course(5) + COOLER, range(4), start)
    alarms = {
        each["kind"]: (each["priority"], each["response"]) for each in service.items("/alarms")
    }
    assert alarms == {
        "low": ("medium", "Call the lead."),
        "tunnel": ("low", None),
        "deviation": ("medium", "Take a sample."),
    }
    service.call("PATCH", "/batches/B9", {"product": "cool", "reason": "wrong product chosen"})
    assert [each["active"] for each in service.items("/alarms")] == [False] * 3
    assert service.get("/reactors/R1/latest")["monitored"]
    service.call("PATCH", "/batches/B9", {"product": "new", "reason": "a third one"})
    live = service.get("/reactors/R1/latest")
    assert (live["product"], live["monitored"], live["trajectory"]) == ("new", False, None)

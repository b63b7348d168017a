import pytest

from tests.service.harness import at, model_file


def test_batch_is_found_by_time_start_included_end_not(service):
    service.post("/batches", id="B 17ä", reactor="R1", started_at=at(-100))
    service.post("/batches/B 17ä/end", ended_at=at(-50))
    batches = [service.push(second)["batch"] for second in (-101, -100, -51, -50, -70)]
    assert batches == [None, "B 17ä", "B 17ä", None, "B 17ä"]
    assert service.push(-70, instrument="raman-2")["batch"] is None
    times = [each["time"] for each in service.items("/batches/B 17ä/results", limit=2)]
    assert times == [at(-100), at(-70), at(-51)]


@pytest.mark.parametrize(
    ("begin", "end", "status"),
    [
        (-300, -200, 201),
        (-100, -50, 201),
        (-300, -199, 409),
        (-150, -120, 409),
        (-300, None, 409),
        (-101, -60, 409),
        (-10, None, 409),
        (-70, -70, 422),
        (3600, None, 422),
    ],
)
def test_batches_of_a_reactor_never_overlap(api, begin, end, status):
    api.post("/batches", id="done", reactor="R1", started_at=at(-200), ended_at=at(-100))
    api.post("/batches", id="running", reactor="R1", started_at=at(-50))
    batch = {"id": "new", "reactor": "R1", "started_at": at(begin), "ended_at": end and at(end)}
    assert api.http.post("/batches", json=batch).status_code == status
    assert len(api.items("/batches")) == 2 + (status == 201)


def test_ids_are_unique_and_an_end_is_final(service):
    service.post("/batches", id="B1", reactor="R1", started_at=at(-100))
    service.refused(409, "POST", "/batches", {"id": "B1", "reactor": "R2"})
    assert service.get("/reactors/R1")["batch"] == "B1"
    ended = service.call("POST", "/batches/B1/end")
    assert ended["ended_at"] == at(0)
    assert service.post("/batches/B1/end", ended_at=at(0)) == ended
    service.refused(409, "POST", "/batches/B1/end", {"ended_at": at(-5)})
    assert service.get("/reactors/R1")["batch"] is None


def test_back_dated_batch_gets_its_products_model_as_a_new_revision(service, model):
    general = service.deploy(model)["model"]
    early = service.push(-40)
    special = service.deploy(model_file(["glucose"], seed=2), product="mAb")["model"]
    first_served = service.push(-30)
    service.post("/batches", id="B1", reactor="R1", started_at=at(-60), product="mAb")
    service.restart()

    before, corrected = service.items("/batches/B1/results")
    assert before == early | {"batch": "B1"}
    assert (corrected["revision"], corrected["batch"]) == (2, "B1")
    assert corrected["predictions"]["glucose"]["model"] == special
    assert corrected["predictions"]["lactate"]["model"] == general
    assert service.get("/results/2", revision=1) == first_served
    assert service.push(-20)["predictions"] == corrected["predictions"]

    service.post("/batches/B1/end", ended_at=at(-35))
    assert service.get("/results/2") == first_served | {"revision": 3}


def test_notes_change_only_what_is_given(service):
    service.post("/batches", id="B1", reactor="R1", conditions={"seed": 0.6})
    service.call("PATCH", "/batches/B1", {"good": True})
    batch = service.call("PATCH", "/batches/B1", {"outcome": {"titer": 3}})
    assert (batch["good"], batch["conditions"], batch["outcome"]) == (
        True,
        {"seed": 0.6},
        {"titer": 3},
    )
    assert service.items("/batches", good=True) == [batch]
    assert service.items("/batches", good=False) == []

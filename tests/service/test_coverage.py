"""Nothing that looks watched is blind, and no alarm outlives its source."""

from brothwatch_models.axis import Axis
from brothwatch_models.model_file import dump_model
from brothwatch_models.trajectory import BatchData, fit_trajectory
from tests.service.batches import HOURS, begin, course, feed, process_alarms, trajectory_file
from tests.service.harness import PLANT, at, model_file, spectrum
from tests.service.test_trajectories import UPSET


def active(service):
    return [each["kind"] for each in service.items("/alarms") if each["active"]]


def tags(service):
    return service.get("/reactors/R1/latest")["instruments"][1]


def test_variables_sent_one_at_a_time_keep_their_timers_and_live_values(service):
    begin(service)
    service.post("/limits", reactor="R1", name="pH", high=7.3, on_delay_s=120)
    for second in range(-300, 0, 60):
        service.push(second, {"pH": 9}, "tags-1")
        service.push(second + 30, {"temperature": 37}, "tags-1")
    service.restart()
    assert [(each["kind"], each["time"]) for each in service.items("/alarms")] == [
        ("high", at(-180))
    ]
    live = tags(service)["variables"]
    assert [(each["value"], each["quality"], each["age_s"]) for each in live.values()] == [
        (9, "good", 60),
        (37, "good", 30),
    ]


def test_limit_whose_variable_stays_away_is_said_to_be_blind(api):
    begin(api)
    api.post("/limits", reactor="R1", name="pH", high=7.3)
    api.push(0, {"pH": 7, "temperature": 37}, "tags-1")
    for second in (1000, 1801):
        api.set_clock(second)
        api.push(second, {"temperature": 37}, "tags-1")
        api.push(second)
    api.set_clock(1802)
    (alarm,) = api.items("/alarms", kind="unwatched")
    assert (alarm["name"], tags(api)["variables"]["pH"]["quality"]) == ("pH", "uncertain")
    api.push(1803, {"pH": 7}, "tags-1")
    api.set_clock(1803)
    assert not api.get(f"/alarms/{alarm['id']}")["active"]


def test_measurement_of_nothing_but_nulls_is_a_fault(api):
    api.push(0, [None, None], "tags-1")
    assert (active(api), tags(api)["quality"]) == (["instrument_fault"], "bad")


def test_limit_on_a_value_that_is_no_longer_served(api, model):
    begin(api)
    old = api.deploy(model)
    api.post("/limits", reactor="R1", name="glucose", low=2)
    api.push(0, spectrum(1.5))
    api.deploy(model_file(["lactate"]), replaces=old["id"])
    api.set_clock(1)
    assert active(api) == ["unwatched", "low"]
    api.call("DELETE", "/limits/1")
    assert active(api) == []


def test_trajectory_cut_off_by_a_spare_probe_says_how_to_mend_it(sqlite_url, start, model):
    service = start(sqlite_url, PLANT.replace('[[reactors]]\nid = "R2"\n', ""))
    batches = [BatchData(str(seed), HOURS, course(seed)) for seed in range(4)]
    content = dump_model(fit_trajectory(Axis.variables(["pH", "glucose"]), batches))
    old = service.deploy(model)
    wish = {"model": service.upload(content), "reactor": "R1"}
    service.post("/deployments", **wish)
    begin(service)
    service.deploy(model, "raman-2", replaces=old["id"])
    service.set_clock(1)
    assert '"replaces": 2' in service.get("/alarms/1")["message"]
    service.post("/deployments", **wish, replaces=2)
    service.set_clock(2)
    assert active(service) == []


def test_products_own_limit_and_trajectory_take_the_alarms_over(api):
    api.deploy(trajectory_file(), "tags-1")
    api.post("/limits", reactor="R1", name="pH", high=7.25)
    begin(api, product="mAb")
    feed(api, UPSET, range(7))
    assert sorted(active(api)) == ["deviation", "high", "tunnel"]
    api.post("/limits", reactor="R1", name="pH", high=9, product="mAb")
    api.deploy(trajectory_file(), "tags-1", product="mAb")
    assert active(api) == []
    feed(api, UPSET, range(7, 9))
    assert sorted(each["kind"] for each in process_alarms(api) if each["active"]) == [
        "deviation",
        "tunnel",
    ]

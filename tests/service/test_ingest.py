"""The way of a pushed measurement, on both databases."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from brothwatch.engine import writer
from brothwatch.engine.clock import parse_time
from brothwatch.engine.errors import ConflictError
from brothwatch.store import StoreUnavailableError, Transaction
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.calibration import Scorer
from brothwatch_models.model_file import load_model
from tests.service.harness import AXIS, at, eventually, model_file, spectrum

ROUTE = "/instruments/raman-1/measurements"


def body(seconds, **levels):
    return {"time": at(seconds), "values": spectrum(**levels).tolist()}


def test_result_is_the_offline_prediction_and_is_stored(service, model):
    deployment = service.deploy(model)
    values = spectrum(2.5, 0.5)
    result = service.push(0, values)

    offline = load_model(model).scorer(AXIS).score(values)["glucose"].to_json()
    assert result["predictions"]["glucose"] == offline | {"model": deployment["model"]}
    assert offline["value"] == pytest.approx(2.5, abs=0.02)
    assert (result["reactor"], result["batch"], result["trajectory"]) == ("R1", None, None)
    assert result["time"] == "2026-03-02T12:00:00Z"
    service.restart()
    assert service.get(f"/results/{result['id']}") == result
    assert service.events("result") == [result]


def test_measurement_is_kept_exactly_as_received(service):
    values = [None, 1e-320, *spectrum()[2:].tolist()]
    extras = {"counter": 7, "settings": {"note": "a\0b", "exposure_s": 25}, "dark": [0.1] * 120}
    stored = service.get(f"/measurements/{service.push(-0.000001, values, **extras)['id']}")
    assert stored["values"] == values
    assert {key: stored[key] for key in extras} == extras
    assert stored["time"] == "2026-03-02T11:59:59.999999Z"
    assert stored["received_at"] == at(0)
    assert stored["axis"] == AXIS.to_json()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_binary_body_is_the_same_measurement_as_json(service, model, dtype):
    service.deploy(model)
    values = spectrum().astype(dtype)
    route = f"{ROUTE}?time=2026-03-02T13:00:00+01:00&dtype={dtype}&counter=3"
    headers = {"Content-Type": "application/octet-stream"}
    result = service.call("POST", route, content=values.tobytes(), headers=headers)
    assert result == service.push(0, values)
    assert result["measurement"]["counter"] == 3
    assert service.get(f"/measurements/{result['id']}")["values"] == values.tolist()


def test_repeat_changes_nothing_and_other_values_conflict(service, model):
    first = service.push(0)
    service.deploy(model)
    service.restart()
    assert service.push(0) == first
    assert at(0) in service.refused(409, "POST", ROUTE, body(0, glucose=1))
    assert service.events("result") == [first]


def test_list_is_all_or_nothing_and_answered_in_its_order(service):
    service.push(-10)
    service.refused(409, "POST", ROUTE, [body(-5), body(-10, glucose=1)])
    service.refused(409, "POST", ROUTE, [body(-5), body(-5, glucose=1)])
    service.refused(422, "POST", ROUTE, [body(-5), body(500)])
    assert "item 1" in service.refused(
        422, "POST", ROUTE, [body(-5), {"time": at(0), "values": []}]
    )
    assert len(service.items("/instruments/raman-1/results")) == 1

    results = service.call("POST", ROUTE, [body(-1), body(-2), body(-10), body(-1)])
    assert [each["time"] for each in results] == [at(-1), at(-2), at(-10), at(-1)]
    assert not any(each["late"] for each in results)
    assert len(service.items("/instruments/raman-1/results")) == 3
    assert service.call("POST", ROUTE, []) == []


def test_late_measurement_is_scored_but_moves_no_live_value(service, model):
    service.deploy(model)
    newest = service.push(0, spectrum(4), counter=9)
    late = service.push(-60, spectrum(2), counter=2)
    assert late["late"]
    assert late["predictions"]["glucose"]["value"] == pytest.approx(2, abs=0.02)
    live = service.get("/reactors/R1/latest")["predictions"]["glucose"]
    assert live["value"] == newest["predictions"]["glucose"]["value"]
    service.push(1, counter=10)
    assert service.items("/instruments/raman-1/gaps") == []


@pytest.mark.parametrize(
    ("counters", "missed"),
    [
        ((4, 5, 8), [2]),
        ((2**32 - 1, 0, 1), []),
        ((2**32 - 2, 1), [2]),
        ((9, 1), []),
        ((9, 4), [None]),
    ],
)
def test_skipped_counter_is_a_gap_also_across_a_restart(api, counters, missed):
    for second, counter in enumerate(counters):
        api.push(second, counter=counter)
        api.restart()
    gaps = api.items("/instruments/raman-1/gaps")
    assert [gap["missed"] for gap in gaps] == missed
    assert api.events("gap") == gaps


def test_instruments_verdict_reaches_every_prediction(service, model):
    service.deploy(model)
    doubted = service.push(0, quality="uncertain", reasons=["laser warming up"])["predictions"]
    assert doubted["glucose"]["quality"] == "uncertain"
    assert doubted["glucose"]["reasons"] == ["laser warming up"]
    failed = service.push(1, quality="bad")["predictions"]["lactate"]
    assert (failed["value"], failed["quality"], failed["unit"]) == (None, "bad", "g/L")
    assert failed["reasons"]


def test_named_variables_each_have_a_quality(service):
    result = service.push(0, {"pH": 7.1}, "tags-1", quality={"pH": "uncertain"})
    assert result["variables"]["pH"]["value"] == 7.1
    assert result["variables"]["pH"]["quality"] == "uncertain"
    missing = {"value": None, "unit": "degC", "quality": "bad", "reasons": ["the value is missing"]}
    assert result["variables"]["temperature"] == missing
    assert service.items("/reactors/R1/results") == [result]


def test_failing_model_costs_neither_spectrum_nor_other_models(service, monkeypatch):
    service.deploy(model_file(["glucose"]))
    service.deploy(model_file(["lactate"]))
    working = Scorer.score

    def score(self, *arguments):
        predictions = working(self, *arguments)
        return 1 / 0 if "glucose" in predictions else predictions

    monkeypatch.setattr(Scorer, "score", score)
    result = service.push(0)
    assert result["predictions"]["glucose"]["quality"] == "bad"
    assert "ZeroDivisionError" in result["predictions"]["glucose"]["reasons"][0]
    assert result["predictions"]["lactate"]["quality"] == "good"
    assert service.get(f"/measurements/{result['id']}")["values"] == spectrum().tolist()


def test_failed_commit_tells_nobody_and_takes_memory_back(service, monkeypatch):
    first = service.push(-30, counter=1)
    flush = Transaction.flush

    def flush_and_fail(self):
        flush(self)
        raise StoreUnavailableError("disk full")

    with monkeypatch.context() as patch:
        patch.setattr(Transaction, "flush", flush_and_fail)
        response = service.http.post(ROUTE, json=body(0) | {"counter": 5})
        assert (response.status_code, response.headers["retry-after"]) == (503, "5")
        assert service.http.get(f"{service.url}/healthz").status_code == 503

    second = service.push(-20, counter=2)
    assert (second["id"], second["late"]) == (first["id"] + 1, False)
    assert [event["data"] for event in service.items("/events")] == [first, second]
    assert service.http.get(f"{service.url}/healthz").status_code == 200


def test_one_groups_refusal_or_poison_spares_the_rest(service):
    engine, gate = service.engine, threading.Event()
    instrument = engine.plant.instrument("raman-1")

    def push(seconds, glucose, **more):
        measurement = Measurement(parse_time(at(seconds)), AXIS, spectrum(glucose), **more)
        return engine.push(instrument, [measurement])

    async def one_group():
        held = engine.writer.run(lambda _: gate.wait())
        jobs = [
            held,
            push(0, 1),
            push(0, 2),
            push(1, 1, settings={"x": object()}),
            push(0, 1),
            push(2, 1),
        ]
        asyncio.get_running_loop().call_later(0.1, gate.set)
        return await asyncio.gather(*jobs, return_exceptions=True)

    _, stored, conflict, poison, repeat, other = service.run(one_group())
    assert isinstance(conflict, ConflictError)
    assert isinstance(poison, Exception)
    assert repeat == stored != other
    assert [each["time"] for each in service.events("result")] == [at(0), at(2)]


def test_full_queue_answers_503_and_recovers(api, monkeypatch):
    monkeypatch.setattr(writer, "MAX_WAITING_MEASUREMENTS", 2)
    held, gate = threading.Event(), threading.Event()
    with ThreadPoolExecutor(4) as pool:
        pool.submit(api.run, api.engine.writer.run(lambda _: (held.set(), gate.wait())))
        held.wait()
        calls = [pool.submit(api.http.post, ROUTE, json=body(second)) for second in range(3)]
        refused = eventually(lambda: [call.result() for call in calls if call.done()])
        gate.set()
    assert (refused[0].status_code, refused[0].headers["retry-after"]) == (503, "1")
    assert sorted(call.result().status_code for call in calls) == [200, 200, 503]
    assert api.push(5)["id"] == 3


def test_any_order_of_pushes_and_repeats_stores_each_once(service):
    seconds = np.random.default_rng(5).integers(-80, 0, 200).tolist()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda s: service.push(s, spectrum(seed=-s)), seconds))
    stored = service.items("/instruments/raman-1/results", limit=7)
    assert [each["time"] for each in stored] == [at(second) for second in sorted(set(seconds))]
    assert all(answer in stored for answer in answers)
    newest = ""
    for result in service.events("result"):
        assert result["late"] == (result["time"] < newest)
        newest = max(newest, result["time"])

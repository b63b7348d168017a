"""What every forecast and feed advice must do. The batches are simulated."""

import json
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import orjson
import pytest

from brothwatch_models.advice import Advice, Advisor, Feeds
from brothwatch_models.errors import ModelFileError
from brothwatch_models.model_file import checksum, dump_model, load_model
from brothwatch_models.process.nutrients import Forecaster, fit_forecast
from brothwatch_models.process.nutrients.runs import Series
from tests.advice.test_advisor import HOLD, RESPIRE
from tests.models.cultures_followed import numbers, readings
from tests.nutrients.cultures import fitted, network, run_of

LAWS = {"glucose": HOLD, "checked": HOLD | {"max_unchecked_h": 6}, "oxidative": RESPIRE}
FORECASTS = ("growth", "network")

every_kind = pytest.mark.parametrize("kind", [*LAWS, *FORECASTS])


def model_of(kind):
    return Advice.from_json(LAWS[kind]) if kind in LAWS else fitted(kind == "network")


@every_kind
def test_the_saved_file_gives_the_same(kind):
    model = model_of(kind)
    opened = load_model(content := dump_model(model))
    assert dump_model(opened) == content
    assert orjson.dumps(opened.summary()) == orjson.dumps(model.summary())
    assert numbers(opened) == numbers(model)
    assert any(numbers(model))
    assert json.loads(content)["format_version"] == (2 if kind in ("glucose", "oxidative") else 3)


def paths(part, path=()):
    """To each key but those within an array. One amino acid stands for all."""
    for key, each in list(part.items())[: 1 if path == ("targets",) else None]:
        yield (*path, key)
        if isinstance(each, dict) and "base64" not in each:
            yield from paths(each, (*path, key))


@pytest.mark.parametrize("kind", [*LAWS, "network"])
def test_a_damaged_file_is_refused_or_answers(kind):
    document = orjson.loads(dump_model(model_of(kind)))
    tiny = {"dtype": "float64", "shape": [1], "base64": "AAAAAAAA8D8="}
    for *above, key in list(paths(document)):
        part = reduce(getitem, above, document)
        sound = part[key]
        for part[key] in (None, tiny, []):
            try:
                model = load_model(orjson.dumps(document | {"checksum": checksum(document)}))
            except ModelFileError:
                continue
            assert model.summary()
            assert np.isfinite([each for each in numbers(model) if each is not None]).all()
        part[key] = sound


@pytest.mark.parametrize("kind", LAWS)
def test_advice_from_its_checkpoint_is_the_same_and_within_its_limits(kind):
    model, state, rates = model_of(kind), None, []
    for reading in readings(model):
        advisor = Advisor(model, state)
        rates.append(advisor.step(*reading, Feeds([])).rate)
        state = orjson.loads(orjson.dumps(advisor.state()))
    assert rates == numbers(model)
    assert all(0 <= each <= model.law.max_rate for each in rates if each is not None)


@pytest.mark.parametrize("kind", LAWS)
@pytest.mark.parametrize("fault", ["stuck", "leap"])
def test_no_abnormal_reading_earns_advice(kind, fault):
    advisor = Advisor(model := model_of(kind))
    for hour, values in readings(model)[:8]:
        assert advisor.step(hour, values, Feeds([])).rate is not None
    if fault == "leap":  # toward more feed
        values = values * (20 if kind == "oxidative" else 0.1)
    advised = [advisor.step(hour + later, values, Feeds([])) for later in (0.5, 1)]
    assert advised[0 if fault == "leap" else 1].rate is None
    assert "check the probe" in advised[1].reason


@pytest.mark.parametrize("kind", FORECASTS)
def test_a_fit_repeats_and_a_forecast_depends_on_no_earlier_one(kind):
    runs = list(map(run_of, range(8)))
    model = fit_forecast(runs, network=network() if kind == "network" else None)
    assert dump_model(model) == dump_model(model_of(kind))
    used, new = Forecaster(model), Forecaster(model)
    used.forecast(run_of(21), 200)
    own, fresh = (each.forecast(run_of(20), 96).values["leucine"]["ahead"] for each in (used, new))
    assert own["value"] == pytest.approx(fresh["value"])


@pytest.mark.parametrize("kind", FORECASTS)
def test_no_abnormal_batch_looks_normal(kind):
    run, forecaster = run_of(20), Forecaster(model_of(kind))
    times, vcd = run.series["vcd"]
    for series, quality in [
        (run.series, "good"),
        (run.series | {"vcd": Series(times, 10 * vcd)}, "uncertain"),
        (run.series | {"vcd": Series(times[:2], vcd[:2])}, "uncertain"),
        ({name: each for name, each in run.series.items() if name != "vcd"}, "bad"),
    ]:
        found = forecaster.forecast(replace(run, series=series), 96).values["asparagine"]
        assert (found["quality"], found["value"] is None) == (quality, quality == "bad"), found

"""Fitting and forecasting on simulated runs, in Python and by command."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest

from brothwatch_models.errors import InputError
from brothwatch_models.model_file import dump_model, load_model
from brothwatch_models.process.nutrients import Feed, Forecaster, fit_forecast
from brothwatch_models.process.nutrients.runs import Series
from brothwatch_models.process.nutrients.sigmoid import Course, Points, Sigmoid
from brothwatch_models.process.nutrients.validation import Trial, Trials
from tests.cli.test_trajectory import run
from tests.nutrients import cultures
from tests.nutrients.cultures import fitted, rows_of, run_of, simulate

NEW = range(20, 32)


def forecast(batch, now, name="leucine", times=()):
    return Forecaster(fitted()).forecast(batch, now, times).values[name]


def test_early_days_move_the_sigmoid_to_the_batch():
    flat = {"departure": np.zeros(48), "own": np.zeros((1, 48))}
    flat["spread"] = np.array([0.25, 0.02, 12, 0.25])
    course = Course(early=-1.0, late=-0.1, middle=100.0, width=15.0, **flat)
    true, nodes = Sigmoid(-1.2, -0.1, 112, 15), np.arange(4.0, 144, 8).reshape(6, 3)
    found = course.through(Points(nodes, true.at(nodes).mean(axis=1), np.full(6, 0.002)))
    assert found.at(np.arange(144.0, 288)) == pytest.approx(
        true.at(np.arange(144.0, 288)), abs=0.02
    )


def test_new_batches_are_forecast_inside_the_interval_and_better_than_by_holding():
    errors, held, inside = [], [], []
    for seed in NEW:
        truth = [row["serine"] for row in simulate(seed, 0)[0]]
        ahead = forecast(run_of(seed), 144, "serine")["ahead"]
        for day in (8, 10, 12):
            at = ahead["time"].index(24 * day)
            errors.append(abs(ahead["value"][at] - truth[day]))
            held.append(abs(truth[6] - truth[day]))
            inside.append(ahead["low"][at] <= truth[day] <= ahead["high"][at])
    assert np.mean(errors) < 0.7 * np.mean(held)
    assert np.mean(inside) >= 0.85


def test_the_network_explains_uptake_for_the_product_which_growth_cannot():
    errors = fitted().summary()["targets"]["leucine"]["rate_error"]
    assert errors["corrected"] < 0.8 * errors["growth_only"] < errors["mean"]
    alone = fitted(with_network=False).summary()["targets"]["leucine"]["rate_error"]
    assert alone["corrected"] == pytest.approx(errors["growth_only"])


def test_depletion_is_foreseen_and_a_planned_feed_puts_it_off():
    found = {seed: forecast(run_of(seed), 96, "asparagine") for seed in NEW}
    foreseen = {seed: each for seed, each in found.items() if (simulate(seed)[1] or 288) < 160}
    assert len(foreseen) > 6
    errors = [96 + each["depletion_h"] - simulate(seed)[1] for seed, each in foreseen.items()]
    assert np.median(np.abs(errors)) < 8
    assert all(each["earliest_h"] <= each["depletion_h"] for each in foreseen.values())
    batch = run_of(20)
    feeds = sorted([*batch.feeds, Feed(100.0, 30.0, {"asparagine": 200})], key=lambda f: f.time)
    saved = forecast(replace(batch, feeds=feeds), 96, "asparagine")
    assert (saved["depletes"], saved["depletion_h"]) == (False, None)


def test_cells_take_up_a_feed_of_what_the_fitted_batches_had_run_out_of():
    batch, rows = run_of(21), simulate(21, 0, rescue=1.5)[0]
    feeds = sorted([*batch.feeds, Feed(168.0, 1.0, {"asparagine": 1500})], key=lambda f: f.time)
    found = forecast(replace(batch, feeds=feeds), 168, "asparagine")
    for row in rows[8:]:
        at = found["ahead"]["time"].index(row["time"])
        assert found["ahead"]["value"][at] == pytest.approx(row["asparagine"], abs=0.15)
    runs_out = np.interp(-0.3, [-r["asparagine"] for r in rows[10:]], [240, 264, 288])
    assert 168 + found["depletion_h"] == pytest.approx(runs_out, abs=10)
    assert "later uptake is extrapolated" in found["reasons"][0]
    assert forecast(batch, 168, "asparagine")["quality"] == "good"


def test_forecasts_of_nothing_left_do_not_narrow_the_interval():
    trials = Trials()
    for index in range(4):
        trials.forecasts["leucine", True] += [Trial(index, 0, 1, 0, 0, 0, 1)] * 50
        trials.forecasts["leucine", True] += [Trial(index, 0, 1, 2, 2.5, 0, 1)]
    assert trials.figures("leucine", True, 0.3).width == 0.5


def test_the_order_of_the_batches_is_nothing():
    runs = list(map(run_of, range(3)))
    assert dump_model(fit_forecast(runs[::-1])) == dump_model(fit_forecast(runs))


def test_a_far_time_moves_no_depletion_and_planned_samples_do_not_move_now():
    assert forecast(run_of(20), 96, times=[2000])["depletion_h"] is None
    plan = ("time", "feed", "sample_volume")
    rows = [r if r["time"] <= 96 else {key: r[key] for key in plan} for r in rows_of(20)]
    assert run_of(20, rows).end == 96


def test_nothing_later_than_now_is_read_but_the_feeds():
    rows = [r if r["time"] <= 96 else {"time": r["time"], "feed": r["feed"]} for r in rows_of(20)]
    assert forecast(run_of(20, rows), 96) == forecast(run_of(20), 96)


def changed(name, day, change):
    rows = rows_of(20)
    rows[day][name] = change(rows[day][name])
    return run_of(20, rows)


def test_what_cannot_be_trusted_says_why():
    whole = run_of(20)
    assert forecast(whole, 96)["quality"] == "good"
    no_glucose = replace(whole, series={k: v for k, v in whole.series.items() if k != "glucose"})
    unconfirmed = replace(whole, feeds=[each._replace(planned=True) for each in whole.feeds])
    unfed = replace(
        whole,
        feeds=[],
        series=whole.series | {"volume": Series(*np.array([[0, 96], [1e3, 1.2e3]]))},
    )
    times, vcd = whole.series["vcd"]
    tenfold = replace(whole, series=whole.series | {"vcd": Series(times, 10 * vcd)})
    for value, words in [
        (forecast(unfed, 96), "more than the feeds explain"),
        (forecast(tenfold, 96), "vcd is well outside"),
        (forecast(whole, 96, times=[400]), "ended by 288 h"),
        (forecast(whole, 96, "alanine"), "validates poorly"),
        (forecast(whole, 24), "too few days"),
        (forecast(whole.until(60), 110), "62 h old"),
        (forecast(no_glucose, 96), "no rate of glucose, so growth alone"),
        (forecast(unconfirmed, 96), "72.0 h is not confirmed"),
        (
            forecast(changed("glutamine", 4, lambda v: v + 3), 96),
            "cannot meet the rate of glutamine",
        ),
        (forecast(changed("vcd", 4, lambda v: v * 3), 96), "growth is well outside"),
        (forecast(changed("leucine", 4, lambda v: v * 131), 96), "is unusual"),
    ]:
        assert value["quality"] == "uncertain"
        assert words in "; ".join(value["reasons"])
    for name in ("vcd", "volume"):
        series = {key: each for key, each in whole.series.items() if key != name}
        value = forecast(replace(whole, series=series), 96)
        assert (value["quality"], value["value"]) == ("bad", None)
        assert name in value["reasons"][0]


def test_too_little_to_fit_on_is_refused():
    with pytest.raises(InputError, match="validation needs 3"):
        fit_forecast([run_of(0), run_of(1)])
    late = [run_of(seed, rows_of(seed, assayed=(2, 4, 6, 8, 10))) for seed in range(4)]
    with pytest.raises(InputError, match="the medium's composition"):
        fit_forecast(late)
    assert list(fit_forecast(late, medium={"leucine": 4.0}).targets) == ["leucine"]


def test_the_commands_give_the_values_of_python_and_a_saved_model_the_same(tmp_path):
    (tmp_path / "toy.json").write_bytes(cultures.network_file())
    (tmp_path / "roles.toml").write_text(cultures.ROLES)
    tables, model = cultures.write_tables(tmp_path, [*range(8), 20]), tmp_path / "model.json"
    network = ["--network", tmp_path / "toy.json", "--roles", tmp_path / "roles.toml"]
    report = ["--report", tmp_path / "report.html"]
    told = run("forecast", "fit", *tables, *network, "--exclude", "B20", "-o", model, *report)
    assert "toy.json (minimum_uptake)" in told.stdout
    assert "validates poorly" in report[1].read_text(encoding="utf-8")
    assert model.read_bytes() == dump_model(fitted()) == dump_model(load_model(model.read_bytes()))

    asked = ["forecast", "predict", model, *tables, "--batches", "B20", "--at", 96]
    [entry] = json.loads(run(*asked, "--json", *report).stdout)["batches"]
    expected = forecast(run_of(20), 96)
    assert entry["forecasts"]["leucine"] == expected
    assert entry["rates"]["end"] == [24, 48, 72, 96]
    rows = {r["name"]: r for r in csv.DictReader(io.StringIO(run(*asked, "--times", 288).stdout))}
    assert float(rows["leucine"]["value_at_288"]) == pytest.approx(expected["ahead"]["value"][-1])

    with pytest.raises(InputError, match=r"what is 'feed \(mL\)'"):
        run("forecast", "predict", model, tables[0])
    tables[0].write_text(tables[0].read_text().replace("glucose (mM)", "glucose"))
    with pytest.raises(InputError, match="glucose has no unit"):
        run(*asked)

import json

import pytest

from brothwatch_models.errors import InputError
from tests.acetification.published import TABLE_1
from tests.cli.test_trajectory import run

HEADER = "unload_ethanol,unload_volume,loading_rate"


def answer(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def test_the_published_continuous_rows_are_matched_by_fitting_the_feed(tmp_path):
    seven, fitted, page = (tmp_path / name for name in ("seven.csv", "p.toml", "fit.html"))
    seven.write_bytes(b"".join(TABLE_1.read_bytes().splitlines(keepends=True)[:8]))
    found = answer("acetification", "fit", seven, "-o", fitted, "--report", page)
    assert found["fitted"] == ["feed_ethanol"]
    assert {"mu_lysis", "mu_d0", "k_ma"} <= set(found["not_identifiable"])
    error = found["rmse"]["productivity"]["all"]
    assert error < found["rmsecv"]["productivity"]["all"] <= 0.5
    assert "is a fitted parameter" in found["notes"][0]
    assert "is a fitted parameter" in page.read_text(encoding="utf-8")

    again = answer("acetification", "predict", TABLE_1, "--parameters", fitted)
    assert again["rmse"]["productivity"]["continuous"] == pytest.approx(error)
    assert [row["loading"] for row in again["rows"][6:]] == ["continuous", *["semi-continuous"] * 2]


def test_simulated_cycles_make_a_trajectory_that_notices_a_lack_of_air(tmp_path):
    good, bad, model = (tmp_path / name for name in ("good.csv", "bad.csv", "model.json"))
    simulate = ("acetification", "simulate", "--interval", 1, "--max-ethanol", 5)
    told = run(*simulate, "-o", good, "--report", tmp_path / "cycles.html").stdout
    run(*simulate, "-o", bad, "--cycles", 1, "--seed", 1, "--set", "kla=350")
    run("trajectory", "fit", good, "-o", model)
    [batch] = answer("trajectory", "check", model, bad)["batches"]
    assert told.startswith("Simulated cycles with semi-continuous loading")
    assert batch["batch"] == "simulated-1-001"
    assert {c["variable"]: c["value"] for c in batch["deviation"]["contributions"]}["oxygen"] < 0


def test_other_names_units_and_decimal_commas_give_the_same_cycles(tmp_path):
    own = tmp_path / "own.csv"
    own.write_text(
        "E (g/L);Unload volume [%];loading_rate (L/h);productivity\n15,78;75;2,1;15,1 +/- 0,5\n"
    )
    [row] = answer("acetification", "predict", own, "--column", "unload_ethanol=E")["rows"]
    first = answer("acetification", "predict", TABLE_1)["rows"][0]
    assert row["model"] == pytest.approx(first["model"])
    assert (row["measured"], row["sd"]) == (first["measured"], first["sd"])


def test_a_measured_feed_is_used_and_a_dead_culture_is_named(tmp_path):
    own, out = tmp_path / "own.csv", tmp_path / "out.csv"
    own.write_text(f"{HEADER},feed_ethanol\n2,50,0.035,8\n2,50,0.035,14\n")
    assert "dies out" in run("acetification", "predict", own, "-o", out).stdout
    weak, strong = (line.split(",") for line in out.read_text().splitlines()[1:])
    assert (weak[0], float(weak[6])) == ("simulated-1", pytest.approx(6 * 7.89 / 0.767))
    assert strong[5:7] == ["0", ""]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("unload_ethanol,productivity\n2,15", "", "no column 'unload_volume'"),
        (f"{HEADER}\n2,50,0.03", "", "no results to fit"),
        (f"{HEADER},productivity\n2,0.5,0.03,15", "", "line 2: unload_volume"),
        (f"{HEADER},productivity\n2,,0.03,15", "", "line 2 has no 'unload_volume'"),
        (f"{HEADER},productivity\n2,50,0.03,15 +/- 0", "", "standard deviation above 0"),
        (f"{HEADER},productivity (g/L/h)\n2,50,0.03,2", "", "give it in g/h"),
        (f"{HEADER},mode,productivity\n2,50,0.03,Semi,15", "", "no column 'max_ethanol'"),
        (f"{HEADER},productivity\n2,50,0.03,15", "", "more values than parameters"),
        (f"{HEADER},productivity\n2,50,0.03,15", "--fit kla --set kla=9", "cannot be fitted"),
        (f"{HEADER},productivity\n2,50,0.03,15", "--set mumax=1", "did you mean 'mu_max'"),
        (f"{HEADER},productivity\n2,50,0.03,15", "--set feed_ethanol=1", "the feed has only 1"),
    ],
)
def test_mistakes_in_a_fit_are_named(tmp_path, table, options, message):
    (tmp_path / "t.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        run("acetification", "fit", tmp_path / "t.csv", *options.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--max-ethanol 1", "max_ethanol must be the higher"),
        ("--set feed_ethanol=15", "dies out"),
        ("--interval 0.001 --cycles 2000", "over 1,000,000 rows"),
        ("-o cycles.json", "ends in .csv"),
    ],
)
def test_mistakes_in_a_simulation_are_named(options, message):
    with pytest.raises(InputError, match=message):
        run("acetification", "simulate", *options.split())


def test_a_standard_deviation_without_a_unit_has_that_of_its_values(tmp_path):
    head = "unload_ethanol,unload_volume,loading_rate,productivity (kg/h),productivity_sd"
    (table := tmp_path / "table.csv").write_text(
        f"{head}\n2,50,0.035,0.0171,0.0005\n2,75,0.035,0.0151 +/- 0.0004,"
    )
    rows = answer("acetification", "predict", table)["rows"]
    assert [row["sd"]["productivity"] for row in rows] == pytest.approx([0.5, 0.4])

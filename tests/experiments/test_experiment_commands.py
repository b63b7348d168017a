import csv
import io

import pytest

from brothwatch_models.errors import InputError
from tests.acetification.published import TABLE_2
from tests.acetification.test_commands import answer
from tests.cli.test_trajectory import run

QUICK = ("--repeats", 1, "--resamples", 40)
GRID = "\n".join(f"{a},{b},{a + b * b}" for a in range(3) for b in range(3))


@pytest.mark.parametrize("terms", ["stepwise", "best-subset"])
def test_the_published_table_gives_the_published_terms(terms):
    options = ("--response", "productivity", "--model", "quadratic", "--folds", "loo", *QUICK)
    model = answer("experiments", "fit", TABLE_2, *options, "--terms", terms)["models"]["quadratic"]
    assert {each["term"]: each["coefficient"] for each in model["terms"]} == pytest.approx(
        {
            "constant": 10.360,
            "unload_ethanol": 3.344,
            "unload_volume": 0.1182,
            "unload_ethanol^2": -0.4127,
            "unload_volume^2": -1.006e-3,
            "unload_ethanol * unload_volume": -0.0200,
        },
        rel=5e-4,
    )
    assert (model["rmse"], model["rmse_loo_fixed_terms"]) == pytest.approx((0.374, 0.645), abs=5e-4)
    assert model["rmsecv"] > model["rmse_loo_fixed_terms"]
    assert [each["matters"] for each in model["best"]["factors"]] == [True, True, False]


def test_from_a_design_to_the_lowest_point_with_hostile_names(tmp_path):
    table, page, name = tmp_path / "runs.csv", tmp_path / "page.html", "<b>pH</b>"
    factors = ("T (°C)=28:34", f"{name}=6.6:7.2", "--response", "=cost", "--report", page)
    header, *rows = csv.reader(
        io.StringIO(run("experiments", "design", "face-centred", *factors).stdout)
    )
    assert header == ["run", "T (°C)", name, "'=cost"]
    assert name not in page.read_text(encoding="utf-8")
    for row in rows[1:]:
        row[3] = (float(row[1]) - 30) ** 2 + 50 * (float(row[2]) - 7) ** 2 + 4
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([[*header[:3], "cost"], *rows])

    fit = (
        "experiments",
        "fit",
        table,
        "--response",
        "cost",
        "--goal",
        "min",
        "--neurons",
        3,
        *QUICK,
    )
    at = ("--at", f"t=31,{name}=7", "--at", f"t=40,{name}=7")
    model = answer(*fit, *at, "--report", page)["models"]["quadratic"]
    assert [each["value"] for each in model["best"]["factors"]] == pytest.approx([30, 7], abs=0.01)
    assert [(round(p["value"]), p["tested"]) for p in model["predictions"]] == [
        (5, True),
        (104, False),
    ]
    assert name not in page.read_text(encoding="utf-8")
    done = run(*fit, *at)
    assert "outside the tested region" in done.stdout
    assert "Left out 1 row with no 'cost'" in done.stderr


def test_one_factor_will_do(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,1.1\n2,3.9\n3,5\n4,4.1\n5,0.9\n")
    options = ("--response", "y", "--report", tmp_path / "r.html", *QUICK)
    best = answer("experiments", "fit", tmp_path / "t.csv", *options)["models"]["quadratic"]["best"]
    assert best["factors"][0]["value"] == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (f"a,b,z\n{GRID}", "", "no column 'y'"),
        ("y,a\n1,2\n2,3\n3,5\n4,7", "", "give --factors"),
        (f"a,b,y\n{GRID}\n1,,2", "", "line 11 has no 'b'"),
        (f"a,b,y\n{GRID}\nlow,1,2", "", "line 11"),
        ("a,b,y\n1,1,1\n2,3,2\n3,2,4", "", "5 are the fewest"),
        ("a,b,y\n1,9,1\n2,8,2\n3,7,4\n4,6,4\n5,5,1", "", "'b' follows from the factors"),
        ("a,y\n1,2\n2,2\n3,2\n4,2", "", "'y' is 2 in every run"),
        (f"a,b,y\n{GRID}", "--factors a,y", "or the response"),
        (f"a,b,y\n{GRID}", "--at a=1", "lacks 'b'"),
        (f"a,b,y\n{GRID}", "--at a=1e200,b=1", "too far"),
        (f"a,b,y\n{GRID}", "--neurons 500", "give 1 to 20"),
        (f"a,b,y\n{GRID}", "--folds 1", "from 2 up"),
    ],
)
def test_mistakes_in_a_fit_are_named(tmp_path, table, options, message):
    (tmp_path / "t.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        run("experiments", "fit", tmp_path / "t.csv", "--response", "y", *options.split())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("box-behnken a=1:2 b=1:2", "3 to 7 factors"),
        ("face-centred a=1:2 b=1:2 --half", "confound"),
        ("face-centred a=1:2 b=1-2", "is no factor"),
        ("face-centred a=1:2 b=2:1", "then a higher"),
        ("face-centred a=1:2 A=1:2", "two columns"),
        (f"face-centred a=1:2 b=1:2 -o {TABLE_2}", "may hold results"),
    ],
)
def test_mistakes_in_a_design_are_named(words, message):
    with pytest.raises(InputError, match=message):
        run("experiments", "design", *words.split(maxsplit=4))


def test_a_standard_deviation_with_few_values_is_no_factor(tmp_path):
    rows = [f"{row},0.{3 + at % 2}" for at, row in enumerate(GRID.splitlines())]
    (table := tmp_path / "runs.csv").write_text("\n".join(["a,b,y,y_sd", *rows]))
    found = answer("experiments", "fit", table, "--response", "y", "--model", "quadratic", *QUICK)
    assert [each["name"] for each in found["factors"]] == ["a", "b"]

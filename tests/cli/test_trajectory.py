import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from brothwatch.cli import app
from brothwatch_models.errors import InputError
from brothwatch_models.model_file import load_model
from tests.trajectory.made_up import LINE, average, references, spectra

HEADER = "batch,time,biomass,glucose (g/L),lactate,oxygen"
FAULTY = average(lactate=(10, 15, 12))
START = datetime(2026, 3, 28, 12, tzinfo=UTC)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write(path, batches, header=HEADER, time=float):
    rows = [
        ",".join(map(str, [batch.id, time(hour), *values]))
        for batch in batches
        for hour, values in zip(batch.times.tolist(), batch.values.tolist(), strict=True)
    ]
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return path


def check(*arguments):
    return json.loads(run("trajectory", "check", *arguments, "--json").stdout)["batches"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trajectory")
    write(folder / "new.csv", [FAULTY])
    run("trajectory", "fit", write(folder / "good.csv", references()), "-o", folder / "model.json")
    return folder


def test_fit_then_check_as_a_user_would(brothwatch, folder, tmp_path):
    model = tmp_path / "model.json"
    told = brothwatch(
        "trajectory", "fit", folder / "good.csv", "--components", 2, "-o", model
    ).stdout
    assert re.search(r"Time unit +h\n", told)
    assert re.search(r"Deviation alarm +\d of 20 batches", told)
    [batch] = json.loads(
        brothwatch("trajectory", "check", model, folder / "new.csv", "--json").stdout
    )["batches"]
    assert (batch["batch"], batch["tunnel"]["time"], batch["deviation"]["time"]) == ("new", 10, 11)
    parts = batch["deviation"]["contributions"]
    assert list(parts[0]) == ["variable", "value", "observed", "expected", "unit"]
    assert (parts[0]["variable"], parts[0]["observed"]) == ("lactate", FAULTY.values[11, 2])
    assert {part["variable"]: part["unit"] for part in parts}["glucose"] == "g/L"
    assert (
        "deviation at 11 h: lactate is"
        in run("trajectory", "check", model, folder / "new.csv").stdout
    )


def test_options_choose_batches_inputs_and_settings(folder, tmp_path):
    options = ["--batches", "B1,B2,B3,B4,B5", "--exclude", "b5", "--variables", "lactate,glucose"]
    options += [
        "--max-age",
        "lactate=9",
        "--max-age",
        "4",
        "--align",
        "maturity",
        "--time-unit",
        "d",
    ]
    done = run("trajectory", "fit", folder / "good.csv", *options, "--json", "-o", tmp_path / "m")
    summary = json.loads(done.stdout)
    assert [each["batch"] for each in summary["backtest"]["batches"]] == ["B1", "B2", "B3", "B4"]
    assert summary["max_age"] == {"lactate": 9, "glucose": 4}
    assert (summary["align"], summary["time_unit"], summary["false_alarm_rate"]) == (
        "maturity",
        "d",
        pytest.approx(0.2),
    )


def test_the_order_of_rows_and_columns_does_not_matter(folder, tmp_path):
    header, *rows = [line.split(",")[::-1] for line in (folder / "new.csv").read_text().split("\n")]
    (path := tmp_path / "new.csv").write_text("\n".join(map(",".join, [header, *rows[::-1]])))
    assert check(folder / "model.json", path) == check(folder / "model.json", folder / "new.csv")


def test_an_alarm_is_told_in_the_table_s_own_time(folder, tmp_path):
    minutes = write(
        tmp_path / "a.csv", [FAULTY], HEADER.replace("time", "time (min)"), lambda h: 60 * h
    )
    assert check(folder / "model.json", minutes)[0]["deviation"]["time"] == 660
    dated = write(
        tmp_path / "b.csv", [FAULTY], time=lambda h: (START + timedelta(hours=h)).isoformat()
    )
    alarm = check(folder / "model.json", dated)[0]["deviation"]
    assert (alarm["time"], alarm["batch_time"]) == ("2026-03-28T23:00:00+00:00", pytest.approx(11))


def test_local_times_across_a_clock_change_count_true_hours(folder, tmp_path):
    def local(hours):
        return f"{START + timedelta(hours=hours + (1 if hours < 13 else 2)):%d.%m.%Y %H:%M}"

    path = write(tmp_path / "local.csv", [average()], time=local)
    [batch] = check(folder / "model.json", path, "--timezone", "Europe/Berlin", "--rows")
    assert [row["time"] for row in batch["rows"]] == pytest.approx(list(range(31)))
    assert "give --timezone" in run("trajectory", "check", folder / "model.json", path).stderr


def test_a_start_column_places_a_batch_whose_first_rows_are_lost(folder, tmp_path):
    path = write(
        tmp_path / "late.csv",
        [average(FAULTY.times[6:])],
        HEADER.replace("time", "time,started"),
        lambda h: f"{(START + timedelta(hours=h)).isoformat()},{START.isoformat()}",
    )
    assert check(folder / "model.json", path)[0]["deviation"]
    assert not check(folder / "model.json", path, "--start-column", "started")[0]["deviation"]


def test_a_batch_that_was_never_judged_is_not_called_quiet(folder, tmp_path):
    path = write(tmp_path / "late.csv", [average(FAULTY.times + 100)])
    told = run("trajectory", "check", folder / "model.json", path).stdout
    assert "new: not judged" in told
    assert "outlasted its references" in told


def test_a_table_of_spectra_is_fitted_whole(tmp_path):
    header = ",".join(["batch", "time", *LINE.labels])
    good = write(tmp_path / "good.csv", map(spectra, range(8)), header)
    (recipe := tmp_path / "recipe.toml").write_text('steps = [{ kind = "savgol", window = 5 }]')
    model, report = tmp_path / "model.json", tmp_path / "report.html"
    run("trajectory", "fit", good, "--recipe", recipe, "--report", report, "-o", model)
    assert load_model(model.read_bytes()).summary()["steps"][0]["window"] == 5
    [batch] = check(model, write(tmp_path / "new.csv", [spectra(50, 15)], header))
    band = batch["deviation"]["contributions"][0]["variable"]
    low, high = map(float, band.split("-"))
    assert low - 10 <= 855 <= high + 10


def test_reports_stand_alone_and_escape_users_text(folder, tmp_path):
    odd = "</script><img src=x onerror=alert(1)>"
    table = (folder / "good.csv").read_text().replace("B7,", f"{odd},").replace("oxygen", f"{odd}2")
    (path := tmp_path / "good.csv").write_text(table)
    model, pages = tmp_path / "model.json", [tmp_path / "fit.html", tmp_path / "check.html"]
    run("trajectory", "fit", path, "--report", pages[0], "-o", model)
    run("trajectory", "check", model, path, "--batches", odd, "--report", pages[1])
    for page in pages:
        head, body = page.read_text(encoding="utf-8").split("</head>\n<body>")
        assert "plotly.js" in head
        assert "default-src 'none'" in head
        assert "<img" not in body
        assert "&lt;img" in body
        figures = re.findall(r'<script type="application/json">(.*?)</script>', body)
        assert "<img" not in str([json.loads(figure) for figure in figures])
        band = next(f["data"] for f in map(json.loads, figures) if "fill" in str(f["data"]))
        expected = load_model(model.read_bytes()).tunnels()["scores"][0]["high"]
        assert band[1]["y"] == pytest.approx(expected, rel=1e-5)


def test_the_blog_s_workbooks_load_as_they_are(data, tmp_path):
    blog, model = data / "batch-blog-antibody", tmp_path / "model.json"
    metabolites = "acetate_mM,glucose_g_L,mg_mM,nh3_mM,phosphate_mM"
    run(
        "trajectory",
        "fit",
        blog / "synthesized_data_train.xlsx",
        "--variables",
        metabolites,
        "-o",
        model,
    )
    [batch] = check(model, blog / "new_batch_complete_deviation.xlsx")
    assert batch["tunnel"]["time"] == 4
    assert batch["tunnel"]["contributions"][0]["variable"] == "acetate_mM"
    named = ["--batch-column", "batch_id", "--time-column", "batch_time_h"]
    assert check(model, blog / "new_batch_incomplete_deviation.xlsx", *named)[0]["deviation"]


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("batch,", "vessel,", [], "no column 'batch': name it with --batch-column"),
        (",time,", ",age,", [], "no column 'time'"),
        ("\nB3,4.0,", "\n,4.0,", [], "line 99 has no 'batch'"),
        ("\nB3,4.0,", "\nB3,,", [], "line 99 has no 'time'"),
        ("\nB3,4.0,", "\nB3,four,", [], "line 99.*'four'"),
        ("\nB3,", "\nB2,", [], "'B2' has other values for the same time"),
        (",time,", ",time_min,", ["--time-unit", "h"], "'time_min' is in min"),
        ("", "", ["--time-unit", "weeks"], "'weeks'"),
        ("", "", ["--variables", "lactat"], "did you mean 'lactate'"),
        ("", "", ["--variables", "time"], "is the batch or the time"),
        ("", "", ["--variables", "oxygen,OXYGEN"], "one column twice"),
        ("", "", ["--exclude", "B77"], "no batch 'B77'"),
        ("", "", ["--batches", "B1,B2"], "needs 3 good batches"),
        ("", "", ["--max-age", "soon"], "--max-age is 'soon'"),
        ("", "", ["--report", "report.csv"], "ends in .html"),
    ],
)
def test_a_mistake_in_a_fit_is_named(folder, tmp_path, old, new, options, message):
    (path := tmp_path / "table.csv").write_text((folder / "good.csv").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        run("trajectory", "fit", path, *options, "-o", tmp_path / "model.json")
    assert not (tmp_path / "model.json").exists()


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (HEADER.replace("lactate", "acetate"), "no column 'lactate'"),
        (HEADER.replace("g/L", "mM"), "glucose in g/L, not mM"),
        (HEADER.replace("time", "time (samples)"), "the model's is h"),
    ],
)
def test_a_table_that_the_model_cannot_read_is_refused(folder, tmp_path, header, message):
    with pytest.raises(InputError, match=message):
        check(folder / "model.json", write(tmp_path / "new.csv", [FAULTY], header))


def test_swapped_files_are_noticed(folder):
    with pytest.raises(InputError, match="give the model first"):
        check(folder / "new.csv", folder / "model.json")


def test_a_mistyped_batch_name_is_pointed_out(folder, tmp_path):
    table = (
        (folder / "new.csv").read_text().replace("new,0.0", "nwe,0.0").replace("new,1.0", "NEW,1.0")
    )
    (path := tmp_path / "new.csv").write_text(table)
    done = run("trajectory", "check", folder / "model.json", path)
    assert "Only one row has the batch 'nwe'" in done.stderr
    assert "2 batches" in done.stdout


def test_dates_that_could_be_either_take_the_order_given(tmp_path):
    rows = [f"B{b},0{d}/03/2026 10:00Z,{d + b * d % 5 / 9}" for b in range(3) for d in range(1, 7)]
    (tmp_path / "t.csv").write_text("\n".join(["batch,time,glucose", *rows]))
    command = ("trajectory", "fit", tmp_path / "t.csv", "-o", tmp_path / "t.json")
    with pytest.raises(InputError, match="give the date order"):
        run(*command)
    assert "6 points from 0 to 120" in run(*command, "--date-order", "day-first").stdout

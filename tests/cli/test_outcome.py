import csv
import io
import json

import pytest

from brothwatch_models.errors import InputError
from tests.cli.test_trajectory import run, write
from tests.trajectory.made_up import references

TARGET = ["--target", "titer", "--conditions", "inoculum"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outcome")
    table = write(folder / "long.csv", references(12))
    rows = [f"b{at},{at},{2 + at / 2}" for at in range(12)]
    (folder / "batches.csv").write_text("\n".join(["batch,inoculum,titer (g/L)", *rows]))
    run("trajectory", "fit", table, "-o", folder / "trajectory.json")
    files = [folder / "trajectory.json", table, folder / "batches.csv"]
    done = run("outcome", "fit", *files, *TARGET, "--exclude", "B5", "-o", folder / "outcome.json")
    assert "titer: 11 batches, 2 to 7.5 g/L" in done.stdout
    return folder


def test_a_batch_that_was_left_out_is_forecast_with_its_interval(folder):
    files = [folder / name for name in ("outcome.json", "long.csv", "batches.csv")]
    told = run("outcome", "predict", *files, "--batches", "B5", "--at", 10).stdout
    [row] = csv.DictReader(io.StringIO(told))
    assert list(row) == ["batch", "as_of", "titer", "titer_low", "titer_high", "titer_quality"]
    assert (row["batch"], row["as_of"], row["titer_quality"]) == ("B5", "10.0", "good")
    assert float(row["titer_low"]) < 4.5 < float(row["titer_high"]) < 6


def test_without_conditions_no_forecast_is_good(folder):
    done = run("outcome", "predict", folder / "outcome.json", folder / "long.csv", "--json")
    forecasts = [batch["forecasts"]["titer"] for batch in json.loads(done.stdout)["batches"]]
    assert {(each["quality"], each["unit"]) for each in forecasts} == {("uncertain", "g/L")}


def test_a_model_of_the_other_kind_is_refused(folder):
    with pytest.raises(InputError, match="brothwatch outcome fit"):
        run("outcome", "predict", folder / "trajectory.json", folder / "long.csv")


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("b3,", "b2,", TARGET, "'b2' is on line 4 and on line 5"),
        ("\nb", "\nrun", TARGET, "use the same names in both tables"),
        ("", "", ["--target", "titre"], "did you mean|choose from"),
        ("", "", ["--target", "titer", "--conditions", "titer"], "named twice"),
    ],
)
def test_a_mistake_is_named(folder, tmp_path, old, new, options, message):
    (path := tmp_path / "b.csv").write_text((folder / "batches.csv").read_text().replace(old, new))
    files = [folder / "trajectory.json", folder / "long.csv", path]
    with pytest.raises(InputError, match=message):
        run("outcome", "fit", *files, *options, "-o", tmp_path / "model.json")


def test_the_blog_s_workbooks_load_as_they_are(data, tmp_path):
    blog, trajectory, model = data / "batch-blog-antibody", tmp_path / "t", tmp_path / "o"
    train = [blog / "synthesized_data_train.xlsx", blog / "batch_level_data_train.xlsx"]
    run("trajectory", "fit", train[0], "--variables", "acetate_mM,nh3_mM,mg_mM", "-o", trajectory)
    options = ["--target", "titer_mg_mL", "--conditions", "temp_processing", "-o", model]
    run("outcome", "fit", trajectory, *train, *options)
    test = [blog / "synthesized_data_test.xlsx", blog / "batch_level_data_test.xlsx"]
    rows = list(csv.DictReader(io.StringIO(run("outcome", "predict", model, *test).stdout)))
    assert len(rows) == 10
    assert all(0.35 < float(row["titer_mg_mL"]) < 0.5 for row in rows)

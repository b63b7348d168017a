import csv
import io
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from brothwatch.cli.predict import predict
from brothwatch_models import model_file
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import calibrate
from brothwatch_models.errors import InputError
from brothwatch_models.recipe import parse_recipe

AXIS = Axis.line(range(400, 440), "cm-1")
RECIPE = """
[targets.glucose]
steps = [{ kind = "regions", ranges = [[400, 419]] }]
[targets.lactate]
steps = [{ kind = "regions", ranges = [[420, 439]] }]
"""


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    random = np.random.default_rng(0)
    amounts = random.uniform(1, 9, (30, 2))
    bands = np.exp(-((AXIS.points - np.array([[410], [430]])) ** 2) / 20)
    spectra = amounts @ bands + random.normal(5, 0.01, (30, 40))
    references = {"glucose": amounts[:, 0], "lactate": amounts[:, 1]}
    model = calibrate(AXIS, spectra, references, recipe=parse_recipe(RECIPE))
    path = tmp_path_factory.mktemp("predict") / "model.json"
    path.write_bytes(model_file.dump_model(model))
    return SimpleNamespace(model=model, path=path, spectra=spectra)


def as_text(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])


def parsed(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def test_rows_equal_the_scorers_answers_to_the_last_digit(brothwatch, fitted):
    spectra = fitted.spectra[:3].copy()
    spectra[1, 5], spectra[2] = np.nan, spectra[2] * 9
    rows = [[name, "B1", "x", *row] for name, row in zip(["007", "=A1", "C"], spectra, strict=True)]
    text = as_text(["ID", "batch", "note", *AXIS.labels], rows)
    done = brothwatch("predict", fitted.path, "/dev/stdin", input=text)
    found = parsed(done)
    assert list(found[0])[:9] == [
        *("id", "batch", "glucose", "glucose_low", "glucose_high"),
        *("glucose_quality", "glucose_t2", "glucose_q", "lactate"),
    ]
    assert [row["id"] for row in found] == ["007", "'=A1", "C"]
    assert [row["glucose_quality"] for row in found] == ["good", "bad", "uncertain"]
    for row, expected in zip(found, fitted.model.scorer(AXIS).score_many(spectra), strict=True):
        for name, p in expected.items():
            cells = [row[name + end] for end in ("", "_low", "_high", "_t2", "_q")]
            assert [float(c) if c else None for c in cells] == [p.value, p.low, p.high, p.t2, p.q]
    assert "glucose: 1 good, 1 uncertain, 1 bad" in done.stderr
    assert "1 bad, first on line 3: missing value at 405" in done.stderr


def test_a_short_axis_costs_only_the_target_that_needs_it(brothwatch, fitted):
    text = as_text(AXIS.labels[:25], fitted.spectra[:1, :25])
    done = brothwatch("predict", fitted.path, "/dev/stdin", input=text)
    [row] = parsed(done)
    assert (row["glucose_quality"], row["lactate_quality"], row["lactate"]) == ("good", "bad", "")
    assert "covers 400 to 424" in done.stderr


def test_an_axis_that_no_target_reads_is_refused(brothwatch, fitted):
    text = as_text([f"{label} nm" for label in AXIS.labels], fitted.spectra)
    done = brothwatch("predict", fitted.path, "/dev/stdin", input=text, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "in cm-1, not in nm" in done.stderr


def test_named_variables_are_found_by_name(brothwatch, tmp_path):
    x = np.random.default_rng(0).normal(size=(20, 2))
    model = calibrate(Axis.variables(["pH", "DO"]), x, {"titer": x @ [1, 2] + 10})
    path = tmp_path / "model.json"
    path.write_bytes(model_file.dump_model(model))
    done = brothwatch("predict", path, "/dev/stdin", input="time;do;note;PH\n4;0,5;ok;0,25\n")
    [row] = parsed(done)
    assert (row["time"], float(row["titer"])) == ("4", pytest.approx(11.25))
    done = brothwatch("predict", path, "/dev/stdin", input="time,pH\n4,1\n", check=False)
    assert (done.returncode, "lacks DO" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("content", "message"), [("id,400\n", "give the model first"), ('{"format', "cut short")]
)
def test_a_file_that_is_no_model_is_named(brothwatch, tmp_path, content, message):
    (tmp_path / "wrong").write_text(content)
    done = brothwatch("predict", "wrong", "spectra.csv", cwd=tmp_path, check=False)
    assert done.stderr.startswith("Error: wrong")
    assert message in done.stderr


def test_another_kind_of_model_is_named(fitted, monkeypatch):
    monkeypatch.setattr(model_file, "load_model", lambda _: SimpleNamespace(kind="trajectory"))
    with pytest.raises(InputError, match="is a trajectory model"):
        predict(fitted.path, fitted.path)


def test_a_reader_that_stops_early_is_no_error(fitted, tmp_path):
    spectra = tmp_path / "spectra.csv"
    spectra.write_text(as_text(AXIS.labels, np.tile(fitted.spectra, (100, 1))))
    command = [sys.executable, "-m", "brothwatch", "predict", fitted.path, spectra]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"glucose,")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("given", "printed"),
    [(["Batch", "Time (min)"], ["batch", "time (min)"]), (["batch_id", "time_h"],) * 2],
)
def test_times_keep_their_unit_and_other_columns_are_kept_on_request(
    fitted, tmp_path, capsys, given, printed
):
    header = [*given, "DO (%)", "note", *AXIS.labels]
    (tmp_path / "t.csv").write_text(as_text(header, [["B1", 30, 41, "x", *fitted.spectra[0]]]))
    predict(fitted.path, tmp_path / "t.csv", keep=["do"])
    names, cells = csv.reader(io.StringIO(capsys.readouterr().out))
    assert (names[:4], cells[:3]) == ([*printed, "DO (%)", "glucose"], ["B1", "30", "41"])

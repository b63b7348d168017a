"""Tables as other programs save them, through the commands."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from brothwatch.cli.calibrate import calibrate
from brothwatch.cli.predict import predict
from brothwatch_models.axis import Axis
from brothwatch_models.calibration import calibrate as fit
from brothwatch_models.errors import InputError
from brothwatch_models.model_file import dump_model, load_model

POINTS = np.arange(400, 460, 2)
AMOUNTS = np.random.default_rng(0).uniform(1, 9, 12).round(2)
NOISE = np.random.default_rng(1).normal(0, 0.01, (12, 30))
SPECTRA = pd.DataFrame(np.outer(AMOUNTS, np.exp(-((POINTS - 430) ** 2) / 99)) + NOISE, None, POINTS)


@pytest.fixture
def fitted(tmp_path, monkeypatch):
    """Calibrate on s.csv, and on r.csv if there is one."""
    monkeypatch.chdir(tmp_path)

    def run(recipe="", **options):
        spectra, references, steps, model = (
            tmp_path / name for name in ("s.csv", "r.csv", "r.toml", "m.json")
        )
        steps.write_text(recipe)
        given = references if references.exists() else None
        calibrate(spectra, given, targets=["x"], output=model, recipe_file=steps, **options)
        return load_model(model.read_bytes()).targets["x"]

    return run


def test_blank_references_at_the_ends_of_a_single_column_keep_the_rows_in_line(fitted):
    SPECTRA.to_csv("s.csv", index=False)
    pd.Series([np.nan, *AMOUNTS[1:-1], np.nan], name="x").to_csv("r.csv", index=False)
    found = {row.id: row.reference for row in fitted().rows}
    assert found == {str(row + 1): AMOUNTS[row] for row in range(1, 11)}


def test_a_stray_line_end_does_not_hide_a_lost_reference(fitted, tmp_path):
    SPECTRA.to_csv("s.csv", index=False)
    (tmp_path / "r.csv").write_text("\n".join(["x", *map(str, AMOUNTS[1:]), "", ""]))
    with pytest.raises(InputError, match="write NA"):
        fitted()


def test_columns_numbered_from_0_under_an_empty_corner_are_no_ids(fitted):
    SPECTRA.T.to_csv("s.csv")
    pd.DataFrame({"x": AMOUNTS}).to_csv("r.csv", index=False)
    assert [row.reference for row in fitted().rows] == list(AMOUNTS)
    pd.DataFrame({"id": range(1, 13), "x": AMOUNTS}).to_csv("r.csv", index=False)
    with pytest.raises(InputError, match="has no `id` column"):
        fitted()


@pytest.mark.parametrize(
    ("group", "test", "batches", "grouping"),
    [
        ("scale", "large", "AAABBBCCCDDD", "batch"),
        (None, "D", "A" * 9 + "DDD", "identical references"),
    ],
)
def test_a_test_that_leaves_one_group_is_fitted_with_other_folds(
    fitted, group, test, batches, grouping
):
    scale = ["small"] * 9 + ["large"] * 3
    SPECTRA.assign(x=AMOUNTS, scale=scale, batch=list(batches)).to_csv("s.csv", index=False)
    validation = fitted(group=group, test=[test]).validation
    assert validation.grouping == grouping
    assert [row.id for row in validation.test.rows] == ["10", "11", "12"]


def test_the_date_order_settles_which_spectrum_is_a_batchs_first(fitted, tmp_path, capsys):
    times = [f"{day:02}/{13 - day:02}/2026 08:00" for day in range(1, 13)]
    SPECTRA.assign(x=AMOUNTS, batch="B", time=times).to_csv("s.csv", index=False)
    recipe = 'steps = [{kind = "difference", first = 2}]'
    with pytest.raises(InputError, match="give the date order"):
        fitted(recipe)
    fitted(recipe, date_order="day-first")
    for order, first in (("day-first", 11), ("month-first", 0)):
        capsys.readouterr()
        predict(tmp_path / "m.json", tmp_path / "s.csv", date_order=order)
        assert f"first on line {first + 2}: baseline incomplete" in capsys.readouterr().err


def test_a_model_of_named_variables_reads_a_folder(tmp_path, capsys):
    table = SPECTRA[[420, 430, 440]].set_axis(["a", "b", "c"], axis=1)
    model = fit(Axis.variables(["a", "b", "c"]), table.to_numpy(), {"x": AMOUNTS})
    (tmp_path / "m.json").write_bytes(dump_model(model))
    (tmp_path / "days").mkdir()
    table[:6].to_csv(tmp_path / "days" / "1.csv", index=False)
    table[6:].to_csv(tmp_path / "days" / "2.csv", index=False)
    predict(tmp_path / "m.json", tmp_path / "days")
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(found.x, AMOUNTS, atol=0.1)


def test_a_report_is_never_written_over_a_table(fitted, tmp_path):
    with pytest.raises(InputError, match=r"ends in \.html"):
        fitted(report=tmp_path / "s.csv")


def test_sugar_in_time_order_is_folded_in_blocks(brothwatch, data, tmp_path):
    folder, blocks = data / "eem-sugar-process", tmp_path / "references.csv"
    references = pd.read_csv(folder / "references.csv")
    references.assign(batch=references.index // 20).to_csv(blocks, index=False)
    options = ["--target", "color", "--test", "10-13", "--folds", "loo", "--json"]
    (tmp_path / "centring.toml").write_text("")
    options += ["--recipe", tmp_path / "centring.toml"]
    done = brothwatch("calibrate", folder / "spectra.csv", blocks, *options, "-o", tmp_path / "m")
    figures = json.loads(done.stdout)["targets"]["color"]
    assert (figures["test_rows"], round(figures["rmsep"], 2)) == (68, 1.63)


def test_a_misspelt_target_in_the_recipe_is_pointed_out(fitted, capsys):
    SPECTRA.assign(x=AMOUNTS).to_csv("s.csv", index=False)
    fitted('[targets.xx]\nunit = "g/L"')
    assert "no [targets.x], and does not use [targets.xx]" in capsys.readouterr().err
    fitted('[targets.xx]\nunit = "g/L"\n[targets.x]\nunit = "g/L"')
    assert "does not use" not in capsys.readouterr().err


def test_an_empty_row_that_shifts_a_result_without_ids_is_pointed_out(fitted, tmp_path, capsys):
    SPECTRA.assign(x=AMOUNTS).to_csv("s.csv", index=False)
    fitted()
    for table, shifted in ((SPECTRA, False), (SPECTRA.drop(3).reindex(range(12)), True)):
        table.to_csv("s.csv", index=False)
        predict(tmp_path / "m.json", tmp_path / "s.csv")
        assert ("do not line up" in capsys.readouterr().err) == shifted

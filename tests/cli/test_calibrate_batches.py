"""Steps that look back, settings and dark readings, through both commands."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from brothwatch.cli.calibrate import calibrate
from brothwatch.cli.predict import predict
from brothwatch_drivers.simulators.yeast import AXIS, simulate_batch
from brothwatch_models.errors import InputError
from brothwatch_models.model_file import load_model

LOOKING_BACK = 'steps = [{kind = "difference"}, {kind = "running_mean"}]'


@pytest.fixture(scope="module")
def table():
    parts = []
    for seed in range(4):
        batch = simulate_batch(seed, interval_h=0.5)
        times = pd.Timestamp("2026-03-02", tz="UTC") + pd.to_timedelta(batch.hours, "h")
        keys = {"id": [f"{seed}-{row}" for row in range(49)], "batch": f"B{seed}", "time": times}
        biomass = pd.Series(batch.samples["biomass"], batch.sample_rows)
        rows = pd.DataFrame(keys | {"probe": "P-7", "gain": 2}).assign(biomass=biomass)
        parts.append(rows.join(pd.DataFrame(batch.spectra, columns=AXIS.labels)))
    return pd.concat(parts, ignore_index=True)


@pytest.fixture
def commands(tmp_path, capsys):
    def run(table, recipe, new=None, **options):
        spectra, steps, model = (tmp_path / name for name in ("s.csv", "r.toml", "m.json"))
        table.to_csv(spectra, index=False)
        steps.write_text(recipe)
        calibrate(
            spectra, targets=["biomass"], output=model, recipe_file=steps, as_json=True, **options
        )
        fitted = capsys.readouterr()
        (table if new is None else new).to_csv(spectra, index=False)
        predict(model, spectra)
        out, err = capsys.readouterr()
        found = pd.read_csv(io.StringIO(out)).set_index("id")
        return load_model(model.read_bytes()), json.loads(fitted.out), found, fitted.err + err

    return run


def test_calibrate_predict_and_live_agree_on_a_shuffled_table(commands, table):
    shuffled = table.sample(frac=1, random_state=0)
    model, summary, found, remarks = commands(shuffled, LOOKING_BACK, test=["B3"], exclude=["0-1"])
    assert summary["looks_back"]
    assert "biomass: with only 3 groups" in remarks
    assert list(found.index) == list(shuffled.id)
    scorer, target = model.scorer(AXIS), model.targets["biomass"]
    for _, rows in table.groupby("batch"):
        memory = scorer.recall((), ())
        live = [scorer.score(x, memory=memory)["biomass"] for x in rows[list(AXIS.labels)].values]
        assert_allclose(found.biomass[rows.id], [each.value for each in live], atol=1e-9)
        assert list(found.biomass_quality[rows.id]) == [each.quality for each in live]
    served = {row.id: row.fitted for row in target.rows}
    served |= {row.id: row.predicted for row in target.validation.test.rows}
    assert_allclose(found.biomass[list(served)], list(served.values()), atol=1e-9)


def test_a_file_with_no_batch_is_refused_for_fitting_and_one_batch_for_predicting(commands, table):
    with pytest.raises(InputError, match="add a `batch` column"):
        commands(table.drop(columns="batch"), LOOKING_BACK)
    with pytest.raises(InputError, match="line 7 has no time"):
        commands(table.assign(time=table.time.mask(table.index == 5)), LOOKING_BACK)
    *_, found, remarks = commands(table, LOOKING_BACK, table[:9].drop(columns=["batch", "time"]))
    assert "taken as one batch" in remarks
    assert list(found.biomass_quality[:3]) == ["uncertain", "uncertain", "good"]


def test_rows_with_other_settings_are_uncertain(commands, table):
    new = table[20:23].assign(probe=["P-7", "P-8", ""], gain=[2.001, 2, np.nan])
    _, summary, found, remarks = commands(table, "", new)
    assert summary["settings"] == {"probe": ["P-7"], "gain": [2]}
    assert list(found.biomass_quality) == ["good", "uncertain", "good"]
    assert "line 3: settings unlike the calibration's: probe P-8" in remarks


def test_dark_readings_come_from_the_file(commands, tmp_path):
    rng = np.random.default_rng(0)
    amounts, points, dark = rng.uniform(1, 9, 12), np.arange(400, 420), rng.uniform(0, 50, (12, 20))
    counts = np.outer(amounts, np.exp(-((points - 410) ** 2) / 20)) + dark
    columns = {"id": np.repeat(range(12), 20), "wavelength": np.tile(points, 12)}
    long = pd.DataFrame(columns | {"counts": counts.ravel(), "dark": dark.ravel()})
    references = tmp_path / "references.csv"
    pd.DataFrame({"id": range(12), "biomass": amounts}).to_csv(references, index=False)
    found = commands(long, 'steps = [{kind = "dark"}]', references_file=references)[2]
    assert_allclose(found.biomass, amounts, atol=1e-8)
    assert 'add kind = "dark"' in commands(long, "", references_file=references)[3]

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.model_file import dump_model


def figures(model, name="glucose"):
    return model.summary()["targets"][name]


def test_the_summary_is_json_and_the_lowest_error_is_chosen(model):
    summary = json.loads(json.dumps(model.summary(), allow_nan=False))
    glucose = summary["targets"]["glucose"]
    assert glucose["components"] == np.argmin(glucose["rmsecv_by_components"]) + 1
    assert glucose["rmsecv"] == pytest.approx(min(glucose["rmsecv_by_components"]), rel=1e-12)
    assert glucose["variables"] == model.axis.points.tolist()
    assert (glucose["rows"], glucose["groups"], glucose["folds"]) == (48, 8, 5)


def test_the_interval_pays_for_choosing_the_components(fit):
    references = {"glucose": np.random.default_rng(5).normal(size=48)}
    fixed = [fit(f"regression.components = {n}", references=references) for n in (1, 2, 3)]
    targets = [each.targets["glucose"] for each in fixed]
    assert targets[0].interval.error == pytest.approx(targets[0].validation.rmsecv)
    squares = np.array([[(r.held_out - r.reference) ** 2 for r in t.rows] for t in targets])
    folds = np.array([row.fold for row in targets[0].rows])
    total = sum(squares[squares[:, folds != k].sum(1).argmin(), folds == k].sum() for k in range(5))
    chosen = fit("regression.max_components = 3", references=references).targets["glucose"]
    assert chosen.interval.error == pytest.approx(np.sqrt(total / 48))
    assert chosen.interval.error > chosen.validation.rmsecv


def test_learned_steps_are_fitted_inside_each_fold(fit, mixtures):
    table = mixtures()
    model = fit(
        """steps = [{kind = "regions", ranges = [[400, 698]]}, {kind = "autoscale"}]
        regression.components = 2""",
        folds="loo",
    )
    expected = cross_val_predict(
        make_pipeline(StandardScaler(), PLSRegression(2, scale=False)),
        table.spectra[:, :150],
        table.references["glucose"],
        groups=table.groups,
        cv=LeaveOneGroupOut(),
    )
    assert_allclose([row.held_out for row in model.targets["glucose"].rows], expected, atol=1e-9)


def test_repeats_stay_together_by_default(fit, mixtures):
    table = mixtures(n_rows=12)
    references = {name: np.tile(values, 3) for name, values in table.references.items()}
    model = fit(spectra=np.tile(table.spectra, (3, 1)), references=references, groups=None)
    folds = [row.fold for row in model.targets["glucose"].rows]
    assert folds == [at % 5 for at in range(12)] * 3
    assert figures(model)["grouping"] == "identical references"


def test_a_blank_reference_drops_the_row_for_that_target_only(fit, mixtures):
    table = mixtures()
    table.references["lactate"][:7] = np.nan
    model = fit(table=table)
    assert (figures(model)["rows"], figures(model, "lactate")["rows"]) == (48, 41)
    assert model.targets["lactate"].rows[0].id == "8"


def test_unusable_rows_are_named_unless_their_fault_is_not_read(fit, mixtures):
    table, ids = mixtures(), [f"s{row}" for row in range(48)]
    table.spectra[4, 3] = np.nan
    regions = "steps = [{kind = 'savgol'}, {kind = 'regions', ranges = [[450, 750]]}, {kind='msc'}]"
    assert figures(fit(regions, table))["rows"] == 48
    table.spectra[9] = 1.0
    with pytest.raises(InputError, match=r"row s4 \(missing value at 406\); row s9 \(flat"):
        fit(table=table, row_ids=ids)


def test_a_row_that_preprocessing_flattens_is_named(fit, mixtures):
    table = mixtures()
    table.spectra[2] = table.axis.points
    with pytest.raises(InputError, match=r"row 3 \(flat or malformed"):
        fit(table=table)


def test_points_missing_in_every_row_are_left_out_and_noted(fit, mixtures):
    table = mixtures()
    table.spectra[:, :5] = np.nan
    glucose = figures(fit(table=table))
    assert glucose["variables"][0] == 410
    assert "5 points are missing in every row" in glucose["notes"][0]


def test_an_odd_row_is_kept_and_pointed_out(fit, mixtures):
    table = mixtures()
    table.spectra[10, 60] += 2000
    assert "check them: 11" in figures(fit("regression.components = 4", table))["notes"][-1]


def test_noise_is_not_explained(fit):
    glucose = figures(fit(references={"glucose": np.random.default_rng(3).normal(size=48)}))
    assert glucose["r2cv"] < 0.1
    assert any("explains little" in note for note in glucose["notes"])


def test_noiseless_spectra_of_low_rank_stay_good(fit, mixtures):
    model = fit("regression.components = 9", mixtures(noise=0))
    assert figures(model)["components"] == 4
    new = mixtures(seed=4, noise=0)
    results = [result["glucose"] for result in model.scorer(new.axis).score_many(new.spectra)]
    assert_allclose([p.value for p in results], new.references["glucose"], atol=1e-9)
    assert all(0 <= p.q < 1e-15 and p.quality == "good" for p in results)


def test_test_rows_add_figures_and_change_nothing_else(model, mixtures):
    new = mixtures(seed=6, n_rows=20)
    new.spectra[0] = 0
    results = [result["glucose"] for result in model.scorer(new.axis).score_many(new.spectra)]
    errors = np.array([p.value for p in results[1:]]) - new.references["glucose"][1:]
    tested = figures(model.with_test(new.spectra, new.references, None))
    assert tested["rmsep"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert tested["bias"] == pytest.approx(errors.mean())
    assert tested["coverage"] == np.mean(np.abs(errors) <= [p.high - p.value for p in results[1:]])
    assert tested["share_good"] == sum(p.quality == "good" for p in results) / 20
    assert "rmsep" not in figures(model)
    assert figures(model).items() <= tested.items()


def test_a_model_can_leave_a_worker_process(model):
    assert dump_model(pickle.loads(pickle.dumps(model))) == dump_model(model)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"references": {}}, "no target"),
        ({"references": {"a": np.ones(48)}}, "a is 1 in every row"),
        ({"references": {"a": np.full(48, np.nan)}}, "a has 0 references"),
        ({"references": {"a": np.ones(47)}}, "for 48 spectra"),
        ({"references": {"a": np.r_[np.inf, 1:48]}}, "a is inf in row 1"),
        ({"references": {"a": ["x"] * 48}}, "array of numbers"),
        ({"groups": ["B1"] * 48}, "in the group 'B1'"),
        ({"groups": ["B1"] * 47 + ["B2"]}, "but one"),
        ({"groups": ["B1"]}, "1 groups for 48 spectra"),
        ({"folds": 1}, "folds must be"),
        ({"axis": Axis.line(range(10))}, r"shape \(48, 200\)"),
        ({"spectra": np.tile(np.sin(np.arange(200)), (48, 1))}, "nothing in the spectra varies"),
        ({"spectra": np.full((48, 200), np.nan)}, "hold no values"),
        ({"dark": np.zeros(200)}, "no step uses them"),
        ({"recipe": "steps = [{kind = 'dark'}]"}, "no dark readings"),
        ({"recipe": "regression.components = 40"}, "allows at most 35"),
        ({"recipe": "targets.Glucose.unit = 'g/L'"}, r"write it as \[targets.glucose\]"),
    ],
)
def test_mistakes_are_named(fit, changes, message):
    with pytest.raises(InputError, match=message):
        fit(**changes)

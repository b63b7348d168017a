from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from brothwatch_models import estimators
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.model_file import dump_model, load_model
from brothwatch_models.preprocessing import Chain, Difference
from brothwatch_models.reader import Reader
from brothwatch_models.recipe import parse_recipe
from brothwatch_models.trajectory import BatchData, fit_trajectory

BATCHES = np.arange(48) // 12
INCOMPLETE = "baseline incomplete: it takes the batch's first 3 spectra"
ONE_LOOKS_BACK = 'targets.glucose.steps = [{kind = "difference"}, {kind = "running_mean"}]'


@pytest.fixture(scope="module")
def looking(fit):
    return load_model(dump_model(fit(ONE_LOOKS_BACK, batches=BATCHES, groups=None)))


def test_the_steps_equal_pandas(mixtures):
    x = pd.DataFrame(mixtures(n_rows=9).spectra)
    start = x[:3].expanding().mean().reindex(x.index).ffill()
    assert_allclose(estimators.Difference(3).fit_transform(x), x - start, atol=1e-10)
    assert_allclose(estimators.Ratio(3).fit_transform(x), x / start)
    assert_allclose(estimators.RunningMean(4).fit_transform(x), x.rolling(4, min_periods=1).mean())


def test_a_dark_point_does_not_blow_up_a_ratio():
    found = estimators.Ratio(1).fit_transform([[200, 0, -0.1], [300, 1, 0.1]])
    assert_allclose(found, [[1, 1, 1], [1.5, 1.5, 1.1]])


def random_steps(rng):
    def some(*choices):
        return [f"{{kind = {each}}}" for each in rng.choice(choices, rng.integers(2))]

    def mean():
        return f'"running_mean", window = {rng.integers(2, 5)}'

    start = f'"{rng.choice(["difference", "ratio"])}", first = {rng.integers(1, 5)}'
    middle = [*some(mean()), f"{{kind = {start if rng.random() < 0.8 else mean()}}}", *some(mean())]
    steps = ['{kind = "dark"}', *some('"snv"', '"savgol"'), *middle, *some('"autoscale"')]
    return f"[{', '.join(steps)}]"


@pytest.mark.parametrize("seed", range(12))
def test_a_recalled_memory_gives_bit_for_bit_what_an_unbroken_one_does(fit, mixtures, seed):
    rng = np.random.default_rng(seed)
    recipe = "\n".join(f"targets.{n}.steps = {random_steps(rng)}" for n in ("glucose", "lactate"))
    model = fit(recipe, batches=BATCHES, dark=np.full(200, 7.0))
    axis = Axis.line(np.arange(399.0, 801)) if seed % 2 else model.axis
    scorer, x = model.scorer(axis), mixtures(seed, 20, axis.points).spectra
    darks = [None if rng.random() < 0.1 else rng.normal(7, 0.1, len(axis)) for _ in x]
    x[rng.random(20) < 0.15, 41] = np.nan
    x[rng.integers(20)] = rng.normal(300, 1, len(axis))
    history = list(zip(count(5, 3), x, darks))
    memory, buffer = scorer.recall((), ()), np.empty(len(axis))
    for at, (_, values, dark) in enumerate(history):
        recalled = scorer.recall(iter(history[:at]), reversed(history[:at]))
        buffer[:] = values
        assert scorer.score(buffer, dark, memory) == scorer.score(values, dark, recalled)


def test_recall_takes_no_more_than_it_needs(looking, model, mixtures):
    history = list(zip(count(), mixtures().spectra, [None] * 48))
    history[1][1][0] = np.nan
    first, recent = iter(history), reversed(history)
    model.scorer(model.axis).recall(first, recent)
    looking.scorer(looking.axis).recall(first, recent)
    assert (next(first)[0], next(recent)[0]) == (4, 45)


def test_bad_spectra_are_skipped_and_an_incomplete_baseline_is_said(looking, mixtures):
    scorer, x = looking.scorer(looking.axis), mixtures().spectra[:8]
    clean = [each["glucose"] for each in scorer.score_many(x, batches=[1] * 8)]
    assert [INCOMPLETE in each.reasons for each in clean] == [True] * 2 + [False] * 6
    assert [each.quality for each in clean[:3]] == ["uncertain", "uncertain", "good"]
    noise = np.random.default_rng(0).normal(300, 1, 200)
    faulty = np.insert(x, [0, 1, 5], [noise, x[0] * np.nan, np.ones(200)], axis=0)
    found = [each["glucose"] for each in scorer.score_many(faulty, batches=[1] * 11)]
    assert [each for each in found if each.quality != "bad"] == clean


def test_without_a_batch_only_the_target_that_looks_back_is_bad(looking, model, spectrum):
    assert (looking.looks_back, model.looks_back) == (True, False)
    found = looking.scorer(looking.axis).score(spectrum)
    assert (found["glucose"].quality, found["glucose"].reasons) == ("bad", ["no batch"])
    assert found["lactate"].quality == "good"
    with pytest.raises(InputError, match="another model"):
        looking.scorer(model.axis).score(spectrum, memory=model.scorer(model.axis).recall((), ()))


def test_explaining_and_copying_leave_the_memory_alone(looking, mixtures):
    scorer, x = looking.scorer(looking.axis), mixtures().spectra
    memory = scorer.recall([(1, x[0], None)], [(1, x[0], None)])
    why = scorer.explain(x[1], "glucose", memory=memory)
    tried = scorer.score(x[1], memory=memory.copy())
    assert scorer.score(x[1], memory=memory) == tried
    assert why.q.sum() == pytest.approx(tried["glucose"].q)
    assert_allclose(why.preprocessed, (x[1] - x[0]) / 4)


def test_calibration_sees_what_scoring_sees_in_any_order_of_rows(fit, mixtures, looking):
    table, order = mixtures(), np.random.default_rng(0).permutation(48)
    table.references["glucose"][::3] = np.nan
    table.spectra[12] = np.nan
    references = {"glucose": table.references["glucose"][order]}
    shuffled = {"spectra": table.spectra[order], "batches": BATCHES[order], "times": order}
    model = fit(ONE_LOOKS_BACK, groups=None, references=references, row_ids=order, **shuffled)
    live = model.scorer(table.axis).score_many(table.spectra, batches=BATCHES)
    target = model.targets["glucose"]
    expected = [live[int(row.id)]["glucose"].value for row in target.rows]
    assert_allclose([row.fitted for row in target.rows], expected, atol=1e-10)
    tested = model.with_test(references=references, **shuffled).targets["glucose"]
    assert [row.predicted for row in tested.validation.test.rows] == expected
    assert target.validation.grouping == "batch"
    assert "every spectrum has a reference" not in str(target.validation.notes)
    assert "every spectrum has a reference" in str(looking.targets["glucose"].validation.notes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "difference step, but the spectra have no batches"),
        ({"batches": [1, 2]}, "2 batches for 48 spectra"),
        ({"batches": [None, *BATCHES[1:]]}, r"row 1 \(no batch\)"),
        ({"batches": BATCHES, "times": [np.nan] * 48}, "spectrum 1 has no time"),
        ({"batches": BATCHES, "times": ["noon"] * 48}, "give a number"),
    ],
)
def test_a_mistake_in_the_batches_is_named(fit, changes, message):
    with pytest.raises(InputError, match=message):
        fit(ONE_LOOKS_BACK, **changes)


@pytest.mark.parametrize(
    ("kinds", "remedy"),
    [
        (("msc", "ratio"), "put msc after ratio"),
        (("running_mean", "snv", "ratio"), "put snv after ratio"),
        (("difference", "ratio"), "keep one"),
    ],
)
def test_an_order_that_cannot_work_is_refused(kinds, remedy):
    with pytest.raises(InputError, match=remedy):
        parse_recipe("".join(f'[[steps]]\nkind = "{kind}"\n' for kind in kinds))


def test_a_use_that_knows_no_batch_is_refused(mixtures):
    table = mixtures()
    chain = Chain(table.axis, [Difference()])
    for use in (lambda: Reader(chain, table.axis), lambda: chain.transform(table.spectra)):
        with pytest.raises(InputError, match=r"difference step looks back.*trajectory"):
            use()
    batches = [
        BatchData(str(at), np.arange(6.0), x) for at, x in enumerate(np.split(table.spectra, 8))
    ]
    with pytest.raises(InputError, match="difference step looks back"):
        fit_trajectory(table.axis, batches, recipe=chain.steps)

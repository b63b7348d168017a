"""Surfaces fitted to one table, cross-validated on the same folds, each with its best point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from brothwatch_models.arrays import FloatArray, IntArray, rms
from brothwatch_models.process.experiments.network import Chosen
from brothwatch_models.process.experiments.optimum import best_point, prediction
from brothwatch_models.process.experiments.quadratic import confounded
from brothwatch_models.process.experiments.region import Region
from brothwatch_models.process.experiments.runs import Runs
from brothwatch_models.process.experiments.surface import Method, Surface

_LEAST_Q2 = 0.5

Split = tuple[int, IntArray, IntArray]


@dataclass(frozen=True)
class Plan:
    """`folds` of None, or as many as there are settings, leaves out one setting at a time.

    `repeats` and `resamples` of None fall as the runs grow, since a larger table needs fewer.
    """

    folds: int | None = 10
    repeats: int | None = None
    resamples: int | None = None
    seed: int = 0
    maximise: bool = True


@dataclass(frozen=True)
class Study:
    """The summary is JSON. The rest is for drawing."""

    runs: Runs
    region: Region
    surfaces: dict[str, Surface]
    summary: dict[str, Any]


def study(
    runs: Runs,
    methods: Sequence[Method[Any]],
    plan: Plan,
    at: Sequence[FloatArray] = (),
    progress: Callable[[float], None] = lambda share: None,
) -> Study:
    """Fit and judge each method. `at` holds further settings to predict for."""
    for method in methods:
        method.check(runs)
    region = Region(runs.coded)
    settings = int(runs.groups.max()) + 1
    folds = min(plan.folds or settings, settings)
    repeats = 1 if folds == settings else plan.repeats or min(max(400 // len(runs.values), 1), 10)
    resamples = plan.resamples or min(max(16_000 // len(runs.values), 100), 400)
    splits = list(runs.splits(folds, repeats, plan.seed))
    draws = np.random.default_rng([plan.seed, 1]).normal(size=(resamples, len(runs.values)))
    # A run gets the same draws wherever it stands in the table.
    draws = draws[:, np.lexsort((runs.values, runs.groups)).argsort()]
    baseline = _unseen(runs, splits, [_flat(runs.values[train].mean()) for _, train, _ in splits])
    surfaces, models, misses = {}, {}, {}
    for number, method in enumerate(methods):
        surface, in_folds = method.fit(runs.coded, runs.values), []
        for done, (_, train, _) in enumerate(splits):
            progress((number + 0.7 * done / len(splits)) / len(methods))
            in_folds.append(method.fit(runs.coded[train], runs.values[train]))
        unseen = _unseen(runs, splits, in_folds)
        model = method.describe(runs, surface, in_folds) | _errors(runs, surface, unseen, baseline)
        if isinstance(surface, Chosen):
            for size in model["sizes"]:
                own = [each.by_size[size["neurons"]] for each in in_folds]
                size["rmsecv"] = rms(_unseen(runs, splits, own) - runs.values)
        again = method.resample(runs, surface, model["rmsecv"], draws, plan.seed)
        unused = method.unused(surface, len(runs.factors))
        sign = 1 if plan.maximise else -1
        model["best"] = best_point(runs, region, surface, again, sign=sign, unused=unused)
        reasons = [*_doubts(runs, model), *method.doubts(model)]
        model["best"] |= {"quality": "uncertain" if reasons else "good", "reasons": reasons}
        model["predictions"] = [prediction(runs, region, surface, again, each) for each in at]
        surfaces[method.name], models[method.name] = surface, model
        misses[method.name] = np.mean((unseen - runs.values) ** 2, axis=0)
    summary = {
        "response": runs.response,
        "goal": "max" if plan.maximise else "min",
        "factors": [
            {"name": name, "low": float(column.min()), "high": float(column.max())}
            for name, column in zip(runs.factors, runs.settings.T, strict=True)
        ],
        "runs": len(runs.values),
        "settings": settings,
        "folds": folds,
        "repeats": repeats,
        "resamples": resamples,
        "seed": plan.seed,
        "rmsecv_of_mean": rms(baseline - runs.values),
        "models": models,
        "comparison": _comparison(runs, misses) if len(methods) == 2 else None,
    }
    return Study(runs, region, surfaces, summary)


def _unseen(runs: Runs, splits: Sequence[Split], surfaces: Sequence[Surface]) -> FloatArray:
    """Each run's value, (repeats, runs), by the surface that was fitted without it."""
    found = np.empty((splits[-1][0] + 1, len(runs.values)))
    for (repeat, _, test), surface in zip(splits, surfaces, strict=True):
        found[repeat, test] = surface(runs.coded[test])
    return found


def _flat(level: float) -> Surface:
    return lambda points: np.full(points.shape[:-1], level)


def _errors(
    runs: Runs, surface: Surface, unseen: FloatArray, baseline: FloatArray
) -> dict[str, Any]:
    fitted = surface(runs.coded)
    rmse, rmsecv = rms(fitted - runs.values), rms(unseen - runs.values)
    return {
        "rmse": rmse,
        "r2": 1 - rmse**2 / float(runs.values.var()),
        "rmsecv": rmsecv,
        "q2": 1 - (rmsecv / rms(baseline - runs.values)) ** 2,
        "rmsecv_by_repeat": [rms(each - runs.values) for each in unseen],
        "fitted": fitted.tolist(),
        "left_out": unseen.mean(axis=0).tolist(),
    }


def _doubts(runs: Runs, model: dict[str, Any]) -> Iterator[str]:
    if model["q2"] < _LEAST_Q2:
        yield f"it predicts runs that it has not seen poorly (Q² {model['q2']:.2f})"
    if model["best"]["high"] - model["best"]["low"] > np.ptp(runs.values):
        yield "the interval there is wider than the range of all the runs"
    if terms := confounded(runs):
        more = f" and {len(terms) - 4} more" if terms[4:] else ""
        yield f"the runs cannot tell {', '.join(terms[:4])}{more} from other terms"


def _comparison(runs: Runs, misses: dict[str, FloatArray]) -> dict[str, Any]:
    """The second's mean squared error less the first's, paired by setting.

    Repeats of the cross-validation bring no new runs, so they do not narrow the interval.
    """
    first, second = misses
    sums = np.bincount(runs.groups, misses[second] - misses[first])
    gaps = sums * len(sums) / len(runs.values)
    margin = stdtrit(len(gaps) - 1, 0.975) * gaps.std(ddof=1) / np.sqrt(len(gaps))
    low, high = float(gaps.mean() - margin), float(gaps.mean() + margin)
    clear, preferred = low > 0 or high < 0, second if high < 0 else first
    return {
        "mse_difference": float(gaps.mean()),
        "low": low,
        "high": high,
        "clear": clear,
        "preferred": preferred,
        "verdict": f"The {preferred} predicts unseen runs clearly better."
        if clear
        else f"Neither predicts unseen runs clearly better, so prefer the simpler {first}.",
    }

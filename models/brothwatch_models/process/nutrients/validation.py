"""Leaving batches out: the errors of rates and of forecasts, and the intervals that follow."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pydantic import Field

from brothwatch_models.arrays import FloatArray
from brothwatch_models.document import Document
from brothwatch_models.process.nutrients.fluxes import Solver
from brothwatch_models.process.nutrients.learning import (
    START_H,
    Observed,
    learn_culture,
    learn_nutrients,
)
from brothwatch_models.process.nutrients.parts import (
    Culture,
    Days,
    Nutrient,
    Timeline,
    carry,
    cells_along,
    error_scale,
)
from brothwatch_models.process.nutrients.runs import BIN_H, Ledger, Rates

COVERAGE = 0.95
# A forecast needs this many windows before it is validated, or served as good.
FEWEST_WINDOWS = 2

_MOST_FOLDS, _MOST_ORIGINS = 10, 6


class Figures(Document):
    """Forecasts of batches left out, against their later assays.

    `error` and `hold_error` are mean absolute, in mmol/L. `width` is the interval's half, in units
    of `error_scale`. `coverage` is that of intervals whose width came from the other batches.
    """

    count: int
    error: float
    hold_error: float
    width: float = Field(ge=0)
    coverage: float


class RateErrors(Document):
    """Sums over the batches left out, in pmol/cell/h: of |measured|, and of each |error|.

    A batch's first rate is left out: with so few cells it is mostly the assays' noise.
    """

    measured: float
    corrected: float
    growth_only: float
    mean: float


class Trial(NamedTuple):
    run: int
    origin: float
    time: float
    measured: float
    forecast: float
    held: float
    scale: float


@dataclass
class Trials:
    """By amino acid. Forecasts start from an assay (True), or from the medium (False)."""

    forecasts: dict[tuple[str, bool], list[Trial]] = field(
        default_factory=lambda: defaultdict(list)
    )
    rates: dict[str, list[FloatArray]] = field(default_factory=lambda: defaultdict(list))

    def rate_errors(self, name: str) -> RateErrors:
        measured, *predicted = np.concatenate(self.rates[name], axis=1)
        sums = [float(np.abs(each - measured).sum()) for each in (0, *predicted)]
        return RateErrors(**dict(zip(RateErrors.model_fields, sums, strict=True)))

    def figures(self, name: str, assays: bool, depleted: float | None) -> Figures | None:
        trials = np.array(self.forecasts[name, assays]).reshape(-1, len(Trial._fields))
        run, _, _, measured, forecast, held, scale = trials.T
        if len(set(run)) < 2:
            return None
        scores = np.abs(forecast - measured) / scale
        # Where nothing is left and none was forecast the error is nil, which would narrow the rest.
        telling = np.maximum(forecast, measured) > (depleted or -np.inf)
        if len(set(run[telling])) > 1:
            scores, run = scores[telling], run[telling]
        inside = [scores[run == own] <= _width(scores[run != own]) for own in set(run)]
        return Figures(
            count=len(trials),
            error=float(np.abs(forecast - measured).mean()),
            hold_error=float(np.abs(held - measured).mean()),
            width=_width(scores),
            coverage=float(np.concatenate(inside).mean()),
        )


def cross_validate(
    runs: Sequence[Days],
    observed: Sequence[Mapping[str, Observed]],
    medium: Mapping[str, float],
    culture: Culture,
    solver: Solver | None,
    progress: Callable[[float], None],
) -> Trials:
    """Everything is learned again without the batches of each fold."""
    trials, folds = Trials(), min(len(runs), _MOST_FOLDS)
    for fold in range(folds):
        progress(fold / folds)
        others = [i for i in range(len(runs)) if i % folds != fold]
        own = learn_culture([runs[i] for i in others], culture.ranges, culture.sizes)
        nutrients = learn_nutrients([observed[i] for i in others], medium)
        means = {name: _mean([observed[i][name].rates for i in others]) for name in nutrients}
        for index in range(fold, len(runs), folds):
            days = runs[index]
            for name, nutrient in nutrients.items():
                rates, growth, *_ = observed[index][name]
                shares = days.ledger.shares(rates, days.windows)
                corrected = shares @ days.corrected(name, nutrient).values
                alone, mean = nutrient.from_growth.of(growth), np.full(len(growth), means[name])
                found = np.array([rates.values, corrected, alone, mean])
                trials.rates[name].append(found[:, rates.start > START_H])
            origins = days.windows.end[FEWEST_WINDOWS - 1 : -1]
            step = max(1, math.ceil(len(origins) / _MOST_ORIGINS))
            # Batches take turns, so that together they cover every day.
            for origin in origins[index % step :: step].tolist():
                _try(trials, index, days.ledger, origin + BIN_H / 2, own, nutrients, solver)
    return trials


def _try(
    trials: Trials,
    index: int,
    whole: Ledger,
    origin: float,
    culture: Culture,
    nutrients: Mapping[str, Nutrient],
    solver: Solver | None,
) -> None:
    days = Days.of(Ledger(whole.run.until(origin)))
    days.compare(culture)
    if solver:
        days.ask(solver, culture.sizes)
    series = {name: whole.run.series[name] for name in nutrients if name in whole.run.series}
    if not series:
        return
    line = Timeline.of(
        days.ledger, whole.run.end, np.concatenate([each.times for each in series.values()])
    )
    cells = cells_along(days, culture, line)
    for name, (times, values) in series.items():
        nutrient, later = nutrients[name], times > origin
        at = np.searchsorted(line.times, times[later])
        assayed = ((times > START_H) & ~later).any()
        for assays in (True, False) if assayed else (False,):
            path = carry(days, name, nutrient, line, cells, assays=assays)
            held = values[~later][-1] if assays else nutrient.start
            found = (times[later], values[later], path.values[at], error_scale(path, nutrient)[at])
            trials.forecasts[name, assays] += [
                Trial(index, origin, time, measured, forecast, held, scale)
                for time, measured, forecast, scale in zip(*found, strict=True)
            ]


def _mean(rates: Sequence[Rates]) -> float:
    values = np.concatenate([each.values[each.start > START_H] for each in rates])
    return float(values.mean()) if len(values) else 0.0


def _width(scores: FloatArray) -> float:
    rank = min(math.ceil(COVERAGE * (len(scores) + 1)), len(scores))
    return float(np.sort(scores)[rank - 1])

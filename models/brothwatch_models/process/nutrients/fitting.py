"""Fitting a forecast model on finished batches."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from brothwatch_models.errors import InputError
from brothwatch_models.process.nutrients.fluxes import INPUTS, Solver
from brothwatch_models.process.nutrients.learning import (
    FEWEST_RATES,
    START_H,
    Observed,
    learn_culture,
    learn_nutrients,
)
from brothwatch_models.process.nutrients.model import Forecast, Target
from brothwatch_models.process.nutrients.names import AMINO_ACIDS, analyte
from brothwatch_models.process.nutrients.network import Network
from brothwatch_models.process.nutrients.parts import Culture, Days, depleted_level
from brothwatch_models.process.nutrients.runs import LONGEST_H, Ledger, Run, Series, as_cysteine
from brothwatch_models.process.nutrients.validation import FEWEST_WINDOWS, cross_validate

FEWEST_BATCHES = 3
WARN_H = 48.0

_MOST_POINTS = 300


def fit_forecast(
    runs: Sequence[Run],
    *,
    network: Network | None = None,
    medium: Mapping[str, float] | None = None,
    depleted: Mapping[str, float] | None = None,
    warn_h: float = WARN_H,
    progress: Callable[[float, str], None] = lambda share, stage: None,
) -> Forecast:
    """Learn and validate. `medium` and `depleted` are in mmol/L, by amino acid."""
    if not 0 < warn_h <= LONGEST_H:
        raise InputError(f"the warning time is {warn_h:g} h: give one above 0, up to {LONGEST_H}")
    levels, start = _levels(depleted or {}), as_cysteine(medium or {})
    notes: list[str] = []
    # The folds are dealt in turn, and must not depend on the order of a table's rows.
    read = _read(sorted(runs, key=lambda run: (len(run.id), run.id)), start, notes)
    doubts = [f"batch {d.ledger.run.id}: {doubt}" for d in read for doubt in d.ledger.doubts]
    notes = [*doubts[:20], *notes]
    culture = _culture(read, network, notes)
    solver = Solver(network) if network else None
    if solver:
        for done, days in enumerate(read):
            progress(0.6 * done / len(read), "solving the network")
            days.ask(solver, culture.sizes)
        _note_failures(read, notes)
    names = [n for n in AMINO_ACIDS if any(n in days.ledger.run.series for days in read)]
    observed = [{name: Observed.of(days, name) for name in names} for days in read]
    trials = cross_validate(
        read, observed, start, culture, solver, lambda s: progress(0.6 + 0.4 * s, "validating")
    )
    targets = {}
    for name, nutrient in learn_nutrients(observed, start).items():
        least = depleted_level(nutrient.start, nutrient.usual)
        if from_medium := trials.figures(name, False, least):
            shown = np.array(trials.forecasts[name, True] or trials.forecasts[name, False])[:, :5]
            targets[name] = Target(
                nutrient=nutrient,
                depleted=levels.get(name, least),
                rates=trials.rate_errors(name),
                from_assay=trials.figures(name, True, least),
                from_medium=from_medium,
                points=shown[:: 1 + len(shown) // _MOST_POINTS].T,
            )
    needs = (
        f"{FEWEST_RATES} rates between assays with any batch left out, a value above zero, and its "
        f"start: the medium's composition, or assays in the first {START_H:g} h"
    )
    if not targets:
        raise InputError(f"no amino acid can be forecast. Each needs {needs}")
    if absent := [name for name in AMINO_ACIDS if name not in targets]:
        notes.append(f"not forecast: {', '.join(absent)}. Each needs {needs}")
    if unknown := [name for name in levels if name not in targets]:
        raise InputError(f"{unknown[0]} has a depletion level, but cannot be forecast: drop it")
    return Forecast(
        batches=tuple(days.ledger.run.id for days in read),
        end_h=max(float(each.rates.end.max(initial=0)) for o in observed for each in o.values()),
        warn_h=float(warn_h),
        culture=culture,
        targets=targets,
        network=network,
        notes=tuple(notes),
    )


def _levels(given: Mapping[str, float]) -> dict[str, float]:
    levels = {}
    for name, level in given.items():
        if (own := analyte(name)) is None or own not in AMINO_ACIDS or not 0 <= level < np.inf:
            raise InputError(
                f"the depletion level {name[:60]}={level:g} cannot be used: give an amino acid "
                "other than glutamine and glutamate, and mmol/L from 0 up"
            )
        levels[own] = float(level)
    return levels


def _read(runs: Sequence[Run], medium: Mapping[str, float], notes: list[str]) -> list[Days]:
    read = []
    for run in runs:
        series = dict(run.series)
        for name, (times, values) in run.series.items():
            if name in AMINO_ACIDS and name in medium and times[0] > START_H:
                series[name] = Series(np.append(0.0, times), np.append(medium[name], values))
        given = [each for each in run.feeds if not each.planned]
        if len(given) < len(run.feeds):
            notes.append(f"batch {run.id} has feeds that are still planned, which are left out")
        days = None
        if "vcd" in series:
            try:
                days = Days.of(Ledger(replace(run, series=series, feeds=given)))
            except InputError as error:
                raise InputError(f"batch {run.id[:60]!r}: {error}") from None
        if days and len(days.inputs) > FEWEST_WINDOWS:
            read.append(days)
        else:
            notes.append(f"batch {run.id} is left out: it has vcd on fewer than four days")
    if len(read) < FEWEST_BATCHES:
        raise InputError(
            f"{len(read)} of {len(runs)} batches have viable cell density (vcd) on four days or "
            f"more, and validation needs {FEWEST_BATCHES}: add batches"
        )
    return read


def _culture(read: Sequence[Days], network: Network | None, notes: list[str]) -> Culture:
    inputs = np.concatenate([days.inputs for days in read])
    weights = np.concatenate([days.windows.cell_hours for days in read])
    ranges, sizes = {}, {}
    for name, rates in zip(INPUTS, inputs.T, strict=True):
        if name not in (network.columns if network else ("growth",)):
            continue
        if (known := ~np.isnan(rates)).any():
            ranges[name] = (float(rates[known].min()), float(rates[known].max()))
            sizes[name] = float(np.average(np.abs(rates[known]), weights=weights[known]))
        elif name == "titer":
            notes.append("there is no titer, so the network makes no product")
        else:
            raise InputError(
                f"the roles give {name} a reaction, but no batch has a rate of it: add its "
                "values, or take it out of the roles"
            )
    return learn_culture(read, ranges, sizes)


def _note_failures(read: Sequence[Days], notes: list[str]) -> None:
    causes = Counter(cause for days in read for cause in days.failures.values())
    total = sum(len(days.inputs) for days in read)
    if 2 * causes.total() > total:
        raise InputError(
            f"in {causes.total()} of {total} windows there is no answer, mostly as "
            f"{causes.most_common(1)[0][0]}: check the roles, the bounds and the units, or fit "
            "without a network"
        )
    notes += [
        f"in {count} of {total} windows {cause}, so growth alone is used there"
        for cause, count in causes.items()
    ]

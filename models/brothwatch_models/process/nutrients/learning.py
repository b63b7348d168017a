"""The corrections and the usual courses, from batches in which amino acids were measured."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from brothwatch_models.arrays import FloatArray
from brothwatch_models.process.nutrients.names import AMINO_ACIDS
from brothwatch_models.process.nutrients.parts import (
    Correction,
    Culture,
    Days,
    Nutrient,
    Shortage,
    depleted_level,
)
from brothwatch_models.process.nutrients.runs import Ledger, Rates
from brothwatch_models.process.nutrients.sigmoid import STEP_H, Points, fit_course

FEWEST_RATES = 6
# An assay within this time gives the start.
START_H = 12.0

# An essential amino acid's uptake in the network is nearly a multiple of growth.
_RIDGE = 1e-3
# In 1/h: that of two counts a day apart, each good to 5 %.
_GROWTH_SD = 3e-3


class Observed(NamedTuple):
    """One run's measured rates of an amino acid, beside the means that are to predict them.

    `left` is the concentration at the end of each rate's stretch.
    """

    rates: Rates
    growth: FloatArray
    network: FloatArray
    assays: FloatArray
    left: FloatArray

    @classmethod
    def of(cls, days: Days, name: str) -> "Observed":
        rates = days.ledger.measured(name)
        shares = days.ledger.shares(rates, days.windows)
        uptake = days.uptake[:, AMINO_ACIDS.index(name)]
        network = np.where(shares @ np.isnan(uptake) > 0.01, np.nan, shares @ np.nan_to_num(uptake))
        series = days.ledger.run.series.get(name)
        assays = series.values if series else np.empty(0)
        return cls(rates, shares @ days.growth, network, assays, days.ledger.level(name, rates.end))


def learn_culture(
    runs: Sequence[Days], ranges: dict[str, tuple[float, float]], sizes: dict[str, float]
) -> Culture:
    """The usual course of the growth rate, and each batch's measured rates along the way."""
    rates = _joined([each.windows for each in runs])
    points = Points(rates.nodes, rates.values, np.full(len(rates.values), _GROWTH_SD))
    course = fit_course(points, rates.start, rates.end, [len(each.inputs) for each in runs])
    left = rates.values - course.usual.at(rates.nodes).mean(axis=1)
    steps = (np.arange(len(course.departure)) + 0.5) * STEP_H
    profiles = np.array([each.inputs_at(steps) for each in runs])
    known = ~np.isnan(profiles)
    mean = np.nansum(profiles, axis=0) / np.maximum(known.sum(axis=0), 1)
    counts = np.array([_counts(each.ledger, steps) for each in runs])
    return Culture(
        course=course,
        noise=max(float(left.std()), 1e-4),
        ranges=ranges,
        sizes=sizes,
        profiles=np.where(known, profiles, mean),
        vcd=np.array([counts.min(axis=0), counts.max(axis=0)]),
    )


def _counts(ledger: Ledger, times: FloatArray) -> FloatArray:
    counted, vcd = ledger.run.series["vcd"]
    return np.exp(np.interp(times, counted, np.log(vcd)))


def learn_nutrient(runs: Sequence[Observed], start: float) -> Nutrient | None:
    """None if there are too few rates, or the amino acid was never found."""
    rates = _joined([each.rates for each in runs])
    growth, network, assays = (np.concatenate([each[i] for each in runs]) for i in (1, 2, 3))
    if len(growth) < FEWEST_RATES or not (assays > 0).any():
        return None
    usual = float(np.abs(assays).mean())
    floor = 1e-3 * usual / float(np.sqrt(rates.cell_hours.mean()))
    # A first rate is mostly noise, and lies where it would turn the regression most.
    used = rates.start > START_H
    used |= used.sum() < FEWEST_RATES
    from_growth = _regress(growth[used, None], rates.values[used], rates.cell_hours[used], floor)
    from_network, answered = None, used & ~np.isnan(network)
    if answered.sum() >= FEWEST_RATES:
        x = np.column_stack([growth, network])[answered]
        from_network = _regress(x, rates.values[answered], rates.cell_hours[answered], floor)
    points = Points(rates.nodes, rates.values, from_growth.noise / np.sqrt(rates.cell_hours))
    return Nutrient(
        start=start,
        usual=usual,
        from_growth=from_growth,
        from_network=from_network,
        course=fit_course(points, rates.start, rates.end, [len(each.growth) for each in runs]),
        shortage=_shortage(runs, depleted_level(start, usual), floor),
    )


def _shortage(runs: Sequence[Observed], level: float | None, floor: float) -> Shortage | None:
    assayed = [each for each in runs if len(each.left)]
    if level is None:
        return None
    times = sorted(each.rates.end[each.left <= level].min(initial=np.inf) for each in assayed)
    if (out_h := times[(len(times) - 1) // 2]) == np.inf:
        return None
    rates = _joined([each.rates for each in assayed])
    growth = np.concatenate([each.growth for each in assayed])
    # If it never lasted for a whole stretch, the first rates are the least that the cells want.
    free = np.concatenate([each.left for each in assayed]) > level
    free = free if free.any() else rates.start == rates.start.min()
    demand = _regress(growth[free, None], rates.values[free], rates.cell_hours[free], floor)
    return Shortage(out_h=float(out_h), demand=demand)


def learn_nutrients(
    runs: Sequence[Mapping[str, Observed]], medium: Mapping[str, float]
) -> dict[str, Nutrient]:
    """`medium` stands for the start of an amino acid that was not assayed then."""
    learned = {}
    for name in runs[0]:
        own = [each[name] for each in runs]
        firsts = [each.assays[0] for each in own if (each.rates.start[:1] <= START_H).any()]
        start = medium.get(name, max(float(np.mean(firsts)), 0.0) if firsts else None)
        if start is not None and (nutrient := learn_nutrient(own, start)):
            learned[name] = nutrient
    return learned


def _joined(rates: Sequence[Rates]) -> Rates:
    return Rates(*(np.concatenate(each) for each in zip(*rates, strict=True)))


def _regress(x: FloatArray, y: FloatArray, cell_hours: FloatArray, floor: float) -> Correction:
    """Weighted by cell hours: with few cells, a rate is mostly the assay's noise."""
    weights = cell_hours / cell_hours.sum()
    centre, level = weights @ x, weights @ y
    scale = np.sqrt(weights @ (x - centre) ** 2)
    scale[scale < 1e-8] = np.inf
    z = (x - centre) / scale
    slopes = np.linalg.solve((z.T * weights) @ z + _RIDGE * np.eye(len(scale)), z.T @ (weights * y))
    slopes /= scale
    left = y - level - (x - centre) @ slopes
    return Correction(
        intercept=float(level - centre @ slopes),
        growth=float(slopes[0]),
        network=float(slopes[1:].sum()),
        noise=max(float(np.sqrt(np.mean(cell_hours * left**2))), floor),
    )

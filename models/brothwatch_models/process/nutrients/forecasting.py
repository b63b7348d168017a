"""One batch's amino acids from now on. The service and the command both come here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError
from brothwatch_models.process.nutrients.fluxes import INPUTS, Solver
from brothwatch_models.process.nutrients.learning import START_H
from brothwatch_models.process.nutrients.model import UNIT, Forecast
from brothwatch_models.process.nutrients.parts import (
    Days,
    Timeline,
    carry,
    cells_along,
    depleted_level,
    error_scale,
)
from brothwatch_models.process.nutrients.runs import LONGEST_H, Ledger, Run
from brothwatch_models.process.nutrients.sigmoid import STEP_H
from brothwatch_models.process.nutrients.validation import FEWEST_WINDOWS

EXTRAS = dict.fromkeys(("specific_rate", "depletes", "depletion_h", "earliest_h", "depleted_below"))

# An alarm holds until depletion is this many warning times away.
CLEARS_AT = 1.25

# Trouble in a window counts for this long, and a count is old after it.
_RECENT_H = 48.0
# A planned feed this near to one that was given is taken to be that one.
_SAME_FEED_H = 6.0
# How far a rate may lie outside the fitted range, as a share of that range.
_MARGIN = 0.25
# And by what factor a count may lie outside those of the fitted batches at its time.
_VCD_FACTOR = 2.0
_SHOWN_EVERY_H, _MOST_FEEDS_SHOWN, _MOST_ASSAYS_SHOWN = 6, 40, 30


class Outlook(NamedTuple):
    """`values` by amino acid, as they are served, but with curves in batch hours.

    `doubts` concern the inputs, and `outside` says why the model is out of its range.
    """

    values: dict[str, dict[str, Any]]
    doubts: list[str]
    outside: list[str]
    days: Days | None = None


class Forecaster:
    """Keeps the network's programme warm. Its answers do not depend on earlier ones."""

    def __init__(self, model: Forecast) -> None:
        self.model = model
        self._solver = model.network and Solver(model.network)

    def forecast(self, run: Run, now: float, times: Sequence[float] = ()) -> Outlook:
        """Of what lies after `now`, only the feeds are read. `times` join the curve ahead."""
        try:
            if not all(0 <= each <= LONGEST_H for each in (now, *times)):
                raise InputError(f"a forecast reaches from 0 to {LONGEST_H} h of batch time")
            known, doubts = _without_overdue(run.until(now), now)
            days = Days.of(Ledger(known))
        except InputError as error:
            blank = {"value": None, "low": None, "high": None, "unit": UNIT, **EXTRAS}
            blank |= {"quality": "bad", "reasons": [str(error), *run.doubts]}
            return Outlook({name: dict(blank) for name in self.model.targets}, [str(error)], [])
        model = self.model
        days.compare(model.culture)
        if self._solver:
            days.ask(self._solver, model.culture.sizes)
        doubts = [*days.ledger.doubts, *doubts, *_doubts(days, now)]
        outside = self._outside(days, now, max(times, default=now))
        end = max(model.end_h, now + CLEARS_AT * model.warn_h)
        line = Timeline.of(days.ledger, max([end, *times]), [now, end, *times])
        cells = cells_along(days, model.culture, line)
        given = sum(not each.planned for each in known.feeds)
        first = int(np.flatnonzero((line.times == now) & (line.feeds <= given)).max())
        shown = _shown(line, first, times)
        values = {
            name: self._value(days, name, line, cells, shown, end, [*doubts, *outside])
            for name in model.targets
        }
        return Outlook(values, doubts, outside, days)

    def _value(
        self,
        days: Days,
        name: str,
        line: Timeline,
        cells: FloatArray,
        shown: np.ndarray,
        end: float,
        reasons: list[str],
    ) -> dict[str, Any]:
        target, first = self.model.targets[name], shown[0]
        path = carry(days, name, target.nutrient, line, cells, assays=True)
        assayed = (path.anchor or 0) > START_H
        half = target.figures(assayed).width * error_scale(path, target.nutrient)
        curves = {"value": path.values, "low": np.maximum(path.values - half, 0)}
        curves["high"] = path.sparing + half
        if short := target.nutrient.shortage:
            # Just before a feed, and at the end, the fitted batches had none.
            troughs = np.append(np.diff(line.feeds) > 0, True) & (line.times >= short.out_h)
            least = depleted_level(target.nutrient.start, target.nutrient.usual) or 0.0
            if (troughs & (path.sparing - half > least))[first:].any():
                unknown = f"most fitted batches had run out of it by {short.out_h:.0f} h"
                reasons = [f"{unknown}, so its later uptake is extrapolated", *reasons]
        if doubt := target.doubt(assayed):
            reasons = [doubt, *reasons]
        assays = days.ledger.run.series.get(name)
        most = 3 * max(target.nutrient.usual, target.nutrient.start)
        if assays and assays.values[-1] > most:
            reasons = [f"its last assay, {assays.values[-1]:.3g} {UNIT}, is unusual", *reasons]
        ahead = slice(first, np.searchsorted(line.times, end, "right"))
        likely, earliest = (
            _hours_until(line.times[ahead], curves[key][ahead], target.depleted)
            for key in ("value", "low")
        )
        return {
            **{key: float(curve[first]) for key, curve in curves.items()},
            "unit": UNIT,
            "quality": "uncertain" if reasons else "good",
            "reasons": reasons,
            "specific_rate": float(24 * path.rates[first]),
            "depletes": likely is not None and likely <= self.model.warn_h,
            "depletion_h": likely,
            "earliest_h": earliest,
            "depleted_below": target.depleted,
            "assays": {
                key: each[:: -1 - len(each) // _MOST_ASSAYS_SHOWN][::-1].tolist()
                for key, each in zip(("time", "value"), assays or np.empty((2, 0)), strict=True)
            },
            "ahead": {
                k: each[shown].tolist() for k, each in {"time": line.times, **curves}.items()
            },
        }

    def _outside(self, days: Days, now: float, asked: float) -> list[str]:
        model, found = self.model, []
        if max(now, asked) > model.end_h + START_H:
            found.append(f"the fitted batches ended by {model.end_h:.0f} h")
        if (counts := model.culture.vcd) is not None:
            time, vcd = (each[-1] for each in days.ledger.run.series["vcd"])
            least, most = counts[:, min(int(time // STEP_H), counts.shape[1] - 1)]
            if not least / _VCD_FACTOR <= vcd <= most * _VCD_FACTOR:
                found.append("vcd is well outside that of the fitted batches at its time")
        recent = days.inputs[days.windows.end > now - _RECENT_H]
        for name, (low, high) in model.culture.ranges.items():
            rates, margin = recent[:, INPUTS.index(name)], _MARGIN * (high - low) + 1e-9
            if ((rates < low - margin) | (rates > high + margin)).any():
                found.append(f"the rate of {name} is well outside that of the fitted batches")
        return found


def _without_overdue(run: Run, now: float) -> tuple[Run, list[str]]:
    """A feed that was planned and has not been confirmed may never have been given."""
    given = np.array([each.time for each in run.feeds if not each.planned])
    missed = [
        each.time
        for each in run.feeds
        if each.planned and each.time < now and not (abs(given - each.time) <= _SAME_FEED_H).any()
    ]
    feeds = [each for each in run.feeds if not each.planned or each.time >= now]
    doubts = [f"the feed planned for {t:.1f} h is not confirmed, and is left out" for t in missed]
    return replace(run, feeds=sorted(feeds, key=lambda each: (each.time, each.planned))), doubts[:1]


def _doubts(days: Days, now: float) -> Iterator[str]:
    if len(days.inputs) < FEWEST_WINDOWS:
        yield "there are too few days of vcd: the forecast is that of a usual batch"
    if (age := now - days.ledger.counted[-1]) > _RECENT_H:
        yield f"the last vcd is {age:.0f} h old"
    recent = (why for i, why in days.failures.items() if days.windows.end[i] > now - _RECENT_H)
    for why in dict.fromkeys(recent):
        yield f"{why}, so growth alone is used"


def _shown(line: Timeline, first: int, times: Sequence[float]) -> np.ndarray:
    """Enough points to draw: every few hours, and both sides of each feed."""
    wanted = (line.times % _SHOWN_EVERY_H == 0) | np.isin(line.times, times)
    steps = np.flatnonzero(np.diff(line.feeds))
    if len(steps := steps[steps >= first]) <= _MOST_FEEDS_SHOWN:
        wanted[steps] = wanted[steps + 1] = True
    wanted[:first], wanted[[first, -1]] = False, True
    return np.flatnonzero(wanted)


def _hours_until(times: FloatArray, values: FloatArray, level: float | None) -> float | None:
    if level is None or not (below := values <= level).any():
        return None
    if not (at := int(below.argmax())):
        return 0.0
    share = (values[at - 1] - level) / (values[at - 1] - values[at])
    return float(times[at - 1] + share * (times[at] - times[at - 1]) - times[0])

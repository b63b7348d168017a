"""A fed-batch run, and its specific rates with feeds and volume allowed for.

Times are hours since the batch's start, and values are in the units of `names.UNITS`. A sample at
the very time of a feed is taken before it.

Drawing broth changes no concentration, and a feed dilutes every one. With D(t) the product of all
dilutions so far, C·D less what the feeds have brought changes only by what the cells do:
d(C·D - fed)/dt = q·X·D. So a rate is a difference of that balance over one of cell hours, ∫X·D dt.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.errors import InputError
from brothwatch_models.process.nutrients.names import EXCHANGES, VOLUMES

LONGEST_H = 24 * 200
# Values within one such stretch are averaged, which quietens live predictions.
BIN_H = 4.0
# A rate over less than this is mostly noise.
WINDOW_H = 18.0
MOST_VCD = 1000.0

# Base and antifoam often go unrecorded. More than this share of the broth is a feed.
_MOST_UNEXPLAINED = 0.1
_THIRDS = np.array([1 / 6, 1 / 2, 5 / 6])


class Series(NamedTuple):
    times: FloatArray
    values: FloatArray


class Feed(NamedTuple):
    """A bolus in mL. What its `composition` does not name, it does not hold."""

    time: float
    volume: float
    composition: Mapping[str, float]
    planned: bool = False


@dataclass(frozen=True)
class Run:
    """`series` are in time order. `doubts` say what was left out or assumed in reading it."""

    id: str
    series: Mapping[str, Series]
    feeds: Sequence[Feed] = ()
    doubts: Sequence[str] = field(default=())

    @classmethod
    def of(
        cls,
        id: str,
        values: Mapping[str, Iterable[tuple[float, float]]],
        feeds: Iterable[Feed] = (),
        doubts: Iterable[str] = (),
    ) -> "Run":
        """From pairs of time and value in any order. Cystine counts as two cysteines."""
        series = {}
        for name, pairs in values.items():
            known = np.array(sorted(pairs), dtype=np.float64).reshape(-1, 2)
            known = known[np.isfinite(known[:, 1]) & ((known[:, 1] > 0) | (name != "vcd"))]
            if len(known):
                series[name] = Series(known[:, 0], known[:, 1])
        if "cystine" in series:
            times, double = series.pop("cystine")
            single = dict(zip(*series.get("cysteine", ((), ())), strict=True))
            series["cysteine"] = Series(times, 2 * double + [single.get(t, 0.0) for t in times])
        given = [each._replace(composition=as_cysteine(each.composition)) for each in feeds]
        given = sorted((each for each in given if each.volume), key=lambda each: each[:2])
        return cls(id, series, given, tuple(dict.fromkeys(doubts)))

    @property
    def end(self) -> float:
        """The time of its newest value. A volume is none, as a plan may list those ahead."""
        own = (each for name, each in self.series.items() if name not in VOLUMES)
        return max((float(each.times[-1]) for each in own), default=0.0)

    def until(self, now: float) -> "Run":
        """What was known at a time. Later feeds become the plan."""
        series = {
            name: Series(each.times[known], each.values[known])
            for name, each in self.series.items()
            if (known := each.times <= now).any()
        }
        feeds = [each._replace(planned=True) if each.time > now else each for each in self.feeds]
        return replace(self, series=series, feeds=feeds)


def as_cysteine(composition: Mapping[str, float]) -> dict[str, float]:
    own = dict(composition)
    if "cystine" in own:
        own["cysteine"] = own.get("cysteine", 0.0) + 2 * own.pop("cystine")
    return own


def spread(feed: Feed, end: float) -> list[Feed]:
    """A feed that lasts, as a bolus in the middle of each of its hours."""
    count = min(max(1, math.ceil(end - feed.time)), LONGEST_H)
    times = feed.time + (np.arange(count) + 0.5) * (end - feed.time) / count
    return [feed._replace(time=time, volume=feed.volume / count) for time in times.tolist()]


class Rates(NamedTuple):
    """Rates over stretches of time, each of shape (n,), in pmol/cell/h. Negative is uptake.

    `cell_hours` is in 10⁶ cells·h/mL. `nodes` (n, 3) are the times by which a sixth, a half and
    five sixths of them have passed.
    """

    start: FloatArray
    end: FloatArray
    cell_hours: FloatArray
    nodes: FloatArray
    values: FloatArray


class Ledger:
    """The balances of a run, counting every feed that it lists.

    `doubts` are the run's, and what its volumes add to them.
    """

    def __init__(self, run: Run) -> None:
        _check(run)
        self.run = run
        self.feed_times = np.array([each.time for each in run.feeds])
        shares, unexplained = _volumes(run)
        self._shares, self.doubts = np.array(shares), list(run.doubts)
        if unexplained > _MOST_UNEXPLAINED:
            self.doubts.append(
                f"the volume has risen by {unexplained:.0%} more than the feeds explain, so one "
                "may be missing"
            )
        self._dilutions: FloatArray = np.cumprod(np.append(1.0, 1 + self._shares))
        times, vcd = run.series["vcd"]
        self.counted, self.log_cells = _binned(times, np.log(vcd * self.dilution(times)))
        first, last = self.counted[[0, -1]]
        # Batch time 0 is in reach of a first count that came a little later.
        first = 0.0 if first <= WINDOW_H else first
        self._grid = np.unique(np.append(np.arange(first, last, 0.25), self.counted))
        cells = np.exp(np.interp(self._grid, self.counted, self.log_cells))
        self._cell_hours = integral(self._grid, cells)

    def dilution(self, times: FloatArray) -> FloatArray:
        return np.take(self._dilutions, self.feeds_by(times))

    def feeds_by(self, times: FloatArray, *, after: bool = False) -> IntArray:
        """`after` counts a feed at that very time."""
        return np.searchsorted(self.feed_times, times, "right" if after else "left")

    def totals(self, name: str | None = None) -> FloatArray:
        """After 0, 1, 2... feeds: what they have brought of an analyte, or else the dilution."""
        if name is None:
            return self._dilutions
        strength = [each.composition.get(name, 0.0) for each in self.run.feeds]
        return np.append(0.0, np.cumsum(self._dilutions[:-1] * self._shares * strength))

    def balance(self, name: str) -> Series:
        """C·D less what was fed, at the times of an analyte's values."""
        times, values = self.run.series.get(name, (np.empty(0), np.empty(0)))
        fed = self.totals(name)[self.feeds_by(times)]
        return _binned(times, values * self.dilution(times) - fed)

    def level(self, name: str, times: FloatArray) -> FloatArray:
        """An analyte's concentration at times when it was measured."""
        return np.interp(times, *self.run.series[name]) if len(times) else np.empty(0)

    def cell_hours(self, times: FloatArray) -> FloatArray:
        return np.interp(times, self._grid, self._cell_hours)

    def growth(self) -> Rates:
        """In 1/h, over windows from count to count. The last takes in what is left over."""
        knots = [0]
        for index, time in enumerate(self.counted):
            if time - self.counted[knots[-1]] >= WINDOW_H:
                knots.append(index)
        if len(knots) > 1:
            knots[-1] = len(self.counted) - 1
        times = self.counted[knots]
        return self._rates(times, np.diff(self.log_cells[knots]) / np.diff(times))

    def exchanges(self, windows: Rates) -> FloatArray:
        """Shape (windows, `EXCHANGES`). NaN where values span less than half of a window."""
        rates = np.full((len(windows.start), len(EXCHANGES)), np.nan)
        for column, name in enumerate(EXCHANGES):
            times, balance = self.balance(name)
            if len(times) > 1:
                own = self.cell_hours(times)
                start, end = np.clip(self.cell_hours(np.array(windows[:2])), own[0], own[-1])
                change = np.interp(end, own, balance) - np.interp(start, own, balance)
                enough = end - start >= windows.cell_hours / 2
                np.divide(change, end - start, out=rates[:, column], where=enough)
        return rates

    def measured(self, name: str) -> Rates:
        """An analyte's rates from each of its values to the next one a window later."""
        times, balance = self.balance(name)
        kept: list[int] = []
        for index, time in enumerate(times):
            inside = self._grid[0] <= time <= self._grid[-1] + BIN_H
            if inside and (not kept or time - times[kept[-1]] >= WINDOW_H):
                kept.append(index)
        hours = np.diff(self.cell_hours(times[kept]))
        return self._rates(times[kept], np.diff(balance[kept]) / hours)

    def shares(self, stretches: Rates, windows: Rates) -> FloatArray:
        """Shape (stretches, windows): the share of each one's cell hours in each window."""
        start, end = (self.cell_hours(each)[:, None] for each in stretches[:2])
        low, high = (self.cell_hours(each) for each in windows[:2])
        common: FloatArray = np.maximum(np.minimum(end, high) - np.maximum(start, low), 0)
        common /= np.maximum(common.sum(axis=1, keepdims=True), 1e-12)
        return common

    def _rates(self, times: FloatArray, values: FloatArray) -> Rates:
        passed = self.cell_hours(times)
        hours = np.diff(passed)
        nodes = np.interp(
            passed[:-1, None] + hours[:, None] * _THIRDS, self._cell_hours, self._grid
        )
        return Rates(times[:-1], times[1:], hours, nodes, values)


def integral(times: FloatArray, values: FloatArray) -> FloatArray:
    """The running integral along the last axis, by trapezoids."""
    steps = np.diff(times) * (values[..., 1:] + values[..., :-1]) / 2
    return np.concatenate([np.zeros_like(values[..., :1]), np.cumsum(steps, axis=-1)], axis=-1)


def _binned(times: FloatArray, values: FloatArray) -> Series:
    _, bins, counts = np.unique(times // BIN_H, return_inverse=True, return_counts=True)
    return Series(np.bincount(bins, times) / counts, np.bincount(bins, values) / counts)


def _check(run: Run) -> None:
    if "vcd" not in run.series:
        raise InputError("there is no viable cell density (vcd) yet: add a sample of it")
    if (most := run.series["vcd"].values.max()) > MOST_VCD:
        raise InputError(f"vcd reaches {most:.3g} million cells/mL: give it its true unit")
    for first, last in ((each.times[0], each.times[-1]) for each in run.series.values()):
        if first < 0 or last > LONGEST_H:
            raise InputError(
                f"values lie from {first:g} to {last:g} h: give times from the batch's start, "
                f"within {LONGEST_H} h"
            )
    if any(later.time < earlier.time for earlier, later in pairwise(run.feeds)):
        raise InputError("the feeds are out of order: build the run with Run.of")


def _volumes(run: Run) -> tuple[list[float], float]:
    """Each feed's volume over the broth's, and the share of the broth that came from nowhere.

    A measured volume replaces the running sum. Before the first, the sum is run backwards.
    """
    if "volume" not in run.series:
        if not run.feeds:
            return [], 0.0
        raise InputError(
            "there are feeds, but the broth's volume is not known: give `volume` with the first "
            "sample, or `volume_ml` among the batch's conditions"
        )
    events: dict[float, list[tuple[int, float]]] = defaultdict(list)
    for order, name in enumerate(VOLUMES):
        for time, amount in zip(*run.series.get(name, ((), ())), strict=True):
            events[time].append((order, amount))
    for feed in run.feeds:
        events[feed.time].append((2, feed.volume))
    first, volume = (float(each[0]) for each in run.series["volume"])
    earlier = (event for time, own in events.items() if time < first for event in own)
    volume += sum(amount if order == 1 else -amount for order, amount in earlier)
    shares, gained = [], 0.0
    for time in sorted(events):
        for order, amount in events[time]:
            if amount < 0 or (order == 2 and volume <= 0):
                raise InputError(
                    f"at {time:g} h, {amount:g} mL meets {volume:g} mL of broth: check the volumes "
                    "and their units"
                )
            if order == 2:
                shares.append(amount / volume)
            gained += (amount - volume) * (order == 0)
            volume = (amount, volume - amount, volume + amount)[order]
    return shares, gained / (float(run.series["volume"].values.max()) or 1.0)

"""Following one batch with a feed advice."""

import copy
import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from brothwatch_models.advice.balance import balance
from brothwatch_models.advice.model import Advice, GlucoseLaw, OxidativeLaw
from brothwatch_models.advice.records import Drawn, Feeds
from brothwatch_models.arrays import FloatArray

# Readings are kept so long, for samples whose results come late.
MEMORY_H = 48.0
STUCK_AFTER = 3
OVERTAKEN = "a newer measurement came first"

_IN_A_WINDOW = 48
_YEAST_SPACING_H = 0.1
_SAMPLE_REACH_H = 1.0
# Faster than any yeast grows by respiration, 1/h; and the error of a biomass near nothing, g/L.
_FASTEST_GROWTH, _BIOMASS_NOISE = 0.4, 0.3
_SIDES = {"": "", "<": "at most ", ">": "at least "}
_REMEDY = "check the probe, and enter a sample that agrees with it"


class Advised(NamedTuple):
    """A rate in mL/h, or None with the reason why it is withheld.

    `uptake` is the glucose in g/h that the advice allows for, `volume` the broth's in L, and
    `limit` the setting that holds the rate back, if one does.
    """

    rate: float | None
    reason: str | None = None
    uptake: float | None = None
    volume: float | None = None
    limit: str = ""


class Advisor:
    """Gives advice at each `good` reading. Those that are not good must be left out.

    It remembers readings and its doubts about them, and never its own advice: so nothing builds
    up while advice is withheld or ignored. `state()` is JSON, from which another goes on.
    """

    def __init__(self, advice: Advice, state: Mapping[str, Any] | None = None) -> None:
        self._law = advice.law
        state = copy.deepcopy(state or {})
        # Rows of the hour and the inputs, thinned but for the last.
        self._readings: list[list[float]] = state.get("readings", [])
        self._repeats: int = state.get("repeats", 0)
        # By input: the hour of its last sample that could be compared, what that holds against
        # the probe, and by how much the probe read less.
        self._checked: dict[str, list[Any]] = state.get("checked", {})
        # The hour up to which unexplained falls of glucose have been summed, and their sum.
        self._falls: list[float] = state.get("falls", [-1.0, 0.0])
        # The hour of the last biomass that was believed, and its value.
        self._believed: list[float] | None = state.get("believed")
        # The hour at which biomass jumped, and the most that it could then have been.
        self._jumped: list[float] | None = state.get("jumped")

    def state(self) -> dict[str, Any]:
        return {
            "readings": list(self._readings),
            "repeats": self._repeats,
            "checked": dict(self._checked),
            "falls": self._falls,
            "believed": self._believed,
            "jumped": self._jumped,
        }

    def step(
        self,
        hour: float,
        values: Sequence[float],
        feeds: Feeds,
        samples: Sequence[Drawn] = (),
        volume: float | None = None,
    ) -> Advised:
        """Advise at a reading of the inputs in g/L. One that is not the latest is left out.

        `samples` are in time order. `volume` is the batch's own at its start, in L.
        """
        law = self._law
        if self._readings and hour <= self._readings[-1][0]:
            return Advised(None, OVERTAKEN)
        if stuck := self._take(hour, [float(each) for each in values]):
            return Advised(None, stuck)
        against = self.objection(feeds, samples, volume, hour)
        if isinstance(law, GlucoseLaw):
            advised = self._hold_glucose(law, feeds, volume or law.volume)
        else:
            advised = self._keep_oxidative(law, feeds, volume or law.volume)
        if against:
            return Advised(None, against)
        if advised.rate is None or advised.volume is None:
            return advised
        if not math.isfinite(advised.rate):
            return Advised(None, "the inputs give no finite rate")
        if law.max_volume is not None and advised.volume >= law.max_volume:
            return advised._replace(rate=0.0, limit="max_volume")
        if advised.rate > law.max_rate:
            return advised._replace(rate=law.max_rate, limit="max_rate")
        return advised._replace(rate=max(advised.rate, 0.0))

    def objection(
        self, feeds: Feeds, samples: Sequence[Drawn], volume: float | None, until: float = math.inf
    ) -> str | None:
        """What the samples drawn up to an hour hold against the readings so far, if anything."""
        law = self._law
        if not self._readings:
            return None
        for name in law.inputs:
            drawn = [each for each in samples if each.hour <= until]
            self._compare(name, drawn, feeds, volume or law.volume)
        if against := [why for _, why, *_ in self._checked.values() if why]:
            return f"{min(against)}: {_REMEDY}"
        if self._readings[-1][0] - max(self._trusted_at(), 0) > (law.max_unchecked_h or math.inf):
            return (
                f"no sample has checked {law.inputs[0]} for {law.max_unchecked_h:g} h: enter one "
                "that agrees with the probe"
            )
        return None

    def _take(self, hour: float, values: list[float]) -> str | None:
        """Keep a reading, unless the probe is stuck: a working one is never still."""
        law, readings = self._law, self._readings
        same = bool(readings) and readings[-1][1] == values[0]
        self._repeats = self._repeats + 1 if same else 0
        if self._repeats >= STUCK_AFTER - 1:
            return (
                f"{law.inputs[0]} has not moved for {self._repeats + 1} readings: check the probe"
            )
        spacing = law.window_h / _IN_A_WINDOW if isinstance(law, GlucoseLaw) else _YEAST_SPACING_H
        if len(readings) > 1 and readings[-1][0] - readings[-2][0] < 0.99 * spacing:
            readings.pop()
        readings.append([hour, *values])
        while len(readings) > 2 * _IN_A_WINDOW and readings[0][0] < hour - MEMORY_H:
            del readings[0]
        return None

    def _compare(self, name: str, samples: Sequence[Drawn], feeds: Feeds, volume: float) -> None:
        """Judge an input by the newest sample of it that has a reading near it."""
        law, hours = self._law, np.array([each[0] for each in self._readings])
        if name in self._checked and self._checked[name][0] >= hours[0]:
            del self._checked[name]  # it is judged again, since it may have been corrected
        for drawn in reversed(samples):
            if drawn.hour < hours[0] - _SAMPLE_REACH_H:
                return
            at = int(np.abs(hours - drawn.hour).argmin())
            if abs(hours[at] - drawn.hour) > _SAMPLE_REACH_H or name not in drawn.values:
                continue
            read = self._readings[at][1 + law.inputs.index(name)]
            if isinstance(law, GlucoseLaw):
                litres, grams = feeds.before(np.sort([hours[at], drawn.hour]))
                fed_between = (grams[1] - grams[0]) * np.sign(drawn.hour - hours[at])
                read += fed_between / (volume + litres[1])
            why = _contradiction(law, name, read, drawn)
            # A bound can speak against the probe, but not for it.
            if why or name not in drawn.sides:
                self._checked[name] = [drawn.hour, why, float(drawn.values[name] - read)]
                return

    def _trusted_at(self) -> float:
        """The hour of the first input's last sample, if it agreed with the probe."""
        hour, against, *_ = self._checked.get(self._law.inputs[0], (-math.inf, None))
        return -math.inf if against else float(hour)

    def _hold_glucose(self, law: GlucoseLaw, feeds: Feeds, volume: float) -> Advised:
        hours, glucose = np.array(self._readings[-_IN_A_WINDOW - 1 :]).T
        if len(hours) > 4:
            # A gap takes up little of the window, so that uptake is known when readings resume.
            spans = np.diff(hours)
            reach = np.cumsum(np.minimum(spans, np.median(spans))[::-1])
            kept = max(int((reach <= law.window_h).sum()) + 1, 4)
            hours, glucose = hours[-kept:], glucose[-kept:]
        litres, grams = feeds.before(hours)
        found = balance(hours, glucose, volume + litres, grams, law.tolerance)
        if (fallen := self._fallen(hours[1:], found.falls)) > law.tolerance:
            why = f"{law.glucose} fell by {fallen:.2g} g/L more than uptake and feeds explain"
            return Advised(None, f"{why}: {_REMEDY}")
        now = volume + float(litres[-1])
        # A slow drift looks like uptake, so only a sample shows it. One that finds less glucose
        # than the probe is not followed: it would add feed on the word of a single assay.
        short = max([0.0, *self._checked.get(law.glucose, [])[2:]])
        level = found.glucose + short
        # Feeds that are recorded twice or too large pass for uptake, which would hold glucose high.
        if glucose[-1] + short > law.set_point + law.tolerance:
            return Advised(0.0, None, found.uptake, now, "tolerance")
        far = law.set_point - level > law.max_rise * law.response_h
        # A reading that repeats may be the first sign of a stuck probe: it earns no extra feed.
        level = max(level, law.set_point) if self._repeats else level
        rate = law.rate(level, found.uptake, now)
        return Advised(rate, None, found.uptake, now, "max_rise" if far else "")

    def _fallen(self, hours: FloatArray, falls: FloatArray) -> float:
        """By how much the probe may read low: its unexplained falls less its rises.

        Those in the older half of the window are carried on, so that time alone clears no doubt.
        """
        trusted = self._trusted_at()
        until, total = self._falls
        if trusted >= until:
            until, total = trusted, 0.0
        new = (hours > until) & (falls != 0)
        if total < 0 and not new.any():
            total = 0.0  # a rise that has lasted was a feed, and excuses no later fall
        old = new & (np.arange(len(hours)) < len(hours) // 2) & (len(hours) > 2)
        if old.any():
            until, total = float(hours[old][-1]), total + float(falls[old].sum())
        self._falls = [until, total]
        return total + float(falls[new & ~old].sum())

    def _keep_oxidative(self, law: OxidativeLaw, feeds: Feeds, volume: float) -> Advised:
        hour, read, _ = self._readings[-1]
        if self._jumped and (read <= self._jumped[1] or self._trusted_at() >= self._jumped[0]):
            self._jumped, self._believed = None, [hour, read]
        then, believed = self._believed or (hour, read)
        grown = max(believed, 0) * math.exp(_FASTEST_GROWTH * min(hour - then, MEMORY_H))
        most = grown * (1 + law.tolerance) + _BIOMASS_NOISE
        # The bound then stays where it is, so that time alone clears no doubt.
        self._jumped = self._jumped or ([hour, most] if read > most else None)
        if self._jumped:
            return Advised(None, f"{law.biomass} rose faster than yeast can grow: {_REMEDY}")
        recent = [each for each in self._readings[-3:] if each[0] >= hour - 1]
        biomass = min(median(each[1] for each in recent), most)
        ethanol = median(each[2] for each in recent)
        self._believed = [hour, max(biomass, read)]
        now = volume + float(feeds.before(np.array([hour]))[0][0])
        rate = law.rate(biomass, ethanol, now)
        limit = "ethanol_low" if ethanol > law.ethanol_low else ""
        return Advised(rate, None, rate * law.feed_glucose / 1000, now, limit)


def _contradiction(
    law: GlucoseLaw | OxidativeLaw, name: str, read: float, drawn: Drawn
) -> str | None:
    """What a sample holds against the probe, of the errors that would lead to too much feed."""
    found, side = drawn.values[name], drawn.sides.get(name, "")
    if isinstance(law, GlucoseLaw):
        wrong = side != "<" and found - read > law.tolerance
    elif name == law.biomass:
        wrong = side != ">" and read - found > law.tolerance * found + _BIOMASS_NOISE
    else:
        wrong = side != "<" and found - read > law.ethanol_high - law.ethanol_low
    if not wrong:
        return None
    return (
        f"the sample at {drawn.hour:.1f} h has {_SIDES[side]}{found:.3g} g/L of {name}, where the "
        f"probe read {read:.3g}"
    )

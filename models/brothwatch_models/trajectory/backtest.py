"""The deviation limit, and what each alarm would have made of each reference batch."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.document import FROM_LIST, Document
from brothwatch_models.trajectory.grid import FEWEST_BATCHES
from brothwatch_models.trajectory.records import Progress
from brothwatch_models.trajectory.references import References, Subset

TUNNEL_SD = 3.0

# References that hardly differ must not give a limit that rounding could cross.
_LOWEST_LIMIT = 3.0
# Times the median batch's highest value.
_MISFIT = 2.0
# Of the grid: the longest wait for an alarm. And how much higher a limit a shorter wait may cost.
_LONGEST_RUN = 0.02
_BLINDED = 1.5


class Tested(Document):
    """One reference batch, judged by a model and a limit in which it had no part.

    Attributes
    ----------
    tunnel, deviation : float or None
        The grid time of the first such alarm.
    highest, highest_at, highest_input
        The calibrated monitor's highest value, its time, and the input that lay farthest out.
    fits : bool
        False for a batch so unlike the others that it raises the limit or widens the bands.
    """

    batch: str
    rows: int = Field(ge=1)
    start: float
    end: float
    tunnel: float | None
    deviation: float | None
    highest: float = Field(ge=0)
    highest_at: float
    highest_input: str
    fits: bool


Backtest = Annotated[tuple[Tested, ...], Field(min_length=FEWEST_BATCHES), FROM_LIST]


def limit_rank(batches: int, rate: float) -> int:
    """The rank, from the lowest, of the reference maximum that serves as the limit."""
    return min(batches, math.ceil((1 - rate) * (batches + 1) - 1e-9))


def promised_rate(batches: int, rate: float) -> float:
    """The chance that a new batch, drawn like the references, lies above that rank."""
    return 1 - limit_rank(batches, rate) / (batches + 1)


def runs_to_try(points: int) -> list[int]:
    """Two points in a row, and on a fine grid also longer runs."""
    return [2, *(run for run in (4, 8, 16) if run <= _LONGEST_RUN * points)]


def sustained(values: FloatArray, run: int) -> FloatArray:
    """The lowest of the last `run` judged points, from values that each cover two; else zero."""
    judged, lowest = np.flatnonzero(~np.isnan(values)), np.zeros(len(values))
    if len(judged) >= run - 1:
        lowest[judged[run - 2 :]] = sliding_window_view(values[judged], run - 1).min(axis=1)
    return lowest


def choose_limit(maxima: FloatArray, rate: float) -> tuple[int, float]:
    """Which run to use, and its limit, from held-out maxima of shape (batches, runs).

    A dosing pump's brief pulses can lie hundreds of SD out in a good batch, and a limit above
    them is blind. So a longer run is asked for, but only where it lowers the limit a great deal.
    """
    limits = np.sort(maxima, axis=0)[limit_rank(len(maxima), rate) - 1].clip(_LOWEST_LIMIT)
    chosen = int(np.argmax(limits <= _BLINDED * limits[-1]))
    return chosen, float(limits[chosen])


class Backtester:
    """Judges each reference batch by a model of the others.

    Attributes
    ----------
    in_a_row, limit
        Of the deviation alarm, for the model of all batches.
    residuals : list of ndarrays
        Each batch's held-out squared residuals.
    """

    def __init__(
        self, references: References, components: int, rate: float, progress: Progress
    ) -> None:
        self._references, self._components, self._rate = references, components, rate
        self._count, self._runs = len(references.ids), runs_to_try(len(references.grid))
        self._tunnels: list[float | None] = []
        self.residuals: list[FloatArray] = []
        series, culprits = [], []
        for at in range(self._count):
            others = Subset(references, components, [at])
            series.append(self._series(others, at))
            culprits.append(np.abs(np.nan_to_num(others.z(at)[0])).argmax(axis=1))
            self._tunnels.append(self._first(others.tunnel(at) > TUNNEL_SD))
            self.residuals.append(others.squared_residuals(at))
            progress((at + 1) / self._count)
        self._values, self._culprits = np.array(series), culprits
        self._maxima = self._values.max(axis=2)
        self._chosen, self.limit = choose_limit(self._maxima, rate)
        self.in_a_row = self._runs[self._chosen]

    def tested(self, names: Sequence[str], progress: Progress) -> Iterator[Tested]:
        """Each batch's alarms, had it been in neither the model nor the limit."""
        highest = self._maxima[:, self._chosen]
        usual = max(float(np.median(highest)), _LOWEST_LIMIT)
        for at, batch in enumerate(self._references.batches):
            peak = int(self._values[at, self._chosen].argmax())
            yield Tested(
                batch=batch.id,
                rows=len(batch.times),
                start=float(batch.times[0]),
                end=float(batch.times[-1]),
                tunnel=self._tunnels[at],
                deviation=self._alarm(at),
                highest=float(highest[at]),
                highest_at=float(self._references.grid[peak]),
                highest_input=names[self._culprits[at][peak]],
                fits=bool(highest[at] <= _MISFIT * usual),
            )
            progress((at + 1) / self._count)

    def _series(self, model: Subset, at: int) -> FloatArray:
        values = model.deviation(at)
        return np.array([sustained(values, run) for run in self._runs])

    def _alarm(self, at: int) -> float | None:
        """The highest batches come first, as a few above this one settle that it is quiet."""
        own, others = self._maxima[at], {}
        needed = np.where(
            own > _LOWEST_LIMIT, self._count - limit_rank(self._count - 1, self._rate), 0
        )
        waiting = [other for other in range(self._count) if other != at]
        while waiting:
            if (needed <= 0).all():
                return None
            other = waiting.pop(int(self._maxima[waiting, needed.argmax()].argmax()))
            others[other] = self._maxima_without(other, at)
            needed -= others[other] >= own
        chosen, limit = choose_limit(np.array(list(others.values())), self._rate)
        return self._first(self._values[at, chosen] > limit)

    def _maxima_without(self, at: int, other: int) -> FloatArray:
        if self._count == FEWEST_BATCHES:  # one batch alone has no spread
            return np.asarray(self._maxima[at])
        rest = Subset(self._references, self._components, [at, other])
        return np.asarray(self._series(rest, at).max(axis=1))

    def _first(self, alarms: BoolArray) -> float | None:
        return float(self._references.grid[alarms.argmax()]) if alarms.any() else None

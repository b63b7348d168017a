"""What each alarm would have made of each reference batch."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.document import FROM_LIST, Document
from brothwatch_models.trajectory.grid import FEWEST_BATCHES
from brothwatch_models.trajectory.limit import (
    LOWEST_LIMIT,
    MISFIT,
    Trial,
    choose_limit,
    limit_rank,
)
from brothwatch_models.trajectory.records import Progress
from brothwatch_models.trajectory.references import References, Subset

TUNNEL_SD = 3.0

# Of a limit with leeway. A batch below this is taken as quiet, without fitting every pair.
_CLEARLY_BELOW = 0.8


class Tested(Document):
    """One reference batch, judged by a model and a limit in which it had no part.

    Attributes
    ----------
    tunnel, deviation : float or None
        The grid time of the first such alarm.
    highest, highest_at, highest_input
        The calibrated monitor's highest value, its time, and the input that lay farthest out.
    fits : bool
        False for a batch so unlike the others that it raises the limit or calls for leeway.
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


class Backtester:
    """Judges each reference batch by a model of the others.

    Attributes
    ----------
    in_a_row, limit
        Of the deviation alarm, for the model of all batches.
    reaches : ndarray of shape (batches, inputs)
        The farthest that each input stayed out, in SD without leeway.
    residuals, summaries : lists
        Each batch's held-out squared residuals, and its `Subset.summary`.
    """

    def __init__(
        self, references: References, components: int, rate: float, progress: Progress
    ) -> None:
        self._references, self._components, self._rate = references, components, rate
        self._count = len(references.ids)
        self._tunnels: list[float | None] = []
        self._trials: list[Trial] = []
        self.residuals: list[FloatArray] = []
        self.summaries: list[tuple[FloatArray, int]] = []
        for at in range(self._count):
            others = Subset(references, components, [at])
            self._trials.append(others.trial(at))
            self._tunnels.append(self._first(others.tunnel(at) > TUNNEL_SD))
            self.residuals.append(others.squared_residuals(at))
            self.summaries.append(others.summary(at))
            progress((at + 1) / self._count)
        self._maxima = np.array([_highest(trial) for trial in self._trials])
        self.limit = choose_limit(self._trials, rate)
        self.in_a_row = self._trials[0].runs[self.limit.run]
        self.reaches = np.array([trial.reaches[self.limit.run] for trial in self._trials])

    def tested(self, names: Sequence[str], progress: Progress) -> Iterator[Tested]:
        """Each batch's alarms, had it been in neither the model nor the limit."""
        highest = self._maxima[:, self.limit.run]
        usual = max(float(np.median(highest)), LOWEST_LIMIT)
        for at, batch in enumerate(self._references.batches):
            values = self.limit.values(self._trials[at])
            peak = int(values.argmax())
            yield Tested(
                batch=batch.id,
                rows=len(batch.times),
                start=float(batch.times[0]),
                end=float(batch.times[-1]),
                tunnel=self._tunnels[at],
                deviation=self._alarm(at),
                highest=float(values[peak]),
                highest_at=float(self._references.grid[peak]),
                highest_input=names[self._trials[at].culprit(peak, self.limit.leeway)],
                fits=bool(highest[at] <= MISFIT * usual),
            )
            progress((at + 1) / self._count)

    def _alarm(self, at: int) -> float | None:
        """The highest batches come first, as a few above this one settle that it is quiet."""
        trial, own, others = self._trials[at], self._maxima[at], []
        waiting = [other for other in range(self._count) if other != at]
        above = self._count - limit_rank(self._count - 1, self._rate)
        needed = np.where(own > LOWEST_LIMIT, above, 0)
        rough = choose_limit([self._trials[other] for other in waiting], self._rate)
        if rough.has_leeway and rough.values(trial).max() < _CLEARLY_BELOW * rough.value:
            return None
        while waiting:
            if (needed <= 0).all() and not rough.has_leeway:
                return None
            other = waiting.pop(int(self._maxima[waiting, needed.argmax()].argmax()))
            others.append(self._trial_without(other, at))
            needed -= _highest(others[-1]) >= own
        limit = choose_limit(others, self._rate)
        return self._first(limit.values(trial) > limit.value)

    def _trial_without(self, at: int, other: int) -> Trial:
        if self._count == FEWEST_BATCHES:  # one batch alone has no spread
            return self._trials[at]
        return Subset(self._references, self._components, [at, other]).trial(at)

    def _first(self, alarms: BoolArray) -> float | None:
        return float(self._references.grid[alarms.argmax()]) if alarms.any() else None


def _highest(trial: Trial) -> FloatArray:
    """For each run, without leeway."""
    return np.asarray(trial.values(trial.no_leeway).max(axis=1))

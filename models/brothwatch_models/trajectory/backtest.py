"""The deviation limit, and what each alarm would have made of each reference batch."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Annotated

import numpy as np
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


def ranked_limit(maxima: Sequence[float], rate: float) -> float:
    return max(sorted(maxima)[limit_rank(len(maxima), rate) - 1], _LOWEST_LIMIT)


def backtest(
    references: References, components: int, rate: float, names: Sequence[str], progress: Progress
) -> tuple[tuple[Tested, ...], list[FloatArray]]:
    """Test each batch; also return each one's held-out squared residuals."""
    grid, count = references.grid, len(references.ids)
    series, tunnels, inputs, residuals = [], [], [], []
    for at in range(count):
        others = Subset(references, components, [at])
        series.append(np.nan_to_num(others.deviation(at)))
        tunnels.append(_first(grid, others.tunnel(at) > TUNNEL_SD))
        z = np.nan_to_num(others.z(at)[0][series[at].argmax()])
        inputs.append(names[int(np.abs(z).argmax())])
        residuals.append(others.squared_residuals(at))
        progress((at + 1) / count / 2)
    maxima = [float(values.max()) for values in series]

    @cache
    def highest_of_pair(pair: frozenset[int]) -> dict[int, float]:
        if count == FEWEST_BATCHES:  # one batch alone has no spread
            return {at: maxima[at] for at in pair}
        rest = Subset(references, components, sorted(pair))
        return {at: float(np.nan_to_num(rest.deviation(at)).max()) for at in pair}

    def alarm(at: int) -> float | None:
        """The likeliest batches come first, as a few above this one settle that it is quiet."""
        needed, others = count - limit_rank(count - 1, rate), []
        for other in np.argsort(maxima)[::-1].tolist():
            if other != at:
                others.append(highest_of_pair(frozenset((at, other)))[other])
                needed -= others[-1] >= maxima[at]
            if not needed or maxima[at] <= _LOWEST_LIMIT:
                return None
        return _first(grid, series[at] > ranked_limit(others, rate))

    usual, tested = max(float(np.median(maxima)), _LOWEST_LIMIT), []
    for at, batch in enumerate(references.batches):
        tested.append(
            Tested(
                batch=batch.id,
                rows=len(batch.times),
                start=float(batch.times[0]),
                end=float(batch.times[-1]),
                tunnel=tunnels[at],
                deviation=alarm(at),
                highest=maxima[at],
                highest_at=float(grid[series[at].argmax()]),
                highest_input=inputs[at],
                fits=maxima[at] <= _MISFIT * usual,
            )
        )
        progress(0.5 + (at + 1) / count / 2)
    return tuple(tested), residuals


def _first(grid: FloatArray, alarms: BoolArray) -> float | None:
    return float(grid[alarms.argmax()]) if alarms.any() else None

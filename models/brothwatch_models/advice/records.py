"""What was done to a batch and found in it, on the hours since its start."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from brothwatch_models.arrays import FloatArray
from brothwatch_models.samples import UnitError

LITRES = {"l": 1.0, "ml": 1e-3, "ul": 1e-6, "µl": 1e-6, "μl": 1e-6}
_GRAMS = {"kg": 1e3, "g": 1.0, "mg": 1e-3}


def litres_of(unit: str | None, density: float | None, what: str) -> float:
    """Litres of feed in one of a unit. `density` is in g/mL."""
    key = (unit or "").strip().lower()
    if key in LITRES:
        return LITRES[key]
    if key in _GRAMS and density:
        return _GRAMS[key] / density / 1000
    raise UnitError(
        f"{what} is in {unit or 'no unit'}: record it in mL or L, or in g or kg with a "
        "feed_density in the advice"
    )


class Drawn(NamedTuple):
    """A sample: laboratory values in g/L, by the names of the advice's inputs.

    `sides` has `<` or `>` for each value that is only the limit of its assay.
    """

    hour: float
    values: Mapping[str, float]
    sides: Mapping[str, str] = {}


class Feeds:
    """The feeds that were given. Each row is start (h), end (h), volume (L) and glucose (g)."""

    def __init__(self, rows: Sequence[Sequence[float]] = ()) -> None:
        table = np.array(rows, dtype=np.float64).reshape(-1, 4)
        self._start, self._end, self._amounts = table[:, 0], table[:, 1], table[:, 2:]

    def before(self, hours: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The litres and the grams of glucose fed before each of some rising hours."""
        over = self._end < hours[0]
        start, end = self._start[~over], self._end[~over]
        shares = ((hours[:, None] - start) / np.maximum(end - start, 1e-12)).clip(0, 1)
        litres, grams = (shares @ self._amounts[~over] + self._amounts[over].sum(axis=0)).T
        return litres, grams

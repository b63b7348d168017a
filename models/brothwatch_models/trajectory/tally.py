"""What a monitor keeps of the grid points that it has judged."""

from typing import Any

import numpy as np

from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.trajectory.comparison import Comparison
from brothwatch_models.trajectory.packing import packed, unpacked


class Tally:
    """Each input's last two z, and the sum of its distances from the average batch.

    The sums stop at the batch time `end`, as those of the references do.

    Attributes
    ----------
    z : ndarray of shape (2, inputs)
        Of each input's newest counted measurement, and of the one before.
    points : int
        How many grid points are in the sums.
    until : float or None
        The batch time of the last of them.
    """

    def __init__(self, inputs: int, end: float, state: dict[str, Any] | None) -> None:
        self._end = end
        self._table = unpacked(state["table"], 4, inputs) if state else np.zeros((4, inputs))
        # `_skipped` counts the points at which an input had nothing new.
        self.z, self._sums, self._skipped = self._table[:2], self._table[2], self._table[3]
        if not state:
            self.z[:] = np.nan
        self.points: int = state["points"] if state else 0
        self.until: float | None = state["until"] if state else None
        self._state = state

    def state(self) -> dict[str, Any]:
        """The same object for as long as nothing has changed."""
        if self._state is None:
            self._state = {"table": packed(self._table), "points": self.points, "until": self.until}
        return self._state

    def count(self, seen: Comparison, fresh: BoolArray | None) -> None:
        """Count the inputs that are `fresh` at a grid point; with None all, and none is missing."""
        self._state, z = None, self.z
        if fresh is None:
            z[1], z[0] = z[0], seen.z
        else:
            z[:] = np.where(fresh, (seen.z, z[0]), z)
        if not seen.judged or seen.time > self._end:
            return
        if fresh is None:
            self._sums += seen.away
        else:
            summed = fresh & ~np.isnan(seen.z)
            self._sums += np.where(summed, seen.away, 0.0)
            self._skipped += ~summed
        self.points += 1
        self.until = seen.time

    def means(self) -> FloatArray:
        """Each input's mean distance from the average batch; NaN if it was never counted."""
        counts = self.points - self._skipped
        return np.asarray(self._sums / np.where(counts > 0, counts, np.nan))

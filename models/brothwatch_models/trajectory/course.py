"""A batch's scores so far, stage by stage. Fitting and forecasting both gather them here."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.errors import InputError
from brothwatch_models.trajectory.model import Trajectory
from brothwatch_models.trajectory.records import Row


class Course:
    """For each stage, the mean distance of the scores from those of the average batch.

    `stages` holds the last grid point of each. A finished stage never changes.

    Attributes
    ----------
    finished : int
        How many stages lie behind.
    deviated_at : float or None
        The time of the first deviation alarm.
    """

    def __init__(
        self, trajectory: Trajectory, stages: Sequence[int], state: Mapping[str, Any] | None = None
    ) -> None:
        self._stages, self._parts = stages, trajectory.parts
        self._monitor = trajectory.monitor(state=state["monitor"] if state else None)
        shape = (len(stages), trajectory.parts.latent.components)
        self._sums = np.array(state["sums"], dtype=np.float64) if state else np.zeros(shape)
        if self._sums.shape != shape:
            raise InputError(f"the state is not one of {shape[0]} stages: it is another model's")
        # For each stage: the grid points judged, and those of them with all inputs `good`.
        self._judged: list[int] = list(state["judged"]) if state else [0] * len(stages)
        self._sound: list[int] = list(state["sound"]) if state else [0] * len(stages)
        self.deviated_at: float | None = state["deviated_at"] if state else None

    def state(self) -> dict[str, Any]:
        return {
            "monitor": self._monitor.state(),
            "sums": self._sums.tolist(),
            "judged": list(self._judged),
            "sound": list(self._sound),
            "deviated_at": self.deviated_at,
        }

    @property
    def finished(self) -> int:
        return bisect_left(self._stages, self._monitor.passed)

    def step(self, row: Row) -> dict[str, Any]:
        """Take in a row, and return the trajectory's output for it."""
        step = self._monitor.step(row)
        for point, seen, sound in self._monitor.judged:
            if (stage := bisect_left(self._stages, point)) < len(self._stages):
                self._sums[stage] += seen.scores - self._parts.latent.scores(
                    self._parts.path[point]
                )
                self._judged[stage] += 1
                self._sound[stage] += sound
        if self.deviated_at is None and step.deviation and step.deviation.abnormal:
            self.deviated_at = float(row.time)
        return step.output

    def scores(self) -> FloatArray:
        """Shape (stages, components). A stage with no measurement repeats the one before."""
        counts = np.array(self._judged)
        means = np.vstack([self._sums / counts.clip(1)[:, None], np.zeros(len(self._sums.T))])
        return np.asarray(
            means[np.maximum.accumulate(np.where(counts, np.arange(len(counts)), -1))]
        )

    def weak_stages(self) -> IntArray:
        """Up to each stage, how many had no measurement with all inputs `good`."""
        return np.cumsum(np.equal(self._sound, 0))

    def judged_any(self) -> bool:
        """Whether a finished stage holds a measurement."""
        return any(self._judged[: self.finished])

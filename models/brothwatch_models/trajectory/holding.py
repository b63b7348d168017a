"""The newest measurement of each input of one batch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.errors import AxisMismatchError, InputError
from brothwatch_models.screening import LARGEST
from brothwatch_models.trajectory.comparison import Comparison
from brothwatch_models.trajectory.packing import packed, unpacked
from brothwatch_models.trajectory.records import Row

if TYPE_CHECKING:
    from brothwatch_models.trajectory.model import Trajectory

_NEVER = -1e300

# A row's inputs and which are `bad`; and a spectrum's `centred`, `fault` and `doubt`.
Reading = tuple[FloatArray, BoolArray | bool | None, FloatArray | None, str | None, str | None]


class Held:
    """Its arrays are replaced and never changed, so a comparison may keep them.

    Attributes
    ----------
    doubtful : list of int
        The inputs whose held measurement is `uncertain`.
    centred, fault, doubt
        Of the newest spectrum: its preprocessed form, or why it is `bad`; and why `uncertain`.
    """

    def __init__(self, model: "Trajectory", state: Mapping[str, Any] | None) -> None:
        self._model, self._comparer = model, model.comparer
        self._count = count = model.comparer.inputs
        self.centred: FloatArray | None = None
        self.fault: str | None = None
        self.doubt: str | None = None
        self._observed = self._distances = np.full(count, np.nan)
        # One time for all inputs while they come together, which is most of the speed.
        self._heard: FloatArray | float = _NEVER
        self._counted: FloatArray | float = _NEVER
        self.doubtful: list[int] = []
        if state:
            self._observed = unpacked(state["observed"], count)
            self._distances = unpacked(state["distances"], count)
            self._heard, self._counted = (
                unpacked(times, count) if isinstance(times, str) else float(times)
                for times in (state["heard"], state["counted"])
            )
            self.doubtful = list(state["doubtful"])

    def state(self) -> dict[str, Any]:
        heard, counted = self._heard, self._counted
        return {
            "observed": packed(self._observed),
            "distances": packed(self._distances),
            "heard": heard if isinstance(heard, float) else packed(heard),
            "counted": counted if isinstance(counted, float) else packed(counted),
            "doubtful": self.doubtful,
        }

    def read(self, row: Row) -> Reading:
        """What a row says. It changes nothing, and only a wrong length raises."""
        values, spectral = np.asarray(row.values, dtype=np.float64), self._model.parts.spectral
        axis = self._model.axis if spectral is None or row.axis is None else row.axis
        if values.shape != (len(axis),):
            raise InputError(f"the axis has {axis}: give one value for each, got {values.size}")
        if spectral is None:
            return values, row.bad, None, None, None
        try:
            reader = self._model.reader(axis, row.saturation)
            found = "the spectrum is bad" if row.bad else spectral.read(reader, values, row.dark)
        except AxisMismatchError as error:
            found = str(error)
        if isinstance(found, str):
            return np.full(self._count, np.nan), True, None, found, None
        return found[0], None, found[1], None, reader.doubt

    def take(self, row: Row, reading: Reading, path: FloatArray) -> None:
        """Hold what `read` found, where nothing newer is held. `path` is that at the row's time."""
        time, heard, near = float(row.time), self._heard, self._comparer.near
        values, bad, centred, fault, doubt = reading
        uncertain = True if doubt else row.uncertain
        newest = heard if isinstance(heard, float) else heard.max()
        if time + near >= newest:
            self.centred, self.fault, self.doubt = centred, fault, doubt
        if not _any(bad) and values.dot(values) < LARGEST**2 and time + near >= newest:
            self._observed, self._distances, self._heard = values.copy(), values - path, time
            self.doubtful = self._positions(uncertain) if _any(uncertain) else []
            return
        lost = (np.abs(values) >= LARGEST) | (False if bad is None else bad)
        news = (lost | ~np.isnan(values)) & (time + near >= heard)
        self._observed = np.where(news, np.where(lost, np.nan, values), self._observed)
        self._distances = np.where(news, self._observed - path, self._distances)
        self._heard = np.where(news, time, heard)
        if self.doubtful or _any(uncertain):
            kept = [at for at in self.doubtful if not news[at]]
            marked = news & ~lost & (False if uncertain is None else uncertain)
            self.doubtful = sorted(kept + self._positions(marked))

    def _positions(self, mask: BoolArray | bool | None) -> list[int]:
        return list(np.flatnonzero(np.broadcast_to(np.asarray(mask), self._count)).tolist())

    def count_fresh(self) -> BoolArray | bool:
        """For each input, or for all at once, whether it was heard of since this was last asked.

        So a measurement counts once, also one that came too late for its own grid point.
        """
        counted, self._counted = self._counted, self._heard
        return self._heard > counted + self._comparer.near

    def standing(self, time: float) -> BoolArray:
        """The inputs that have a value which is not over-age at a time."""
        young = time - self._heard <= self._comparer.max_age
        return np.asarray(young & ~np.isnan(self._distances))

    def all_heard_at(self, time: float) -> bool:
        heard = self._heard
        return (heard if isinstance(heard, float) else heard.min()) >= time - self._comparer.near

    def compare(self, time: float, timed: tuple[int, FloatArray] | None = None) -> Comparison:
        """What stands at a time, against the average batch."""
        distances, heard = self._distances, self._heard
        if not (isinstance(heard, float) and heard == time):
            distances = np.where(self.standing(time), distances, np.nan)
        return self._comparer.compare(time, self._observed, distances, timed)


def _any(mask: BoolArray | bool | None) -> bool:
    return mask is not None and bool(np.count_nonzero(mask))

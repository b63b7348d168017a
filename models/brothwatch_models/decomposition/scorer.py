"""A decomposition at work on one instrument's axis."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.batch_reader import NO_BATCH, BatchReader, Earlier, batch_rows
from brothwatch_models.calibration.member import Limits
from brothwatch_models.calibration.scorer import SCALED_DOWN
from brothwatch_models.decomposition.bases import Basis
from brothwatch_models.decomposition.parts import Cloud
from brothwatch_models.decomposition.phases import Course, Phases
from brothwatch_models.errors import AxisMismatchError
from brothwatch_models.preprocessing import Chain, Past, Spreads
from brothwatch_models.quality import Quality
from brothwatch_models.reader import NO_SIGNAL, UNSCORABLE, as_dark, as_spectrum


@dataclass(slots=True, eq=False)
class Memory:
    """One batch so far. `Scorer.recall` makes it, and `Scorer.score` moves it on."""

    past: Past
    course: Course = field(default_factory=Course)

    def copy(self) -> "Memory":
        """A memory that moves on by itself."""
        return replace(self)


@dataclass(slots=True)
class Reading:
    """What one measurement gave. A `bad` one has no scores, T², Q or phase.

    Attributes
    ----------
    outside : bool
        Whether it lies outside what the model has seen. Such a spectrum does not move the phase.
    phase : int or None
        From 1. None also outside a batch.
    """

    scores: list[float] | None
    reasons: list[str]
    t2: float | None = None
    q: float | None = None
    outside: bool = False
    phase: int | None = None
    phase_doubt: str | None = None

    @property
    def quality(self) -> Quality:
        """Of all the scores, which stand or fall together."""
        return "bad" if self.scores is None else "uncertain" if self.reasons else "good"

    @property
    def phase_quality(self) -> Quality:
        return "bad" if self.phase is None else "uncertain" if self.phase_reasons else "good"

    @property
    def phase_reasons(self) -> list[str]:
        if self.phase is None and self.scores is not None:
            return [NO_BATCH]
        return [*self.reasons, self.phase_doubt] if self.phase_doubt else self.reasons

    def doubt(self, reasons: Iterable[str]) -> None:
        """Make it `uncertain` for more reasons. A `bad` one stays as it is."""
        if self.scores is not None:
            self.reasons = list(dict.fromkeys([*reasons, *self.reasons]))


class Scorer:
    """Scores measurements on `axis`. It never changes, so threads may share it.

    Attributes
    ----------
    mismatch : str or None
        Why the model cannot read the axis. Every answer is then `bad`.
    """

    def __init__(
        self,
        chain: Chain,
        basis: Basis,
        cloud: Cloud,
        limits: Limits,
        accepted: Mapping[str, tuple[float, float]],
        phases: Phases | None,
        axis: Axis,
        saturation: float | None,
    ) -> None:
        self.axis, self._chain, self._basis, self._cloud = axis, chain, basis, cloud
        self._limits, self._accepted, self._phases = limits, accepted, phases
        self.mismatch: str | None = None
        try:
            self._reader = BatchReader(chain, axis, saturation)
        except AxisMismatchError as error:
            self.mismatch = str(error)

    @np.errstate(all="ignore")
    def recall(self, first: Iterable[Earlier], recent: Iterable[Earlier]) -> Memory:
        """As a calibration's scorer does. For a phase, all of `first` is scored again."""
        memory = Memory(self._chain.new_batch)
        if self._phases:
            for _, values, dark in first:
                self.score(values, dark, memory)
        elif not self.mismatch:
            memory.past = self._reader.recall(first, recent)
        return memory

    def skim(self, memory: Memory, earlier: Earlier) -> None:
        """Move a memory on past one measurement."""
        self.score(earlier[1], earlier[2], memory)

    @np.errstate(all="ignore")
    def score(
        self, values: ArrayLike, dark: ArrayLike | None = None, memory: Memory | None = None
    ) -> Reading:
        """Any numbers of shape (len(axis),) get an answer; only a wrong length raises InputError.

        `memory` is that of the measurement's batch, and is moved on past it.
        """
        spectrum, dark = as_spectrum(values, self.axis), as_dark(dark)
        spreads: Spreads = {}
        x = self.mismatch or self._read(spectrum, dark, memory, spreads)
        if isinstance(x, str):
            return Reading(None, [x])
        if not x @ x < math.inf:
            return Reading(None, [UNSCORABLE])
        scores, residuals = self._basis.project(x[None])
        t2, q = self._cloud.t2(scores).item(), float(residuals[0] @ residuals[0])
        if not t2 + q < math.inf:
            return Reading(None, [UNSCORABLE])
        found = scores[0].tolist()
        beyond = self._beyond(found, t2, q, spreads)
        if beyond and self._reader.is_noise(spectrum, dark):
            return Reading(None, [NO_SIGNAL])
        young = self._chain.unsettled(memory.past) if memory else None
        doubts = [each for each in (self._reader.doubt, young) if each]
        reading = Reading(found, doubts + beyond, t2, q, bool(beyond))
        if memory and self._phases:
            if not beyond:
                costs = self._phases.costs(self._basis.states(x[None], scores))
                memory.course = memory.course.after(costs[0].tolist())
            reading.phase, reading.phase_doubt = memory.course.phase + 1, memory.course.doubt
        return reading

    def score_many(
        self,
        matrix: ArrayLike,
        dark: ArrayLike | None = None,
        *,
        batches: Sequence[object] | None = None,
        times: ArrayLike | None = None,
    ) -> list[Reading]:
        """`score` for each row of (n_rows, len(axis)), with one dark reading or one a row.

        Each batch's rows are taken in the order of `times`, and all are answered as given.
        """
        rows = np.asarray(matrix)
        darks = [None] * len(rows) if dark is None else np.broadcast_to(dark, rows.shape)
        found: dict[int, Reading] = {}
        for batch in () if batches is None else batch_rows(batches, times, len(rows)):
            memory = self.recall((), ())
            found |= {at: self.score(rows[at], darks[at], memory) for at in batch}
        return [found.get(at) or self.score(row, darks[at]) for at, row in enumerate(rows)]

    def _read(
        self, spectrum: FloatArray, dark: FloatArray | None, memory: Memory | None, spreads: Spreads
    ) -> FloatArray | str:
        reader = self._reader
        if not self._chain.looking_back:
            return reader.fault(spectrum, dark) or reader.read(spectrum, dark, spreads)
        if memory is None:
            return NO_BATCH
        memory.past, found = reader.advance(memory.past, spectrum, dark, spreads)
        return found if isinstance(found, str) else self._chain.after(found, spreads)

    def _beyond(self, scores: list[float], t2: float, q: float, spreads: Spreads) -> list[str]:
        limits = self._limits
        reasons = ["T² above its limit"] * (t2 > limits.t2) + ["Q above its limit"] * (q > limits.q)
        for score, (name, (low, high)) in zip(scores, self._accepted.items(), strict=True):
            if not low <= score <= high:
                reasons.append(f"{name} {'below' if score < low else 'above'} the fitted range")
        if limits.spread and spreads[self._chain.digest] < limits.spread:
            reasons.append(SCALED_DOWN)
        return reasons

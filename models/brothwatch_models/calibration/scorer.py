"""A calibration at work on one instrument's axis."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import tee

import numpy as np
from numpy.typing import ArrayLike

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.batch_reader import NO_BATCH, BatchReader, Earlier, batch_rows, in_hours
from brothwatch_models.calibration.member import LatentRegression, Member
from brothwatch_models.calibration.memory import Memory
from brothwatch_models.calibration.prediction import Explanation, Prediction
from brothwatch_models.calibration.projection import Evaluator, contributions, evaluators
from brothwatch_models.calibration.target import Target
from brothwatch_models.errors import AxisMismatchError, InputError
from brothwatch_models.preprocessing import Layout, Spreads
from brothwatch_models.reader import NO_SIGNAL, UNSCORABLE, Reader, as_dark, as_spectrum
from brothwatch_models.regression.kinds import NonLinear

__all__ = ["NO_SIGNAL", "UNSCORABLE", "Scorer"]

SCALED_DOWN = "scaled down by points outside the regions"
DISAGREE = "the averaged models disagree"
FAR = "far from every calibration spectrum"

# A member's value, T² and Q; or the fault that left it without.
_Outcome = tuple[float, float, float] | str


class Scorer:
    """Scores measurements on `axis`. It never changes, so threads may share it.

    Attributes
    ----------
    mismatches : dict
        Each target that cannot read the axis, with the reason. These always answer `bad`.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, targets: Mapping[str, Target], axis: Axis, saturation: float | None = None
    ) -> None:
        if saturation is not None and not saturation > 0:
            raise InputError(f"saturation must be the detector's full scale, got {saturation}")
        self.axis = axis
        self.mismatches: dict[str, str] = {}
        self._readers: dict[str, Reader] = {}
        sharing: dict[str, list[Member]] = {}
        targets = {
            name: target.model_copy(update={"members": [m.for_scoring() for m in target.members]})
            for name, target in targets.items()
        }
        for name, target in targets.items():
            try:
                for chain in (member.preprocessing for member in target.members):
                    if chain.digest not in self._readers:
                        kind = BatchReader if chain.looking_back else Reader
                        self._readers[chain.digest] = kind(chain, axis, saturation)
            except AxisMismatchError as error:
                self.mismatches[name] = str(error)
            else:
                for member in target.members:
                    sharing.setdefault(member.preprocessing.digest, []).append(member)

        self._work: list[tuple[Reader, int, list[Evaluator]]] = []
        self._batch_work: dict[str, tuple[BatchReader, int, list[Evaluator]]] = {}
        for digest, members in sharing.items():
            members[:], work = evaluators(members)
            if isinstance(reader := self._readers[digest], BatchReader):
                self._batch_work[digest] = (reader, len(members), work)
            else:
                self._work.append((reader, len(members), work))
        digests = sorted(sharing, key=lambda digest: digest in self._batch_work)
        in_order = (member for digest in digests for member in sharing[digest])
        slots = {id(member): slot for slot, member in enumerate(in_order)}
        self._judges = {
            name: _Judge(target, slots, self._readers, self.mismatches.get(name))
            for name, target in targets.items()
        }

    @np.errstate(all="ignore")
    def recall(self, first: Iterable[Earlier], recent: Iterable[Earlier]) -> Memory:
        """The memory that scoring a batch's earlier measurements would have left, bit for bit.

        Both give the same measurements as (key, values, dark), with keys that rise in time:
        `first` from the oldest on, and `recent` from the newest back. Only as many are taken as the
        steps need. With none, the memory is that of a new batch. A timed model takes them all,
        and its keys are their times in hours.
        """
        count = len(self._batch_work)
        copies = zip(self._batch_work.items(), tee(first, count), tee(recent, count), strict=True)
        return Memory({digest: work[0].recall(*both) for (digest, work), *both in copies})

    @np.errstate(all="ignore")
    def skim(self, memory: Memory, earlier: Earlier) -> None:
        """Move a memory on past one measurement, as scoring it would."""
        hours, spectrum, dark = earlier[0], as_spectrum(earlier[1], self.axis), as_dark(earlier[2])
        for digest, (reader, _, _) in self._batch_work.items():
            past = memory.pasts[digest]
            memory.pasts[digest] = reader.advance(past, spectrum, dark, None, hours)[0]

    @np.errstate(all="ignore")
    def score(
        self,
        values: ArrayLike,
        dark: ArrayLike | None = None,
        memory: Memory | None = None,
        hours: float | None = None,
    ) -> dict[str, Prediction]:
        """Each target's prediction from one measurement of shape (len(axis),).

        Any numbers get an answer; only a wrong length raises InputError. `dark` is used by the
        targets whose steps subtract it. `memory` is that of the measurement's batch, and is moved
        on past it. Without one, the targets that look back answer `bad`. So do those that are
        timed, without the measurement's time in `hours`.
        """
        spectrum, dark = as_spectrum(values, self.axis), as_dark(dark)
        spreads: Spreads = {}
        outcomes = self._outcomes(spectrum, dark, spreads)
        if not self._batch_work:
            return {
                name: j.predict(outcomes, spreads, spectrum, dark)
                for name, j in self._judges.items()
            }
        self._look_back(spectrum, dark, memory, hours, outcomes, spreads)
        predictions = {}
        for name, judge in self._judges.items():
            predictions[name] = judge.predict(outcomes, spreads, spectrum, dark)
            for chain in judge.looking_back:
                if memory and (reason := chain.unsettled(memory.pasts[chain.digest])):
                    predictions[name].doubt(reason)
        return predictions

    def score_many(
        self,
        matrix: ArrayLike,
        dark: ArrayLike | None = None,
        *,
        batches: Sequence[object] | None = None,
        times: ArrayLike | None = None,
    ) -> list[dict[str, Prediction]]:
        """`score` for each row of (n_rows, len(axis)), with one dark reading or one a row.

        Targets that look back need each row's batch. Its rows are taken in the order of `times`,
        or else as given, and answered as given. A timed model needs them, in hours.
        """
        rows, darks = np.asarray(matrix), None if dark is None else np.asarray(dark)
        if rows.ndim != 2 and rows.size:
            raise InputError(f"give one spectrum a row, not an array of shape {rows.shape}")
        own = [darks] * len(rows) if darks is None or darks.ndim < 2 else list(darks)
        if len(own) != len(rows):
            raise InputError(f"got {len(own)} dark readings for {len(rows)} spectra")
        found: dict[int, dict[str, Prediction]] = {}
        if self._batch_work and batches is not None:
            in_order, hours = batch_rows(batches, times, len(rows)), in_hours(times, len(rows))
            for batch in in_order:
                memory = self.recall((), ())
                found |= {at: self.score(rows[at], own[at], memory, hours[at]) for at in batch}
        return [found.get(at) or self.score(row, own[at]) for at, row in enumerate(rows)]

    @np.errstate(all="ignore")
    def explain(
        self,
        values: ArrayLike,
        target: str,
        dark: ArrayLike | None = None,
        memory: Memory | None = None,
        hours: float | None = None,
    ) -> Explanation:
        """The contributions to the Q and T² that `score` reports for one target.

        `memory` is that of the batch before this measurement, and stays as it is.
        """
        if target not in self._judges:
            raise InputError(f"the model has no target {target!r}: ask for {list(self._judges)}")
        spectrum, dark, judge = as_spectrum(values, self.axis), as_dark(dark), self._judges[target]
        spreads: Spreads = {}
        outcomes = self._outcomes(spectrum, dark, spreads)
        read = self._look_back(spectrum, dark, memory and memory.copy(), hours, outcomes, spreads)
        prediction = judge.predict(outcomes, spreads, spectrum, dark)
        if prediction.quality == "bad":
            raise InputError(f"{target} is bad, and has no contributions: {prediction.reasons[0]}")
        member = judge.highest(outcomes)
        if (preprocessed := read.get(member.preprocessing.digest)) is None:
            preprocessed = self._readers[member.preprocessing.digest].read(spectrum, dark).copy()
        assert isinstance(member.regression, LatentRegression)
        preprocessed = preprocessed[member.columns]
        q, t2 = contributions(member.regression, preprocessed)
        axis = Layout(member.preprocessing.layout.source, member.variables).axis
        return Explanation(axis, preprocessed, q, t2)

    def _outcomes(
        self, spectrum: FloatArray, dark: FloatArray | None, spreads: Spreads
    ) -> list[_Outcome]:
        outcomes: list[_Outcome] = []
        for reader, count, projections in self._work:
            if fault := reader.fault(spectrum, dark):
                outcomes += [fault] * count
            else:
                preprocessed = reader.read(spectrum, dark, spreads)
                for projection in projections:
                    outcomes += projection(preprocessed)
        return outcomes

    def _look_back(
        self,
        spectrum: FloatArray,
        dark: FloatArray | None,
        memory: Memory | None,
        hours: float | None,
        outcomes: list[_Outcome],
        spreads: Spreads,
    ) -> dict[str, FloatArray]:
        """Add the outcomes of the chains that look back, and return their preprocessed spectra."""
        if memory and memory.pasts.keys() != self._batch_work.keys():
            raise InputError("the memory is of another model: make one with this scorer's recall")
        read = {}
        for digest, (reader, count, projections) in self._batch_work.items():
            found: FloatArray | str = NO_BATCH
            if memory:
                past = memory.pasts[digest]
                memory.pasts[digest], found = reader.advance(past, spectrum, dark, spreads, hours)
            if isinstance(found, str):
                outcomes += [found] * count
            else:
                read[digest] = reader.chain.after(found, spreads)
                for projection in projections:
                    outcomes += projection(read[digest])
        return read


class _Judge:
    """Turns the outcomes of one target's members into its prediction."""

    def __init__(
        self,
        target: Target,
        slots: Mapping[int, int],
        readers: Mapping[str, Reader],
        mismatch: str | None,
    ) -> None:
        self._mismatch, self._unit = mismatch, target.unit
        members = () if mismatch else target.members
        self._judging = [member for member in target.members if member.limits]
        self._limits = next(member.limits for member in target.members if member.limits)
        self._voters = [(slots[id(m)], m.weight) for m in members if m.weight]
        # Leverage is that of the members that give the value, or else of the first judge.
        total = sum(member.weight for member in self._judging)
        self._members = [
            (slots[id(m)], m.weight / total if total else m is self._judging[0], lim.t2, lim.q)
            for m in members
            if (lim := m.limits)
        ]
        self._agreement = (target.disagreement or math.inf) * (target.disagreement or math.inf)
        self._readers = [readers[key] for key in {m.preprocessing.digest: 0 for m in members}]
        self._reaches = [
            (slots[id(m)], m.regression.reach)
            for m in members
            if isinstance(m.regression, NonLinear)
        ]
        self.looking_back = [r.chain for r in self._readers if r.chain.looking_back]
        self._gauges = [
            (m.preprocessing.digest, m.limits.spread)
            for m in members
            if m.limits and m.limits.spread
        ]
        self._doubts = list(dict.fromkeys(r.doubt for r in self._readers if r.doubt))
        self._lowest, self._highest = target.accepted_range
        # The squared half-width is linear in T², since leverage is 1/n + T²/(n - 1).
        width = target.interval.factor * target.interval.error
        n_rows = target.interval.rows or len(target.rows)
        self._variance = width * width * (1 + 1 / n_rows)
        self._per_t2 = width * width / (n_rows - 1)

    def predict(
        self,
        outcomes: list[_Outcome],
        spreads: Spreads,
        spectrum: FloatArray,
        dark: FloatArray | None,
    ) -> Prediction:
        if self._mismatch:
            return self._bad(self._mismatch)
        value = mean_t2 = scatter = seen = 0.0
        for slot, weight in self._voters:
            outcome = outcomes[slot]
            if isinstance(outcome, str):
                return self._bad(outcome)
            # West's weighted running mean and variance.
            seen += weight
            step = outcome[0] - value
            value += weight / seen * step
            scatter += weight * step * (outcome[0] - value)
        worst = (-1.0, 0.0, 0.0, 0.0, 0.0)
        for slot, weight, t2_limit, q_limit in self._members:
            outcome = outcomes[slot]
            if isinstance(outcome, str):
                return self._bad(outcome)
            _, t2, q = outcome
            if not t2 + q < math.inf:
                return self._bad(UNSCORABLE)
            mean_t2 += weight * t2
            if (excess := max(t2 / t2_limit, q / q_limit)) > worst[0]:
                worst = (excess, t2, t2_limit, q, q_limit)
        half = math.sqrt(self._variance + self._per_t2 * mean_t2)
        if not abs(value) + half < math.inf:
            return self._bad(UNSCORABLE)

        excess, t2, t2_limit, q, q_limit = worst
        reasons = self._doubts.copy()
        flattened = self._gauges and any(spreads[key] < least for key, least in self._gauges)
        split = scatter > self._agreement
        far = self._reaches and not all(
            float(outcomes[at][1]) <= most for at, most in self._reaches
        )
        if excess > 1 or flattened or split or far or not self._lowest <= value <= self._highest:
            if all(reader.is_noise(spectrum, dark) for reader in self._readers):
                return self._bad(NO_SIGNAL)
            reasons += self._beyond(value, t2 > t2_limit, q > q_limit)
            reasons += [SCALED_DOWN] * bool(flattened) + [DISAGREE] * split + [FAR] * bool(far)
        return Prediction(
            value,
            value - half,
            value + half,
            self._unit,
            "uncertain" if reasons else "good",
            reasons,
            t2,
            t2_limit,
            q,
            q_limit,
        )

    def highest(self, outcomes: list[_Outcome]) -> Member:
        """The member whose T² and Q `predict` reports."""
        excesses = [
            max(outcome[1] / t2_limit, outcome[2] / q_limit)
            for slot, _, t2_limit, q_limit in self._members
            if not isinstance(outcome := outcomes[slot], str)
        ]
        return self._judging[excesses.index(max(excesses))]

    def _beyond(self, value: float, t2_high: bool, q_high: bool) -> list[str]:
        findings = {
            "T² above its limit": t2_high,
            "Q above its limit": q_high,
            "below the calibrated range": value < self._lowest,
            "above the calibrated range": value > self._highest,
        }
        return [reason for reason, holds in findings.items() if holds]

    def _bad(self, reason: str) -> Prediction:
        limits = self._limits
        return Prediction(
            None, None, None, self._unit, "bad", [reason], None, limits.t2, None, limits.q
        )

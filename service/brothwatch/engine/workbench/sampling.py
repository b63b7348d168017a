"""Samples beside the values that a model gives for their spectra."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from brothwatch.engine.clock import to_text
from brothwatch.engine.errors import GoneError
from brothwatch.engine.samples.pairing import Paired, pair_batch
from brothwatch.engine.state import batch_at
from brothwatch.engine.workbench.predicting import Predictor
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Header, Sample
from brothwatch_models.calibration import Calibration, Prediction
from brothwatch_models.samples import Bound, UnitError, convert

Seen = Literal["sample", "batch"] | None


class Check(NamedTuple):
    """One laboratory value, in the model's unit, and the model's own."""

    sample: Sample
    batch: Batch
    header: Header
    reference: float
    prediction: Prediction

    @property
    def error(self) -> float:
        assert self.prediction.value is not None
        return self.prediction.value - self.reference

    def about(self) -> dict[str, Any]:
        return about(self.sample, self.batch) | {"reference": self.reference}

    def predicted(self) -> dict[str, Any]:
        keys = ("value", "low", "high", "quality")
        shown = {key: getattr(self.prediction, key) for key in keys}
        return shown | {"result": self.header.id, "error": self.error}


class Checks(NamedTuple):
    """Of one target, in time order; and the samples that have its name but cannot be used."""

    used: list[Check]
    left_out: list[dict[str, Any]]


def about(sample: Sample, batch: Batch) -> dict[str, Any]:
    return {"sample": sample.id, "batch": batch.id, "time": to_text(sample.time)}


def row_id(sample: Sample) -> str:
    """What a model calls a row that came from a stored sample."""
    return f"sample {sample.id}"


def newest_batches(store: Snapshot, reactor: str, product: str | None, count: int) -> list[Batch]:
    """In the order of their start."""
    found = store.records(Batch, reactor=reactor, product=product, voided=False)
    return sorted(found, key=attrgetter("started_at"))[-count:]


def sample_counts(store: Snapshot) -> list[dict[str, Any]]:
    batches: dict[str, list[Batch]] = defaultdict(list)
    for each in sorted(store.records(Batch, voided=False), key=attrgetter("started_at")):
        batches[each.reactor].append(each)
    found: dict[str, list[Sample]] = defaultdict(list)
    for sample in store.records(Sample, withdrawn=False):
        if batch := batch_at(batches[sample.reactor], sample.time):
            found[batch.id].append(sample)
    return [
        {"batch": name, "samples": len(own), "names": Counter(n for s in own for n in s.values)}
        for name, own in found.items()
    ]


def reference(pair: Paired, names: Iterable[str], unit: str | None) -> float | str | None:
    """A sample's value under the first of `names` that it has; why that is of no use; or None."""
    sample = pair.sample
    name = next((each for each in names if each in sample.values or each in sample.bounds), None)
    if name is None:
        return None
    if bound := sample.bounds.get(name):
        return f"{name} is only known to be {Bound(**bound)}"
    if not pair.spectra:
        return pair.reason
    try:
        return convert(sample.values[name], sample.units.get(name), unit, name)
    except UnitError as error:
        return str(error)


def check(
    predictor: Predictor, instrument: str, batches: Sequence[Batch], names: Mapping[str, str]
) -> dict[str, Checks]:
    """By target, for those of `names`, which gives the name that each is served under."""
    found = {target: Checks([], []) for target in names}
    for batch, pair, predictions in _predicted(predictor, instrument, batches):
        for target, name in names.items():
            value = reference(pair, (name, target), predictor.model.targets[target].unit)
            if value is None:
                continue
            own = predictions[target] if predictions else None
            if own and own.value is None and not isinstance(value, str):
                value = f"the model gives no value: {own.reasons[0]}"
            if isinstance(value, str):
                found[target].left_out.append(about(pair.sample, batch) | {"reason": value})
            elif own:
                found[target].used.append(Check(pair.sample, batch, pair.spectra[0], value, own))
    return found


def _predicted(
    predictor: Predictor, instrument: str, batches: Sequence[Batch]
) -> Iterator[tuple[Batch, Paired, dict[str, Prediction] | None]]:
    for batch in batches:
        pairs = pair_batch(predictor.store, batch, instrument)
        try:
            scored = iter(predictor.some(batch, [e.spectra[0] for e in pairs if e.spectra]))
        except GoneError:
            reason = "the model looks back on spectra that retention has deleted"
            pairs, scored = [e._replace(spectra=[], reason=reason) for e in pairs], iter(())
        for pair in pairs:
            yield batch, pair, next(scored) if pair.spectra else None


def since_correction(model: Calibration, target: str, checks: Checks) -> Checks:
    """Without the samples before a correction's own: it is not meant for the probe as it was."""
    if not model.origin or model.origin.method != "correction":
        return checks
    if target not in model.origin.figures:
        return checks
    marks = zip(checks.used, seen_by(model, target, checks.used, ancestors=False), strict=True)
    first = min((each.sample.time for each, mark in marks if mark == "sample"), default=0)
    reason = {"reason": "it was drawn before the samples that the correction was made for"}
    early = [about(c.sample, c.batch) | reason for c in checks.used if c.sample.time < first]
    return Checks([c for c in checks.used if c.sample.time >= first], checks.left_out + early)


def seen_by(
    model: Calibration, target: str, checks: Sequence[Check], *, ancestors: bool = True
) -> list[Seen]:
    """Whether a model, or one that it was made from, was fitted on each sample or in its batch.

    A model from files has its own names for rows. There the batch with the reference, or the
    reference with the fitted value, gives a row away.
    """
    earlier = model.origin.earlier_rows.get(target, ()) if model.origin and ancestors else ()
    rows = (*model.targets[target].rows, *earlier)
    groups = {row.group for row in rows}

    named = {(row.group, row.id) for row in rows}
    by_reference = defaultdict(list)
    for row in rows:
        by_reference[f"{row.reference:.6g}"].append(row)
    # The stored spectrum may have fewer digits than the file had.
    near = 1e-3 * model.targets[target].interval.error

    def seen(check: Check) -> Seen:
        batch, name, value = check.batch.id, row_id(check.sample), check.error + check.reference
        if (batch, name) in named or any(
            row.group == batch or row.id == name or abs(row.fitted - value) < near
            for row in by_reference[f"{check.reference:.6g}"]
        ):
            return "sample"
        return "batch" if batch in groups else None

    found = [seen(each) for each in checks]
    fitted_in = {each.batch.id for each, mark in zip(checks, found, strict=True) if mark}
    return [
        mark or ("batch" if each.batch.id in fitted_in else None)
        for each, mark in zip(checks, found, strict=True)
    ]


def figures(checks: Sequence[Check]) -> dict[str, float] | None:
    """The error, the bias, and the shares within the interval and of good quality."""
    if not checks:
        return None
    errors, count = [each.error for each in checks], len(checks)
    covered = (
        (each.prediction.low or 0) <= each.reference <= (each.prediction.high or 0)
        for each in checks
    )
    return {
        "rmse": math.hypot(*errors) / math.sqrt(count),
        "bias": sum(each / count for each in errors),
        "coverage": sum(covered) / count,
        "share_good": sum(each.prediction.quality == "good" for each in checks) / count,
    }

"""From finished batches to an outcome model, with a PLS sub-model for each stage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from brothwatch_models.arrays import FloatArray, IntArray, rms
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.limits import interval_factor, q_limit
from brothwatch_models.regression import assign_folds, cross_validate, fit_pls
from brothwatch_models.trajectory.course import Course
from brothwatch_models.trajectory.fitting import checked_batches
from brothwatch_models.trajectory.model import Trajectory
from brothwatch_models.trajectory.outcome import (
    HeldOutBatch,
    Outcome,
    OutcomeParts,
    Span,
    SubModel,
    Target,
    number_or_nan,
)
from brothwatch_models.trajectory.profile import usable_scale
from brothwatch_models.trajectory.records import BatchData, Progress

FEWEST_OUTCOMES = 5

_MOST_STAGES = 25
_MOST_COMPONENTS = 5
_OUTER_FOLDS = 20
_INNER_FOLDS = 10
# The fewest components whose held-out squared error is within this factor of the lowest.
_AS_GOOD = 1.05


def fit_outcome(
    trajectory: Trajectory,
    batches: Sequence[BatchData],
    outcomes: Mapping[str, Mapping[str, float]],
    conditions: Mapping[str, Mapping[str, float]] | None = None,
    *,
    units: Mapping[str, str | None] | None = None,
    axis: Axis | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Fit each target to the batches that have a value for it, good or not.

    Parameters
    ----------
    batches : sequence of BatchData
        On the trajectory's axis, unless they are spectra on another `axis`.
    outcomes : mapping
        By target, then by batch id.
    conditions : mapping, optional
        By batch id, then by name. A missing one is taken as the mean of the others.
    """
    report, notes = progress or (lambda share: None), list[str]()
    observed = _observed(outcomes, [batch.id for batch in batches])
    used = np.flatnonzero(~np.isnan(list(observed.values())).all(axis=0))
    batches = checked_batches(axis or trajectory.axis, [batches[at] for at in used.tolist()])
    ids = [batch.id for batch in batches]
    spans, settings = _conditions(conditions or {}, ids, notes)
    if both := set(outcomes) & {span.name for span in spans}:
        raise InputError(f"{min(both)} is both a target and a condition: make it one of them")
    points = len(trajectory.parts.grid)
    stages = np.unique(np.linspace(0, points - 1, _MOST_STAGES).round().astype(int)).tolist()
    scores, weak = [], []
    for number, batch in enumerate(batches):
        course = Course(trajectory, stages)
        for row in batch.rows(axis):
            course.step(row)
        if not course.judged_any():
            raise InputError(f"no measurement of batch {batch.id!r} can be judged: leave it out")
        scores.append(course.scores())
        weak.append(course.weak_stages())
        report((number + 1) / len(batches) / 2)

    targets = []
    for name, column in observed.items():
        rows = ~np.isnan(column[used])
        table = _Table(
            [batch for batch, kept in zip(ids, rows, strict=True) if kept],
            settings[rows],
            np.array(scores)[rows],
            np.array(weak)[rows].max(axis=0),
            column[used][rows],
        )
        targets.append(target := _fit_target(name, (units or {}).get(name), table))
        if target.sub_models[-1].rmsecv >= target.mean_rmsecv:
            notes.append(f"the last forecast of {name} is no better than the references' mean")
        report(0.5 + len(targets) / len(observed) / 2)
    parts = OutcomeParts(
        stages=tuple(stages), conditions=tuple(spans), targets=tuple(targets), notes=tuple(notes)
    )
    return Outcome(trajectory, parts)


def _observed(
    outcomes: Mapping[str, Mapping[str, float]], ids: Sequence[str]
) -> dict[str, FloatArray]:
    if not outcomes or not all(outcomes):
        raise InputError("an outcome model needs a target: name one")
    observed = {}
    for name, values in outcomes.items():
        observed[name] = column = np.array([number_or_nan(values.get(batch)) for batch in ids])
        if len(known := column[~np.isnan(column)]) < FEWEST_OUTCOMES:
            raise InputError(
                f"{name} is known for {len(known)} of the batches, and needs {FEWEST_OUTCOMES}: "
                "add batches, or check that their ids match"
            )
        if not np.ptp(known):
            raise InputError(f"{name} is {known[0]:g} in every batch: give an outcome that varies")
    return observed


def _conditions(
    conditions: Mapping[str, Mapping[str, float]], ids: Sequence[str], notes: list[str]
) -> tuple[list[Span], FloatArray]:
    records = [conditions.get(batch, {}) for batch in ids]
    spans, columns = [], []
    for name in dict.fromkeys(name for record in records for name in record):
        column = np.array([number_or_nan(record.get(name)) for record in records])
        known = column[~np.isnan(column)]
        if 2 * len(known) < len(ids):
            notes.append(f"the condition {name} is left out: {len(known)} batches have a number")
            continue
        if len(known) < len(ids):
            notes.append(f"the mean of {name} stands in for {len(ids) - len(known)} of the batches")
        spans.append(span := Span(name=name, **_span(known)))
        columns.append(np.nan_to_num(column, nan=span.mean))
    return spans, np.array(columns).reshape(len(spans), len(ids)).T


def _span(values: FloatArray) -> dict[str, float]:
    return {"low": float(values.min()), "mean": float(values.mean()), "high": float(values.max())}


@dataclass(frozen=True)
class _Table:
    """One target's batches. `scores` has shape (batches, stages, components)."""

    ids: list[str]
    conditions: FloatArray
    scores: FloatArray
    weak_stages: IntArray
    y: FloatArray


def _fit_target(name: str, unit: str | None, table: _Table) -> Target:
    y, (count, stages, _) = table.y, table.scores.shape
    each = np.arange(count)
    folds, models = assign_folds(each, _OUTER_FOLDS), []
    held_out, distances, means = np.zeros((3, count))
    for stage in range(1, stages + 1):
        x = np.hstack([table.conditions, table.scores[:, :stage].reshape(count, -1)])
        # However many stages there are, together they weigh as much as one.
        damping = np.where(np.arange(len(x.T)) < len(table.conditions.T), 1, np.sqrt(stage))
        for fold in np.unique(folds):
            rows = folds == fold
            _, centre, scale, coefficients = _regress(x[~rows], y[~rows], damping)
            means[rows] = y[~rows].mean()
            held_out[rows] = means[rows] + (x[rows] - centre) @ coefficients
            distances[rows] = np.sum(((x[rows] - centre) / scale) ** 2, axis=1)
        components, centre, scale, coefficients = _regress(x, y, damping)
        models.append(
            SubModel(
                components=components,
                centre=centre,
                scale=scale,
                coefficients=coefficients,
                intercept=float(y.mean()),
                rmsecv=rms(held_out - y),
                factor=interval_factor(held_out - y, each, 0.95),
                distance_limit=q_limit(distances.clip(distances.mean() / 4 + 1e-9), each, 0.99),
                weak_stages=int(table.weak_stages[stage - 1]),
            )
        )
    batches = zip(table.ids, y.tolist(), held_out.tolist(), strict=True)
    return Target(
        name=name,
        **_span(y),
        unit=unit,
        mean_rmsecv=rms(means - y),
        sub_models=tuple(models),
        batches=tuple(HeldOutBatch(batch=b, observed=o, held_out=h) for b, o, h in batches),
    )


def _regress(
    x: FloatArray, y: FloatArray, damping: FloatArray
) -> tuple[int, FloatArray, FloatArray, FloatArray]:
    """Components, centre, scale and coefficients. With no component, the forecast is the mean."""
    centre = x.mean(axis=0)
    scale = usable_scale(x.std(axis=0, ddof=1), centre) * damping
    scaled, folds = (x - centre) / scale, assign_folds(np.arange(len(y)), _INNER_FOLDS)
    most = min(_MOST_COMPONENTS, len(x.T), max(1, len(y) // 3))
    mean = np.array([y[folds != fold].mean() for fold in range(folds.max() + 1)])[folds]
    predictions = np.column_stack([mean, cross_validate(scaled, y, folds, most).predictions])
    errors = np.sum((predictions - y[:, None]) ** 2, axis=0)
    if not (count := int(np.argmax(errors <= _AS_GOOD * errors.min()))):
        return 0, centre, scale, np.zeros(len(centre))
    fit = fit_pls(scaled, y, count)
    return fit.n_components, centre, scale, fit.coefficients / scale

"""Fitting a calibration."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from brothwatch_models import limits
from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.axis import Axis
from brothwatch_models.calibration.model import Calibration
from brothwatch_models.calibration.settings import seen_in
from brothwatch_models.calibration.table import Table, labels
from brothwatch_models.calibration.target import (
    Interval,
    LatentRegression,
    Limits,
    Member,
    Row,
    Target,
    Validation,
)
from brothwatch_models.calibration.training import TrainingSet
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import Dark, MissingPairs
from brothwatch_models.recipe import Plan, Recipe, Regression, default_recipe
from brothwatch_models.regression import PLSFit, assign_folds, fit_pls

CONFIDENCE = 0.99
COVERAGE = 0.95
_FEW_GROUPS = 5
# The spread is a third test beside T² and Q, so it must add little to their false alarms.
_SPREAD_CONFIDENCE = 0.999
_SPREAD_MARGIN = 0.95
# Against the spectra's own variation, a smaller Q is rounding error.
_LEAST_Q = 1e-12


def calibrate(
    axis: Axis,
    spectra: ArrayLike,
    references: Mapping[str, ArrayLike],
    *,
    recipe: Recipe | None = None,
    groups: Sequence[str] | None = None,
    folds: int | Literal["loo"] = 5,
    row_ids: Sequence[str] | None = None,
    grouping: str | None = None,
    dark: ArrayLike | None = None,
    batches: Sequence[object] | None = None,
    times: ArrayLike | None = None,
    settings: Sequence[Mapping[str, Any] | None] | None = None,
) -> Calibration:
    """Fit and cross-validate a model of each target.

    Parameters
    ----------
    spectra : array of shape (n_rows, len(axis))
        A point that is missing in every row is left out of the model. A row with any other
        fault among the points that are read is named in an InputError.
    references : mapping of arrays of shape (n_rows,)
        NaN drops the row for that target only.
    groups : sequence of length n_rows, optional
        Rows of a group stay in one fold. By default, rows with identical references do.
    folds : int or "loo"
        `"loo"` leaves out one group at a time.
    grouping : str, optional
        What the groups are, in words, for the record.
    dark : array of shape (len(axis),) or (n_rows, len(axis)), optional
        For a recipe with a dark step.
    batches, times : sequences of length n_rows, optional
        Each row's batch, for steps that look back; and its time as a number, unless the rows are
        in time order. Rows with no reference count as history. Without `groups`, the rows of a
        batch stay in one fold, if several batches have references.
    settings : sequence of mappings, of length n_rows, optional
        The probe and acquisition settings of each row, where known.
    """
    table = Table.checked(axis, spectra, references, row_ids, dark, batches, times, settings)
    recipe = recipe or default_recipe(axis)
    plans = {name: recipe.plan(name, axis) for name in table.references}
    _check_recipe(recipe, plans, table)
    referenced = set(table.referenced().tolist())
    sampled = [batch for batch in table.batches or () if not referenced.isdisjoint(batch)]
    if groups is None and batches is not None and len(sampled) > 1:
        groups, grouping = [str(batch) for batch in batches], grouping or "batch"
    names = _same_references(table) if groups is None else labels("groups", groups, table.spectra)
    grouping = grouping or ("identical references" if groups is None else "the groups given")

    targets, training, key = [], None, None
    for name, plan in plans.items():
        rows = np.flatnonzero(~np.isnan(table.references[name]))
        split = _Split(name, table, rows, names, grouping, folds)
        if training is None or key != (plan.steps, rows.tobytes()):
            training, key = TrainingSet(table, rows, plan.steps, name), (plan.steps, rows.tobytes())
        targets.append(_fit_target(name, recipe.unit(name), plan, training, split))
    return Calibration(axis, targets, seen_in(table.settings[row] for row in referenced))


def _check_recipe(recipe: Recipe, plans: Mapping[str, Plan], table: Table) -> None:
    # A recipe may cover more targets than are fitted, but a slip of case would lose a unit.
    spelled = {name.casefold(): name for name in plans if name not in recipe.targets}
    for name in recipe.targets:
        if name not in plans and (meant := spelled.get(name.casefold())):
            raise InputError(f"the recipe has [targets.{name}]: write it as [targets.{meant}]")
    if table.dark is not None and not any(Dark() in plan.steps for plan in plans.values()):
        raise InputError('dark readings are given, but no step uses them: add kind = "dark" first')


def _same_references(table: Table) -> list[str]:
    """Call each row's group after the row number at which its references first appear."""
    first: dict[str, str] = {}
    rows = (np.column_stack(list(table.references.values())) + 0.0).tolist()
    return [first.setdefault(repr(row), str(at)) for at, row in enumerate(rows, 1)]


class _Split:
    """One target's references, groups and folds."""

    def __init__(
        self,
        name: str,
        table: Table,
        rows: IntArray,
        group_names: list[str],
        grouping: str,
        folds: int | Literal["loo"],
    ) -> None:
        self.y, self.grouping = table.references[name][rows], grouping
        self.ids = [table.ids[row] for row in rows]
        self.names = [group_names[row] for row in rows]
        if len(rows) < 4:
            raise InputError(f"{name} has {len(rows)} references: at least 4 are needed")
        if np.ptp(self.y) <= 1e-12 * np.abs(self.y).max():
            raise InputError(
                f"{name} is {self.y[0]:g} in every row: add rows in which it has other values"
            )
        numbers = {group: number for number, group in enumerate(dict.fromkeys(self.names))}
        self.n_groups = len(numbers)
        if self.n_groups < 2:
            raise InputError(
                f"all rows of {name} are in the group {self.names[0]!r} ({grouping}), so none can "
                "be held out: add groups, or group the rows by something else"
            )
        self.groups = np.array([numbers[group] for group in self.names], dtype=np.intp)
        self.folds = assign_folds(self.groups, folds)
        self.fewest_rows = len(rows) - int(np.bincount(self.folds).max())
        if self.fewest_rows < 2:
            raise InputError(
                f"one fold holds all rows of {name} but one ({grouping}): add rows to other groups"
            )


def _most_components(name: str, regression: Regression, split: _Split, n_points: int) -> int:
    possible = min(split.fewest_rows - 1, n_points)
    if regression.components is None:
        return min(regression.max_components, possible)
    if regression.components > possible:
        raise InputError(
            f"components is {regression.components}, but {name} allows at most {possible}, with "
            f"{n_points} points and {split.fewest_rows} rows outside its largest fold: lower it"
        )
    return min(max(regression.components, regression.max_components), possible)


def _fit_target(
    name: str, unit: str | None, plan: Plan, training: TrainingSet, split: _Split
) -> Target:
    x, y = training.x, split.y
    most = _most_components(name, plan.regression, split, x.shape[1])
    predictions, t2, q = training.held_out(y, split.folds, most)
    curve = np.sqrt(np.mean((predictions - y[:, None]) ** 2, axis=0))
    lowest = int(np.argmax(curve <= curve.min() + 1e-10 * y.std())) + 1
    fit = fit_pls(x, y, plan.regression.components or lowest)
    if not fit.n_components or np.ptp(x, axis=0).max() <= 1e-12 * np.abs(x).max():
        raise InputError(
            f"after preprocessing, nothing in the spectra varies with {name}: check that they "
            "differ from row to row"
        )
    chosen = fit.n_components - 1
    held_out, rmsecv, fitted = predictions[:, chosen], float(curve[chosen]), fit.predict(x)
    r2cv = 1 - rmsecv**2 / float(y.var())
    low, high = float(y.min()), float(y.max())
    # Ordinary error carries a value at the end of the range a little past it.
    margin = float(np.clip(2 * rmsecv, 0.1 * (high - low), 0.25 * (high - low)))
    figures = zip(split.folds.tolist(), y.tolist(), fitted.tolist(), held_out.tolist(), strict=True)
    return Target(
        name=name,
        unit=unit,
        recipe=plan,
        members=(_member(training, fit, t2[:, chosen], q[:, chosen], split.groups),),
        range=(low, high),
        accepted_range=(low - margin, high + margin),
        interval=_interval(predictions - y[:, None], chosen, plan.regression, split),
        validation=Validation(
            rmsec=float(np.sqrt(np.mean((fitted - y) ** 2))),
            rmsecv=rmsecv,
            r2cv=r2cv,
            rmsecv_by_components=tuple(curve.tolist()),
            folds=int(split.folds.max()) + 1,
            grouping=split.grouping,
            notes=tuple(_notes(plan, training, split, fit, r2cv, q[:, chosen])),
            test=None,
        ),
        rows=tuple(
            Row(id=row, group=group, fold=fold, reference=reference, fitted=own, held_out=other)
            for row, group, (fold, reference, own, other) in zip(
                split.ids, split.names, figures, strict=True
            )
        ),
    )


def _interval(errors: FloatArray, chosen: int, regression: Regression, split: _Split) -> Interval:
    """From held-out errors of shape (n_rows, n_components), of which column `chosen` is served."""
    candidates = [errors[:, chosen]]
    if regression.components is None:
        # The lowest of many RMSECVs flatters. So score each fold at the count the others choose.
        by_fold = np.zeros((split.folds.max() + 1, errors.shape[1]))
        np.add.at(by_fold, split.folds, errors**2)
        counts = (by_fold.sum(axis=0) - by_fold).argmin(axis=1)
        candidates.append(errors[np.arange(len(errors)), counts[split.folds]])
    larger = max(candidates, key=lambda each: float(each @ each))
    return Interval(
        coverage=COVERAGE,
        factor=limits.interval_factor(larger, split.groups, COVERAGE),
        error=float(np.sqrt(np.mean(larger**2))),
    )


def _member(
    training: TrainingSet, fit: PLSFit, t2: FloatArray, q: FloatArray, groups: IntArray
) -> Member:
    least = _LEAST_Q * float(training.x.var(axis=0).sum())
    states = fit.scores / fit.scores.std(axis=0)
    return Member(
        weight=1.0,
        preprocessing=training.chain,
        regression=LatentRegression(
            kind="pls",
            components=fit.n_components,
            x_mean=fit.x_mean,
            y_mean=fit.y_mean,
            rotations=fit.rotations.T,
            loadings=fit.loadings.T,
            y_loadings=fit.y_loadings,
            score_variances=fit.scores.var(axis=0, ddof=1),
        ),
        limits=Limits(
            confidence=CONFIDENCE,
            t2=limits.t2_limit(t2, groups, fit.n_components, CONFIDENCE, states),
            q=limits.q_limit(q.clip(least), groups, CONFIDENCE, states),
            spread=_least_spread(training.spreads, groups),
        ),
    )


def _least_spread(spreads: FloatArray | None, groups: IntArray) -> float | None:
    """Only a small spread hides anything: a large one raises T² and Q by itself."""
    if spreads is None:
        return None
    if not spreads.all():
        return 0.0
    limit = 1 / limits.q_limit(1 / spreads, groups, _SPREAD_CONFIDENCE)
    return min(limit, _SPREAD_MARGIN * float(spreads.min()))


def _notes(
    plan: Plan, training: TrainingSet, split: _Split, fit: PLSFit, r2cv: float, q: FloatArray
) -> Iterator[str]:
    """What the scientist should know before deploying."""
    if left_out := training.chain.left_out:
        often = any(isinstance(step, MissingPairs) for step in plan.steps)
        where = "too many rows" if often else "every row"
        yield f"{len(left_out)} points are missing in {where}, and are left out"
    if training.chain.looking_back and not training.has_history:
        yield (
            "every spectrum has a reference, but live, the steps look back over all of a batch's "
            "spectra: if more were taken, calibrate with those in the table too"
        )
    if (asked := plan.regression.components) and asked > fit.n_components:
        yield f"the data hold only {fit.n_components} of the {asked} components asked for"
    if split.n_groups < _FEW_GROUPS:
        yield f"with only {split.n_groups} groups, the limits and the interval are rough"
    if r2cv < 0.5:
        yield f"the model explains little of the held-out rows: R² is {r2cv:.2f}"
    if (
        fit.n_components < training.x.shape[1]
        and (odd := np.flatnonzero(q > 20 * np.median(q))).size
    ):
        rows = ", ".join(split.ids[at] for at in odd[np.argsort(-q[odd])][:10])
        yield f"rows with over 20 times the usual Q widen its limit, so check them: {rows}"

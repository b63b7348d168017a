"""From spectra to a decomposition with its limits, names and phases."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brothwatch_models import limits
from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.calibration.effort import Progress, unheard
from brothwatch_models.calibration.fitted import CONFIDENCE, least_spread, odd_rows
from brothwatch_models.calibration.member import Limits
from brothwatch_models.calibration.settings import seen_in
from brothwatch_models.calibration.table import Table
from brothwatch_models.decomposition import phase_fitting
from brothwatch_models.decomposition.bases import Basis
from brothwatch_models.decomposition.describing import described, remarks, tried
from brothwatch_models.decomposition.methods import ADDITIVE, Method, learn, method_of
from brothwatch_models.decomposition.model import Decomposition
from brothwatch_models.decomposition.outliers import outlier_map
from brothwatch_models.decomposition.parts import Cloud, Rows, Validation
from brothwatch_models.decomposition.phases import MAX_PHASES, Phases
from brothwatch_models.decomposition.training import Training, steps_for
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import AnyStep

# Against the spectra's own variation, a smaller Q is rounding error.
_LEAST_Q = 1e-12


def decompose(
    axis: Axis,
    spectra: ArrayLike,
    method: Method | None = None,
    *,
    steps: Sequence[AnyStep] | None = None,
    phases: int | Sequence[str] | None = None,
    row_ids: Sequence[str] | None = None,
    dark: ArrayLike | None = None,
    batches: Sequence[str] | None = None,
    times: ArrayLike | None = None,
    time_unit: str | None = None,
    settings: Sequence[Mapping[str, Any] | None] | None = None,
    progress: Progress = unheard,
) -> Decomposition:
    """Fit a decomposition: by default PARAFAC for pairs, or else PCA. It may raise InputError.

    Parameters
    ----------
    spectra : array of shape (n_rows, len(axis))
        NaN is a missing value.
    steps : sequence of steps, optional
        By default `mask_scatter` for pairs, and otherwise those of the default recipe. MCR then
        has none, as it needs spectra that are not negative.
    phases : int or sequence of str, optional
        How many phases, or their labels; 0 for none. By default, as many as the batches bear out.
    batches, times
        Each row's batch, and a number that rises with time, in `time_unit`.
    """
    method, labels = method or method_of(axis), phase_labels(phases)
    every_row = {"rows": np.zeros(np.shape(spectra)[:1])}
    table = Table.checked(axis, spectra, every_row, row_ids, dark, batches, times, settings)
    progress(0.0, "reading the spectra")
    training = Training(table, steps_for(method, axis, steps), method.kind == "parafac")
    x, chain, n_rows = training.x, training.chain, len(training.rows)
    if (method.components or 0) > (most := min(n_rows - 1, x.shape[1])):
        raise InputError(
            f"components is {method.components}, but {n_rows} spectra of {x.shape[1]} points "
            f"allow at most {most}: lower it"
        )
    progress(0.1, f"fitting {method.kind}")
    learned = learn(method, x, chain.layout.axis, tick=_Ticks(progress, f"fitting {method.kind}"))
    basis, normal, outliers = learned.basis, np.ones(n_rows, dtype=np.bool_), None
    scores, q = _fit(basis, x)
    if learned.variances is not None and learned.distances is not None:
        outliers, normal = outlier_map(
            scores, learned.distances, learned.variances, training.batches
        )
    cloud, ids = Cloud.of(scores[normal]), [table.ids[row] for row in training.rows]
    held_t2, held_q = _held_out(method, training, basis, normal, progress)
    held_q = held_q.clip(_LEAST_Q * float(np.nanvar(x[normal], axis=0).sum()) or 1e-300)
    progress(0.9, "learning the phases")
    elapsed, course = _elapsed(training, times), basis.states(x, scores)
    found, notes = _phases(training, elapsed, course, normal, labels)

    groups, states = training.groups[normal], cloud.standard(scores[normal])
    spreads = None if training.spreads is None else training.spreads[normal]
    allowed = Limits(
        confidence=CONFIDENCE,
        t2=limits.t2_limit(held_t2[normal], groups, basis.count, CONFIDENCE, states),
        q=limits.q_limit(held_q[normal], groups, CONFIDENCE, states),
        spread=least_spread(spreads, groups),
    )
    total = float(
        np.nansum((x[normal] - (0 if method.kind in ADDITIVE else x[normal].mean(0))) ** 2)
    )
    odd = [] if outliers or basis.count == x.shape[1] else odd_rows(ids, held_q)
    names, numbers = [""] * n_rows, np.zeros(n_rows, dtype=np.intp)
    for own in training.batches:
        for at in own.tolist():
            names[at] = str((batches or ())[training.rows[own[0]]])
        if found:
            numbers[own[normal[own]]] = found.follow(course[own[normal[own]]]) + 1
    used = [table.settings[row] for row in training.rows.tolist()]
    return Decomposition(
        method=method,
        preprocessing=chain,
        basis=basis,
        scores=described(method, basis, scores[normal], total),
        cloud=cloud,
        limits=allowed,
        phases=found,
        rows=Rows(
            ids=tuple(ids),
            batches=tuple(names),
            times=elapsed,
            time_unit="row" if times is None or not training.batches else time_unit,
            scores=scores,
            t2=held_t2,
            q=held_q,
            phases=tuple(numbers.tolist()),
        ),
        validation=Validation(
            explained=1 - float(q[normal].sum()) / total,
            explained_held_out=1 - float(held_q[normal].sum()) / total,
            grouping=training.grouping,
            folds=int(training.folds.max()) + 1,
            tried=tried(learned),
            outliers=outliers,
            notes=(*training.notes, *remarks(method, learned, normal), *odd, *notes),
        ),
        seen=dict(seen_in(used)),  # type: ignore[arg-type]
    )


class _Ticks:
    """Tells of an iteration whose length is not known, so that it can be cancelled."""

    def __init__(self, progress: Progress, stage: str) -> None:
        self._progress, self._stage, self._count = progress, stage, 0

    def __call__(self) -> None:
        self._count += 1
        if self._count % 25 == 0:
            self._progress(0.1 + 0.5 * self._count / (self._count + 1000), self._stage)


def _fit(basis: Basis, x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Scores and Q."""
    scores, residuals = basis.project(x)
    return scores, np.vecdot(residuals, residuals)


def _held_out(
    method: Method, training: Training, whole: Basis, normal: BoolArray, progress: Progress
) -> tuple[FloatArray, FloatArray]:
    """Each row's T² and Q under a fit of the same size without its fold."""
    t2, q = np.empty((2, len(training.rows)))
    n_folds = int(training.folds.max()) + 1
    for fold in range(n_folds):
        progress(0.6 + 0.3 * fold / n_folds, f"holding out fold {fold + 1} of {n_folds}")
        outside = training.folds == fold
        x = training.without(outside)
        learned = learn(method, x[~outside], training.chain.layout.axis, whole)
        scores, left = _fit(learned.basis, x)
        inside = ~outside & normal if (~outside & normal).sum() > 1 else ~outside
        t2[outside], q[outside] = Cloud.of(scores[inside]).t2(scores[outside]), left[outside]
    return t2, q


def _elapsed(training: Training, times: ArrayLike | None) -> FloatArray:
    elapsed = np.arange(len(training.rows), dtype=np.float64) + 1
    for own in training.batches:
        if times is None:
            elapsed[own] = np.arange(len(own))
        else:
            moments = np.asarray(times)[training.rows[own]]
            elapsed[own] = (moments - moments[0]).astype(np.float64)
    return elapsed


def phase_labels(phases: int | Sequence[str] | None) -> list[str] | None:
    """The labels that a count or a list of names asks for, or an InputError."""
    if phases is None:
        return None
    count = phases if isinstance(phases, int) else len(phases)
    if count not in (0, *range(2, MAX_PHASES + 1)):
        raise InputError(f"phases is {phases!r}: give 2 to {MAX_PHASES} phases, or 0 for none")
    if isinstance(phases, int):
        return [f"phase {number + 1}" for number in range(phases)]
    labels = [label.strip() for label in phases]
    if len(set(labels)) < count or not all(0 < len(label) <= 100 for label in labels):
        raise InputError(f"phases is {labels}: give each its own name, of 1 to 100 characters")
    return labels


def _phases(
    training: Training,
    elapsed: FloatArray,
    scores: FloatArray,
    normal: BoolArray,
    labels: list[str] | None,
) -> tuple[Phases | None, list[str]]:
    fewest = phase_fitting.FEWEST_ROWS
    rows = [own[normal[own]] for own in training.batches if normal[own].sum() >= fewest]
    if labels and not rows:
        raise InputError(
            f"phases are learned from batches of {fewest} spectra or more, and there is none: "
            "give each spectrum its batch, or ask for no phases"
        )
    if labels == [] or (labels is None and len(rows) < 2):
        return None, []
    found = phase_fitting.fit_phases(
        [phase_fitting.Batch(elapsed[own], scores[own]) for own in rows], labels
    )
    if found is None:
        return None, ["the batches share no clear turns in their scores, so there are no phases"]
    if found.agreement is None:
        return found, ["the phases come from one batch, so none could be left out to check them"]
    if found.agreement < phase_fitting.LEAST_AGREEMENT:
        return found, [
            f"only {found.agreement:.0%} of the spectra of left-out batches were put in their "
            "phase: ask for fewer phases, or add batches"
        ]
    return found, []

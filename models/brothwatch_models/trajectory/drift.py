"""Whether finished batches have moved away from a trajectory's references.

The test is one of ranks, so one wild batch is no drift and no distribution is assumed. Its limit
comes from shuffling references and new batches, and covers all inputs and all lengths of run at
once (Westfall and Young's maximum statistic).
"""

from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any, Literal, TypedDict

import numpy as np

from brothwatch_models.arrays import FloatArray, IntArray
from brothwatch_models.errors import InputError
from brothwatch_models.trajectory.baseline import BatchSummary
from brothwatch_models.trajectory.model import Trajectory
from brothwatch_models.trajectory.packing import plain

FALSE_ALARM_RATE = 0.01
SHORTEST_RUN, LONGEST_RUN = 3, 20
AMONG_REFERENCES = "it is among the references"

_SHUFFLES = 1999
_MOST_BANDS = 12
# Of the points judged in the median reference. A mean over fewer is not comparable.
_LEAST_JUDGED = 0.5


class Drifting(TypedDict):
    """An input that has moved in the last `batches`, which begin with the one named `since`.

    `shift` is their median distance from the references' median, in SD between the references.
    `difference` is the same in `unit`.
    """

    variable: str
    direction: Literal["up", "down"]
    shift: float
    difference: float
    unit: str | None
    since: str
    batches: int


class Drift(TypedDict):
    """Ready for JSON. Each of the `points` has a value, in SD, for each of the `variables`."""

    state: Literal["drift", "steady", "not_judged"]
    message: str
    false_alarm_rate: float
    value: float | None
    limit: float | None
    drifting: list[Drifting]
    variables: list[str]
    points: list[dict[str, Any]]
    left_out: list[dict[str, str]]


def _why_left_out(model: Trajectory, batch: str, summary: BatchSummary) -> str | None:
    """Why a batch says nothing about drift, or None."""
    if batch in model.references:
        return AMONG_REFERENCES
    usual = model.parts.baseline.points
    if summary.points < max(_LEAST_JUDGED * usual, 1):
        return f"it was judged at {summary.points} grid points, and a reference at {usual}"
    return None


def judge_drift(model: Trajectory, batches: Sequence[tuple[str, BatchSummary]]) -> Drift:
    """Judge the newest of some finished batches, given oldest first with their ids."""
    baseline, count = model.parts.baseline, len(model.references)
    ids, rows, left_out = list(model.references), list(baseline.distances), []
    for batch, summary in batches:
        if len(summary.distances) != len(baseline.resolution):
            raise InputError(
                f"the summary of batch {batch!r} has {len(summary.distances)} numbers, not "
                f"{len(baseline.resolution)}: check the batch with this model"
            )
        if reason := _why_left_out(model, batch, summary):
            left_out.append({"batch": batch, "reason": reason})
        else:
            ids.append(batch)
            rows.append(summary.distances)
    steps = np.round(np.array(rows, dtype=np.float64) / baseline.resolution)
    known = [column[~np.isnan(column)] for column in steps[:count].T]
    middle, sd = np.array(
        [(np.median(c), max(c.std(ddof=1), 1)) if len(c) > 1 else (np.nan, np.nan) for c in known]
    ).T
    in_sd = (steps - middle) / sd

    run = min(len(ids) - count, LONGEST_RUN)
    tested = _test(np.vstack([in_sd[:count], in_sd[len(ids) - run :]]), count)
    names, units = _columns(model)
    found: dict[int, Drifting] = {}
    for column, length, sign in _beyond(*tested) if tested else ():
        shift = float(np.nanmedian(in_sd[-length:, column]))
        found[column] = Drifting(
            variable=names[column],
            direction="up" if sign > 0 else "down",
            shift=shift,
            difference=shift * sd.item(column) * baseline.resolution.item(column),
            unit=units[column],
            since=ids[-length],
            batches=length,
        )
    shown = sorted(found, key=lambda column: -abs(found[column]["shift"]))
    strength = np.abs(tested[0]).max(axis=0) if tested else np.nan_to_num(np.abs(in_sd[-1]))
    shown += [at for at in np.argsort(-strength, kind="stable").tolist() if at not in found]
    shown = shown[:_MOST_BANDS] if model.parts.spectral else shown
    drifting = [found[column] for column in shown if column in found]
    return Drift(
        state="drift" if drifting else "steady" if tested else "not_judged",
        message=_message(drifting, run, count, judged=tested is not None),
        false_alarm_rate=FALSE_ALARM_RATE,
        value=float(strength.max()) if tested else None,
        limit=tested[1] if tested else None,
        drifting=drifting,
        variables=[names[column] for column in shown],
        points=[
            {"batch": batch, "reference": at < count, "values": plain(in_sd[at, shown])}
            for at, batch in enumerate(ids)
        ],
        left_out=left_out,
    )


def _columns(model: Trajectory) -> tuple[Sequence[str], Sequence[str | None]]:
    if spectral := model.parts.spectral:
        names = [band.name for band in spectral.bands]
        return names, [None] * len(names)
    return model.axis.names, model.axis.units


def _test(table: FloatArray, references: int) -> tuple[FloatArray, float] | None:
    """For each length of run and each column a statistic, and their one limit.

    None if there are so few rows that no order of them would lie beyond the limit.
    """
    if len(table) - references < SHORTEST_RUN:
        return None
    scores, contrasts = _normal_scores(table), _contrasts(references, len(table) - references)
    shuffled = scores.astype(np.float32)
    highest = np.concatenate(
        [
            np.abs(contrasts.astype(np.float32) @ shuffled[orders]).max(axis=(1, 2))
            for orders in np.array_split(_orders(len(table)), 20)
        ]
    )
    beyond = round(FALSE_ALARM_RATE * (_SHUFFLES + 1))
    # A tie with the limit, to within single precision, is not beyond it.
    limit = float(np.sort(highest)[-beyond]) + 1e-4
    if (np.sort(contrasts, axis=1) @ np.sort(scores, axis=0)).max() <= limit:
        return None
    statistics = contrasts @ scores
    # A run in which an input was hardly measured says nothing of it.
    measured = (contrasts > 0).astype(np.intp) @ ~np.isnan(table) >= SHORTEST_RUN
    return np.where(measured, statistics, 0.0), limit


def _beyond(statistics: FloatArray, limit: float) -> list[tuple[int, int, float]]:
    """The columns beyond the limit, each with the length of its clearest run and its statistic."""
    return [
        (column, SHORTEST_RUN + at, statistics.item(at, column))
        for column, at in enumerate(np.abs(statistics).argmax(axis=0).tolist())
        if abs(statistics[at, column]) > limit
    ]


def _normal_scores(table: FloatArray) -> FloatArray:
    """Van der Waerden's, by column. Ties share their mean rank, and what is missing scores zero."""
    scores = np.zeros(table.shape)
    for column, out in zip(table.T, scores.T, strict=True):
        known = ~np.isnan(column)
        ranked = np.sort(column[known])
        twice = ranked.searchsorted(column[known]) + ranked.searchsorted(column[known], "right")
        out[known] = _half_ranks(len(ranked))[twice - 1]
    return scores


@lru_cache(maxsize=64)
def _half_ranks(count: int) -> FloatArray:
    """The normal scores of the ranks 1, 1.5, 2, ... `count`."""
    return np.array([NormalDist().inv_cdf(at / 2 / (count + 1)) for at in range(2, 2 * count + 1)])


def _contrasts(references: int, new: int) -> FloatArray:
    """A row for each length of run: its mean less that of the references, at unit variance."""
    contrasts = np.zeros((new - SHORTEST_RUN + 1, references + new))
    for length, row in enumerate(contrasts, start=SHORTEST_RUN):
        row[:references], row[-length:] = -1 / references, 1 / length
    return np.asarray(contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True))


@lru_cache(maxsize=32)
def _orders(count: int) -> IntArray:
    """Seeded, so that the same batches always get the same answer."""
    return np.random.default_rng(0).permuted(np.tile(np.arange(count), (_SHUFFLES, 1)), axis=1)


def _message(drifting: Sequence[Drifting], run: int, references: int, *, judged: bool) -> str:
    if not judged:
        counted = "1 new batch is" if run == 1 else f"{run} new batches are"
        return f"{counted} too few to show drift against {references} references"
    if not drifting:
        return f"the last {run} batches are like the references"
    top, others = drifting[0], len(drifting) - 1
    more = f"; {others + 1} inputs drift in all" if others else ""
    return (
        f"{top['variable']} has drifted {top['direction']} by {abs(top['shift']):.1f} SD over the "
        f"{top['batches']} batches since {top['since']}{more}"
    )

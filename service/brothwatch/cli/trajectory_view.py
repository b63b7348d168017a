"""A trajectory's backtest and a check's alarms, for a person and as JSON."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from brothwatch.cli.output import aligned, counted, printable
from brothwatch.cli.trajectory_table import BatchTable
from brothwatch_models.trajectory import Checked, Drift, Excursion
from brothwatch_models.trajectory.checking import AlarmKind
from brothwatch_models.trajectory.monitor import moment

_KINDS: tuple[AlarmKind, ...] = ("tunnel", "deviation")
_MOST_BATCHES = 10
_MOST_CONTRIBUTIONS = 3
_MOST_REASONS = 3


def overview(summary: Mapping[str, Any]) -> Iterator[str]:
    """What was fitted, and what its alarms would have made of the reference batches."""
    unit, grid, limits = summary["time_unit"], summary["grid"], summary["limits"]
    count, backtest = summary["batches"], summary["backtest"]
    ages = dict.fromkeys(f"{age:.3g}" for age in sorted(summary["max_age"].values()))
    yield printable(f"{count} batches; {summary['axis']}")
    facts = [
        ["Time unit", unit],
        ["Grid", f"{grid['points']} points from {grid['start']:g} to {grid['end']:g}"],
        ["Aligned on", summary["align"]],
        ["Maximum age", " to ".join(dict.fromkeys([next(iter(ages)), next(reversed(ages))]))],
        ["PLS", f"{counted(summary['components'], 'component')}, Q² {summary['q2']:.3f}"],
        ["Deviation limit", f"{limits['deviation']:.3g}, at {limits['in_a_row']} points in a row"],
        ["False alarms", f"{summary['false_alarm_rate']:.1%} of new good batches, for deviation"],
    ]
    yield from aligned(facts, left=2)
    yield ""
    yield "Backtest, leaving each batch out of the model and of its limits"
    yield from aligned(
        [[f"{kind.title()} alarm", f"{backtest[kind]} of {count} batches"] for kind in _KINDS],
        left=2,
    )
    yield ""
    highest = sorted(backtest["batches"], key=lambda each: -each["highest"])
    shown = [each for at, each in enumerate(highest) if at < 3 or not each["fits"]]
    header = ["Least typical", "Where", "Fits", "Highest", "Tunnel at", "Deviation at"]
    yield from aligned([header, *(_tested(each, unit) for each in shown[:_MOST_BATCHES])], left=3)
    for note in summary["notes"]:
        yield printable(f"Note: {note}.")


def _tested(each: Mapping[str, Any], unit: str) -> list[str]:
    where = f"{each['highest_input']} at {moment(each['highest_at'], unit)}"
    times = ["-" if each[kind] is None else f"{each[kind]:g}" for kind in _KINDS]
    return [each["batch"], where, "yes" if each["fits"] else "no", f"{each['highest']:.1f}", *times]


def findings(batches: Sequence[Checked], table: BatchTable) -> Iterator[str]:
    """Each batch's first alarms with their largest contributions, and the rows not `good`."""
    for batch in batches:
        alarms = [alarm for kind in _KINDS if (alarm := batch.first(kind))]
        quiet = "no alarm" if batch.judged else "not judged"
        yield printable(f"{batch.batch}: {' and '.join(a.kind for a in alarms) or quiet}")
        for alarm in alarms:
            own = table.own_times[batch.batch][alarm.row]
            when = own if isinstance(own, str) else moment(own, table.own_unit)
            yield printable(f"  {alarm.kind} at {when}: {alarm.message}")
            rows = [
                [
                    part["variable"],
                    f"{part['value']:+.3g}",
                    f"{part['observed']:.4g} {part['unit'] or ''}".strip(),
                    f"expected {part['expected']:.4g}",
                ]
                for part in alarm.contributions[:_MOST_CONTRIBUTIONS]
            ]
            yield from (f"  {line}" for line in aligned(rows, left=4))
        for reason, count in list(batch.reasons().items())[:_MOST_REASONS]:
            yield printable(f"  {count} of {counted(len(batch.outputs), 'row')}: {reason}")
    if len(batches) > 1:
        counts = (
            f"{sum(bool(b.first(kind)) for b in batches)} with a {kind} alarm" for kind in _KINDS
        )
        yield ""
        yield f"{len(batches)} batches: {', '.join(counts)}"


def drift_lines(drift: Drift) -> Iterator[str]:
    """Whether the batches drift, in which inputs, and what to do about it."""
    title = {"drift": "Drift", "steady": "No drift", "not_judged": "Drift is not judged"}
    yield printable(f"{title[drift['state']]}: {drift['message']}")
    rows = [
        [
            each["variable"],
            each["direction"],
            f"{each['shift']:+.1f} SD",
            f"{each['difference']:+.3g} {each['unit'] or ''}".strip(),
            f"since {each['since']}",
        ]
        for each in drift["drifting"]
    ]
    if rows:
        yield from aligned(rows, left=5)
        yield (
            f"  Batches like the references show drift with a chance of "
            f"{drift['false_alarm_rate']:.0%}. If the change is meant, fit again on recent batches."
        )
    for reason, count in Counter(e["reason"] for e in drift["left_out"]).most_common(_MOST_REASONS):
        yield f"  {count} left out, as {reason}"


def findings_json(batch: Checked, table: BatchTable, *, rows: bool) -> dict[str, Any]:
    """One entry of `trajectory check --json`."""

    def alarm_json(alarm: Excursion) -> dict[str, Any]:
        return {
            "time": table.own_times[batch.batch][alarm.row],
            "batch_time": alarm.time,
            "value": alarm.value,
            "limit": alarm.limit,
            "message": alarm.message,
            "uncertain": alarm.uncertain,
            "contributions": alarm.contributions,
        }

    return {
        "batch": batch.batch,
        **{kind: alarm_json(alarm) if (alarm := batch.first(kind)) else None for kind in _KINDS},
        "alarms": [
            {"kind": alarm.kind, "time": table.own_times[batch.batch][alarm.row]}
            for alarm in batch.alarms
        ],
        "judged": batch.judged,
        "qualities": batch.qualities(),
        "reasons": batch.reasons(),
        **({"rows": batch.outputs} if rows else {}),
    }

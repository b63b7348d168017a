"""A trajectory's backtest, and batches checked against it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from brothwatch.reports.charts import Trace, bar_chart, batch_chart, line_chart
from brothwatch.reports.page import render
from brothwatch_models.trajectory import Checked, Drift, Trajectory
from brothwatch_models.trajectory.backtest import TUNNEL_SD

# In one chart. Grey batches are thinned to stay under it; coloured ones never are.
_MOST_POINTS = 12_000
_MOST_COLOURED = 7
_MOST_SERIES = 4

_Output = Mapping[str, Any]


def backtest_report(model: Trajectory, references: Sequence[Checked] = (), source: str = "") -> str:
    """The backtest and the tunnels, with the reference batches drawn in if they are given."""
    summary = model.summary()
    tested = summary["backtest"]["batches"]
    marked = [not each["fits"] or each["deviation"] is not None for each in tested]
    names = [each["batch"] for each in tested]
    highest = bar_chart(
        "Each batch's highest deviation, by a model of the others. The line is the limit.",
        names,
        [each["highest"] for each in tested],
        marked,
        summary["limits"]["deviation"],
    )
    coloured = [name for name, mark in zip(names, marked, strict=True) if mark]
    charts = _Charts(model, references, coloured, TUNNEL_SD)
    return render(
        "backtest.html",
        title="Trajectory backtest",
        source=source,
        summary=summary,
        highest=highest,
        sections={"Tunnels": list(charts.scores()), "Inputs": list(charts.inputs())},
        k=TUNNEL_SD,
    )


def check_report(
    model: Trajectory,
    batches: Sequence[Checked],
    k: float = TUNNEL_SD,
    source: str = "",
    drift: Drift | None = None,
) -> str:
    """Some batches' alarms and contributions, their way through the tunnels, and any drift."""
    ranked = sorted(batches, key=lambda each: (not each.first("deviation"), not each.alarms))
    few = len(batches) <= _MOST_COLOURED
    charts = _Charts(model, batches, [each.batch for each in ranked if few or each.alarms], k)
    return render(
        "check.html",
        title="Trajectory check",
        source=source,
        summary=model.summary(),
        batches=ranked,
        drift=drift,
        drift_chart=drift and _drift_chart(drift),
        sections={
            "Deviation, T² and DModX": list(charts.distances()),
            "Tunnels": list(charts.scores()),
            "Inputs": list(charts.inputs()),
        },
        k=k,
    )


def _drift_chart(drift: Drift) -> dict[str, Any] | None:
    points = drift["points"]
    if (references := sum(point["reference"] for point in points)) == len(points):
        return None
    shown = drift["variables"][: min(len(drift["drifting"]) or _MOST_SERIES, _MOST_SERIES)]
    which = "drift most" if drift["drifting"] else "come nearest to drift"
    return batch_chart(
        f"Each batch's mean distance from the average batch, in the inputs that {which}",
        [point["batch"] for point in points],
        references,
        {name: [point["values"][at] for point in points] for at, name in enumerate(shown)},
    )


class _Charts:
    def __init__(
        self, model: Trajectory, batches: Sequence[Checked], coloured: Sequence[str], k: float
    ) -> None:
        self._model, self._batches, self._tunnels = model, batches, model.tunnels(k)
        self._colours = {name: at for at, name in enumerate(coloured[:_MOST_COLOURED])}
        self._stride = 1 + sum(len(batch.outputs) for batch in batches) // _MOST_POINTS

    def _chart(
        self, title: str, read: Callable[[_Output], float | None], along: str, **limits: Any
    ) -> dict[str, Any]:
        traces = []
        for batch in self._batches:
            colour = self._colours.get(batch.batch)
            outputs = batch.outputs[:: self._stride if colour is None else 1]
            x, y = [output[along] for output in outputs], list(map(read, outputs))
            traces.append(Trace(batch.batch, x, y, colour))
        x_title = f"{'Batch time' if along == 'time' else 'Maturity'} ({self._model.time_unit})"
        return line_chart(title, x_title, traces, grid=self._tunnels["grid"], **limits)

    def scores(self) -> Iterator[dict[str, Any]]:
        for at, band in enumerate(self._tunnels["scores"]):

            def score(output: _Output, at: int = at) -> Any:
                return output["scores"][at]["value"]

            yield self._chart(f"Score {at + 1}", score, self._tunnels["align"], band=band)

    def inputs(self) -> Iterator[dict[str, Any]]:
        for at, (name, band) in enumerate(self._tunnels["inputs"].items()):

            def value(output: _Output, at: int = at) -> Any:
                return output["inputs"]["value"][at]

            title = f"{name} ({band['unit']})" if band["unit"] else name
            yield self._chart(title, value, self._tunnels["align"], band=band)

    def distances(self) -> Iterator[dict[str, Any]]:
        titles = {"deviation": "Deviation", "t2": "T²", "dmodx": "DModX"}
        for key, title in titles.items():
            if (limit := getattr(self._model.parts.limits, key)) is not None:
                yield self._chart(title, itemgetter(key), "time", limit=limit)
        ahead = f"Maturity ahead of the average batch ({self._model.time_unit})"
        yield self._chart(ahead, itemgetter("ahead"), "time")

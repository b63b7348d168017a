"""Simulated acetification cycles, and the model beside a table of experiments, as pages."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from brothwatch.reports.charts import COLOURS, INK, Trace, as_figure, line_chart, shortened
from brothwatch.reports.page import render
from brothwatch.reports.surfaces import Chart, agreement, contours, points
from brothwatch_models.process.acetification.fitting import FELT
from brothwatch_models.process.acetification.measured import Experiments
from brothwatch_models.process.acetification.parameters import Conditions, Parameters
from brothwatch_models.process.acetification.series import VARIABLES

if TYPE_CHECKING:
    from brothwatch_models.process.acetification.series import SampledCycle

Summary = Mapping[str, Any]

_MOST_CYCLES, _MOST_POINTS = 30, 400
_UNITS = {name: Parameters.unit(name) for name in Parameters.model_fields}


def simulation_report(summary: Summary, series: Mapping[str, "SampledCycle"]) -> str:
    """The first cycles laid over each other, and what each cycle gave."""
    shown = list(series.items())[:_MOST_CYCLES]
    courses = []
    for column, (variable, unit) in enumerate(VARIABLES.items()):
        traces = []
        for at, (name, each) in enumerate(shown):
            rows = slice(None, None, 1 + len(each.hours) // _MOST_POINTS)
            x, y = each.hours[rows].tolist(), each.values[rows, column].tolist()
            traces.append(Trace(name, x, y, None if at else 0))
        courses.append(line_chart(f"{variable} ({unit})", "Hours since loading began", traces))
    numbers = range(1, len(series) + 1)
    by_cycle = [
        as_figure(
            f"{name} ({summary['units'][name]}); dotted: the settled cycle",
            [points(name, numbers, [c[name] for c in summary["cycles"]], color=INK)],
            {"xaxis": {"title": {"text": "Cycle"}, "zeroline": False}, "showlegend": False}
            | {"yaxis": {"zeroline": False}},
            summary["settled"][name],
        )
        for name in ("productivity", "cycle_time")
    ]
    sections = {f"The first {len(shown)} simulated cycles": courses, "Cycle by cycle": by_cycle}
    return _page("Simulated acetification cycles", "", sections, summary)


def table_report(summary: Summary, source: str) -> str:
    """The model beside each row; after a fit, also what the table identifies."""
    sections = {"The model against the table": list(_agreements(summary))}
    if "parameters" in summary:
        sections["What the table can identify"] = list(_identifiability(summary))
    sections["The model's surface"] = list(_surface(summary))
    return _page("Acetification model", source, sections, summary)


def _page(title: str, source: str, sections: Summary, summary: Summary) -> str:
    content = {"found": summary, "parameter_units": _UNITS}
    return render("acetification.html", title=title, source=source, sections=sections, **content)


def _agreements(summary: Summary) -> Iterator[Chart]:
    for name in summary["rmse"]:
        traces = []
        for mode, colour in (("continuous", INK), ("semi-continuous", COLOURS[0])):
            if not (rows := [row for row in summary["rows"] if row["loading"] == mode]):
                continue
            x, sd = ([row[key][name] for row in rows] for key in ("measured", "sd"))
            y = [row["model"][name] for row in rows]
            own = points(mode, x, y, color=colour, symbol="circle-open", size=10)
            traces.append(own | {"error_x": {"array": sd, "color": colour, "thickness": 1}})
            if summary.get("folds"):
                y = [row["left_out"][name] for row in rows]
                traces.append(points("left out", x, y, color=colour, size=6))
        yield agreement(name, f"{name} ({summary['units'][name]})", traces)


def _identifiability(summary: Summary) -> Iterator[Chart]:
    entries = summary["parameters"]
    names = [each["name"] for each in entries]
    side = {"type": "category", "automargin": True, "dtick": 1}
    bars = [
        {"type": "bar", "orientation": "h", "name": label, "marker": {"color": colour}, "y": names}
        | {
            "x": [
                e["sensitivity"] if (e["name"] not in summary["not_identifiable"]) == known else 0
                for e in entries
            ]
        }
        for label, colour, known in (
            ("identifiable or conditional", INK, True),
            ("not", COLOURS[0], False),
        )
    ]
    layout = {
        "xaxis": {"title": {"text": "Standard deviations for 10 % of the parameter"}},
        "yaxis": side | {"autorange": "reversed"},
        "barmode": "overlay",
    }
    yield as_figure("Sensitivity", bars, layout, None)
    felt = [at for at, each in enumerate(entries) if each["sensitivity"] > FELT]
    labels, cosines = [names[at] for at in felt], np.abs(summary["likeness"])[np.ix_(felt, felt)]
    cells: Chart = {
        "type": "heatmap",
        "x": labels,
        "y": labels,
        "z": list(map(shortened, cosines.tolist())),
    }
    cells |= {"colorscale": "Blues", "reversescale": True, "zmax": 1, "texttemplate": "%{z:.2f}"}
    layout = {"xaxis": side, "yaxis": side | {"autorange": "reversed"}}
    yield as_figure("Likeness of effects (1: cannot be told apart)", [cells], layout, None)


def _surface(summary: Summary) -> Iterator[Chart]:
    """Productivity over the table's range, under continuous loading at its median rate."""
    keys = ("unload_ethanol", "unload_volume", "loading_rate")
    given = np.array([[row["conditions"][key] for key in keys] for row in summary["rows"]])
    if not np.ptp(given[:, :2], axis=0).all():
        return
    grid = [np.linspace(column.min(), column.max(), 11) for column in given.T[:2]]
    rate = float(np.median(given[:, 2]))
    parameters = Parameters(**summary["values"])
    feeds = [
        row["conditions"]["feed_ethanol"] or parameters.feed_ethanol for row in summary["rows"]
    ]
    parameters = parameters.model_copy(update={"feed_ethanol": float(np.median(feeds))})
    conditions = [
        Conditions(unload_ethanol=ethanol, unload_volume=volume, loading_rate=rate)
        for volume in grid[1].tolist()
        for ethanol in grid[0].tolist()
    ]
    nothing = np.empty((len(conditions), 1))
    table = Experiments([], conditions, ["productivity"], nothing, nothing)
    heights = np.nan_to_num(table.modelled(parameters, range(len(conditions)))).reshape(11, 11)
    yield contours(
        f"Productivity (g/h) with continuous loading at {rate:g} L/min, and a feed of "
        f"{parameters.feed_ethanol:.4g} % v/v",
        [f"{key} ({Conditions.unit(key)})" for key in keys[:2]],
        grid,
        heights,
        span=(float(heights.min()), float(heights.max())),
        marks=[points("Rows", *given.T[:2], color="white", size=8, line={"width": 1})],
    )

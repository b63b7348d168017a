"""A decomposition's figures for the terminal, and its scores as the columns of `predict`."""

from collections.abc import Iterator, Mapping
from typing import Any

from brothwatch.cli.output import aligned, counted
from brothwatch_models.decomposition.methods import TITLES
from brothwatch_models.decomposition.model import Decomposition
from brothwatch_models.decomposition.parts import PHASE
from brothwatch_models.decomposition.scorer import Reading

_MOST_OUTLIERS = 10


def overview(summary: Mapping[str, Any]) -> Iterator[str]:
    """What `brothwatch decompose` prints."""
    yield f"{TITLES[summary['method']]} of {summary['rows']} spectra on {summary['axis']}"
    yield "  Steps: " + (", ".join(step["kind"] for step in summary["steps"]) or "none")
    size = counted(summary["components"], "component")
    if summary["grid"]:
        size = "A map of {} by {} units".format(*summary["grid"])
    yield (
        f"  {size}: {summary['explained']:.2%} explained, and {summary['explained_held_out']:.2%} "
        f"in {summary['folds']} folds by {summary['grouping']}"
    )
    yield f"  Limits: T² {summary['t2_limit']:.3g}, Q {summary['q_limit']:.3g}"
    if not summary["grid"]:
        yield from _table(_scores(summary))
    if summary["tried"]:
        rows = [["Components", "Explained", "Core consistency"]]
        rows += [
            [str(t["components"]), f"{t['explained']:.3%}", f"{t['core_consistency']:.1f}%"]
            for t in summary["tried"]
        ]
        yield from _table(rows)
    if summary["phases"]:
        yield from _phases(summary)
    if (outliers := summary["outliers"]) is not None:
        yield f"\n  {len(outliers)} spectra pass a cut-off; about 5% do so by chance, more if few"
        rows = [["Row", "Kind", "Score distance", "Orthogonal distance"]]
        rows += [
            [o["id"], o["kind"], f"{o['score_distance']:.3g}", f"{o['orthogonal_distance']:.3g}"]
            for o in outliers[:_MOST_OUTLIERS]
        ]
        yield from aligned(rows, left=2) if outliers else ()


def _table(rows: list[list[str]]) -> Iterator[str]:
    yield ""
    yield from aligned(rows)


def _scores(summary: Mapping[str, Any]) -> list[list[str]]:
    peaks = ["excitation", "emission"] * (summary["method"] == "parafac")
    return [["Score", "Share", *(f"{key.title()} (nm)" for key in peaks)]] + [
        [name, f"{score['explained']:.1%}", *(f"{score[key]:.0f}" for key in peaks)]
        for name, score in summary["scores"].items()
    ]


def _phases(summary: Mapping[str, Any]) -> Iterator[str]:
    unit = f" ({summary['time_unit']})" if summary["time_unit"] else ""
    rows = [["Phase", "Batches", f"Begins at{unit}", "Earliest", "Latest"]]
    for phase in summary["phases"]:
        times = [phase[key] for key in ("start", "earliest", "latest")]
        shown = ["" if time is None else f"{time:.3g}" for time in times]
        rows.append([phase["label"], str(phase["batches"]), *shown])
    yield from _table(rows)
    if (agreement := summary["phase_agreement"]) is not None:
        yield f"  In left-out batches, the live phase was right for {agreement:.0%} of the spectra"


def score_columns(model: Decomposition) -> list[str]:
    phase = [PHASE, f"{PHASE}_label", f"{PHASE}_quality"] if model.phases else []
    return [*model.names, "quality", "t2", "q", *phase]


def score_cells(model: Decomposition, reading: Reading) -> list[str | float | None]:
    """Under `score_columns`."""
    cells: list[str | float | None] = [None] * len(model.scores)
    cells[:] = reading.scores or cells
    cells += [reading.quality, reading.t2, reading.q]
    if model.phases:
        label = model.phases.labels[reading.phase - 1] if reading.phase else ""
        cells += [reading.phase, label, reading.phase_quality]
    return cells

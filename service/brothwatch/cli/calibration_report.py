"""A calibration's validation as one web page, which needs no script and no network."""

from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from brothwatch.cli.calibration_rows import CalibrationRows
from brothwatch.cli.calibration_view import overview
from brothwatch_models.calibration import Calibration, Target

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; }
pre { white-space: pre-wrap; }
th, td { padding: 0.1rem 1.2rem 0.1rem 0; text-align: left; }
svg { width: 28rem; max-width: 100%; font-size: 13px; }
rect, line { fill: none; stroke: #5b6670; }
circle { fill: #1f5f96; fill-opacity: 0.6; }
circle.test { fill: #d55e00; }
"""
_SIDE, _MARGIN = 340, 60


class _Point(NamedTuple):
    id: str
    held_out_by: str
    reference: float
    predicted: float


def report_page(model: Calibration, rows: CalibrationRows, title: str) -> str:
    """The printed figures, and each target's held-out predictions as a chart and a table."""
    figures = "\n".join([*overview(model, rows), "", *rows.notes])
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style>",
        f"<h1>{escape(title)}</h1><pre>{escape(figures)}</pre>",
    ]
    for target in model.targets.values():
        points = _points(target)
        parts += [f"<h2>{escape(target.name)}</h2>", *_chart(points, target.unit), *_table(points)]
    return "\n".join([*parts, "</html>\n"])


def _points(target: Target) -> list[_Point]:
    points = [_Point(r.id, f"fold {r.fold + 1}", r.reference, r.held_out) for r in target.rows]
    tested = target.validation.test.rows if target.validation.test else ()
    return points + [
        _Point(row.id, "test", row.reference, row.predicted)
        for row in tested
        if row.predicted is not None
    ]


def _chart(points: list[_Point], unit: str | None) -> Iterator[str]:
    """Predicted against measured, on one scale, so that a perfect model lies on the diagonal."""
    values = [value for point in points for value in (point.reference, point.predicted)]
    low, high = min(values), max(values)
    scale, middle = _SIDE / (high - low), _SIDE // 2
    in_unit = escape(f" ({unit})") if unit else ""
    yield "<p>Blue rows were held out by the folds, and orange ones as the test.</p>"
    yield f'<svg viewBox="{-_MARGIN} -15 {_SIDE + 2 * _MARGIN} {_SIDE + _MARGIN}" role="img">'
    yield f'<rect width="{_SIDE}" height="{_SIDE}"/><line y1="{_SIDE}" x2="{_SIDE}"/>'
    for at in (0, middle, _SIDE):
        label = f"{low + at / scale:.3g}"
        yield f'<text x="{at}" y="{_SIDE + 18}" text-anchor="middle">{label}</text>'
        yield f'<text x="-6" y="{_SIDE - at + 4}" text-anchor="end">{label}</text>'
    yield f'<text x="{middle}" y="{_SIDE + 38}" text-anchor="middle">Measured{in_unit}</text>'
    yield f'<text x="8" y="18">Predicted{in_unit}</text>'
    for point in points:
        x, y = (point.reference - low) * scale, (high - point.predicted) * scale
        kind = ' class="test"' if point.held_out_by == "test" else ""
        name = f"<title>{escape(point.id)}</title>"
        yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3"{kind}>{name}</circle>'
    yield "</svg>"


def _table(points: list[_Point]) -> Iterator[str]:
    yield "<details><summary>Rows, the largest error first</summary><table>"
    yield "<tr><th>Row<th>Held out by<th>Measured<th>Predicted<th>Error"
    for name, held_out_by, reference, predicted in sorted(
        points, key=lambda point: -abs(point.predicted - point.reference)
    ):
        numbers = f"<td>{reference:.4g}<td>{predicted:.4g}<td>{predicted - reference:+.3g}"
        yield f"<tr><td>{escape(name)}<td>{held_out_by}{numbers}"
    yield "</table></details>"

"""A file's measurements, for a person or as JSON."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import orjson

from brothwatch.cli.output import aligned, counted, printable, remark, toml_lines
from brothwatch_drivers.formats import Spectra, Table
from brothwatch_drivers.formats.names import listed, split_unit
from brothwatch_drivers.formats.numbers import is_missing, is_number
from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError


def json_pieces(spectra: Spectra) -> Iterator[str]:
    """One JSON document, a measurement to a line, so that it is never held whole."""
    rows = spectra.rows
    ids, times = rows.ids(), _times(rows)
    batches = rows.text("batch") if rows.find("batch") else None
    yield f'{{"axis":{orjson.dumps(spectra.axis.to_json()).decode()},"measurements":['
    for i, values in enumerate(spectra.values):
        measurement = {
            "id": (ids and ids[i]) or None,
            "time": times[i],
            **({"batch": batches[i] or None} if batches else {}),
            **({"settings": spectra.settings[i]} if spectra.settings[i] else {}),
            "values": values,
            **({} if (dark := spectra.dark_of(i)) is None else {"dark": dark}),
        }
        text = orjson.dumps(measurement, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        yield text + ("," if i < len(spectra) - 1 else "")
    yield "]}"


def _times(rows: Table) -> Sequence[str | float | None]:
    """ISO 8601, in UTC where a zone is known; numbers for elapsed time; otherwise as written."""
    if not rows.find("time"):
        return [None] * len(rows)
    texts = rows.text("time")
    try:
        if all(is_number(text) or is_missing(text) for text in texts):
            return [float(number) for number in rows.numbers("time")]
        return [_iso(time) if time else None for time in rows.written_times("time")]
    except InputError as error:
        remark(f"Times are shown as written. {error}")
        return [text or None for text in texts]


def _iso(time: datetime) -> str:
    return (time.astimezone(UTC) if time.tzinfo else time).isoformat().replace("+00:00", "Z")


def overview(spectra: Spectra) -> list[str]:
    """A few lines by which to check that the file was read as it was meant."""
    axis, rows = spectra.axis, spectra.rows
    if axis.kind == "variables":
        lines = [f"{counted(len(spectra), 'row')} of named variables; no axis of points or pairs"]
        facts = [[name, _span(spectra.values[:, i])] for i, name in enumerate(axis.names)]
    else:
        layout = f"in {spectra.orientation}" if spectra.format == "table" else spectra.format
        lines = [f"{counted(len(spectra), 'spectrum', 'spectra')}, {layout}"]
        facts = [["Axis", _axis(axis)], ["Values", _span(spectra.values)], *_flaws(spectra)]
        facts += _acquisition(spectra)
    lines = [printable(f"{rows.source}: {lines[0]}"), *aligned(facts, left=2), ""]
    if not rows.names:
        return [*lines, "No describing columns."]
    described = [[name, _column(rows, name)] for name in rows.names]
    return [*lines, "Describing columns", *aligned(described, left=2)]


def _acquisition(spectra: Spectra) -> Iterator[list[str]]:
    if spectra.dark is not None:
        yield ["Dark", f"{_span(spectra.dark)}, not subtracted"]
    for name in dict.fromkeys(name for settings in spectra.settings for name in settings):
        if not spectra.rows.find(name):
            found = list(dict.fromkeys(str(each.get(name, "unknown")) for each in spectra.settings))
            yield [name, found[0] if len(found) == 1 else f"varies: {listed(found, 4)}"]


def _axis(axis: Axis) -> str:
    if axis.kind == "pairs":
        excitation, emission = (np.unique(points) for points in axis.points.T)
        return (
            f"{axis}: {len(excitation)} excitation ({excitation[0]:g} to {excitation[-1]:g} nm), "
            f"{len(emission)} emission ({emission[0]:g} to {emission[-1]:g} nm)"
        )
    steps = np.abs(np.diff(axis.points))
    sizes = (
        dict.fromkeys(f"{step:.4g}" for step in (steps.min(), steps.max())) if len(steps) else {}
    )
    step = f", step {' to '.join(sizes)}" if sizes else ""
    return f"{axis}{step}{'' if axis.unit else ', no unit stated'}"


def _span(values: FloatArray) -> str:
    missing = int(np.isnan(values).sum())
    if missing == values.size:
        return "all missing"
    span = f"{np.nanmin(values):g} to {np.nanmax(values):g}"
    return f"{span}, {missing} missing" if missing else span


def _flaws(spectra: Spectra) -> Iterator[list[str]]:
    values, rows = spectra.values, spectra.rows
    ids = rows.ids()

    def which(flawed: BoolArray) -> str:
        names = [(ids and ids[i]) or rows.place(int(i)) for i in np.flatnonzero(flawed)]
        return f"{counted(len(names), 'spectrum', 'spectra')}: {listed(names, 5)}"

    missing = np.isnan(values)
    always = missing.all(axis=0)
    if always.any():
        yield ["Empty", f"{counted(int(always.sum()), 'point')} in every spectrum"]
    if (gaps := missing.sum(axis=1) > always.sum()).any():
        yield ["With gaps", which(gaps)]
    if (flat := np.fmin.reduce(values, axis=1) == np.fmax.reduce(values, axis=1)).any():
        yield ["Flat", which(flat)]


def _column(rows: Table, name: str) -> str:
    texts = rows.text(name)
    filled = [text for text in texts if text]
    distinct = list(dict.fromkeys(filled))
    blank = f", {len(texts) - len(filled)} blank" if len(filled) < len(texts) else ""
    if name == rows.find("time") and filled and not is_number(filled[0]):
        times = [time for time in _times(rows) if time]
        with suppress(ValueError, TypeError):  # Times shown as written stay in the rows' order.
            times = sorted(times, key=lambda time: datetime.fromisoformat(str(time)))
        return " to ".join(dict.fromkeys(map(str, (times[0], times[-1])))) + blank
    is_key = name in (rows.find("id"), rows.find("batch"))
    if not is_key and sum(map(is_number, distinct)) > len(distinct) / 2:
        try:
            return _span(rows.numbers(name))
        except InputError as error:
            return str(error).removeprefix(f"{rows.source}, ")
    return f"{len(distinct)} distinct{blank}: {listed(distinct, 4)}" if filled else "all blank"


def plant_lines(spectra: Spectra) -> list[str]:
    """The keys that give an instrument of the plant file this axis."""
    axis = spectra.axis
    if axis.kind == "variables":
        names = [split_unit(name)[0] for name in axis.names]
        units = {name: unit for name, unit in zip(names, axis.units, strict=True) if unit}
        return toml_lines({"variables": names, "units": units})
    keys = {key: each for key, each in axis.to_json().items() if each and key != "kind"}
    if axis.kind == "line" and len(axis) > 2:
        start, stop = axis.points[[0, -1]].tolist()
        if np.array_equal(np.linspace(start, stop, len(axis)).round(9), axis.points):
            del keys["points"]
            step = float(f"{(stop - start) / (len(axis) - 1):.13g}")
            keys = {"start": start, "stop": stop, "step": step} | keys
    return toml_lines({"axis": keys})

"""A table of readings, feeds and samples, taken through a feed advice as the service would."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from brothwatch.cli.output import remark
from brothwatch.cli.trajectory_table import Layout, cut
from brothwatch_drivers.formats import Table, read_table
from brothwatch_drivers.formats.names import listed, quoted
from brothwatch_drivers.formats.samples.columns import readings_of
from brothwatch_models.advice import Advice, Advised, Advisor, Drawn, Feeds
from brothwatch_models.advice.records import litres_of
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.process.nutrients.names import split_suffix
from brothwatch_models.samples import Bound, UnitError, convert
from brothwatch_models.trajectory import BatchData

# As their positions, in a row of numbers.
_QUALITIES, _SIDES = ("good", "uncertain", "bad"), ("", "<", ">")


class Columns(NamedTuple):
    """`samples` has the laboratory's column for each input that has one."""

    feed: str | None
    bolus: str | None
    samples: Mapping[str, str]


def advised_rows(
    model: Advice, path: Path, layout: Layout, columns: Columns
) -> list[tuple[str, float | str, Advised]]:
    """The batch, the table's own time and the advice, for each row that has a reading."""
    table, law = read_table(path, date_order=layout.date_order), model.law
    if unknown := sorted(set(columns.samples) - set(law.inputs)):
        raise InputError(f"--sample names {quoted(unknown[0])}: use {listed(law.inputs)}")
    if not (columns.feed or columns.bolus):
        remark("No feed is counted, so uptake and volume come out low. Give --feed or --bolus.")
    numbers = [_litres(table, each, law.feed_density) for each in (columns.feed, columns.bolus)]
    for name in law.inputs:
        numbers += [_readings(table, name), _qualities(table, name)]
        numbers += _laboratory(table, name, columns.samples.get(name)).tolist()
    axis = Axis.variables(map(str, range(len(numbers))))
    found = cut(table, axis, np.column_stack(numbers), layout, "h")
    return [
        (batch.id, found.own_times[batch.id][row], advised)
        for batch in found.batches
        for row, advised in _follow(model, batch)
    ]


def _follow(model: Advice, batch: BatchData) -> Iterator[tuple[int, Advised]]:
    law, advisor, hours = model.law, Advisor(model), batch.times.tolist()
    given: dict[tuple[float, float, float], None] = {}
    drawn: list[Drawn] = []
    since, rows = min(0.0, hours[0]), batch.values.tolist()
    for row, (hour, (pumped, bolus, *_)) in enumerate(zip(hours, rows, strict=True)):
        since = hours[row - 1] if row and hours[row - 1] < hour else since
        # As keys, so that a row which is there twice feeds once.
        given |= {(start, hour, x): None for start, x in ((since, pumped), (hour, bolus)) if x > 0}
    feeds = Feeds([(*each, each[2] * law.feed_glucose) for each in given])
    last = -math.inf
    for row, (hour, (_, _, *rest)) in enumerate(zip(hours, rows, strict=True)):
        read, qualities, values, sides = (
            dict(zip(law.inputs, rest[at::4], strict=True)) for at in range(4)
        )
        if assayed := {name: each for name, each in values.items() if not math.isnan(each)}:
            bounds = {name: _SIDES[int(each)] for name, each in sides.items() if each}
            drawn.append(Drawn(hour, assayed, bounds))
        if hour == last or not (any(qualities.values()) or any(map(math.isfinite, read.values()))):
            continue
        last = hour
        doubts = [
            f"{name} is {_QUALITIES[int(quality)] if quality else 'missing'}"
            for name, quality in qualities.items()
            if quality or not math.isfinite(read[name])
        ]
        if doubts:
            yield row, Advised(None, "; ".join(doubts))
        else:
            yield row, advisor.step(hour, list(read.values()), feeds, drawn)


def _unit(table: Table, column: str) -> str | None:
    return table.unit(column) or split_suffix(column)[1]


def _in_grams_a_litre(table: Table, column: str, name: str, x: float, unit: str | None) -> float:
    try:
        return convert(x, unit or _unit(table, column), "g/L", name)
    except UnitError as error:
        raise InputError(f"{table.source}, column {quoted(column)}: {error}") from None


def _readings(table: Table, name: str) -> Sequence[float]:
    column = table.require(name)
    return [_in_grams_a_litre(table, column, name, x, None) for x in table.numbers(column).tolist()]


def _qualities(table: Table, name: str) -> Sequence[float]:
    """From the column that `predict` writes beside a value. Without one, all are good."""
    column = table.find(f"{name}_quality")
    words = [each.lower() or "good" for each in table.text(column)] if column else []
    for row, word in enumerate(words):
        if word not in _QUALITIES:
            raise InputError(
                f"{table.source}, {table.place(row)}: {name}_quality is {quoted(word)}: give good, "
                "uncertain or bad"
            )
    return list(map(_QUALITIES.index, words)) or [0] * len(table)


def _laboratory(table: Table, name: str, given: str | None) -> FloatArray:
    """Shape (2, n_rows): each row's value or NaN, and on which side of it the truth lies."""
    found = np.array([[np.nan], [0]]).repeat(len(table), axis=1)
    if given:
        column = table.require(given)
        for row, reading in enumerate(readings_of(table, column)):
            result = reading and reading.result
            side, value = result if isinstance(result, Bound) else ("", result)
            if reading and value is not None:
                value = _in_grams_a_litre(table, column, name, value, reading.unit)
                found[:, row] = value, _SIDES.index(side)
    return found


def _litres(table: Table, given: str | None, density: float | None) -> Sequence[float]:
    if given is None:
        return [0] * len(table)
    column = table.require(given)
    amounts = table.numbers(column)
    if (wrong := (amounts < 0) | np.isinf(amounts)).any():
        raise InputError(
            f"{table.source}, {table.place(int(wrong.argmax()))}: {quoted(column)} is "
            f"{amounts[wrong][0]:g}: give the amount fed, or leave it blank"
        )
    what = f"{table.source}: the column {quoted(column)}"
    litres: list[float] = (amounts * litres_of(_unit(table, column), density, what)).tolist()
    return litres

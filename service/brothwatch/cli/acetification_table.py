"""A table of acetification experiments: conditions, and what the settled cycles gave."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from brothwatch.cli.conditions import measured, require_all
from brothwatch.cli.output import remark
from brothwatch_drivers.formats import Table, read_table
from brothwatch_drivers.formats.names import assignments, choices, listed, quoted
from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError
from brothwatch_models.process.acetification.cycles import RESPONSES
from brothwatch_models.process.acetification.measured import Experiments
from brothwatch_models.process.acetification.parameters import ETHANOL_G_L, Conditions, Parameters

MOST_ROWS = 5000

_UNITS = {name: Conditions.unit(name) for name in Conditions.model_fields} | RESPONSES
_UNITS |= {f"{name}_sd": unit for name, unit in RESPONSES.items()}
# Other units that a column may state, and what turns them into the model's.
_FACTORS: dict[str, dict[str, float]] = {
    "% v/v": {"%": 1, "%vol": 1, "vol%": 1, "g/l": 1 / ETHANOL_G_L},
    "L/min": {"l/h": 1 / 60, "ml/min": 1e-3},
    "g/h": {"kg/h": 1000},
    "g/L": {"mg/l": 1e-3, "%w/v": 10},
    "h": {"min": 1 / 60, "d": 24},
}


def read_experiments(path: Path, renamed: Sequence[str], feed_of: Parameters | None) -> Experiments:
    """`renamed` holds `NAME=COLUMN`. With `feed_of`, the feed must be stronger than each row."""
    table = read_table(path)
    if len(table) > MOST_ROWS:
        raise InputError(f"{table.source} has {len(table)} rows: give at most {MOST_ROWS}")
    found = _columns(table, renamed)
    values, sd = {}, {}
    for name, column in found.items():
        # A standard deviation that states no unit has that of its values.
        stating = column if table.unit(column) else found.get(name.removesuffix("_sd"), column)
        scale = _scale(table, stating, _UNITS[name])
        values[name], sd[name] = (scale * each for each in measured(table, column))
    given = [n for n in Conditions.model_fields if n in values]
    for name in given:
        if name != "max_ethanol":
            require_all(table, found[name], values[name])
    conditions = []
    for row in range(len(table)):
        cells = {n: float(values[n][row]) for n in given if not np.isnan(values[n][row])}
        conditions.append(Conditions.checked(cells, f"{table.source}, {table.place(row)}"))
        try:
            if feed_of:
                conditions[-1].check_feed(feed_of)
        except InputError as error:
            raise InputError(f"{table.source}, {table.place(row)}: {error}") from None
    responses = [name for name in RESPONSES if name in values and not np.isnan(values[name]).all()]
    results, spreads = np.empty((2, len(table), len(responses)))
    for at, name in enumerate(responses):
        own = values.get(f"{name}_sd", sd[name])
        results[:, at], spreads[:, at] = values[name], np.where(np.isnan(own), sd[name], own)
        _check_results(table, found[name], results[:, at], spreads[:, at])
    names = table.ids() or [str(row + 1) for row in range(len(table))]
    return Experiments(names, conditions, responses, results, spreads)


def predicted_rows(summary: Mapping[str, Any]) -> Iterator[list[str | float | None]]:
    """The conditions that were given and the model's results, in rows marked as simulated."""
    rows = summary["rows"]
    given = [n for n in Conditions.model_fields if any(row["conditions"][n] for row in rows)]
    yield ["id", *(f"{name} ({_UNITS[name]})" for name in [*given, *RESPONSES])]
    for row in rows:
        cells = [*(row["conditions"][name] for name in given), *row["model"].values()]
        yield [f"simulated-{row['id']}", *cells]


def _columns(table: Table, renamed: Sequence[str]) -> dict[str, str]:
    chosen = assignments("--column", renamed)
    for name in chosen.keys() - _UNITS.keys():
        raise InputError(f"--column: {quoted(name)} is not read: {choices(name, _UNITS)}")
    found = {}
    for name in _UNITS:
        spellings = (name, name.replace("_", " "))
        own = next(filter(None, map(table.find, spellings)), None)
        if column := table.require(chosen[name]) if name in chosen else own:
            found[name] = column
        elif name in Conditions.model_fields and Conditions.model_fields[name].is_required():
            raise InputError(
                f"{table.source} has no column {name!r}, in {_UNITS[name]}: add it, or name yours "
                f"with --column {name}=COLUMN. It has {listed(table.names)}"
            )
    if unused := [n for n in table.names if n not in (*found.values(), table.find("id"))]:
        remark(f"Not used: {listed(unused)}.")
    if "max_ethanol" not in found and any(
        "semi" in c.lower() for n in unused for c in table.text(n)
    ):
        raise InputError(
            f"{table.source} speaks of semi-continuous loading, and has no column 'max_ethanol': "
            "add it, or name yours with --column max_ethanol=COLUMN"
        )
    return found


def _scale(table: Table, column: str, unit: str) -> float:
    stated = table.unit(column) or unit
    factors = {unit.casefold().replace(" ", ""): 1.0} | _FACTORS.get(unit, {})
    if (factor := factors.get(stated.casefold().replace(" ", ""))) is None:
        raise InputError(
            f"{table.source}: {quoted(column)} is in {quoted(stated)}: give it in {unit}"
        )
    return factor


def _check_results(table: Table, column: str, values: FloatArray, sd: FloatArray) -> None:
    for row in np.flatnonzero((values < 0) | (values > 1e12) | (sd < 1e-12)).tolist():
        spread = "" if np.isnan(sd[row]) else f" ± {sd[row]:g}"
        raise InputError(
            f"{table.source}, {table.place(row)}: {quoted(column)} is {values[row]:g}{spread}: "
            "give a value from 0 to 1e12, and a standard deviation above 0 or none"
        )
    if not np.any(values > 0):
        raise InputError(f"{table.source}: {quoted(column)} is 0 in every row: leave it out")

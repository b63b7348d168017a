"""A table of runs, as factors and a response."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from brothwatch.cli.conditions import measured, number, require_all
from brothwatch.cli.output import counted, remark
from brothwatch_drivers.formats import Table, read_table
from brothwatch_drivers.formats.header import INDEX
from brothwatch_drivers.formats.names import assignments, choices, fold, listed, quoted, split_unit
from brothwatch_drivers.formats.numbers import is_number
from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError
from brothwatch_models.process.experiments.runs import Runs

_MOST_LEVELS = 3
_LABEL = re.compile(
    r"((run|id|batch|sample|exp|experiment|trial|std|standard|row)[ _.-]*)?"
    r"(id|no|nr|number|order|#)?\.?"
)
_SPREAD = re.compile(r"(.*[ _.-])?(sd|se|sem|stdev|error)")


def read_runs(path: Path, response: str, factors: Sequence[str] | None) -> Runs:
    """The rows that have a response. A row without one is a run that is yet to be made."""
    table = read_table(path)
    response = table.require(response)
    values, _ = measured(table, response)
    if not (made := np.flatnonzero(~np.isnan(values)).tolist()):
        raise InputError(f"{table.source} has no value of {quoted(response)}: fill in the results")
    if blank := len(table) - len(made):
        remark(f"Left out {counted(blank, 'row')} with no {quoted(response)}.")
        table = table.take(made)
    names = list(map(table.require, factors)) if factors else _factors(table, response)
    if response in names or len(set(names)) < len(names):
        raise InputError(
            f"--factors names a column twice, or the response, in {listed(names)}: name each once"
        )
    settings = np.column_stack([require_all(table, n, table.numbers(n)) for n in names])
    try:
        return Runs(names, response, settings, values[made])
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None


def settings_in(text: str, runs: Runs) -> FloatArray:
    """The value of every factor, from `a=1,b=2`."""
    known = {fold(split_unit(n)[0]): n for n in runs.factors} | {fold(n): n for n in runs.factors}
    given = {}
    for name, value in assignments("--at", [text]).items():
        if fold(name) not in known:
            raise InputError(f"--at: {quoted(name)} is no factor: {choices(name, runs.factors)}")
        given[known[fold(name)]] = number(value, "--at")
    if missing := [name for name in runs.factors if name not in given]:
        raise InputError(f"--at {text} lacks {listed(missing)}: give every factor")
    settings = np.array([given[name] for name in runs.factors])
    if np.any(np.abs(settings - runs.centre) > 1000 * runs.half_range):
        raise InputError(f"--at {text} is too far from the runs to mean anything: check its units")
    return settings


def _factors(table: Table, response: str) -> list[str]:
    """The columns of numbers that vary and do not merely name the run.

    Those after the response are taken for other results, unless they have a design's few levels.
    """
    before, levels = table.names[: table.names.index(response)], min(_MOST_LEVELS, len(table) // 2)
    names = [
        name
        for name in table.names
        if name not in (INDEX, response)
        and (name in before or len(set(table.text(name))) <= levels)
        and not _LABEL.fullmatch(fold(name))
        and not _SPREAD.fullmatch(fold(split_unit(name)[0]))
        and len(set(table.text(name))) > 1
        and any(map(is_number, table.text(name)))
    ]
    if not names:
        raise InputError(
            f"{table.source} has no column of numbers before {quoted(response)}: give --factors"
        )
    others = [name for name in table.names if name not in (*names, response)]
    remark(f"Factors: {listed(names)}." + (f" Not used: {listed(others)}." if others else ""))
    return names

"""`brothwatch predict`: score a file of spectra with the code that scores them live."""

import csv
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brothwatch.cli.connecting import DateOrder
from brothwatch.cli.files import read_limited
from brothwatch.cli.output import remark, results
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch.cli.calibration_batches import BatchOrder
    from brothwatch_drivers.formats import Spectra
    from brothwatch_models.calibration import Calibration, Prediction, Scorer
    from brothwatch_models.decomposition.model import Decomposition
    from brothwatch_models.model_file import Model

_Cells = list[str | float | None]

_SUFFIXES = ("", "_low", "_high", "_quality", "_t2", "_q")
_MOST_REASONS = 5


def predict(
    model_file: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A calibration or a decomposition.")
    ],
    spectra_file: Annotated[
        Path, typer.Argument(metavar="SPECTRA", help="A table, an instrument's file, or a folder.")
    ],
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Also print this column of SPECTRA. May be repeated."),
    ] = None,
    date_order: DateOrder = None,
) -> None:
    """Print CSV with each target's value, 95 % interval, quality, T² and Q for each spectrum.

    A decomposition gives its scores, their quality, T² and Q, and the phase.
    """
    from brothwatch_drivers.formats.spreadsheet import safe_cell
    from brothwatch_models.decomposition.model import Decomposition

    model = _load(model_file)
    if not isinstance(model, Decomposition):
        model = _calibration(model, model_file, "predict needs a calibration or a decomposition")
    spectra = read_measurements(spectra_file, model, date_order)
    tallies: dict[str, _Tally] = {}
    if isinstance(model, Decomposition):
        columns, rows = _scores(model, model_file, spectra, tallies)
    else:
        columns, rows = _predictions(model, model_file, spectra, tallies)
    keys = _key_columns(spectra, keep or [])
    header = [*keys, *columns]
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise InputError(
            f"two columns of the result would be named {repeated[0]!r}: rename the column in "
            f"{spectra_file}, or calibrate the target under another name"
        )
    lines = spectra.rows.lines
    if not keys and lines[-1] - lines[0] >= len(lines):
        remark(
            f"{spectra_file} has no ids, and lines with no spectrum were passed over, so the rows "
            "of the result do not line up with its lines."
        )
    with results():
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(safe_cell, header))
        for row, cells in enumerate(rows):
            cells = [*(column[row] for column in keys.values()), *cells]
            writer.writerow(safe_cell(cell) if isinstance(cell, str) else cell for cell in cells)
        sys.stdout.flush()
        for tally in tallies.values():
            for line in tally.lines():
                remark(line)


def _unreadable(model_file: Path, spectra: "Spectra", causes: Iterable[str]) -> InputError:
    return InputError(
        f"{model_file} cannot read {spectra.rows.source}: {'; '.join(dict.fromkeys(causes))}. "
        "Give spectra on the model's axis, or fit a model to these"
    )


def _predictions(
    model: "Calibration", model_file: Path, spectra: "Spectra", tallies: dict[str, "_Tally"]
) -> tuple[list[str], Iterator[_Cells]]:
    scorer = model.scorer(spectra.axis)
    if len(scorer.mismatches) == len(model.targets):
        raise _unreadable(model_file, spectra, scorer.mismatches.values())
    order = _order(spectra, model.timed) if model.looks_back else None
    tallies |= {name: _Tally(name) for name in model.targets}

    def rows() -> Iterator[_Cells]:
        for row, predictions in enumerate(_scored(scorer, spectra, order)):
            model.doubt_settings(predictions, spectra.settings[row])
            cells: _Cells = []
            for name, tally in tallies.items():
                p = predictions[name]
                cells += [p.value, p.low, p.high, p.quality, p.t2, p.q]
                tally.add(p.quality, p.reasons, spectra.rows.place(row))
            yield cells

    return [name + suffix for name in model.targets for suffix in _SUFFIXES], rows()


def _scores(
    model: "Decomposition", model_file: Path, spectra: "Spectra", tallies: dict[str, "_Tally"]
) -> tuple[list[str], Iterator[_Cells]]:
    from brothwatch.cli.calibration_batches import BatchOrder
    from brothwatch.cli.decomposition_view import score_cells, score_columns
    from brothwatch_models.calibration.settings import settings_reason, unlike

    scorer = model.scorer(spectra.axis)
    if scorer.mismatch:
        raise _unreadable(model_file, spectra, [scorer.mismatch])
    order = _order(spectra) if model.looks_back else BatchOrder()
    found = scorer.score_many(
        spectra.values, spectra.dark, batches=order.batches, times=order.times
    )
    tally = tallies["scores"] = _Tally("scores")
    for row, reading in enumerate(found):
        if other := unlike(model.settings, spectra.settings[row]):
            reading.doubt([settings_reason(other)])
        tally.add(reading.quality, reading.reasons, spectra.rows.place(row))
    return score_columns(model), (score_cells(model, reading) for reading in found)


def load_calibration(path: Path) -> "Calibration":
    return _calibration(_load(path), path, "this needs a calibration")


def _load(path: Path) -> "Model":
    from brothwatch_models.model_file import MAX_FILE_BYTES, load_model

    content = read_limited(path, MAX_FILE_BYTES, "a model file")
    if not content[:100].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        raise InputError(f"{path} is not a model file: give the model first, then the spectra")
    try:
        return load_model(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _calibration(model: "Model", path: Path, need: str) -> "Calibration":
    from brothwatch_models.calibration import Calibration

    if not isinstance(model, Calibration):
        raise InputError(
            f"{path} is a {model.kind} model, and {need}: "
            "give a file that `brothwatch calibrate` wrote"
        )
    return model


def read_measurements(
    path: Path, model: "Calibration | Decomposition", date_order: DateOrder
) -> "Spectra":
    from brothwatch_drivers.formats import read_spectra, read_table, read_variables
    from brothwatch_drivers.formats.spectra import as_variables

    if model.axis.kind != "variables":
        return read_spectra(path, date_order=date_order)
    if path.is_dir():
        return read_variables(path, model.axis.names, date_order=date_order)
    table = read_table(path, date_order=date_order)
    # The scorer says which targets miss a variable. With none there, name the first.
    present = [name for name in model.axis.names if table.find(name)]
    return as_variables(table, present or model.axis.names)


def _key_columns(spectra: "Spectra", keep: Iterable[str]) -> Mapping[str, list[str]]:
    """Each keeps its unit: without it, minutes would be read back as hours."""
    from brothwatch.transfer.keys import key_column
    from brothwatch_drivers.formats.names import split_unit
    from brothwatch_drivers.formats.spectra import KEY_COLUMNS

    rows = spectra.rows
    stems = {column: name for name in KEY_COLUMNS if (column := rows.find(name))}
    others = [key_column(rows, "batch", None), key_column(rows, "time", None), *keep]
    for column in map(rows.require, filter(None, others)):
        stems.setdefault(column, split_unit(column)[0])
    columns = {
        f"{stem} ({unit})" if (unit := rows.unit(column)) else stem: rows.text(column)
        for column, stem in stems.items()
    }
    return {"id": ids} | columns if (ids := rows.ids()) else columns


def _order(spectra: "Spectra", timed: bool = False) -> "BatchOrder":
    from brothwatch.cli.calibration_batches import batch_order

    rows = spectra.rows
    if rows.find("batch"):
        return batch_order(rows, rows.text("batch"), timed)
    remark(f"{rows.source} has no `batch` column, so it is taken as one batch, from its start.")
    return batch_order(rows, ["only"] * len(spectra), timed)


def _scored(
    scorer: "Scorer", spectra: "Spectra", order: "BatchOrder | None"
) -> Iterator[dict[str, "Prediction"]]:
    values, dark = spectra.values, spectra.dark
    if order:
        yield from scorer.score_many(values, dark, batches=order.batches, times=order.times)
    else:
        yield from (scorer.score(row, spectra.dark_of(at)) for at, row in enumerate(values))


class _Tally:
    """Why one target's rows were not good, which the CSV has no column for."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._qualities: Counter[str] = Counter()
        self._reasons: Counter[tuple[str, str]] = Counter()
        self._first: dict[tuple[str, str], str] = {}

    def add(self, quality: str, reasons: list[str], place: str) -> None:
        self._qualities[quality] += 1
        for reason in reasons:
            self._reasons[quality, reason] += 1
            self._first.setdefault((quality, reason), place)

    def lines(self) -> Iterator[str]:
        counts = {q: self._qualities[q] for q in ("good", "uncertain", "bad")}
        if counts["uncertain"] or counts["bad"]:
            yield f"{self._target}: " + ", ".join(f"{n} {q}" for q, n in counts.items() if n)
        for quality in ("uncertain", "bad"):
            reasons = [(key, n) for key, n in self._reasons.most_common() if key[0] == quality]
            for key, count in reasons[:_MOST_REASONS]:
                yield f"  {count} {quality}, first on {self._first[key]}: {key[1]}"
            if rest := reasons[_MOST_REASONS:]:
                yield f"  {sum(n for _, n in rest)} {quality} for other reasons"

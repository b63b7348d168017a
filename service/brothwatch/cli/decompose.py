"""`brothwatch decompose`: find the scores, outliers and phases in a table of spectra."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brothwatch import __version__
from brothwatch.cli.calibrate import read_recipe
from brothwatch.cli.connecting import DateOrder
from brothwatch.cli.files import check_output, check_report, write_atomically
from brothwatch.cli.output import printable, remark
from brothwatch.cli.row_options import Exclude
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch_drivers.formats import Spectra


def decompose(
    spectra_file: Annotated[
        Path, typer.Argument(metavar="SPECTRA", help="A table, an instrument's file, or a folder.")
    ],
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="pca, robust_pca, parafac, mcr or som. "
            "By default parafac for excitation-emission pairs, and otherwise pca.",
        ),
    ] = None,
    components: Annotated[
        int | None, typer.Option(metavar="N", help="By default chosen from the spectra.")
    ] = None,
    grid: Annotated[
        str | None, typer.Option(metavar="ROWSxCOLUMNS", help="The size of a som, such as 6x10.")
    ] = None,
    phases: Annotated[
        str | None,
        typer.Option(
            metavar="N|NAMES",
            help="How many phases, or their names in order with commas between; 0 for none. "
            "By default, as many as the batches bear out.",
        ),
    ] = None,
    recipe_file: Annotated[
        Path | None, typer.Option("--recipe", metavar="FILE", help="Preprocessing steps, in TOML.")
    ] = None,
    exclude: Exclude = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the methods that draw.")] = 0,
    date_order: DateOrder = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the findings as a web page.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Reduce spectra to a few scores, with no references, and write the model file."""
    from brothwatch.cli.decomposition_view import overview
    from brothwatch.cli.options import print_fitted
    from brothwatch.cli.output import progress_bar
    from brothwatch_models.decomposition import fitting
    from brothwatch_models.decomposition.methods import method_of
    from brothwatch_models.decomposition.training import steps_of
    from brothwatch_models.model_file import dump_model, model_id

    check_output(output, [spectra_file, recipe_file])
    if report:
        check_report(report, [spectra_file, recipe_file, output])
    size, labels = _grid(grid), fitting.phase_labels(_phases(phases))
    steps = steps_of(read_recipe(recipe_file)) if recipe_file else None
    spectra = _read(spectra_file, date_order)
    name = method and method.strip().lower().replace("-", "_")
    how = method_of(spectra.axis, name, components, size, seed)
    values, about = _rows(spectra, exclude or [])
    with progress_bar("Decomposing") as progress:
        model = fitting.decompose(
            spectra.axis, values, how, steps=steps, phases=labels, progress=progress, **about
        )
    source = {"Spectra": spectra_file.absolute().name, "Excluded": ", ".join(exclude or [])}
    source["Version"] = f"Brothwatch {__version__}"
    model = model.with_source({key: printable(text) for key, text in source.items() if text})
    content = dump_model(model)
    write_atomically(output, content)
    if report:
        from brothwatch.reports.decomposition import decomposition_report

        page = decomposition_report(model, model_id(content))
        write_atomically(report, page.encode(errors="replace"))
    for note in model.validation.notes:
        remark(f"Note: {note}.")
    print_fitted(model.summary(), model_id(content), output, overview, as_json=as_json)


def _grid(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"\s*(\d{1,6})\s*[xX×,]\s*(\d{1,6})\s*", text)):
        raise InputError(f"--grid is {text!r}: give rows and columns, such as 6x10")
    return int(found[1]), int(found[2])


def _phases(text: str | None) -> int | list[str] | None:
    if text is None:
        return None
    return int(text) if re.fullmatch(r"\s*-?\d{1,6}\s*", text) else printable(text).split(",")


def _read(path: Path, date_order: DateOrder) -> "Spectra":
    from brothwatch_drivers.formats import read_spectra, read_variables
    from brothwatch_drivers.formats.spectra import NoAxisError

    try:
        return read_spectra(path, date_order=date_order)
    except NoAxisError:
        return read_variables(path, date_order=date_order)


def _rows(spectra: "Spectra", exclude: Sequence[str]) -> tuple[Any, dict[str, Any]]:
    """The values of the rows that stay, and what `decompose` takes about them."""
    import numpy as np

    from brothwatch.cli.calibration_batches import batch_order, has_dates
    from brothwatch.cli.calibration_rows import named_rows

    table = spectra.rows
    ids = table.ids() or [str(row + 1) for row in range(len(spectra))]
    batches = table.text("batch") if table.find("batch") else None
    kinds = {"id": ids} | ({"batch": batches} if batches else {})
    kept = np.flatnonzero(~named_rows("--exclude", exclude, kinds)).tolist()
    about: dict[str, Any] = {
        "row_ids": [ids[row] for row in kept],
        "dark": None if spectra.dark is None else spectra.dark[kept],
        "settings": [spectra.settings[row] for row in kept],
    }
    if batches is None and table.find("time") and all(table.text("time")):
        remark(f"{table.source} has no `batch` column, so it is taken as one batch.")
        batches = ["only"] * len(ids)
    if batches:
        order = batch_order(table.take(kept), [batches[row] for row in kept])
        spelled = dict(zip(order.batches or (), (batches[row] for row in kept), strict=True))
        about["batches"] = [spelled[name] for name in order.batches or ()]
        if order.times is not None and has_dates(table):
            about |= {"times": order.times / 3600, "time_unit": "h"}
        elif order.times is not None:
            about |= {"times": order.times, "time_unit": table.unit("time")}
    return spectra.values[kept], about

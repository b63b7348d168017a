"""`brothwatch forecast`: amino acids ahead, from routine measurements."""

import csv
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brothwatch.cli import options
from brothwatch.cli.connecting import DateOrder
from brothwatch.cli.files import check_output, check_report, read_limited, write_atomically
from brothwatch.cli.output import aligned, printable, progress_bar, remark, results
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch.cli.forecast_tables import Solutions
    from brothwatch_models.process.nutrients import Network, Run

app = typer.Typer(
    help="Forecast amino acids, and when they run out.", no_args_is_help=True, rich_markup_mode=None
)

Tables = Annotated[
    list[Path],
    typer.Argument(metavar="TABLE...", help="A row for each batch and time: values and feeds."),
]
SolutionFiles = Annotated[
    list[Path] | None,
    typer.Option("--solutions", metavar="TABLE", help="What the medium and each feed hold."),
]
Named = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME=COLUMN", help="Such as vcd=Cells or volume=Level."),
]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column not to read.")]
Unit = Annotated[
    str | None,
    typer.Option("--unit", metavar="UNIT", help="Of concentrations without one, such as mM."),
]
TimeUnit = Annotated[
    str | None, typer.Option(metavar="s|min|h|d", help="Of the tables' times. By default h.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")]

_NOW = ("value", "low", "high", "unit", "quality", "specific_rate", "depletion_h", "earliest_h")


@app.command()
def fit(
    tables: Tables,
    *,
    output: options.Output,
    solutions: SolutionFiles = None,
    network: Annotated[
        Path | None, typer.Option(metavar="FILE", help="SBML, COBRA JSON or MAT. Needs --roles.")
    ] = None,
    roles: Annotated[
        Path | None, typer.Option(metavar="FILE", help="TOML: which reaction does what.")
    ] = None,
    sampling: Annotated[
        bool, typer.Option("--sampling", help="Sample fluxes, in place of the minimum uptake.")
    ] = False,
    depleted: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LEVEL", help="mmol/L. By default a tenth of the medium's."),
    ] = None,
    warn: Annotated[
        float, typer.Option(metavar="HOURS", help="How long before depletion the alarm comes.")
    ] = 48.0,
    column: Named = None,
    ignore: Ignore = None,
    unit: Unit = None,
    batch_column: options.BatchColumn = None,
    time_column: options.TimeColumn = None,
    time_unit: TimeUnit = None,
    timezone: options.Timezone = None,
    date_order: DateOrder = None,
    batches: options.Batches = None,
    exclude: options.Exclude = None,
    report: Report = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit a forecast model, validate it on batches left out, and write its model file."""
    from brothwatch.cli.forecast_tables import MEDIUM
    from brothwatch.reports.forecast import forecast_report
    from brothwatch_drivers.formats.names import assignments
    from brothwatch_models.model_file import dump_model, model_id
    from brothwatch_models.process.nutrients import fit_forecast

    inputs = [*tables, *(solutions or ()), network, roles]
    check_output(output, inputs)
    if report:
        check_report(report, [*inputs, output])
    given = assignments("--depleted", depleted or ())
    levels = dict(zip(given, _numbers("--depleted", given.values()), strict=True))
    layout = (batch_column, time_column, time_unit, None, timezone, batches, exclude, date_order)
    runs, known = _read(tables, solutions, layout, column, ignore, unit)
    prepared = _network(network, roles, sampling)
    with progress_bar("Fitting") as progress:
        model = fit_forecast(
            runs,
            network=prepared,
            medium=known.get(MEDIUM),
            depleted=levels,
            warn_h=warn,
            progress=progress,
        )
    content = dump_model(model)
    write_atomically(output, content)
    if report:
        write_atomically(report, forecast_report(model, output.name).encode(errors="replace"))
    options.print_fitted(model.summary(), model_id(content), output, _overview, as_json=as_json)


@app.command()
def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A forecast model's file.")],
    tables: Tables,
    *,
    solutions: SolutionFiles = None,
    at: Annotated[
        float | None,
        typer.Option(metavar="HOURS", help="Of later rows, read only the feeds. Else the newest."),
    ] = None,
    times: Annotated[
        str | None, typer.Option(metavar="H,H", help="Batch hours to give concentrations for.")
    ] = None,
    column: Named = None,
    ignore: Ignore = None,
    unit: Unit = None,
    batch_column: options.BatchColumn = None,
    time_column: options.TimeColumn = None,
    time_unit: TimeUnit = None,
    timezone: options.Timezone = None,
    date_order: DateOrder = None,
    batches: options.Batches = None,
    exclude: options.Exclude = None,
    report: Report = None,
    as_json: options.AsJson = False,
) -> None:
    """Print CSV with each amino acid's concentration, 95 % interval and hours to depletion."""
    import orjson

    from brothwatch.reports.forecast import outlook_report
    from brothwatch_models.process.nutrients import Forecast, Forecaster

    if report:
        check_report(report, [model_file, *tables, *(solutions or ())])
    wished = _numbers("--times", options.names_in(times, "--times") or ())
    model = options.read_model(model_file, Forecast)
    layout = (batch_column, time_column, time_unit, None, timezone, batches, exclude, date_order)
    runs, _ = _read(tables, solutions, layout, column, ignore, unit)
    forecaster, entries = Forecaster(model), []
    for run in runs:
        now = run.end if at is None else at
        if not all(now <= each for each in wished):
            raise InputError(f"--times lies before {now:g} h, when batch {run.id} is forecast")
        outlook = forecaster.forecast(run, now, wished)
        entry = {"batch": run.id, "as_of": now, "forecasts": outlook.values}
        entries.append(entry | {"rates": outlook.days and outlook.days.to_json()})
    if report:
        write_atomically(report, outlook_report(runs, entries).encode(errors="replace"))
    with results():
        if as_json:
            print(orjson.dumps({"batches": entries}).decode())
        else:
            _print_csv(entries, wished)


def _numbers(option: str, texts: Iterable[str]) -> list[float]:
    try:
        return [float(each) for each in texts]
    except ValueError as error:
        raise InputError(f"{option}: {error}. Give numbers with a decimal point") from None


def _read(
    tables: list[Path],
    solutions: list[Path] | None,
    layout: tuple[Any, ...],
    named: list[str] | None,
    ignore: list[str] | None,
    unit: str | None,
) -> tuple[list["Run"], "Solutions"]:
    from brothwatch.cli.forecast_tables import Columns, check_named, read_runs, read_solutions
    from brothwatch.cli.trajectory_table import Layout
    from brothwatch_drivers.formats import read_table
    from brothwatch_drivers.formats.names import assignments

    columns = Columns(assignments("--column", named or ()), ignore or (), unit)
    how = Layout(*layout)
    values = [read_table(each, date_order=how.date_order) for each in tables]
    compositions = list(map(read_table, solutions or []))
    check_named([*values, *compositions], columns)
    known = read_solutions(compositions, columns)
    return read_runs(values, known, how, columns), known


def _network(path: Path | None, roles: Path | None, sampling: bool) -> "Network | None":
    from brothwatch_drivers.formats.content import Content
    from brothwatch_drivers.formats.networks import read_network
    from brothwatch_models.process.nutrients import parse_roles, prepare

    if not (path or roles or sampling):
        return None
    if not (path and roles):
        raise InputError("a network needs both --network and --roles: give both, or neither")
    parsed = parse_roles(read_limited(roles, 2**20, "a roles file").decode(errors="replace"))
    method: Any = "sampling" if sampling else "minimum_uptake"
    return prepare(read_network(Content.read(path)), parsed, method)


def _print_csv(entries: list[dict[str, Any]], times: list[float]) -> None:
    from brothwatch_drivers.formats.spreadsheet import safe_cell

    writer = csv.writer(sys.stdout, lineterminator="\n")
    later = [f"{key}_at_{time:g}" for time in times for key in _NOW[:3]]
    writer.writerow(["batch", "as_of", "name", *_NOW, *later, "reasons"])
    for entry in entries:
        for name, value in entry["forecasts"].items():
            ahead = value.get("ahead")
            cells = [
                ahead and ahead[key][ahead["time"].index(time)]
                for time in times
                for key in _NOW[:3]
            ]
            head = [safe_cell(entry["batch"]), entry["as_of"], name]
            reasons = safe_cell("; ".join(value["reasons"]))
            writer.writerow([*head, *(value[key] for key in _NOW), *cells, reasons])


def _overview(summary: Mapping[str, Any]) -> Iterator[str]:
    def shown(figure: float | None) -> str:
        return "-" if figure is None else f"{figure:.2f}"

    network, errors = summary["network"], summary["rate_error"]
    source = f"{network['name']} ({network['method']})" if network else "growth alone"
    yield printable(f"{summary['batches']} batches; uptake from {source}. With batches left out:")
    rows = [["", "Quality", "Rate error", "Error (mmol/L)", "Holding", "Covered", "No assay"]]
    for name, target in summary["targets"].items():
        own = target["from_assay"] or target["from_medium"]
        figures = [f"{own['error']:.3g}", f"{own['hold_error']:.3g}", f"{own['coverage']:.0%}"]
        quality, blind = "uncertain" if own["doubt"] else "good", target["from_medium"]["error"]
        rate = shown(target["rate_error"]["corrected"])
        rows.append([name, quality, rate, *figures, f"{blind:.3g}"])
    yield from aligned(rows, left=2)
    yield (
        f"Mean rate error: {shown(errors['corrected'])}; from growth alone "
        f"{shown(errors['growth_only'])}; from the mean rate {shown(errors['mean'])}."
    )
    for note in summary["notes"]:
        yield printable(f"Note: {note}.")
    if any(each["from_assay"] is None for each in summary["targets"].values()):
        remark("With assays on more days, forecasts from an assay could be validated too.")

"""`brothwatch acetification`: simulate vinegar cycles, and fit the model to experiments."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brothwatch.cli.conditions import Report, Seed, as_csv, number, show, write_text
from brothwatch.cli.files import check_new, check_report, read_limited
from brothwatch.cli.options import AsJson, names_in
from brothwatch.cli.output import progress_bar, remark
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch_models.process.acetification.parameters import Parameters
    from brothwatch_models.process.acetification.series import SampledCycle

app = typer.Typer(
    help="Simulate vinegar made in repeated cycles, and fit that model to experiments.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

TableFile = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A row for each way of running the cycles.")
]
ParameterFile = Annotated[
    Path | None, typer.Option("--parameters", metavar="FILE.toml", help="As `fit -o` writes it.")
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A known parameter. May be repeated."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME=COLUMN", help="A column that has another name."),
]


@app.command()
def simulate(
    *,
    unload_ethanol: Annotated[
        float, typer.Option(metavar="%V/V", help="The level at which a cycle ends.")
    ] = 2.0,
    unload_volume: Annotated[
        float, typer.Option(metavar="%", help="The share of the vessel that is drawn off.")
    ] = 50.0,
    loading_rate: Annotated[float, typer.Option(metavar="L/MIN", help="The feed pump's.")] = 0.035,
    max_ethanol: Annotated[
        float | None,
        typer.Option(metavar="%V/V", help="Load semi-continuously, never passing this level."),
    ] = None,
    cycles: Annotated[int, typer.Option(min=1, max=2000, metavar="N", help="How many.")] = 20,
    interval: Annotated[
        float, typer.Option(min=1e-3, max=100, metavar="HOURS", help="Between rows.")
    ] = 0.25,
    variation: Annotated[
        float, typer.Option(min=0, max=0.5, metavar="SHARE", help="SD of each cycle's rates.")
    ] = 0.02,
    noise: Annotated[
        float, typer.Option(min=0, max=0.5, metavar="SHARE", help="SD of each value in the table.")
    ] = 0.01,
    inoculum: Annotated[
        float | None,
        typer.Option(min=1e-6, max=100, metavar="G/L", help="Start up from these living cells."),
    ] = None,
    seed: Seed = 0,
    parameter_file: ParameterFile = None,
    changes: Changes = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.csv", help="A row for each cycle and time."),
    ] = None,
    batch_table: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="A row for each cycle, for `import`.")
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Simulate repeated cycles, as a table that `trajectory fit` and `import` take."""
    from brothwatch.cli.acetification_view import simulation
    from brothwatch_models.process.acetification.cycles import RESPONSES, settled_cycle
    from brothwatch_models.process.acetification.parameters import Conditions
    from brothwatch_models.process.acetification.series import sampled_cycles

    check_new(output, "-o", ".csv", [parameter_file])
    check_new(batch_table, "--batch-table", ".csv", [parameter_file, output])
    if report:
        check_report(report, others=[parameter_file])
    parameters, known = _parameters(parameter_file, changes)
    given = {"unload_ethanol": unload_ethanol, "unload_volume": unload_volume}
    given |= {"loading_rate": loading_rate}
    conditions = Conditions.checked(given | {"max_ethanol": max_ethanol}, "the conditions")
    conditions.check_feed(parameters)
    if not (settled := settled_cycle(parameters, conditions)):
        raise InputError(
            "the culture dies out under these conditions: unload more, or at a higher ethanol "
            "level, or use a weaker feed"
        )
    sampled = sampled_cycles(
        settled,
        cycles,
        interval_h=interval,
        variation=variation,
        noise=noise,
        seed=seed,
        inoculum=inoculum,
    )
    series = {f"simulated-{seed}-{at:03}": each for at, each in enumerate(sampled, 1)}
    summary: dict[str, Any] = {
        "simulated": True,
        "loading": conditions.loading,
        "conditions": conditions.model_dump(),
        "values": parameters.model_dump(),
        "units": RESPONSES,
        "settled": settled.responses() | {"loading_time": settled.loading_h},
        "cycles": [{"batch": name} | each.cycle.responses() for name, each in series.items()],
        "notes": _feed_note(parameter_file, known),
    }
    if output:
        write_text(output, as_csv(_long_rows(series)))
        remark(f"Wrote {cycles} simulated cycles to {output}.")
    if batch_table:
        header = ["batch", "good", *(f"condition:{name}" for name in given)]
        rows: list[list[str | float]] = [
            [name, "true", *given.values(), *each.cycle.responses().values()]
            for name, each in series.items()
        ]
        write_text(batch_table, as_csv([header + [f"outcome:{n}" for n in RESPONSES], *rows]))
    if report:
        from brothwatch.reports.acetification import simulation_report

        write_text(report, simulation_report(summary, series))
    show(summary, simulation, as_json=as_json)


@app.command()
def predict(
    table_file: TableFile,
    *,
    parameter_file: ParameterFile = None,
    changes: Changes = None,
    columns: Columns = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.csv", help="The conditions and the results."),
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Give the settled cycle of each row, and the error where the table has results."""
    from brothwatch.cli.acetification_table import predicted_rows, read_experiments
    from brothwatch.cli.acetification_view import comparison

    check_new(output, "-o", ".csv", [table_file, parameter_file])
    if report:
        check_report(report, others=[table_file, parameter_file])
    parameters, known = _parameters(parameter_file, changes)
    table = read_experiments(table_file, columns or [], feed_of=parameters)
    notes = [] if table.conditions[0].feed_ethanol else _feed_note(parameter_file, known)
    summary = table.beside(parameters) | {"notes": notes}
    if output:
        write_text(output, as_csv(predicted_rows(summary)))
    _finish_report(report, summary, table_file)
    show(summary, comparison, as_json=as_json)


@app.command()
def fit(
    table_file: TableFile,
    *,
    wanted: Annotated[
        str | None,
        typer.Option(
            "--fit", metavar="A,B", help="By default the feed, and what else the table asks for."
        ),
    ] = None,
    parameter_file: ParameterFile = None,
    changes: Changes = None,
    columns: Columns = None,
    validate: Annotated[bool, typer.Option(help="Fit again without each row.")] = True,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.toml", help="The parameters to write."),
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Fit parameters to a table, and say which of them it cannot identify."""
    from brothwatch.cli.acetification_table import read_experiments
    from brothwatch.cli.acetification_view import fitted
    from brothwatch_models.process.acetification.fitting import fit_parameters
    from brothwatch_models.process.acetification.parameters import parameters_text

    check_new(output, "-o", ".toml", [table_file, parameter_file])
    if report:
        check_report(report, others=[table_file, parameter_file])
    start, known = _parameters(parameter_file, changes)
    names = names_in(wanted, "--fit")
    table = read_experiments(
        table_file, columns or [], feed_of=start if "feed_ethanol" in known else None
    )
    if not table.responses:
        raise InputError(f"{table_file} has no results to fit: add a `productivity` column, in g/h")
    with progress_bar("Fitting") as progress:
        found, summary = fit_parameters(
            table, start, wanted=names, held=known, validate=validate, progress=progress
        )
    if output:
        remarks = {
            e["name"]: f"fitted, {e['verdict']}" for e in summary["parameters"] if e["fitted"]
        }
        write_text(output, parameters_text(found, remarks))
    _finish_report(report, summary, table_file)
    show(summary, fitted, as_json=as_json)


def _finish_report(report: Path | None, summary: dict[str, Any], table_file: Path) -> None:
    if report:
        from brothwatch.reports.acetification import table_report

        write_text(report, table_report(summary, table_file.name))


def _parameters(path: Path | None, changes: Sequence[str] | None) -> "tuple[Parameters, list[str]]":
    """The parameters, and the names of those that `--set` gave."""
    from brothwatch_drivers.formats.names import assignments, choices
    from brothwatch_models.process.acetification.parameters import Parameters, parse_parameters

    base = Parameters()
    if path:
        base = parse_parameters(read_limited(path, 100_000, "a parameter file"), str(path))
    given = {n: number(v, "--set") for n, v in assignments("--set", changes or []).items()}
    for name in given.keys() - Parameters.model_fields.keys():
        raise InputError(f"--set: {name!r} is no parameter: {choices(name, base.model_dump())}")
    return Parameters.checked(base.model_dump() | given, "--set"), list(given)


def _feed_note(path: Path | None, known: Sequence[str]) -> list[str]:
    if path or "feed_ethanol" in known:
        return []
    return [
        "The feed's strength, 11 % v/v, is a parameter fitted to published experiments, and not a "
        "measurement. Results depend strongly on it."
    ]


def _long_rows(series: "dict[str, SampledCycle]") -> Iterator[list[str | float]]:
    from brothwatch_models.process.acetification.series import VARIABLES

    yield ["batch", "time (h)", *(f"{name} ({unit})" for name, unit in VARIABLES.items())]
    for name, each in series.items():
        for hour, values in zip(each.hours.tolist(), each.values.tolist(), strict=True):
            yield [name, hour, *(float(f"{value:.6g}") for value in values)]

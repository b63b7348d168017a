"""`brothwatch trajectory`: learn how good batches evolve, and check batches against that."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brothwatch.cli import files, options
from brothwatch.cli.calibrate import read_recipe
from brothwatch.cli.connecting import DateOrder
from brothwatch.cli.files import check_output, write_atomically
from brothwatch.cli.output import progress_bar, remark, results
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch.cli.trajectory_table import BatchTable
    from brothwatch_models.axis import Axis

app = typer.Typer(
    help="Learn how good batches evolve, and check batches against that.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a report with the tunnels.")
]


@app.command()
def fit(
    table_file: options.TableFile,
    *,
    output: options.Output,
    batch_column: options.BatchColumn = None,
    time_column: options.TimeColumn = None,
    time_unit: Annotated[
        str | None,
        typer.Option(
            metavar="s|min|h|d|sample", help="By default h, unless the column's name gives one."
        ),
    ] = None,
    start_column: options.StartColumn = None,
    timezone: options.Timezone = None,
    date_order: DateOrder = None,
    variables: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The inputs. By default the spectrum, or all numbers."),
    ] = None,
    batches: options.Batches = None,
    exclude: options.Exclude = None,
    components: Annotated[
        int | None, typer.Option(metavar="N", help="By default chosen by leaving out batches.")
    ] = None,
    align: Annotated[
        str, typer.Option(metavar="time|maturity", help="What batches are compared at.")
    ] = "time",
    max_age: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]TIME",
            help="How long one input's, or every input's, measurement stands. May be repeated.",
        ),
    ] = None,
    false_alarm_rate: Annotated[
        float,
        typer.Option(metavar="SHARE", help="The chance that a good batch has a deviation alarm."),
    ] = 0.05,
    recipe_file: Annotated[
        Path | None, typer.Option("--recipe", metavar="FILE", help="Steps for spectra, in TOML.")
    ] = None,
    report: Report = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit a trajectory to good batches, backtest it, and write its model file."""
    from brothwatch.cli.trajectory_table import Layout, read_references
    from brothwatch.cli.trajectory_view import overview
    from brothwatch_models.model_file import dump_model, model_id
    from brothwatch_models.trajectory import check_batch, fit_trajectory

    check_output(output, inputs=[table_file, recipe_file])
    if report:
        files.check_report(report, others=[table_file, recipe_file, output])
    recipe = read_recipe(recipe_file) if recipe_file else None
    layout = Layout(
        batch_column, time_column, time_unit, start_column, timezone, batches, exclude, date_order
    )
    table = read_references(table_file, layout, options.names_in(variables, "--variables"))
    if variables is None:
        table = _without_rare_variables(table)
    with progress_bar("Fitting") as progress:
        model = fit_trajectory(
            table.axis,
            table.batches,
            time_unit=table.time_unit,
            components=components,
            align=align,
            max_age=_max_ages(max_age or [], table.axis),
            false_alarm_rate=false_alarm_rate,
            recipe=recipe,
            progress=progress,
        )
    content = dump_model(model)
    write_atomically(output, content)
    if report:
        from brothwatch.reports import backtest_report

        checked = [check_batch(model, batch) for batch in table.batches]
        source = f"{table_file.name}, model {model_id(content)}"
        write_atomically(report, backtest_report(model, checked, source).encode(errors="replace"))
    options.print_fitted(model.summary(), model_id(content), output, overview, as_json=as_json)


@app.command()
def check(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A trajectory's file.")],
    table_file: options.TableFile,
    *,
    batch_column: options.BatchColumn = None,
    time_column: options.TimeColumn = None,
    time_unit: options.TableTimeUnit = None,
    start_column: options.StartColumn = None,
    timezone: options.Timezone = None,
    date_order: DateOrder = None,
    batches: options.Batches = None,
    exclude: options.Exclude = None,
    k: Annotated[float, typer.Option("--k", metavar="SD", help="Half the tunnel's width.")] = 3.0,
    report: Report = None,
    as_json: options.AsJson = False,
    rows: Annotated[
        bool, typer.Option("--rows", help="Print JSON with every row's output.")
    ] = False,
) -> None:
    """Give each batch's first tunnel and deviation alarms, as the live service would raise them.

    Also tell whether the batches, in the table's order, drift away from the references.
    """
    import orjson

    from brothwatch.cli.trajectory_table import Layout, read_for
    from brothwatch.cli.trajectory_view import drift_lines, findings, findings_json
    from brothwatch_models.trajectory import Trajectory, check_batch, judge_drift

    if report:
        files.check_report(report, others=[model_file, table_file])
    model = options.read_model(model_file, Trajectory)
    layout = Layout(
        batch_column, time_column, time_unit, start_column, timezone, batches, exclude, date_order
    )
    table = read_for(model, table_file, layout)
    checked = [check_batch(model, batch, k=k, axis=table.axis) for batch in table.batches]
    drift = judge_drift(model, [(each.batch, each.summary) for each in checked])
    if report:
        from brothwatch.reports import check_report

        source = f"{table_file.name} against {model_file.name}"
        page = check_report(model, checked, k, source, drift)
        write_atomically(report, page.encode(errors="replace"))
    with results():
        if as_json or rows:
            entries = [findings_json(batch, table, rows=rows) for batch in checked]
            found = {"batches": entries, "time_unit": model.time_unit, "drift": drift}
            print(orjson.dumps(found).decode())
        else:
            print(*findings(checked, table), sep="\n")
            if len(checked) > 1:
                print(*drift_lines(drift), sep="\n")


def _max_ages(texts: Sequence[str], axis: "Axis") -> dict[str, float]:
    from brothwatch_drivers.formats.names import fold
    from brothwatch_models.trajectory import SPECTRUM

    inputs = {fold(name): name for name in axis.names or (SPECTRUM,)}
    ages: dict[str, float] = {}
    for text in sorted(texts, key=lambda text: "=" in text):
        name, _, number = text.rpartition("=")
        try:
            age = float(number)
        except ValueError:
            raise InputError(
                f"--max-age is {text!r}: give a number in the time unit, such as 4 or glucose=4"
            ) from None
        ages |= dict.fromkeys([inputs.get(fold(name), name)] if name else inputs.values(), age)
    return ages


def _without_rare_variables(table: "BatchTable") -> "BatchTable":
    """A column that was not asked for, and that few batches fill, is no reason to stop."""
    from dataclasses import replace

    import numpy as np

    from brothwatch_drivers.formats.names import listed
    from brothwatch_models.axis import Axis
    from brothwatch_models.trajectory.grid import FEWEST_BATCHES

    if not table.axis.names:
        return table
    counts = np.sum([~np.isnan(batch.values).all(axis=0) for batch in table.batches], axis=0)
    kept = counts >= FEWEST_BATCHES
    if kept.all() or not kept.any():
        return table
    names = table.axis.names
    rare = [names[at] for at in np.flatnonzero(~kept).tolist()]
    remark(f"Not inputs, as fewer than {FEWEST_BATCHES} batches have values: {listed(rare)}.")
    units = {n: unit for n, unit in zip(names, table.axis.units, strict=True) if n not in rare}
    batches = [replace(batch, values=batch.values[:, kept]) for batch in table.batches]
    return replace(table, axis=Axis.variables(units, units), batches=batches)

"""`brothwatch outcome`: forecast how a batch will end."""

import csv
import math
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brothwatch.cli import options
from brothwatch.cli.connecting import DateOrder
from brothwatch.cli.files import check_output, write_atomically
from brothwatch.cli.output import aligned, printable, progress_bar, remark, results
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch_models.trajectory import Outcome

app = typer.Typer(
    help="Forecast how a batch will end.", no_args_is_help=True, rich_markup_mode=None
)

_COLUMNS = {"value": "", "low": "_low", "high": "_high", "quality": "_quality"}
_STAGES_SHOWN = 7


@app.command()
def fit(
    trajectory_file: Annotated[
        Path, typer.Argument(metavar="TRAJECTORY", help="The trajectory that gives the scores.")
    ],
    table_file: options.TableFile,
    outcomes_file: Annotated[
        Path, typer.Argument(metavar="OUTCOMES", help="A row for each batch: outcomes, conditions.")
    ],
    *,
    targets: Annotated[
        list[str],
        typer.Option("--target", metavar="NAME", help="A column to forecast. May be repeated."),
    ],
    output: options.Output,
    conditions: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Columns of OUTCOMES that are known when a batch starts."),
    ] = None,
    batch_column: options.BatchColumn = None,
    time_column: options.TimeColumn = None,
    time_unit: options.TableTimeUnit = None,
    start_column: options.StartColumn = None,
    timezone: options.Timezone = None,
    date_order: DateOrder = None,
    batches: options.Batches = None,
    exclude: options.Exclude = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit and cross-validate an outcome model, and write its model file."""
    from brothwatch.cli.outcome_table import BatchRecords
    from brothwatch.cli.trajectory_table import Layout, read_for
    from brothwatch_drivers.formats.names import listed
    from brothwatch_models.model_file import dump_model, model_id
    from brothwatch_models.trajectory import Trajectory, fit_outcome

    check_output(output, inputs=[trajectory_file, table_file, outcomes_file])
    trajectory = options.read_model(trajectory_file, Trajectory)
    layout = Layout(
        batch_column, time_column, time_unit, start_column, timezone, batches, exclude, date_order
    )
    table = read_for(trajectory, table_file, layout)
    records = BatchRecords(outcomes_file, batch_column, [batch.id for batch in table.batches])
    names = options.names_in(conditions, "--conditions") or []
    columns = [records.table.require(name) for name in (*targets, *names)]
    if twice := [name for name in columns if columns.count(name) > 1]:
        raise InputError(f"{twice[0]!r} is named twice in --target and --conditions: keep one")
    if not names and (unused := [name for name in records.other_columns if name not in columns]):
        remark(f"No conditions are used. --conditions may name some of {listed(unused)}.")
    with progress_bar("Fitting") as progress:
        model = fit_outcome(
            trajectory,
            table.batches,
            {name: records.column(name) for name in targets},
            records.conditions(names),
            units={name: records.table.unit(name) for name in targets},
            axis=table.axis,
            progress=progress,
        )
    content = dump_model(model)
    write_atomically(output, content)
    options.print_fitted(model.summary(), model_id(content), output, _overview, as_json=as_json)


@app.command()
def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="An outcome model's file.")],
    table_file: options.TableFile,
    conditions_file: Annotated[
        Path | None,
        typer.Argument(metavar="[CONDITIONS]", help="A row for each batch, with its conditions."),
    ] = None,
    *,
    at: Annotated[
        float | None,
        typer.Option(
            metavar="TIME", help="Use only rows up to this batch time, in the model's unit."
        ),
    ] = None,
    batch_column: options.BatchColumn = None,
    time_column: options.TimeColumn = None,
    time_unit: options.TableTimeUnit = None,
    start_column: options.StartColumn = None,
    timezone: options.Timezone = None,
    date_order: DateOrder = None,
    batches: options.Batches = None,
    exclude: options.Exclude = None,
    as_json: options.AsJson = False,
) -> None:
    """Print CSV with each batch's forecast, 95 % interval and quality, as of its last row."""
    import orjson

    from brothwatch.cli.outcome_table import BatchRecords
    from brothwatch.cli.trajectory_table import Layout, read_for
    from brothwatch_models.trajectory import Outcome

    if at is not None and math.isnan(at):
        raise InputError("--at is nan: give a batch time")
    model = options.read_model(model_file, Outcome)
    layout = Layout(
        batch_column, time_column, time_unit, start_column, timezone, batches, exclude, date_order
    )
    table = read_for(model.trajectory, table_file, layout)
    conditions: Mapping[str, Mapping[str, float]] = {}
    if conditions_file:
        records = BatchRecords(conditions_file, batch_column, [batch.id for batch in table.batches])
        conditions = records.conditions([n for n in model.conditions if records.table.find(n)])
    forecasts = {
        batch.id: model.forecast(batch, conditions.get(batch.id), until=at, axis=table.axis)
        for batch in table.batches
    }
    with results():
        if as_json:
            entries = [{"batch": batch, "forecasts": own} for batch, own in forecasts.items()]
            print(orjson.dumps({"batches": entries, "time_unit": model.time_unit}).decode())
        else:
            _print_csv(model, forecasts)


def _print_csv(model: "Outcome", forecasts: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> None:
    from brothwatch_drivers.formats.spreadsheet import safe_cell

    writer = csv.writer(sys.stdout, lineterminator="\n")
    names = [name + suffix for name in model.targets for suffix in _COLUMNS.values()]
    writer.writerow(map(safe_cell, ["batch", "as_of", *names]))
    for batch, own in forecasts.items():
        cells = [own[name][key] for name in model.targets for key in _COLUMNS]
        writer.writerow([safe_cell(batch), next(iter(own.values()))["as_of"], *cells])
    sys.stdout.flush()
    for batch, own in forecasts.items():
        if reasons := dict.fromkeys(r for forecast in own.values() for r in forecast["reasons"]):
            remark(f"{batch}: {'; '.join(reasons)}")


def _overview(summary: Mapping[str, Any]) -> Iterator[str]:
    yield printable(f"Scores of {summary['axis']}")
    yield printable(f"Conditions: {', '.join(summary['conditions']) or 'none'}")
    for name, target in summary["targets"].items():
        low, high = target["range"]
        yield ""
        yield printable(
            f"{name}: {target['batches']} batches, {low:.4g} to {high:.4g} {target['unit'] or ''}"
        ).rstrip()
        stages = target["stages"]
        shown = [*stages[: -1 : max(1, len(stages) // (_STAGES_SHOWN - 1))], stages[-1]]
        yield from aligned(
            [
                [f"Time ({summary['time_unit']})", *(f"{s['time']:.4g}" for s in shown)],
                ["Components", *(str(s["components"]) for s in shown)],
                ["RMSECV", *(f"{s['rmsecv']:.3g}" for s in shown)],
            ]
        )
        yield f"  Always predicting the mean has RMSECV {target['mean_rmsecv']:.3g}."
    for note in summary["notes"]:
        yield printable(f"Note: {note}.")

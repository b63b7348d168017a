"""`brothwatch advice`: make a feed advice, and try it on a table."""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from brothwatch.cli import options
from brothwatch.cli.connecting import DateOrder
from brothwatch.cli.files import check_output, check_report, write_atomically
from brothwatch.cli.output import aligned, results
from brothwatch_models.errors import InputError

app = typer.Typer(help="Make and try a feed advice.", no_args_is_help=True, rich_markup_mode=None)

_COLUMNS = (
    *("batch", "time", "feed_rate", "feed_rate_quality"),
    *("uptake_g_h", "volume_l", "limited_by", "reason"),
)


def _number(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


FeedGlucose = Annotated[float, _number("G/L", "Glucose in the feed.")]
Volume = Annotated[float, _number("L", "The broth at the start of a batch.")]
MaxRate = Annotated[float, _number("ML/H", "The highest rate to advise.")]
MaxVolume = Annotated[float | None, _number("L", "At this volume the advice is 0.")]
Density = Annotated[float | None, _number("G/ML", "For feeds that are recorded by weight.")]
Unchecked = Annotated[float | None, _number("H", "Withhold it so long after the last sample.")]
Input = Annotated[
    str | None, typer.Option(metavar="NAME", help="The name that this is served under, in g/L.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")]


@app.command("glucose")
def hold_glucose(
    context: typer.Context,
    *,
    set_point: Annotated[float, _number("G/L", "The glucose to hold.")],
    feed_glucose: FeedGlucose,
    volume: Volume,
    max_rate: MaxRate,
    output: options.Output,
    max_volume: MaxVolume = None,
    feed_density: Density = None,
    max_unchecked_h: Unchecked = None,
    glucose: Input = None,
    response_h: Annotated[float | None, _number("H", "Time constant of a correction; 4.")] = None,
    max_rise: Annotated[float | None, _number("G/L/H", "The fastest correction; 0.2.")] = None,
    window_h: Annotated[float | None, _number("H", "Over which uptake is estimated; 12.")] = None,
    tolerance: Annotated[float | None, _number("G/L", "Largest unexplained error; 0.4.")] = None,
    report: Report = None,
    as_json: options.AsJson = False,
) -> None:
    """The feed that holds predicted glucose at a set point, as for CHO cells."""
    _make("glucose", context.params, output, report, as_json)


@app.command("oxidative")
def keep_oxidative(
    context: typer.Context,
    *,
    uptake: Annotated[float, _number("G/G/H", "The glucose that the strain can respire.")],
    feed_glucose: FeedGlucose,
    volume: Volume,
    max_rate: MaxRate,
    output: options.Output,
    max_volume: MaxVolume = None,
    feed_density: Density = None,
    max_unchecked_h: Unchecked = None,
    biomass: Input = None,
    ethanol: Input = None,
    ethanol_low: Annotated[float | None, _number("G/L", "Above it, the feed is cut; 0.2.")] = None,
    ethanol_high: Annotated[float | None, _number("G/L", "At it, the feed stops; 1.")] = None,
    tolerance: Annotated[float | None, _number("SHARE", "Largest biomass error; 0.3.")] = None,
    report: Report = None,
    as_json: options.AsJson = False,
) -> None:
    """The feed that keeps yeast growing oxidatively, from predicted biomass and ethanol."""
    _make("oxidative", context.params, output, report, as_json)


def _column(text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=text)


@app.command()
def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A feed advice's file.")],
    table_file: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A row for each time, with the advice's inputs.")
    ],
    *,
    feed: Annotated[str | None, _column("The amount pumped since the row before.")] = None,
    bolus: Annotated[str | None, _column("An amount given just after the row's reading.")] = None,
    sample: Annotated[
        list[str] | None, typer.Option(metavar="NAME=COLUMN", help="An input's laboratory values.")
    ] = None,
    batch_column: options.BatchColumn = None,
    time_column: options.TimeColumn = None,
    time_unit: Annotated[
        str | None, typer.Option(metavar="s|min|h|d", help="Of the table's times. By default h.")
    ] = None,
    start_column: options.StartColumn = None,
    timezone: options.Timezone = None,
    date_order: DateOrder = None,
    batches: options.Batches = None,
    exclude: options.Exclude = None,
    as_json: options.AsJson = False,
) -> None:
    """Print CSV with the rate in mL/h that the service would have advised at each reading."""
    import orjson

    from brothwatch.cli.advice_table import Columns, advised_rows
    from brothwatch.cli.trajectory_table import Layout
    from brothwatch_drivers.formats.names import assignments
    from brothwatch_drivers.formats.spreadsheet import safe_cell
    from brothwatch_models.advice import Advice

    model = options.read_model(model_file, Advice)
    layout = Layout(
        batch_column, time_column, time_unit, start_column, timezone, batches, exclude, date_order
    )
    columns = Columns(feed, bolus, assignments("--sample", sample or ()))
    rows = [
        (batch, time, rate, "bad" if rate is None else "good", uptake, volume, limit, why or "")
        for batch, time, (rate, why, uptake, volume, limit) in advised_rows(
            model, table_file, layout, columns
        )
    ]
    with results():
        if as_json:
            items = [dict(zip(_COLUMNS, row, strict=True)) for row in rows]
            print(orjson.dumps({"advice": items}).decode())
        else:
            writer = csv.writer(sys.stdout, lineterminator="\n")
            for row in (_COLUMNS, *rows):
                writer.writerow(safe_cell(each) if isinstance(each, str) else each for each in row)


def _make(
    law: str, given: dict[str, Any], output: Path, report: Path | None, as_json: bool
) -> None:
    from pydantic import ValidationError

    from brothwatch_models.advice import Advice
    from brothwatch_models.model_file import dump_model, model_id
    from brothwatch_models.validation import explain

    check_output(output, inputs=[])
    if report:
        check_report(report, [output])
    settings = {
        name: value
        for name, value in given.items()
        if value is not None and name not in ("output", "report", "as_json")
    }
    try:
        model = Advice.from_json(settings | {"law": law})
    except ValidationError as error:
        errors = [
            each | {"loc": [f"--{name}".replace("_", "-") for name in each["loc"][1:]]}
            for each in map(dict[str, Any], error.errors())
        ]
        raise InputError(explain(errors)) from None
    content = dump_model(model)
    write_atomically(output, content)
    if report:
        from brothwatch.reports.advice import advice_report

        write_atomically(report, advice_report(model, output.name).encode(errors="replace"))
    options.print_fitted(model.summary(), model_id(content), output, _overview, as_json=as_json)


def _overview(summary: dict[str, Any]) -> Iterator[str]:
    yield f"Advises feed_rate in mL/h from {' and '.join(summary['variables'])}, with"
    settings = summary["settings"].items()
    yield from aligned([[name, str(value)] for name, value in settings if value is not None])

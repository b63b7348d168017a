"""`brothwatch experiments`: design runs, model a response, and find where it is best."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brothwatch.cli.conditions import Report, Seed, as_csv, number, show, write_text
from brothwatch.cli.files import check_new, check_report
from brothwatch.cli.options import AsJson, names_in
from brothwatch.cli.output import progress_bar, remark
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch_models.process.experiments.surface import Method

app = typer.Typer(
    help="Design runs over operating conditions, model a response, and find where it is best.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


class Design(StrEnum):
    """The kind of design."""

    FACE_CENTRED = "face-centred"
    BOX_BEHNKEN = "box-behnken"


class Models(StrEnum):
    """What is fitted."""

    QUADRATIC = "quadratic"
    NETWORK = "network"
    BOTH = "both"


class Terms(StrEnum):
    """How the quadratic's terms are chosen."""

    STEPWISE = "stepwise"
    BEST_SUBSET = "best-subset"
    ALL = "all"


class Goal(StrEnum):
    """Which way is better."""

    MAX = "max"
    MIN = "min"


@app.command()
def design(
    kind: Design,
    factors: Annotated[
        list[str], typer.Argument(metavar="NAME=LOW:HIGH...", help="Each factor and its range.")
    ],
    *,
    centre_runs: Annotated[
        int, typer.Option(min=0, max=100, metavar="N", help="Runs at the centre.")
    ] = 3,
    half: Annotated[
        bool, typer.Option("--half", help="Half of a face-centred design's corners.")
    ] = False,
    response: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add an empty column to fill in.")
    ] = None,
    shuffle: Annotated[bool, typer.Option(help="Put the runs in random order.")] = True,
    seed: Seed = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.csv", help="Else it is printed.")
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """List the runs to make, in the order to make them."""
    import numpy as np

    from brothwatch_models.process.experiments.designs import box_behnken, face_centred

    check_new(output, "-o", ".csv", [])
    if output and output.exists():
        raise InputError(f"-o {output} exists, and may hold results: give another name")
    if report:
        check_report(report, others=[])
    ranges = _ranges(factors, taken=["run", response or ""])
    if kind is Design.FACE_CENTRED:
        coded = face_centred(len(ranges), centre_runs, half=half)
    elif half:
        raise InputError("--half is for a face-centred design: leave it out")
    else:
        coded = box_behnken(len(ranges), centre_runs)
    coded = np.random.default_rng(seed).permutation(coded) if shuffle else coded
    low, high = np.array(list(ranges.values())).T
    settings = ((1 - coded) / 2 * low + (1 + coded) / 2 * high).tolist()
    runs = [
        {"run": at} | {name: float(f"{x:.10g}") for name, x in zip(ranges, row, strict=True)}
        for at, row in enumerate(settings, 1)
    ]
    blank = [""] * bool(response)
    header = [*runs[0], *filter(None, [response])]
    table = as_csv([header, *([*run.values(), *blank] for run in runs)])
    summary = {"design": kind.value, "factors": list(ranges), "runs": runs}
    if output:
        write_text(output, table)
        remark(f"Wrote {len(runs)} runs to {output}.")
    if report:
        from brothwatch.reports.experiments import design_report

        write_text(report, design_report(summary))
    if as_json or not output:
        show(summary, lambda _: [table.rstrip("\n")], as_json=as_json)


@app.command()
def fit(
    table_file: Annotated[Path, typer.Argument(metavar="TABLE", help="A row for each run.")],
    *,
    response: Annotated[str, typer.Option(metavar="COLUMN", help="What the runs gave.")],
    factors: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="What was set. By default guessed, and printed."),
    ] = None,
    model: Annotated[
        Models, typer.Option(help="Both are compared on the same folds.")
    ] = Models.BOTH,
    terms: Annotated[Terms, typer.Option(help="How the quadratic's are chosen.")] = Terms.STEPWISE,
    neurons: Annotated[
        str, typer.Option(metavar="N,N", help="The network's sizes to choose among.")
    ] = "3,5,10",
    goal: Annotated[Goal, typer.Option(help="Whether the highest or lowest is best.")] = Goal.MAX,
    folds: Annotated[str, typer.Option(metavar="N|loo", help="Of the cross-validation.")] = "10",
    repeats: Annotated[
        int | None, typer.Option(min=1, max=100, metavar="N", help="10, or fewer for many runs.")
    ] = None,
    resamples: Annotated[
        int | None, typer.Option(min=40, max=2000, metavar="N", help="400, or fewer for many runs.")
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="A=1,B=2", help="Also predict at these settings. May be repeated."),
    ] = None,
    seed: Seed = 0,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Fit a quadratic and a network, compare them, and find the best point in the tested region."""
    from threadpoolctl import threadpool_limits

    from brothwatch.cli.experiments_table import read_runs, settings_in
    from brothwatch.cli.experiments_view import overview
    from brothwatch_models.process.experiments.study import Plan, study

    if report:
        check_report(report, others=[table_file])
    count = None if folds.casefold() == "loo" else _whole(folds, "--folds", least=2)
    methods = _methods(model, terms, neurons, seed)
    runs = read_runs(table_file, response, names_in(factors, "--factors"))
    points = [settings_in(text, runs) for text in at or ()]
    plan = Plan(count, repeats, resamples, seed, maximise=goal is Goal.MAX)
    with progress_bar("Fitting") as progress, threadpool_limits(1):
        found = study(runs, methods, plan, points, progress)
    if report:
        from brothwatch.reports.experiments import study_report

        write_text(report, study_report(found, table_file.name))
    for each in found.summary["models"].values():
        del each["best"]["resampled"]
    show(found.summary, overview, as_json=as_json)


def _methods(model: Models, terms: Terms, neurons: str, seed: int) -> "list[Method[Any]]":
    from brothwatch_models.process.experiments.network import NetworkMethod
    from brothwatch_models.process.experiments.quadratic import QuadraticMethod

    sizes = {_whole(each, "--neurons", least=1) for each in neurons.split(",")}
    both: list[Method[Any]] = [QuadraticMethod(terms.value), NetworkMethod(sorted(sizes), seed)]
    return [each for each in both if model in (each.name, Models.BOTH)]


def _whole(text: str, option: str, least: int) -> int:
    if (value := number(text, option)) % 1 or value < least:
        raise InputError(f"{option} has {text!r}: give a whole number from {least} up")
    return int(value)


def _ranges(texts: Sequence[str], taken: Sequence[str]) -> dict[str, tuple[float, float]]:
    from brothwatch_drivers.formats.names import fold

    ranges: dict[str, tuple[float, float]] = {}
    for text in texts:
        name, _, ends = text.rpartition("=")
        if not name.strip() or ends.count(":") != 1:
            raise InputError(f"{text!r} is no factor: write it like temperature=28:34")
        low, high = (number(end, name) for end in ends.split(":"))
        if high - low <= 1e-8 * abs(high):
            raise InputError(f"{name} runs from {low:g} to {high:g}: give a low end, then a higher")
        if fold(name) in map(fold, [*ranges, *taken]):
            raise InputError(f"two columns would be named {name!r}: give one another name")
        ranges[name.strip()] = low, high
    return ranges

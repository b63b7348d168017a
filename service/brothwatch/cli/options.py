"""The options that many commands share, and reading and announcing a model file."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from brothwatch.cli.files import read_limited
from brothwatch.cli.output import results
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch_models.advice import Advice
    from brothwatch_models.process.nutrients import Forecast
    from brothwatch_models.trajectory import Outcome, Trajectory

M = TypeVar("M", "Trajectory", "Outcome", "Forecast", "Advice")

TableFile = Annotated[
    Path,
    typer.Argument(
        metavar="TABLE", help="A row for each batch and time: variables, or a spectrum."
    ),
]
Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
BatchColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Names each row's batch. By default `batch`.")
]
TimeColumn = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Batch times, or dates with times. By default `time`."),
]
TableTimeUnit = Annotated[
    str | None,
    typer.Option(metavar="s|min|h|d|sample", help="Of the table's times, if not the model's."),
]
StartColumn = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="For dates: each batch's start. By default its first row's time."
    ),
]
Timezone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="Of dates without one, such as Europe/Berlin.")
]
Batches = Annotated[
    list[str] | None,
    typer.Option(metavar="IDS", help="Only these batches, such as B1,B2 or 1-36."),
]
Exclude = Annotated[list[str] | None, typer.Option(metavar="IDS", help="Batches to leave out.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def names_in(text: str | None, option: str) -> list[str] | None:
    """The names in a comma list, or None for an option that was not given."""
    if text is None:
        return None
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise InputError(f"{option} is empty: give names with commas between them")
    return names


def read_model(path: Path, kind: type[M]) -> M:
    """The model in a file, which must be of this kind."""
    from brothwatch_models.model_file import MAX_FILE_BYTES, load_model

    try:
        model = load_model(read_limited(path, MAX_FILE_BYTES, "a model file"))
    except InputError as error:
        if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
            raise InputError(f"{path} is a table: give the model first, then the table") from None
        raise InputError(f"{path}: {error}") from None
    if not isinstance(model, kind):
        command = "advice" if kind.kind == "advice" else f"{kind.kind} fit"
        raise InputError(
            f"{path} is a model of kind {model.kind}: give a file that `brothwatch {command}` wrote"
        )
    return model


def print_fitted(
    summary: dict[str, Any],
    model_id: str,
    output: Path,
    overview: Callable[[dict[str, Any]], Iterable[str]],
    *,
    as_json: bool,
) -> None:
    """Print what a fit found, and where its model was written."""
    import orjson

    with results():
        if as_json:
            print(orjson.dumps(summary | {"model": model_id}).decode())
        else:
            print(*overview(summary), sep="\n")
            print(f"\nWrote model {model_id} to {output}")

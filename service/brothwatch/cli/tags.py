"""`brothwatch tags` and `brothwatch loop-test`."""

import csv
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brothwatch.cli.connecting import LOCAL_URL, Token, Url, connected
from brothwatch.cli.output import aligned, counted, printable, remark, results
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch.client import Client

tags_app = typer.Typer(help="The tags that control systems read.", no_args_is_help=True)
loop_test_app = typer.Typer(help="Force a tag for a while, as simulated.", no_args_is_help=True)

_Reactor = Annotated[str | None, typer.Option(help="Only this reactor's.")]
_COLUMNS = (
    *("tag", "reactor", "kind", "unit", "range_low", "range_high", "description"),
    *("value_register", "quality_register", "simulated_register", "age_register"),
)


@tags_app.command("list")
def list_tags(
    name: Annotated[str | None, typer.Argument(help="Only this tag and those under it.")] = None,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Show each tag as control systems read it now."""
    with connected(url, token) as client:
        tags = _tags(client, name=name)
    if not tags:
        raise InputError(f"there is no tag {name!r}: leave the name out to see all")
    rows = [
        [
            tag["name"],
            _shown(tag["value"], tag["unit"]),
            tag["quality"],
            "; ".join(tag["reasons"]),
        ]
        for tag in tags
    ]
    with results():
        print(*aligned(rows, left=4), sep="\n")


@tags_app.command()
def export(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: standard output.")
    ] = None,
    reactor: _Reactor = None,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Write the tag list, with each tag's Modbus registers, as CSV."""
    with connected(url, token) as client:
        tags = _tags(client, reactor=reactor)
    rows = [_COLUMNS, *_rows(tags)]
    if output:
        # The mark tells spreadsheets that this is UTF-8.
        with output.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(rows)
    else:
        with results():
            csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
    if left := sum(tag["address"] is None and tag["kind"] != "text" for tag in tags):
        remark(f"Modbus has no address left for {counted(left, 'tag')}: use OPC UA for those")


def _tags(client: "Client", **query: Any) -> list[Any]:
    if not client.get("/scada")["on"]:
        from brothwatch.scada.tags import NO_FACE

        raise InputError(NO_FACE)
    return list(client.items("/tags", limit=5000, **query))


def _rows(tags: Sequence[Mapping[str, Any]]) -> Iterator[Sequence[Any]]:
    from brothwatch.scada.tags import OFFSETS
    from brothwatch_drivers.formats.spreadsheet import safe_cell

    for tag in sorted(tags, key=lambda each: (each["address"] is None, each["address"])):
        words = [safe_cell(tag[key] or "") for key in ("name", "reactor", "kind", "unit")]
        registers = [tag["address"] and tag["address"] + offset for offset in OFFSETS]
        yield [*words, *(tag["range"] or ("", "")), safe_cell(tag["description"]), *registers]


def _shown(value: Any, unit: str | None = None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    number = str(value).lower() if isinstance(value, int) else f"{value:.6g}"
    return f"{number} {unit}" if unit else number


# So that a negative value is not taken for an option.
@loop_test_app.command(context_settings={"ignore_unknown_options": True})
def start(
    tag: Annotated[str, typer.Argument(help="Such as R1.predictions.glucose.")],
    value: Annotated[str, typer.Argument(help="In the tag's unit; or true, false, or bad.")],
    reason: Annotated[str, typer.Option(help="For the audit trail.")],
    seconds: Annotated[float, typer.Option(help="At most 3600.")] = 300,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Force a tag. Control systems see the value, flagged as simulated and never as good."""
    with connected(url, token) as client:
        kinds = {each["name"]: each["kind"] for each in _tags(client, name=tag)}
        forced = _value(value, kinds.get(tag))
        wish = {"tag": tag, "value": forced, "duration_s": seconds, "reason": reason}
        test = client.post("/loop-tests", wish)
    print(printable(f"Loop test {test['id']} forces {tag} to {value} until {test['expires_at']}"))


def _value(text: str, kind: str | None) -> Any:
    words = {"bad": None} if kind == "text" else {"bad": None, "true": True, "false": False}
    if text in words:
        return words[text]
    try:
        number = float(text) if kind != "text" else None
    except ValueError:
        return text
    # The service refuses the text. As a number, NaN would travel as null and force `bad`.
    return number if number is not None and math.isfinite(number) else text


@loop_test_app.command()
def end(
    number: Annotated[int, typer.Argument(metavar="ID", help="As `list` shows it.")],
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Give a tag its own value back."""
    with connected(url, token) as client:
        test = client.post(f"/loop-tests/{number}/end", {})
    print(printable(f"Loop test {number} has ended: {test['tag']} has its own value again"))


@loop_test_app.command("list")
def list_tests(url: Url = LOCAL_URL, token: Token = None) -> None:
    """Show the loop tests that force a tag now."""
    with connected(url, token) as client:
        tests = list(client.items("/loop-tests", running=True))
    rows = [
        [
            *(
                str(test["id"]),
                test["tag"],
                "bad" if test["value"] is None else _shown(test["value"]),
            ),
            *(f"until {test['expires_at']}", test["who"], test["reason"]),
        ]
        for test in tests
    ]
    print(*aligned(rows, left=6) or ["No loop test runs."], sep="\n")

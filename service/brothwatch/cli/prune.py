"""`brothwatch prune`."""

import time
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import typer

from brothwatch.cli.connecting import LOCAL_URL, Token, Url, connected
from brothwatch.cli.output import counted, printable, progress_bar
from brothwatch_models.errors import InputError

_NOUNS = {"spectra": ("spectrum", "spectra"), "results": ("result",), "events": ("event",)}
_MOST_BATCHES = 20


def prune(
    what: Annotated[Literal["spectra", "results", "events"], typer.Argument(metavar="WHAT")],
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Like 90d, 26w or 2y.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="In place of an age: 2024-01-01T00:00Z.")
    ] = None,
    include_good: Annotated[
        bool, typer.Option("--include-good", help="Also of batches marked good.")
    ] = False,
    include_sampled: Annotated[
        bool, typer.Option("--include-sampled", help="Also within 15 minutes of a sample.")
    ] = False,
    delete: Annotated[
        bool, typer.Option("--delete", help="Delete them. It cannot be undone.")
    ] = False,
    reason: Annotated[str | None, typer.Option(help="For the audit trail.")] = None,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Show which old spectra, results or events would go, and with --delete, delete them."""
    if (older_than is None) == (before is None):
        raise InputError("give either --older-than or --before")
    if delete and not (reason or "").strip():
        raise InputError("--delete needs a --reason, for the audit trail")
    wish = {"what": what, "include_good": include_good, "include_sampled": include_sampled}
    with connected(url, token) as client:
        shown = client.get("/retention/preview", **wish, older_than=older_than, before=before)
        print("\n".join(map(printable, _lines(shown))), flush=True)
        if not shown["count"]:
            return
        if not delete:
            print("Nothing has been deleted. To delete them, add --delete and --reason.")
            return
        agreed = {"before": shown["before"], "at_most": shown["count"], "reason": reason}
        client.post("/retention/deletions", wish | agreed)
        with progress_bar("Deleting, which goes on if you leave"):
            while client.get("/retention")["deleting"]:
                time.sleep(0.2)
        left = client.get("/retention/preview", **wish, before=shown["before"])["count"]
    if left:
        raise InputError(f"the deletion was stopped with {left:,} left: run it again")
    print("Deleted. The database will use their space again.")


def _lines(shown: dict[str, Any]) -> Iterator[str]:
    number = counted(shown["count"], *_NOUNS[shown["what"]])
    yield f"From before {shown['before']}, {number} can go: {shown['bytes'] / 1e6:,.1f} MB."
    if batches := shown["batches"]:
        more = f" and {len(batches) - _MOST_BATCHES} more" * (len(batches) > _MOST_BATCHES)
        yield f"  Of the batches {', '.join(batches[:_MOST_BATCHES])}{more}."
    for each in shown["kept"]:
        yield f"  Kept, since {each['text']}: {each['count']:,}."
    if days := shown["uncounted_s"] / 86400:
        yield (
            f"  The age leaves out {days:,.0f} days in which the service was off or its clock "
            "leapt. To count them, give a date as --before."
        )

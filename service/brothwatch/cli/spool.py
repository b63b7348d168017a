"""`brothwatch spool`: a spool that no process holds."""

import os
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brothwatch.cli.collect import Urls, addresses
from brothwatch.cli.connecting import Token
from brothwatch.cli.output import counted
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch.spool.disk import Spool

app = typer.Typer(help="Look into a spool, or empty it.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(help="The spool. Stop the process that holds it first.")]


def with_spool(path: Path, work: "Callable[[Spool], Awaitable[None]]") -> None:
    import asyncio

    from brothwatch.spool.disk import Spool

    async def run() -> None:
        spool = Spool(path)
        try:
            await spool.open()
            await work(spool)
        finally:
            await spool.close()

    if not path.is_file():
        raise InputError(f"there is no spool {path}: check the path")
    asyncio.run(run())


@app.command()
def show(
    file: File,
    as_json: Annotated[bool, typer.Option("--json", help="Each item, as a line of JSON.")] = False,
) -> None:
    """Say what waits, and what has been set aside and why."""
    from brothwatch.spool.showing import to_json

    async def work(spool: "Spool") -> None:
        refused = (await spool.set_aside_items()).values()
        if as_json:
            for item, reason in refused:
                print(to_json(item, reason))
            row = 0
            while items := await spool.after(row):
                print(*(to_json(each) for each in items.values()), sep="\n")
                row = max(items)
            return
        for name, depth in sorted(spool.depths.items()):
            others = counted(depth.items - depth.measurements, "other item")
            size = f"{depth.size / 1e6:.1f} MB"
            print(f"{name}: {counted(depth.measurements, 'measurement')} and {others}, {size}")
        if not spool.depths:
            print("Nothing waits.")
        for item, reason in refused:
            print(f"{item.instrument}: an item is set aside, since {reason}")

    with_spool(file, work)


@app.command()
def forward(
    file: File,
    url: Urls = None,
    token: Token = None,
    ca_file: Annotated[Path | None, typer.Option(help="The site's authority, as PEM.")] = None,
) -> None:
    """Send a spool that was left behind to the service. What newer data have overtaken is late."""
    from brothwatch.collector.left_behind import forward_all

    if not url:
        raise InputError("the service's address is missing: give --url")
    if not token:
        raise InputError("no token: set BROTHWATCH_TOKEN to an operator's")

    async def work(spool: "Spool") -> None:
        count = await forward_all(spool, addresses(url), ca_file, token.strip())
        print(f"Forwarded {counted(count, 'measurement')}. The spool is empty.")

    with_spool(file, work)


@app.command("remove-refused")
def remove_refused(
    file: File,
    output: Annotated[Path, typer.Option("--output", "-o", help="A new file to keep them in.")],
    instrument: Annotated[
        str | None, typer.Option(help="Also all that waits of this one, which is gone for good.")
    ] = None,
) -> None:
    """Move the items that were set aside to a file, as lines of JSON."""
    from brothwatch.spool.pieces import MOST_ITEMS
    from brothwatch.spool.showing import to_json

    async def work(spool: "Spool") -> None:
        if instrument is not None and instrument not in spool.depths:
            raise InputError(f"nothing of {instrument!r} waits in {file}: see `spool show`")
        refused = await spool.set_aside_items()
        with output.open("x", encoding="utf-8") as kept:

            def keep(lines: Iterable[str]) -> None:
                kept.writelines(f"{each}\n" for each in lines)
                kept.flush()
                os.fsync(kept.fileno())

            keep(to_json(*each) for each in refused.values())
            await spool.forget_set_aside(refused)
            count = len(refused)
            while instrument and (rows := await spool.oldest([instrument], MOST_ITEMS)):
                keep(map(to_json, rows.values()))
                await spool.remove(rows)
                count += len(rows)
        print(f"Moved {counted(count, 'item')} to {output}.")

    with_spool(file, work)

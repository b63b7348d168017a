"""`brothwatch collect`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from brothwatch.cli.output import counted
from brothwatch.cli.running import LogFormat, run_until_stopped
from brothwatch.cli.serve import SpoolFile

Urls = Annotated[
    list[str] | None,
    typer.Option("--url", metavar="URL", help="The service. Repeat it for a standby."),
]


def addresses(urls: list[str] | None) -> list[str]:
    return [each.strip() for given in urls or () for each in given.split(",")]


def collect(
    name: Annotated[
        str | None, typer.Argument(help="The collector, if the plant file has several.")
    ] = None,
    config: Annotated[Path, typer.Option(help="The plant file.")] = Path("plant.toml"),
    url: Urls = None,
    spool: SpoolFile = None,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="BROTHWATCH_LOG_FORMAT", help="Of standard error.")
    ] = "text",
) -> None:
    """Read instruments on this computer, and send all to the service, until Ctrl-C.

    What cannot be sent waits on disk. BROTHWATCH_TOKEN serves instruments with no token file.
    """
    import asyncio

    from brothwatch.collector.running import collecting
    from brothwatch.collector.settings import load_collector

    settings = load_collector(config, name, addresses(url), spool)

    async def run() -> None:
        async with collecting(settings, os.environ.get("BROTHWATCH_TOKEN")) as collector:
            waiting = sum(each.measurements for each in collector.spool.depths.values())
            print(f"Collecting {', '.join(settings.drivers)} for {' or '.join(settings.urls)}")
            print(f"Spool: {settings.spool}, with {counted(waiting, 'measurement')}", flush=True)
            await asyncio.Event().wait()

    run_until_stopped(run(), log_format)

"""`brothwatch serve`."""

import gc
import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brothwatch.cli.running import LogFormat, run_until_stopped

if TYPE_CHECKING:
    from brothwatch.config import Config

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "BROTHWATCH_ADMIN_TOKEN"
_DEFAULT_PLANT_FILE = Path("plant.toml")

PlantFile = Annotated[
    Path | None, typer.Option(help="The plant file. Default: plant.toml, if there is one.")
]
DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="BROTHWATCH_DATABASE",
        help="sqlite:///FILE or postgresql://... Default: brothwatch.db by the plant file.",
    ),
]
SpoolFile = Annotated[
    Path | None,
    typer.Option(envvar="BROTHWATCH_SPOOL", help="The file in which polled measurements wait."),
]


def _or_default(plant_file: Path | None) -> Path | None:
    return plant_file or (_DEFAULT_PLANT_FILE if _DEFAULT_PLANT_FILE.exists() else None)


def storage_of(plant_file: Path | None) -> "Config":
    from brothwatch.config import load_storage

    return load_storage(_or_default(plant_file))


def database_of(plant_file: Path | None, database: str | None) -> str:
    """The database that `serve` would use with these options."""
    return database or storage_of(plant_file).database


def admin_token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


def serve(
    config: PlantFile = None,
    database: DatabaseUrl = None,
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8000.")] = None,
    standby: Annotated[
        bool,
        typer.Option(
            "--standby",
            envvar="BROTHWATCH_STANDBY",
            help="If another service has the PostgreSQL database, take over when it fails.",
        ),
    ] = False,
    spool: SpoolFile = None,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="BROTHWATCH_LOG_FORMAT", help="Of standard error.")
    ] = "text",
) -> None:
    """Run the service until Ctrl-C.

    BROTHWATCH_ADMIN_TOKEN sets the administrator's token. Without it, the first start makes one
    and shows it once.
    """
    import asyncio

    from brothwatch.config import load_config
    from brothwatch.engine.journal import keep_journal
    from brothwatch.server import serving

    loaded = load_config(_or_default(config))
    settings = replace(
        loaded,
        database=database or loaded.database,
        spool=spool or loaded.spool,
        host=host or loaded.host,
        port=loaded.port if port is None else port,
    )

    async def run() -> None:
        async with serving(settings, admin_token(), standby=standby) as service:
            if service.new_token:
                print(f"Administrator's token, shown only now: {service.new_token}")
            print(
                f"Serving on {service.url}; the API is described at {service.url}/docs", flush=True
            )
            for face, address in service.faces.urls.items():
                print(f"{face} on {address}", flush=True)
            log.info("Database: %s", service.engine.store.name)
            if not settings.plant.reactors:
                log.warning("There are no reactors: name a plant file with --config")
            # What is loaded by now stays, and a collection that walked it would stall for 60 ms.
            # Requests leave few cycles behind, so collections can be rare too.
            gc.freeze()
            gc.set_threshold(20_000)
            journal = asyncio.create_task(keep_journal(service.engine.feed))
            try:
                await service.engine.duty.watch()
            finally:
                journal.cancel()

    run_until_stopped(run(), log_format)

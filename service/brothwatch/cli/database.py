"""`brothwatch database`."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brothwatch.cli.output import counted, progress_bar
from brothwatch.cli.serve import DatabaseUrl, PlantFile, SpoolFile, database_of, storage_of
from brothwatch.cli.spool import with_spool
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch.spool.disk import Spool

app = typer.Typer(help="Back up, restore and move the database.", no_args_is_help=True)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The backup to write, such as monday.db.")],
    config: PlantFile = None,
    database: DatabaseUrl = None,
) -> None:
    """Write all that the database holds into one file. The service may run meanwhile."""
    from brothwatch.store.database import open_existing

    with closing(open_existing(database_of(config, database))) as source:
        with progress_bar("Copying") as progress:
            source.back_up(file, progress)
        print(f"Wrote {source.name} to {file}, {file.stat().st_size / 1e6:,.1f} MB")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup.")],
    config: PlantFile = None,
    database: DatabaseUrl = None,
) -> None:
    """Fill an empty database from a backup. Nothing is ever overwritten."""
    _copy(str(file), database_of(config, database))


@app.command()
def move(
    to: Annotated[str, typer.Argument(metavar="URL", help="An empty database.")],
    config: PlantFile = None,
    database: DatabaseUrl = None,
    spool: SpoolFile = None,
) -> None:
    """Copy a stopped service's database into another, as from SQLite to PostgreSQL."""
    from brothwatch.store.database import Store, open_existing

    storage = storage_of(config)
    source = database or storage.database
    old = replace(storage, database=source, spool=spool or storage.spool)
    open_existing(source).close()
    # Held, so that no service adds to it what the copy would lack.
    with closing(Store(source)):
        if old.spool_path.is_file() and old.spool_path != replace(old, database=to).spool_path:
            with_spool(old.spool_path, _refuse_waiting)
        _copy(source, to)
    print("The old one is kept. Name the new one in the plant file or BROTHWATCH_DATABASE.")


async def _refuse_waiting(spool: "Spool") -> None:
    if count := sum(each.measurements for each in spool.depths.values()):
        raise InputError(
            f"the spool {spool.path} holds {counted(count, 'measurement')}, and a service on the "
            "new database would not look there: run the service until it has stored them, or give "
            "that file as `spool` under [service] in the plant file"
        )


def _copy(source_url: str, target_url: str) -> None:
    from brothwatch.store.database import open_empty, open_existing

    with closing(open_existing(source_url)) as source, open_empty(target_url) as target:
        with progress_bar("Copying") as progress:
            rows = source.copy_into(target, progress)
        print(f"Copied {rows:,} rows from {source.name} to {target.name}")

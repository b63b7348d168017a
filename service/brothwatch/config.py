"""The plant file and the environment."""

import ssl
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from brothwatch.engine.plant import Plant, Reactor
from brothwatch.engine.retention.wishes import RetentionTable
from brothwatch.plant_file import (
    CollectorTable,
    ReactorTable,
    SpoolLimit,
    Table,
    reading,
    refuse_twins,
)
from brothwatch.scada.modbus import ModbusSettings
from brothwatch.scada.opcua.settings import OpcUaSettings
from brothwatch.scada.settings import ScadaSettings
from brothwatch.scada.webhooks.settings import WebhookTable
from brothwatch.spool.disk import DEFAULT_LIMIT_MB
from brothwatch_models.errors import InputError


class _ServiceTable(Table):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    database: str = "brothwatch.db"
    require_approval: bool = False
    certificate: Path | None = None
    private_key: Path | None = None
    spool: Path | None = None
    spool_limit_mb: SpoolLimit = DEFAULT_LIMIT_MB

    def database_url(self, folder: Path) -> str:
        """A file is found from the plant file, so that the working folder cannot swap it."""
        database = self.database.removeprefix("sqlite:///")
        return database if "://" in database else str(folder / database)

    def spool_file(self, folder: Path) -> Path | None:
        return self.spool and folder / self.spool

    def tls(self, folder: Path) -> tuple[Path, Path] | None:
        if self.certificate is None and self.private_key is None:
            return None
        if self.certificate is None or self.private_key is None:
            raise InputError("service has only one of certificate and private_key: give both")
        files = folder / self.certificate, folder / self.private_key
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*files, password="")
        except OSError as error:
            raise InputError(
                f"service: certificate {files[0]} and private_key {files[1]} cannot be used "
                f"({error.strerror}): give PEM files that belong together, with no passphrase"
            ) from None
        return files


class _PlantFile(BaseModel):
    model_config = Table.model_config

    opcua: OpcUaSettings | None = None
    modbus: ModbusSettings | None = None
    write_back: list[dict[str, Any]] = []
    webhooks: list[WebhookTable] = []
    service: _ServiceTable = _ServiceTable()
    collectors: list[CollectorTable] = []
    retention: RetentionTable = RetentionTable()
    reactors: list[ReactorTable] = []


@dataclass(frozen=True)
class Config:
    plant: Plant
    host: str
    port: int
    database: str
    plant_file: Path | None = None
    scada: ScadaSettings = field(default_factory=ScadaSettings)
    tls: tuple[Path, Path] | None = None  # the certificate and its key
    spool: Path | None = None
    spool_limit_mb: float = DEFAULT_LIMIT_MB

    @property
    def spool_path(self) -> Path:
        """Unless given: beside an SQLite database, or else beside the plant file."""
        database = self.database.removeprefix("sqlite:///")
        if "://" not in database:
            return self.spool or Path(f"{database}.spool")
        return self.spool or (self.plant_file or Path("plant.toml")).with_name("brothwatch.spool")


def load_config(path: Path | None) -> Config:
    """Read a plant file without touching any instrument. None gives an empty plant."""
    if path is None:
        return _build(_PlantFile(), Path())
    with reading(path) as document:
        return replace(_build(_PlantFile.model_validate(document), path.parent), plant_file=path)


def load_storage(path: Path | None) -> Config:
    """Only the plant file's database and spool, so that none of its secrets need be at hand."""
    if path is None:
        return load_config(None)
    with reading(path) as document:
        table = _ServiceTable.model_validate(document.get("service", {}))
        database, spool = table.database_url(path.parent), table.spool_file(path.parent)
        return Config(Plant(), table.host, table.port, database, path, spool=spool)


def _build(file: _PlantFile, folder: Path) -> Config:
    refuse_twins(
        file.reactors,
        webhook=[each.id for each in file.webhooks],
        collector=[each.id for each in file.collectors],
    )
    reactors = tuple(
        Reactor(reactor.id, tuple(each.build(reactor.id, folder) for each in reactor.instruments))
        for reactor in file.reactors
    )
    database = file.service.database_url(folder)
    plant = Plant(reactors, file.service.require_approval, file.retention.rules())
    for table in file.collectors:
        table.check_against([i.id for i in plant.instruments.values() if i.collector == table.id])
    webhooks = tuple(each.build(folder, [r.id for r in reactors]) for each in file.webhooks)
    scada = ScadaSettings(
        file.opcua and file.opcua.beside(folder), file.modbus, folder=folder, webhooks=webhooks
    )
    if file.write_back:
        from brothwatch.scada.write_back.settings import parse_write_back

        scada = replace(scada, write_back=parse_write_back(file.write_back, plant, folder))
    service = file.service
    return Config(
        plant,
        service.host,
        service.port,
        database,
        scada=scada,
        tls=service.tls(folder),
        spool=service.spool_file(folder),
        spool_limit_mb=service.spool_limit_mb,
    )

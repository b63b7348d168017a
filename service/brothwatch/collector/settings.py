"""What a collector reads from the plant file. The rest of that file is the service's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from brothwatch.plant_file import CollectorTable, ReactorTable, reading, refuse_twins
from brothwatch_drivers.driver import Driver
from brothwatch_models.errors import InputError


@dataclass(frozen=True)
class CollectorSettings:
    """`drivers`, `reactors` and `token_files` are by instrument."""

    id: str
    urls: Sequence[str]
    spool: Path
    spool_limit_mb: float
    ca_file: Path | None
    drivers: Mapping[str, Driver]
    reactors: Mapping[str, str]
    token_files: Mapping[str, Path]

    def token_of(self, instrument: str, fallback: str | None) -> str:
        """A file is read each time, so that a new token needs no restart."""
        token, source = fallback, "BROTHWATCH_TOKEN"
        if path := self.token_files.get(instrument):
            try:
                content, source = path.read_bytes(), str(path)
            except OSError as error:
                raise InputError(
                    f"the token file {path} cannot be read: {error.strerror}. Check its path"
                ) from None
            # Windows PowerShell's `>` writes UTF-16.
            wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
            token = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
        elif not token:
            raise InputError(
                f"there is no token for {instrument!r}: name its file under token_files, or set "
                "BROTHWATCH_TOKEN"
            )
        token = (token or "").strip()
        if not (0 < len(token) <= 1000 and token.isprintable()) or "\ufffd" in token:
            raise InputError(f"{source} does not hold a token: put it there alone, on one line")
        return token


class _PlantFile(BaseModel):
    collectors: list[CollectorTable] = []
    reactors: list[ReactorTable] = []


def load_collector(
    path: Path, name: str | None, urls: Sequence[str] = (), spool: Path | None = None
) -> CollectorSettings:
    """Touches no instrument. `name` may be left out where the file has one collector."""
    with reading(path) as document:
        file, folder = _PlantFile.model_validate(document), path.parent
        refuse_twins(file.reactors, collector=[each.id for each in file.collectors])
        read = [(r.id, each) for r in file.reactors for each in r.instruments if each.collector]
        name = _choose(name, sorted({each.collector or "" for _, each in read}))
        own = [(reactor, each) for reactor, each in read if each.collector == name]
        table = next((each for each in file.collectors if each.id == name), CollectorTable(id=name))
        table.check_against([each.id for _, each in own])
        return CollectorSettings(
            name,
            urls or table.urls,
            spool or folder / (table.spool or f"{name}.spool"),
            table.spool_limit_mb,
            table.ca_file and folder / table.ca_file,
            {each.id: each.create_driver(folder) for _, each in own},
            {each.id: reactor for reactor, each in own},
            {instrument: folder / file for instrument, file in table.token_files.items()},
        )


def _choose(name: str | None, names: Sequence[str]) -> str:
    if not names:
        raise InputError(
            f'no instrument has a collector: add collector = "{name or "NAME"}" to those that '
            "this computer reads"
        )
    if name is None and len(names) == 1:
        return names[0]
    if name is None or name not in names:
        cause = f"no instrument has the collector {name!r}" if name else "it has several collectors"
        raise InputError(f"{cause}: name one of {', '.join(names)}")
    return name

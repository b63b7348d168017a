"""The parts of the plant file that both the service and a collector read. It imports little."""

import math
import tomllib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from brothwatch.engine.clock import SECOND
from brothwatch.engine.names import Concentration, Id, Name
from brothwatch.engine.plant import DEFAULT_MAX_AGE_S, Instrument, NoteRule
from brothwatch.spool.disk import DEFAULT_LIMIT_MB
from brothwatch_drivers.driver import Driver, InstrumentSetup, create_driver
from brothwatch_models.axis import MAX_AXIS_LENGTH, Axis
from brothwatch_models.errors import InputError
from brothwatch_models.validation import explain

SpoolLimit = Annotated[float, Field(ge=0.1, le=1e6)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class _AxisTable(Table):
    start: FiniteFloat | None = None
    stop: FiniteFloat | None = None
    step: FiniteFloat | None = None
    points: list[float] | None = None
    pairs: list[tuple[float, float]] | None = None
    unit: str | None = None

    def build(self) -> Axis:
        given = self.model_fields_set - {"unit"}
        if self.points is not None and len(given) == 1:
            return Axis.line(self.points, self.unit)
        if self.pairs is not None and len(given) == 1:
            return Axis.pairs(self.pairs)
        if self.start is None or self.stop is None or not self.step or len(given) != 3:
            raise InputError(
                f"axis has {', '.join(sorted(given)) or 'no entries'}: give start, stop and a "
                "step other than 0, or points, or pairs"
            )
        steps = (self.stop - self.start) / self.step
        if not 0 <= steps < MAX_AXIS_LENGTH or not math.isclose(steps, round(steps), abs_tol=1e-6):
            raise InputError(
                f"axis: {self.start:g} to {self.stop:g} is {steps:g} steps of {self.step:g}, but "
                f"must be a whole number from 0 to {MAX_AXIS_LENGTH - 1}: mend stop or step"
            )
        # Rounded, so that 0.1 + 2 x 0.1 is the 0.3 of a table's header.
        return Axis.line(np.linspace(self.start, self.stop, round(steps) + 1).round(9), self.unit)


class _NoteTable(Table):
    variable: Name
    kind: Literal["feed", "temperature_shift", "inoculation"]
    threshold: Annotated[FiniteFloat, Field(ge=0)] = 0
    pause: Annotated[float, Field(gt=0, le=3600)] = 300
    composition: dict[Name, Concentration] = {}
    text: str | None = None

    def build(self, axis: Axis | None) -> NoteRule:
        if axis is None or self.variable not in axis.names:
            raise InputError(f"notes: {self.variable!r} is not among its variables: add it there")
        return NoteRule(**self.model_dump(exclude={"pause"}), pause=round(self.pause * SECOND))


class InstrumentTable(Table):
    model_config = ConfigDict(extra="allow")  # the driver's own keys

    id: Id
    driver: str
    collector: Id | None = None
    axis: _AxisTable | None = None
    variables: list[Name] | None = None
    units: dict[str, str] = {}
    timezone: ZoneInfo | None = None
    max_age: Annotated[float, Field(gt=0, le=1e8)] = DEFAULT_MAX_AGE_S
    saturation: Annotated[FiniteFloat, Field(gt=0)] | None = None
    settings: dict[Name, str | bool | FiniteFloat] = {}
    notes: list[_NoteTable] = []

    def build(self, reactor: str, folder: Path) -> Instrument:
        """A collector's driver is not made: its package and files need be only on that computer."""
        poller = None if self.driver == "push" or self.collector else self.create_driver(folder)
        with self._named():
            return self._build(reactor, poller)

    def create_driver(self, folder: Path) -> Driver:
        with self._named():
            self._check_push()
            options = self.model_extra or {}
            setup = InstrumentSetup(self.id, options, self._axis(), self.timezone, folder)
            return create_driver(self.driver, setup)

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"instrument {self.id!r}: {error}") from None

    def _check_push(self) -> None:
        if self.driver != "push":
            return
        if self.collector:
            raise InputError("a collector runs a driver, and push is none: remove collector")
        if options := self.model_extra:
            raise InputError(
                f"{next(iter(options))} is not a key of the push driver: check its spelling or "
                "remove it"
            )
        if self._axis() is None:
            raise InputError(
                "a push instrument must say what its values are: add axis or variables"
            )

    def _build(self, reactor: str, poller: Driver | None) -> Instrument:
        self._check_push()
        axis = self._axis()
        return Instrument(
            self.id,
            reactor,
            axis,
            self.driver,
            poller,
            round(self.max_age * SECOND),
            self.saturation,
            self.settings,
            tuple(each.build(axis) for each in self.notes),
            self.model_dump(mode="json", exclude_unset=True),
            self.collector,
        )

    def _axis(self) -> Axis | None:
        if self.variables is None:
            if self.units:
                raise InputError("units belong to variables: put an axis's unit inside axis")
            return self.axis.build() if self.axis else None
        if self.axis:
            raise InputError("both axis and variables are given: keep one")
        return Axis.variables(self.variables, self.units)


class ReactorTable(Table):
    id: Id
    instruments: list[InstrumentTable] = []


class CollectorTable(Table):
    id: Id
    urls: list[str] = []
    ca_file: Path | None = None
    spool: Path | None = None
    spool_limit_mb: SpoolLimit = DEFAULT_LIMIT_MB
    token_files: dict[str, Path] = {}

    def check_against(self, instruments: Collection[str]) -> None:
        """`instruments` are those that name this collector."""
        for name in self.token_files.keys() - set(instruments):
            raise InputError(
                f"collector {self.id!r} has a token file for {name!r}, which it does not read: "
                f'check the spelling, or add collector = "{self.id}" to that instrument'
            )


def refuse_twins(reactors: Sequence[ReactorTable], **others: Sequence[str]) -> None:
    ids = Counter(("reactor", each.id) for each in reactors)
    ids.update(("instrument", i.id) for each in reactors for i in each.instruments)
    ids.update((what, name) for what, names in others.items() for name in names)
    for (what, name), count in ids.items():
        if count > 1:
            raise InputError(f"the {what} id {name!r} is used {count} times: give each its own")


@contextmanager
def reading(path: Path) -> Iterator[dict[str, Any]]:
    try:
        yield tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error.errors())}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

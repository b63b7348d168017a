"""The reactors and instruments that the engine serves."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from brothwatch.engine.clock import SECOND
from brothwatch.engine.errors import NotFoundError
from brothwatch_drivers.driver import Driver
from brothwatch_models.axis import Axis

if TYPE_CHECKING:  # A collector reads the plant file without the store's libraries.
    from brothwatch.engine.retention.wishes import Rule
    from brothwatch.store.records import NoteKind

DEFAULT_MAX_AGE_S = 1800


@dataclass(frozen=True)
class NoteRule:
    """Makes notes of one kind from a process tag. `pause`, in microseconds, ends a feed."""

    variable: str
    kind: "NoteKind"
    threshold: float
    pause: int
    composition: Mapping[str, Any]
    text: str | None


@dataclass(frozen=True)
class Instrument:
    """One source of measurements.

    Attributes
    ----------
    axis : Axis or None
        None when the driver learns it from the instrument.
    poller : Driver or None
        None when measurements are pushed, or a collector runs the driver.
    max_age : int
        Microseconds after which a live value is stale.
    saturation : float or None
        The detector's full-scale value.
    settings : mapping
        The probe and acquisition settings that stand where a measurement states none.
    definition : mapping
        Its entry in the plant file.
    """

    id: str
    reactor: str
    axis: Axis | None = None
    driver: str = "push"
    poller: Driver | None = field(default=None, compare=False)
    max_age: int = DEFAULT_MAX_AGE_S * SECOND
    saturation: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    note_rules: tuple[NoteRule, ...] = ()
    definition: Mapping[str, Any] = field(default_factory=dict)
    collector: str | None = None

    @property
    def has_driver(self) -> bool:
        return self.poller is not None or self.collector is not None


@dataclass(frozen=True)
class Reactor:
    id: str
    instruments: tuple[Instrument, ...] = ()


@dataclass(frozen=True)
class Plant:
    reactors: tuple[Reactor, ...] = ()
    require_approval: bool = False
    retention: tuple["Rule", ...] = ()

    @cached_property
    def instruments(self) -> Mapping[str, Instrument]:
        return {each.id: each for reactor in self.reactors for each in reactor.instruments}

    def reactor(self, reactor_id: str) -> Reactor:
        for reactor in self.reactors:
            if reactor.id == reactor_id:
                return reactor
        raise _unknown("reactor", reactor_id, (reactor.id for reactor in self.reactors))

    def instrument(self, instrument_id: str) -> Instrument:
        if instrument_id not in self.instruments:
            raise _unknown("instrument", instrument_id, self.instruments)
        return self.instruments[instrument_id]

    def saturation(self, instrument_id: str) -> float | None:
        """Also of an instrument that has left the plant file, whose measurements remain."""
        instrument = self.instruments.get(instrument_id)
        return instrument.saturation if instrument else None


def _unknown(what: str, name: str, known: Iterable[str]) -> NotFoundError:
    choices = ", ".join(list(known)[:20])
    remedy = f"use one of {choices}, or add it" if choices else "add it and reload"
    return NotFoundError(f"the plant file has no {what} {reprlib.repr(name)}: {remedy}")

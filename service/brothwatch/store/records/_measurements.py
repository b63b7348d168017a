"""Measurements, and what was made of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brothwatch_models.quality import Quality

Deletable = Literal["spectra", "results", "events"]


@dataclass(frozen=True)
class Gap:
    id: int
    instrument: str
    started_at: int | None
    ended_at: int
    missed: int | None
    reason: str


class Header(NamedTuple):
    """A stored measurement without its values.

    `instrument_time` is the instrument's own stamp where that could not be used as `time`.
    `details` holds those of `reasons`, `settings`, `variable_quality` and `out_of_service` that
    are not empty, and what is `deleted`. `revision` is the one that reads give, and 0 if it has
    never been scored.
    """

    id: int
    instrument: str
    reactor: str
    time: int
    received_at: int
    instrument_time: int | None
    axis: str
    counter: int | None
    late: bool
    imported: bool
    quality: Quality
    details: Mapping[str, Any] | None
    revision: int

    def detail(self, name: str, default: Any) -> Any:
        return self.details.get(name, default) if self.details else default

    @property
    def out_of_service(self) -> bool:
        return self.details is not None and "out_of_service" in self.details

    @property
    def deleted(self) -> Mapping[Deletable, Any]:
        """What retention has taken. With `spectra` stands a digest of the values."""
        return self.details.get("deleted", {}) if self.details else {}


class Values(NamedTuple):
    values: NDArray[np.floating[Any]]
    dark: NDArray[np.floating[Any]] | None


class Revision(NamedTuple):
    """One scoring of a measurement, with the batch that it was then taken to be in."""

    measurement: int
    revision: int
    batch: str | None
    scored_at: int
    software: str


class Output(NamedTuple):
    """What one deployment made of one measurement. A shadow's is not `served`."""

    measurement: int
    revision: int
    deployment: int
    served: bool
    body: Mapping[str, Any]


@dataclass(frozen=True)
class Span:
    """The measurements of a reactor or an instrument with `start <= time < end`."""

    reactor: str | None = None
    instrument: str | None = None
    start: int | None = None
    end: int | None = None

    def holds(self, time: int) -> bool:
        return self.overlaps(Span(self.reactor, None, time, time + 1))

    def overlaps(self, other: "Span") -> bool:
        """Whether they have a time in common, and are not of two reactors."""
        starts = [each.start for each in (self, other) if each.start is not None]
        ends = [each.end for each in (self, other) if each.end is not None]
        alike = None in (self.reactor, other.reactor) or self.reactor == other.reactor
        return alike and (not starts or not ends or max(starts) < min(ends))

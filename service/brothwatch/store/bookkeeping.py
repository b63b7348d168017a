"""Rows that tell verification in what order things were committed, and what was deleted."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from brothwatch.store.records import Deletable, Span

Way = Literal["anew", "rebuild", "landing"]


class Place(NamedTuple):
    """A point in the order of commits: the last audit entry, measurement and rescoring."""

    change: int
    measurement: int
    rescoring: int


class Rescoring(NamedTuple):
    """A scoring other than on arrival, with the `revision` that it left.

    A `rebuild` may find the outputs as they were, and is then not `revised`. A `landing` adds
    outputs that were to come. With `anew` a batch's models start over, and no measurement is meant.
    """

    id: int
    reactor: str
    time: int
    measurement: int | None
    revision: int
    revised: bool
    way: Way
    last_change: int
    last_measurement: int
    details: dict[str, Any] | None


@dataclass(frozen=True)
class Deletion:
    """Retention at work on a reactor's span, or on the events. No id above `last` is touched."""

    id: int
    at: int
    what: Deletable
    before: int
    reactor: str | None
    batch: str | None
    started_at: int | None
    ended_at: int | None
    last: int
    count: int

    @property
    def span(self) -> Span:
        return Span(self.reactor, None, self.started_at, self.ended_at)

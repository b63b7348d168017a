"""Every scoring of a span's measurements, in the order of their commits."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from brothwatch.store.bookkeeping import Place
from brothwatch.store.examining import Examination
from brothwatch.store.past import Version
from brothwatch.store.records import Header, Span


class Step(NamedTuple):
    """One scoring, at a place in the order of commits.

    Attributes
    ----------
    way
        `arrival`, or that of a rescoring.
    header
        With the revision that the step left. There is none where a batch begins `anew`.
    revised
        Whether the step made that revision. A rebuild that finds the same outputs makes none.
        Of `anew`, whether it is on record.
    """

    place: Place
    way: str
    header: Header | None
    revised: bool
    details: dict[str, Any]


def recorded(
    store: Examination, span: Span, versions: Sequence[Version], after: int
) -> Iterator[Step]:
    """The rescorings on record, among the arrivals of the measurements after an id."""
    last = 0
    for step in heapq.merge(
        _arrivals(store, span, versions, after),
        _rescorings(store, span),
        key=lambda step: (step.place.measurement, step.way != "arrival"),
    ):
        if step.way == "arrival":
            yield step._replace(place=step.place._replace(rescoring=last))
        else:
            last = step.place.rescoring + 1
            yield step


def _arrivals(
    store: Examination, span: Span, versions: Sequence[Version], after: int
) -> Iterator[Step]:
    changes = [0, *(each.change for each in versions)]
    measurements = [each.measurement or 0 for each in versions]
    for header in store.arrivals_in(span, after):
        place = Place(changes[bisect_left(measurements, header.id)], header.id, 0)
        yield Step(place, "arrival", header._replace(revision=1), True, {})


def _rescorings(store: Examination, span: Span) -> Iterator[Step]:
    for each, header in store.rescorings_in(span):
        if header or each.measurement is None:
            place = Place(each.last_change, each.last_measurement, each.id - 1)
            header = header and header._replace(revision=each.revision)
            yield Step(place, each.way, header, each.revised, each.details or {})

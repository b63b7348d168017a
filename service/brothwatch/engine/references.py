"""Stored batches as the data that trajectories and outcome models are fitted on."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from brothwatch.engine import deleted, results
from brothwatch.engine.batches import find_batch, span_of
from brothwatch.engine.library import Library
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Header
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError
from brothwatch_models.trajectory import BatchData, Outcome, Trajectory, fit_outcome


def choose_batches(
    store: Snapshot,
    ids: Sequence[str] | None,
    reactor: str | None,
    product: str | None,
    suits: Callable[[Batch], bool],
) -> list[Batch]:
    """The batches named, or else the finished ones that suit. All must make one product."""
    if ids is None:
        found = store.records(Batch, reactor=reactor, product=product, voided=False)
        batches = [each for each in found if each.ended_at is not None and suits(each)]
    else:
        batches = [find_batch(store, each) for each in dict.fromkeys(ids)]
    for batch in batches:
        if batch.ended_at is None:
            raise InputError(f"batch {batch.id!r} is still running: end it, or leave it out")
    if ids is None and len(products := {each.product for each in batches}) > 1:
        listed = ", ".join(sorted(each or "none" for each in products))
        raise InputError(f'the batches make several products ({listed}): name one with "product"')
    return batches


def fit_outcome_on(
    trajectory: Trajectory,
    batches: Sequence[Batch],
    data: Sequence[BatchData],
    units: Mapping[str, str | None],
    conditions: Sequence[str],
    progress: Callable[[float], None],
) -> Outcome:
    """A model of the outcomes that `units` names, from what was entered for these batches."""
    outcomes = {t: {b.id: b.outcome[t] for b in batches if t in b.outcome} for t in units}
    known = {b.id: {name: b.conditions.get(name, np.nan) for name in conditions} for b in batches}
    return fit_outcome(trajectory, data, outcomes, known, units=units, progress=progress)


@dataclass
class Gatherer:
    """Reads batches from the given instruments, or from all. `unit` is in microseconds.

    `instead` gives a batch's values by name and measurement, to stand for what was served.
    """

    store: Snapshot
    instruments: Collection[str] | None
    unit: float
    progress: Callable[[float], None]
    instead: Callable[[Batch], Mapping[str, Mapping[int, Any]]] = lambda batch: {}

    def __post_init__(self) -> None:
        self._library = Library()

    def named(
        self, batches: Sequence[Batch], names: Sequence[str] | None
    ) -> tuple[Axis, list[BatchData]]:
        """Predictions and named variables: those given, or all."""
        units: dict[str, str | None] = dict.fromkeys(names or ())
        read = []
        for done, batch in enumerate(batches):
            self.progress(done / len(batches))
            read.append(self._columns(batch, names, units))
        if not units:
            raise InputError(
                "the batches have no predictions or named variables: for whole spectra, add "
                '"spectra": true'
            )
        data = []
        for batch, (times, columns) in zip(batches, read, strict=True):
            values = np.full((len(times), len(units)), np.nan)
            for position, name in enumerate(units):
                rows, numbers = columns[name]
                values[np.frombuffer(rows, np.int64), position] = np.frombuffer(numbers)
            data.append(BatchData(batch.id, self._times(batch, times), values))
        return Axis.variables(units, units), data

    def spectra(self, batches: Sequence[Batch]) -> tuple[Axis, list[BatchData]]:
        axes: dict[Axis, str] = {}
        data = []
        for done, batch in enumerate(batches):
            self.progress(done / len(batches))
            stored = [
                each
                for page in self._pages(batch)
                for each in results.load(self.store, self._library, page)
                if not each.axis.names and each.header.quality != "bad"
            ]
            sources = sorted({each.header.instrument for each in stored})
            if len(sources) != 1:
                listed = " and ".join(sources) or "no instrument"
                raise InputError(
                    f"batch {batch.id!r} has spectra from {listed}: name one for each reactor "
                    'with "instruments", or leave the batch out'
                )
            axes |= {each.axis: batch.id for each in stored}
            if len(axes) > 1:
                listed = " and ".join(f"{axis} in batch {name!r}" for axis, name in axes.items())
                raise InputError(f"the spectra lie on several axes, {listed}: use one's batches")
            times = self._times(batch, [each.header.time for each in stored])
            values = np.array([each.values.values for each in stored], dtype=np.float64)
            darks = [each.values.dark for each in stored if each.values.dark is not None]
            dark = np.array(darks) if len(darks) == len(stored) else None
            data.append(BatchData(batch.id, times, values, dark))
        return next(iter(axes)), data

    def _pages(self, batch: Batch) -> list[list[Header]]:
        wanted = self.instruments
        pages = self.store.pages(span_of(batch))
        return [
            [h for h in page if not h.out_of_service and (wanted is None or h.instrument in wanted)]
            for page in pages
        ]

    def _times(self, batch: Batch, times: Sequence[int]) -> np.ndarray:
        return (np.array(times, dtype=np.int64) - batch.started_at) / self.unit

    def _columns(
        self, batch: Batch, names: Sequence[str] | None, units: dict[str, str | None]
    ) -> tuple[list[int], dict[str, tuple["array[int]", "array[float]"]]]:
        """The times of a batch's rows, and by name the rows that have a value with that value."""
        times: list[int] = []
        columns: dict[str, tuple[array[int], array[float]]] = defaultdict(
            lambda: (array("q"), array("d"))
        )
        sources: dict[str, str] = {}
        instead = self.instead(batch)
        for page in self._pages(batch):
            deleted.require(page, "results")
            for header, result in zip(
                page, results.read_results(self.store, self._library, page), strict=True
            ):
                # A phase is a count and no measure, so it is an input only where it is named.
                scores = {
                    n: s for n, s in result.get("scores", {}).items() if names or "label" not in s
                }
                served = result["variables"] | scores | result["predictions"]
                served |= {n: own.get(header.id, {"value": None}) for n, own in instead.items()}
                wanted = [
                    n for n in names or served if n in served and served[n]["value"] is not None
                ]
                for name in wanted:
                    _check_source(batch, name, header.instrument, sources)
                    _check_unit(batch, name, served[name]["unit"], units)
                    columns[name][0].append(len(times))
                    columns[name][1].append(served[name]["value"])
                if wanted:
                    times.append(header.time)
        if not times:
            raise InputError(
                f"batch {batch.id!r} has no values of {', '.join(names or ['any name'])}: check "
                "the names, or leave the batch out"
            )
        return times, columns


def _check_source(batch: Batch, name: str, instrument: str, sources: dict[str, str]) -> None:
    if sources.setdefault(name, instrument) != instrument:
        raise InputError(
            f"in batch {batch.id!r}, {name} comes from both {sources[name]} and {instrument}: "
            'name the ones to read with "instruments"'
        )


def _check_unit(batch: Batch, name: str, unit: str | None, units: dict[str, str | None]) -> None:
    known = units[name] = units.get(name) or unit
    if unit and unit != known:
        raise InputError(
            f"{name} is in {unit} in batch {batch.id!r}, but elsewhere in {known}: use batches "
            "that agree"
        )

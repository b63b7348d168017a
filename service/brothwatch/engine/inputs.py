"""What a trajectory or outcome model reads from a reactor's measurements."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from brothwatch.engine import results
from brothwatch.engine.clock import SECOND
from brothwatch.engine.library import Library
from brothwatch.engine.results import Result, Stored
from brothwatch.engine.slices import Reader, Steps
from brothwatch.engine.values import ValueName
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment, Header, Span
from brothwatch_models.trajectory import Row


class Detectors(Protocol):
    """The plant, or what a worker is told of it."""

    def saturation(self, instrument: str, /) -> float | None: ...


class Inputs:
    """Turns results into a model's rows, as a deployment's settings bind them.

    Attributes
    ----------
    unit : float
        Microseconds in one unit of the model's time.
    instruments : mapping
        Those that feed the model, each with the positions and names of the values that it gives.
        The instrument of a model of whole spectra has none.
    """

    def __init__(self, deployment: Deployment, plant: Detectors) -> None:
        self.unit: float = deployment.settings["time_unit_s"] * SECOND
        named = [ValueName(**each) for each in deployment.settings["inputs"]]
        self._count, self._plant = len(named), plant
        self.instruments: dict[str, list[tuple[int, ValueName]]] = defaultdict(list)
        for position, value in enumerate(named):
            self.instruments[value.instrument or ""].append((position, value))
        self.instruments = dict(self.instruments) or {deployment.instrument or "": []}

    def row(self, batch: Batch, stored: Stored, result: Result) -> Row:
        if self._count:
            return self._named_row(batch, stored.header, result)
        return self._spectrum_row(batch, stored)

    def stored_rows(
        self, store: Snapshot, library: Library, batch: Batch, headers: Iterable[Header]
    ) -> list[Row]:
        """The rows of those of some stored measurements that feed the model."""
        own = [each for each in headers if each.instrument in self.instruments]
        if not self._count:
            return [self._spectrum_row(batch, each) for each in results.load(store, library, own)]
        read = results.read_results(store, library, own)
        return [self._named_row(batch, *each) for each in zip(own, read, strict=True)]

    def standing_rows(
        self, reader: Reader, library: Library, batch: Batch, header: Header, max_age: float
    ) -> Steps[list[Row]]:
        """The rows that give each named input's newest value before a measurement, oldest first."""
        start = max(batch.started_at, header.time - round(max_age * self.unit))
        rows: list[Row] = []
        for instrument, given in self.instruments.items() if self._count else ():
            wanted = np.zeros(self._count, dtype=bool)
            wanted[[position for position, _ in given]] = True
            end = header.time + (instrument != header.instrument)
            for page in reader.pages(Span(batch.reactor, instrument, start, end), backwards=True):
                for row in self.stored_rows(reader.store, library, batch, page):
                    news = ~np.isnan(row.values) | (False if row.bad is None else row.bad)
                    if (news & wanted).any():
                        rows.append(row)
                        wanted &= ~news
                if not wanted.any():
                    break
                yield
        return sorted(rows, key=lambda row: row.time)

    def spectrum_at(self, store: Snapshot, library: Library, batch: Batch, time: int) -> Row | None:
        """For a model of whole spectra, the row of the measurement at a time."""
        if self._count:
            return None
        headers = store.at_times(next(iter(self.instruments)), [time])
        return next(iter(self.stored_rows(store, library, batch, headers)), None)

    def _spectrum_row(self, batch: Batch, stored: Stored) -> Row:
        header = stored.header
        return Row(
            (header.time - batch.started_at) / self.unit,
            stored.values.values,  # type: ignore[arg-type]
            header.quality == "bad" or header.out_of_service,
            header.quality == "uncertain",
            stored.axis,
            stored.values.dark,  # type: ignore[arg-type]
            self._plant.saturation(header.instrument),
        )

    def _named_row(self, batch: Batch, header: Header, result: Result) -> Row:
        values, bad, uncertain = [np.nan] * self._count, [], []
        for position, (part, name, _, unit) in self.instruments[header.instrument]:
            served: Mapping[str, Any] | None = result.get(part, {}).get(name)
            if served is None or results.was_left_out(header, served):
                continue
            other_unit = unit and served["unit"] not in (None, unit)
            if served["value"] is None or other_unit or header.out_of_service:
                bad.append(position)
                continue
            values[position] = served["value"]
            if served["quality"] != "good":
                uncertain.append(position)
        time = (header.time - batch.started_at) / self.unit
        return Row(time, np.array(values), self._mask(bad), self._mask(uncertain))

    def _mask(self, positions: Sequence[int]) -> Any:
        return np.isin(np.arange(self._count), positions) if positions else None

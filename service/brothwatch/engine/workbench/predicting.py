"""Any calibration on stored measurements. Nothing here is stored or served."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from brothwatch.engine.batches import span_of
from brothwatch.engine.clock import HOUR
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Plant
from brothwatch.engine.predicting import counts, doubts_of, recall, scorer_for, usable_values
from brothwatch.engine.results import Stored, load
from brothwatch.store import Snapshot
from brothwatch.store.blocks import instruments_in
from brothwatch.store.records import Batch, Header
from brothwatch_models.calibration import Calibration, Memory, Prediction, Scorer
from brothwatch_models.errors import InputError

Predictions = dict[str, Prediction]


@dataclass
class Predictor:
    """One model. It gives the values that it would have given live; None for a `bad` reading."""

    store: Snapshot
    library: Library
    plant: Plant
    id: str

    def __post_init__(self) -> None:
        self.model = self.library.model_of(self.store, self.id, Calibration)

    def some(self, batch: Batch | None, headers: Sequence[Header]) -> list[Predictions | None]:
        """Of scattered measurements of one batch."""
        return [
            self._score(each, self._recall(batch, each))
            for each in load(self.store, self.library, headers)
        ]

    def whole(self, batch: Batch, instrument: str) -> Iterator[tuple[Header, Predictions | None]]:
        """Of all that an instrument measured in a batch, in time order."""
        memories: dict[str, Memory | None] = {}
        for page in self.store.pages(replace(span_of(batch), instrument=instrument)):
            for each in load(self.store, self.library, page):
                header = each.header
                if header.axis not in memories:
                    memories[header.axis] = self._recall(batch, each)
                memory = memories[header.axis]
                yield (
                    header,
                    self._score(each, memory if counts(header) else memory and memory.copy()),
                )

    def mismatch(self, header: Header) -> str | None:
        """Why no target can read a measurement's axis, or None."""
        mismatches = self._scorer(header).mismatches
        return (
            next(iter(mismatches.values())) if len(mismatches) == len(self.model.targets) else None
        )

    def _scorer(self, header: Header) -> Scorer:
        axis = self.library.axis(self.store, header.axis)
        saturation = self.plant.saturation(header.instrument)
        return scorer_for(self.store, self.library, self.id, axis, saturation)

    def _recall(self, batch: Batch | None, stored: Stored) -> Memory | None:
        if batch is None or not self.model.looks_back:
            return None
        return recall(self.store, self.library, self._scorer(stored.header), batch, stored.header)

    def _score(self, stored: Stored, memory: Memory | None) -> Predictions | None:
        header = stored.header
        if header.quality == "bad":
            return None
        scored = self._scorer(header).score(
            usable_values(stored), stored.values.dark, memory, header.time / HOUR
        )
        self.model.doubt_settings(scored, header.detail("settings", None))
        for doubt in doubts_of(header, self.model.axis.names):
            for prediction in scored.values():
                prediction.doubt(doubt)
        return scored


def instrument_of(
    store: Snapshot,
    library: Library,
    batch: Batch,
    wanted: Collection[str] | None,
    reader: Predictor | None = None,
) -> str | None:
    """The one instrument whose spectra are meant in a batch; None if it has no such."""
    span, found = span_of(batch), []
    for instrument in instruments_in(store, span):
        if wanted is not None:
            suits = instrument in wanted
        elif newest := store.newest(replace(span, instrument=instrument)):
            is_spectrum = not library.axis(store, newest.axis).names
            suits = not reader.mismatch(newest) if reader else is_spectrum
        found += [instrument] if suits else []
    if len(found) > 1:
        raise InputError(
            f"batch {batch.id!r} has spectra from {' and '.join(found)}: name the instrument to "
            "read, one for each reactor"
        )
    return next(iter(found), None)

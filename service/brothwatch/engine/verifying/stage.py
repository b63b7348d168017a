"""The writer's state as it was at each step, with nothing behind it that can be written."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import cast

from brothwatch.engine.library import Library
from brothwatch.engine.plant import Instrument, Plant, Reactor
from brothwatch.engine.state import State, Turn, batch_scope
from brothwatch.store import Transaction
from brothwatch.store.bookkeeping import Place
from brothwatch.store.past import Past, Version
from brothwatch.store.records import Batch, Deployment, StoredInstrument


class Stage:
    def __init__(self, past: Past, versions: Sequence[Version], library: Library) -> None:
        self.past, self._versions = past, versions
        self._changes = [each.change for each in versions]
        self.state = State(past, Plant(), library, lambda _: None)
        # Scoring writes nothing but checkpoints, which `Past` keeps in memory.
        self.turn = Turn(cast(Transaction, past), self.state, 0)

    def move_to(self, place: Place) -> None:
        """Take in the changes since the last step, as the writer took them in."""
        before, self.past.at = self.past.at.change, place
        if place.change == before:
            return
        first, last = sorted(bisect_right(self._changes, each) for each in (before, place.change))
        changed = [each.record for each in self._versions[first:last]]
        kinds, state = set(map(type, changed)), self.state
        state.ledgers.clear()
        if kinds & {Batch, StoredInstrument}:
            self.turn.finish()
            state.working.clear()
            state.batches.clear()
            state.load_batches(self.past)
        if Deployment in kinds:
            state.load_deployments(self.past)
        if StoredInstrument in kinds:
            state.plant = self.plant()

    def plant(self) -> Plant:
        """Of the plant file, only an instrument's saturation has a part in its outputs."""
        instruments = tuple(
            Instrument(each.id, "", saturation=each.definition.get("saturation"))
            for each in self.past.records(StoredInstrument)
            if each.definition
        )
        return Plant((Reactor("", instruments),))

    def begin_anew(self, key: int) -> None:
        if batch := self.past.record(Batch, key=key):
            self.turn.forget(batch_scope(batch))
            self.state.working.pop(key, None)

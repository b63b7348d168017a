"""The `model_drift` alarm: a live calibration no longer agrees with the laboratory.

Samples are judged off the writer's thread, so that no measurement waits for them.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from statistics import median
from typing import Any

from brothwatch.engine.alarms import lifecycle
from brothwatch.engine.alarms.conditions import NORMAL, Finding, Moment, Source
from brothwatch.engine.library import Library
from brothwatch.engine.plant import Plant
from brothwatch.engine.precedence import at_work
from brothwatch.engine.state import Turn, reactor_scope
from brothwatch.engine.workbench.residuals import Track, tracks
from brothwatch.engine.writer import Writer
from brothwatch.store import Snapshot
from brothwatch.store.records import Change, Deployment, Sample, Span
from brothwatch_models.errors import InputError
from brothwatch_models.samples.pairing import TOLERANCE

log = logging.getLogger(__name__)

Found = dict[str, list[tuple[Deployment, Track]]]
Read = Callable[[Callable[[Snapshot], Any]], Awaitable[Any]]

_MATTERS = ("samples/", "notes/", "batches/", "deployments/", "instruments/")
# A spectrum that comes after its sample is looked for only every so many rounds.
_ROUNDS_FOR_SPECTRA = 10
# After a review, rest this many times as long as it took.
_REST = 4


class DriftWatch:
    """Reviews a reactor whenever its samples, or what pairs them, have changed."""

    def __init__(
        self, read: Read, writer: Writer, library: Library, plant: Callable[[], Plant]
    ) -> None:
        self._read, self._writer, self._library, self._plant = read, writer, library, plant
        # The last audit entry and measurement that a review has covered.
        self._seen: tuple[int, int] | None = None
        # The reactors that have had no review since the start.
        self._unseen: set[str] | None = None
        self._rounds = 0
        self._turn = asyncio.Lock()

    async def watch_drift(self) -> None:
        started = time.monotonic()
        self._rounds += 1
        if await self.review(spectra=self._rounds % _ROUNDS_FOR_SPECTRA == 0, most_unseen=1):
            await asyncio.sleep(_REST * (time.monotonic() - started))

    async def review(self, spectra: bool = True, most_unseen: int | None = None) -> bool:
        """Bring the alarms up to date. Returns whether any reactor needed a look.

        After a start every reactor does. All at once, they would slow each answer for seconds.
        """
        async with self._turn:
            if self._unseen is None:
                self._unseen = {each.id for each in self._plant().reactors}
            unseen = set(sorted(self._unseen)[:most_unseen])
            seen, found = await self._read(lambda store: self._look(store, spectra, unseen))
            if found:
                await self._writer.run(lambda turn: _settle(turn, found))
            self._seen = seen
            self._unseen -= found.keys()
        return bool(found)

    def _look(
        self, store: Snapshot, spectra: bool, reactors: set[str]
    ) -> tuple[tuple[int, int], Found]:
        plant, audit = self._plant(), store.last_id("audit")
        if self._seen is None:
            seen = (audit, store.last_id("measurements"))
        else:
            seen = (audit, store.last_id("measurements") if spectra else self._seen[1])
            changes = store.records(Change, after=self._seen[0]) if audit > self._seen[0] else []
            reactors |= {c.new["reactor"] for c in changes if c.subject.startswith(_MATTERS)}
            for reactor, first, last in store.arrivals(self._seen[1]) if spectra else ():
                if store.timed(
                    Sample, Span(reactor, None, first - TOLERANCE, last + TOLERANCE + 1)
                ):
                    reactors.add(reactor)
        return seen, {each: list(self._tracks(store, plant, each)) for each in reactors if each}

    def _tracks(
        self, store: Snapshot, plant: Plant, reactor: str
    ) -> Iterator[tuple[Deployment, Track]]:
        for each in store.records(Deployment, reactor=reactor, kind="calibration", mode="live"):
            if each.ended_at is None:
                try:
                    yield from ((each, t) for t in tracks(store, self._library, plant, each))
                except InputError:
                    log.exception("The samples of deployment %s cannot be judged", each.id)


def _settle(turn: Turn, found: Found) -> None:
    for reactor, own in found.items():
        watched = close_superseded(turn, reactor)
        for deployment, track in own:
            if (source := _source(deployment, track.name)).key in watched:
                lifecycle.judge(turn, source, *_finding(turn, deployment, track))


def close_superseded(turn: Turn, reactor: str) -> set[str]:
    """End the alarms of models that no longer serve. Returns the keys of those that do."""
    state, batches = turn.state, turn.state.batches[reactor]
    watched = {
        _source(deployment, name).key
        for deployment, names in at_work(state.in_force[reactor], batches[-1] if batches else None)
        if (deployment.kind, deployment.mode) == ("calibration", "live")
        and (probe := state.plant.instruments.get(deployment.instrument or ""))
        and probe.reactor == reactor
        for name in names.values()
    }
    for key, alarm in list(state.alarms.items()):
        if (alarm.kind, alarm.reactor) == ("model_drift", reactor) and key not in watched:
            lifecycle.close(turn, alarm, f"its model no longer serves {alarm.name}")
    return watched


def _source(deployment: Deployment, name: str) -> Source:
    scope = reactor_scope(deployment.reactor)
    key = f"{scope}/model_drift/{deployment.instrument}/{deployment.model}/{name}"
    where = (deployment.reactor, deployment.instrument, name)
    return Source(scope, key, "model_drift", "medium", *where)


def _finding(turn: Turn, deployment: Deployment, track: Track) -> tuple[Finding, Moment]:
    if not track.drifting:
        return NORMAL, Moment(turn.now)
    run, unit = track.run, f" {track.unit}" if track.unit else ""
    offset = median(each.error for each in run)
    message = (
        f"{track.name} has drifted from the laboratory: over the last {len(run)} samples, model "
        f"{deployment.model} reads {abs(offset):.2g}{unit} too {'high' if offset > 0 else 'low'}, "
        f"where its usual error is {track.expected:.2g}{unit}"
    )
    finding = Finding(True, message, value=offset, unit=track.unit)
    return finding, Moment(run[-1].sample.time, run[-1].batch, run[-1].header.id)

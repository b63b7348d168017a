"""What a model of spectra takes from a stored measurement, and from those before it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from brothwatch.engine import slices
from brothwatch.engine.applied import Scene
from brothwatch.engine.clock import HOUR
from brothwatch.engine.library import Library
from brothwatch.engine.results import Stored, load
from brothwatch.engine.slices import BehindError, Reader, Steps
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment, Header, Span
from brothwatch_models.axis import Axis
from brothwatch_models.batch_reader import Earlier
from brothwatch_models.calibration import Calibration, Scorer
from brothwatch_models.calibration.settings import unlike as unlike_settings
from brothwatch_models.decomposition.model import Decomposition

# Places in a batch that a model can read on from, for measurements that come out of order.
_MOST_BOOKMARKS = 32


class Copyable(Protocol):
    def copy(self) -> Self: ...


M = TypeVar("M", bound=Copyable)


class Recalling(Protocol[M]):
    """The scorer of a calibration or of a decomposition."""

    def recall(self, first: Iterable[Earlier], recent: Iterable[Earlier]) -> M: ...

    def skim(self, memory: M, earlier: Earlier) -> None: ...


def unaccepted_settings(
    model: Calibration | Decomposition, deployment: Deployment, header: Header
) -> dict[str, Any]:
    """A measurement's settings that the calibration never saw, and no scientist has accepted."""
    if not model.settings or not (settings := header.detail("settings", None)):
        return {}
    accepted = deployment.settings.get("accepted", {})
    seen = {name: (*values, *accepted.get(name, ())) for name, values in model.settings.items()}
    return unlike_settings(seen, settings)


def recall(
    store: Snapshot,
    library: Library,
    scorer: Recalling[M],
    batch: Batch,
    header: Header,
    most: float = math.inf,
) -> M:
    """What steps that look back know of a batch before a measurement. The store is their record.

    Raises BehindError if that takes more than the `most` measurements from either end.
    """
    span = Span(header.reactor, header.instrument, batch.started_at, header.time)

    def earlier(backwards: bool) -> Iterator[Earlier]:
        reader = Reader(store)
        for page in reader.pages(span, backwards):
            yield from _counted(store, library, page, header.axis)
            if reader.count >= most:
                raise BehindError

    return scorer.recall(earlier(False), earlier(True))


def counts(header: Header) -> bool:
    """Whether later measurements look back on this one."""
    return not (header.late or header.quality == "bad" or header.out_of_service)


def _counted(store: Snapshot, library: Library, page: list[Header], axis: str) -> Iterator[Earlier]:
    counted = [each for each in page if each.axis == axis and counts(each)]
    for each in load(store, library, counted):
        yield each.header.time / HOUR, usable_values(each), each.values.dark


def memory_for(scene: Scene, scorer: Recalling[M], whole: bool, phases: bool = False) -> M | None:
    """What a model that looks back knows before the scene's measurement. None outside a batch.

    `whole` says that this rests on all of the batch so far. With `phases`, a late measurement also
    looks back on other late ones, or a batch that arrives late would never leave its first phase.
    """
    batch, header = scene.batch, scene.stored.header
    if batch is None:
        return None
    if scene.turn is None or header.late:
        return _read(scene, scorer, batch, whole, phases and header.late)
    working = scene.turn.state.working[batch.key]
    key = (scene.deployment.id, "rebuild" if scene.lane == "ahead" else scene.lane, header.axis)
    if key not in working:
        working[key] = _read(scene, scorer, batch, whole, False)
    memory: M = working[key]
    return memory if counts(header) else memory.copy()


def _read(scene: Scene, scorer: Recalling[M], batch: Batch, whole: bool, with_late: bool) -> M:
    """Read on from the last bookmark before the measurement, unless a few at each end will do."""
    header, library = scene.stored.header, scene.library
    key = (scene.deployment.id, batch.key, batch.started_at, header.axis, with_late)
    # By time, the memory before then. The writer drops its own whenever the batch changes.
    marks: dict[int, M] = (
        scene.turn.state.working[batch.key].setdefault(key, {})
        if scene.turn
        else scene.kept(key, dict)
    )
    if not (whole or marks):
        with suppress(BehindError):
            most = slices.AT_ONCE if scene.turn else math.inf
            return recall(scene.store, library, scorer, batch, header, most)

    def steps(reader: Reader) -> Steps[M]:
        marks.setdefault(batch.started_at, scorer.recall((), ()))
        start = max(time for time in marks if time <= header.time)
        marks[start] = marks.pop(start)
        memory = marks[start].copy()
        for page in reader.pages(Span(header.reactor, header.instrument, start, header.time)):
            own = [each._replace(late=False) for each in page] if with_late else page
            for earlier in _counted(reader.store, library, own, header.axis):
                scorer.skim(memory, earlier)
            start = page[-1].time + 1
            yield
        marks[start] = memory
        if len(marks) > _MOST_BOOKMARKS:
            del marks[next(iter(marks))]
        return memory.copy()

    return slices.in_slices(scene, header.id, steps)


def scorer_for(
    store: Snapshot, library: Library, model_id: str, axis: Axis, saturation: float | None = None
) -> Scorer:
    return library.scorers.get(
        (model_id, axis.digest, saturation),
        lambda: library.model_of(store, model_id, Calibration).scorer(axis, saturation),
    )


def usable_values(stored: Stored) -> np.ndarray[Any, Any]:
    """The values, with each variable that the instrument calls bad made missing."""
    verdicts = stored.header.detail("variable_quality", None)
    if not verdicts:
        return stored.values.values
    bad = [verdicts.get(name) == "bad" for name in stored.axis.names]
    return np.where(bad, np.nan, stored.values.values)


def doubts_of(header: Header, reads: Sequence[str]) -> list[str]:
    """What the instrument itself holds against the values that a model reads."""
    if header.details is None:
        return []
    verdicts = header.detail("variable_quality", {})
    doubts = [f"{name} is uncertain" for name in reads if verdicts.get(name) == "uncertain"]
    return [*header.detail("reasons", []), *doubts] if header.quality != "good" else doubts

"""Reading far back in a batch without holding up the writer: a slice in each transaction."""

from collections.abc import Callable, Generator, Hashable, Iterator
from dataclasses import replace
from typing import Generic, TypeVar

from brothwatch.engine.applied import Scene
from brothwatch.store import Snapshot
from brothwatch.store.records import Header, Span

T = TypeVar("T")

# Measurements. The first slice ends with the page that reaches this many, and spares most reads
# a pause. Later ones are a page.
AT_ONCE, _PAGE = 64, 32


class BehindError(Exception):
    """A model has more of its batch to read before it can answer. Ask it again, later."""


class Reader:
    """The store as a long read sees it. `store` is another after each pause."""

    def __init__(self, store: Snapshot) -> None:
        self.store, self.count = store, 0

    def pages(self, span: Span, backwards: bool = False) -> Iterator[list[Header]]:
        """Growing pages, since few may be needed. Backwards is for one instrument's span."""
        size, after = 2, None
        while page := (
            self.store.last_few(span, size) if backwards else self.store.headers(span, after, size)
        ):
            self.count += len(page)
            yield page
            if len(page) < size:
                return
            size, after = min(4 * size, _PAGE), (page[-1].time, page[-1].id)
            if backwards:
                span = replace(span, end=page[-1].time)


# A long read. It yields wherever it can pause, and returns what it has made.
Steps = Generator[None, None, T]


class LongRead(Generic[T]):
    def __init__(self, store: Snapshot, steps: Callable[[Reader], Steps[T]]) -> None:
        self._reader = Reader(store)
        self._steps, self._most = steps(self._reader), AT_ONCE

    def go_on(self, store: Snapshot, sliced: bool) -> T:
        self._reader.store, self._reader.count = store, 0
        try:
            while not sliced or self._reader.count < self._most:
                next(self._steps)
        except StopIteration as end:
            made: T = end.value
            return made
        self._most = min(self._most, _PAGE)
        raise BehindError


def at_once(store: Snapshot, steps: Callable[[Reader], Steps[T]]) -> T:
    return LongRead(store, steps).go_on(store, sliced=False)


def in_slices(scene: Scene, key: Hashable, steps: Callable[[Reader], Steps[T]]) -> T:
    """What a long read makes. In the writer, each call takes the read of this key a slice further.

    A rebuild cannot leave a measurement half scored, so it has its models read ahead.
    """
    if scene.turn is None or scene.batch is None:
        return at_once(scene.store, steps)
    working, key = scene.turn.state.working[scene.batch.key], (scene.deployment.id, "read", key)
    read: LongRead[T] = working.pop(key, None) or LongRead(scene.store, steps)
    try:
        return read.go_on(scene.store, sliced=scene.lane != "rebuild")
    except BehindError:
        working[key] = read
        raise

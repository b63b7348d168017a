"""The live tag table, which every face for a control system serves."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from brothwatch.engine import loop_tests, tag_registry
from brothwatch.engine.clock import SECOND, parse_time, to_micros
from brothwatch.engine.engine import Engine
from brothwatch.engine.errors import OverloadedError
from brothwatch.engine.feed import TooSlowError
from brothwatch.engine.plant import Plant
from brothwatch.scada import deriving
from brothwatch.scada.reactor import ReactorTags, under
from brothwatch.scada.tags import NOT_ACTIVE, Reading, Tag
from brothwatch.scada.view import Ranges, View
from brothwatch.store import Snapshot, StoreUnavailableError
from brothwatch.store.records import Event, StoredTag
from brothwatch_drivers.waiting import alongside

log = logging.getLogger(__name__)

Changes = Sequence[tuple[Tag, Reading]]
Listener = Callable[[Changes], None]

# It fits a controller's signed 16-bit integer.
HEARTBEAT_WRAPS_AT = 32_768

_LOOK_S = 0.1
_RETRY_S = 0.5
_PATIENCE_S = 2.0
_NEW_TAGS_S = 3.0
# So that a hundred events a second never wait, however many subscribers the faces have.
_MOST_AN_EVENT_S = 0.0005


class _Budget:
    """Lets work run at once, until it has taken more than its share of the time."""

    _SHARE, _CREDIT_S, _LONGEST_REST_S = 0.05, 0.4, 0.2

    def __init__(self) -> None:
        self._paid_at = 0.0

    async def spend(self, seconds: float) -> None:
        now = time.monotonic()
        paid_at = max(self._paid_at, now) + seconds / self._SHARE
        self._paid_at = min(paid_at, now + self._CREDIT_S + self._LONGEST_REST_S)
        await asyncio.sleep(max(self._paid_at - now - self._CREDIT_S, 0))


class TagTable:
    """Every tag with its reading. Start one with `serving_tags`, and use it on the event loop."""

    def __init__(self, engine: Engine) -> None:
        self.tags: dict[str, Tag] = {}
        self.readings: dict[str, Reading] = {}
        self.heartbeat = engine.ticks % HEARTBEAT_WRAPS_AT
        self._engine, self._plant = engine, Plant()
        self._reactors: dict[str, ReactorTags] = {}
        self._ranges: dict[str, Ranges] = {}
        self._listeners: list[Listener] = []
        self._position = engine.feed.last
        self._wanted, self._moved = asyncio.Event(), asyncio.Event()
        # The term that the views belong to, and whether all readings, or none, were served live.
        self._term = engine.duty.term
        self._was_live: bool | None = engine.duty.active
        self._loaded_at: float | None = None

    @property
    def live(self) -> bool:
        """While it is not, every tag is bad."""
        return self._engine.duty.active and self._engine.duty.term == self._term

    def reading(self, name: str) -> Reading:
        """Bad without the lease, even before `age` has run after a freeze."""
        return self.readings[name] if self.live else NOT_ACTIVE

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Tell `listener` of every tag now, and then of each that changes or is new."""
        listener([(tag, self.readings[name]) for name, tag in self.tags.items()])
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def age(self) -> None:
        """Apply the clock to qualities. This needs neither the writer nor the database."""
        now, overdue = self._engine.clock(), time.monotonic() - _PATIENCE_S
        self._follow_lease()
        if self._plant is not self._engine.plant:
            self._reset()
        doubted = False
        for reactor in self._reactors.values():
            late = reactor.behind is not None and reactor.behind < overdue
            doubted |= late
            if now < reactor.served_at - SECOND:  # the clock has been set back
                reactor.reset()
            if late != reactor.doubted or not reactor.served_at <= now < reactor.due:
                reactor.doubted = late
                self._serve(reactor)
        beat = self._engine.ticks % HEARTBEAT_WRAPS_AT
        if beat != self.heartbeat and not doubted and self._was_live:
            self.heartbeat = beat
            beating = (r.tags.get((n, "heartbeat")) for n, r in self._reactors.items() if r.view)
            self._tell([(tag, Reading(beat)) for tag in beating if tag])

    def _follow_lease(self) -> None:
        if self._term != self._engine.duty.term:
            # What was read before another service wrote is never served again.
            self._term, self._was_live, self._loaded_at = self._engine.duty.term, None, None
            for reactor in self._reactors.values():
                reactor.view, reactor.has_new_tags = None, False
            self._reset()
        if self._was_live != self.live:
            self._was_live = self.live
            self._serve_all()
        loaded_at = self._loaded_at
        if self._term is None and loaded_at and time.monotonic() - loaded_at > _NEW_TAGS_S:
            self._loaded_at = None
            self._wanted.set()

    async def settled(self) -> None:
        """Return once the table reflects the clock, and all that has been committed."""
        last = self._engine.feed.last
        await self._refresh()
        while self._position < last or any(
            each.has_new_tags or (each.behind is not None and each.lacks <= last)
            for each in self._reactors.values()
        ):
            await self._moved.wait()

    def reading_in(self, tag: Tag, result: Mapping[str, Any]) -> Reading | None:
        """What a stored result holds for a tag, if anything."""
        view = self._reactors[tag.reactor].view
        moment, units = to_micros(parse_time(result["time"])), view.time_units if view else {}
        # Only the branch that leads to the tag is worth deriving.
        part = "variables" if tag.path[1] == "instruments" else tag.path[1]
        body = result.get(part) or {}
        name = tag.path[4 if part == "variables" else 2] if tag.recorded else None
        if isinstance(body.get(name), dict) and not isinstance(body.get("quality"), str):
            body = {name: body[name]}
        branch = {"instrument": result["instrument"], part: body}
        for point in deriving.served_points(result["reactor"], branch, units, moment):
            if point.path == tag.path:
                return under(tag, point)
        return None

    async def fill(self) -> None:
        await self._load_tags()
        self._reset()
        for reactor in self._reactors.values():
            await self._read(reactor)
        if self._term is not None:
            await self._register()

    async def _load_tags(self) -> None:
        """Those too that another service has registered."""
        term = self._term
        self._add(await self._engine.read(lambda store: store.records(StoredTag)))
        self._loaded_at = time.monotonic() if term == self._term else None
        if len(self.tags) < sum(len(each.tags) for each in self._reactors.values()):
            self._serve_all()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for chore in (self._follow, self._keep_reading, self._keep_ageing, self._close_tests):
                tasks.create_task(chore())

    def _reactor(self, name: str) -> ReactorTags:
        if name not in self._reactors:
            self._reactors[name] = ReactorTags(name)
        return self._reactors[name]

    def _reset(self) -> None:
        """Have everything read anew."""
        self._plant = self._engine.plant
        for name in (*(each.id for each in self._plant.reactors), *self._reactors):
            self._reactor(name).reset()
        self._wanted.set()

    async def _follow(self) -> None:
        feed, budget, spent = self._engine.feed, _Budget(), 0.0
        while True:
            try:
                async for events in feed.follow(self._position):
                    began = time.thread_time()
                    self._take(events)
                    self._advance(events[-1].id)
                    spent += min(time.thread_time() - began, _MOST_AN_EVENT_S * len(events))
                    if self._position == feed.last:
                        await budget.spend(spent)
                        spent = 0
            except Exception as error:
                if not isinstance(error, TooSlowError | StoreUnavailableError):
                    log.exception("The tag table could not follow the events")
                self._reset()
                self._advance(feed.last)

    def _advance(self, position: int) -> None:
        self._position = position
        self._moved.set()
        self._moved = asyncio.Event()

    def _take(self, events: Sequence[Event]) -> None:
        """Of a burst, serve the last result, and each that changes a quality."""
        moved: dict[str, ReactorTags] = {}
        for event in events:
            if event.reactor is None:
                continue
            reactor = self._reactor(event.reactor)
            urgency = reactor.take(event)
            if urgency == "now":
                moved.pop(reactor.name, None)
                self._serve(reactor)
            elif urgency == "soon":
                moved[reactor.name] = reactor
            elif reactor.behind is not None:
                self._wanted.set()
        for reactor in moved.values():
            self._serve(reactor)

    async def _keep_reading(self) -> None:
        budget = _Budget()
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            began = time.monotonic()
            try:
                if self._loaded_at is None:
                    await self._load_tags()
                for reactor in [r for r in self._reactors.values() if r.behind is not None]:
                    await self._read(reactor)
                if self._loaded_at and any(r.has_new_tags for r in self._reactors.values()):
                    await self._register()
            except Exception as error:
                if not isinstance(error, OverloadedError | StoreUnavailableError):
                    log.exception("The tag table could not be read")
                self._wanted.set()
                await asyncio.sleep(_RETRY_S)
            self._advance(self._position)
            await budget.spend(time.monotonic() - began)

    async def _read(self, reactor: ReactorTags) -> None:
        engine, resets, term = self._engine, reactor.resets, self._term
        own = next((each for each in self._plant.reactors if each.id == reactor.name), None)

        def read(store: Snapshot) -> View | None:
            return View(store, engine.library, own, engine.clock(), self._ranges) if own else None

        view = None if term is None else await engine.read(read)
        # The old view first shows the results in between, so that no change of quality is lost.
        while view and not reactor.held and self._position < view.live.event_id:
            await self._moved.wait()
        reactor.adopt(view if term == self._term else None, resets)
        self._serve(reactor)

    async def _register(self) -> None:
        now = self._engine.clock()
        growing = [each for each in self._reactors.values() if each.has_new_tags]
        new = [tag for each in growing for tag in each.new_tags(now)]
        self._add(await self._engine.writer.run(lambda turn: tag_registry.register(turn, new)))
        for reactor in growing:
            reactor.has_new_tags = False
            self._serve(reactor)

    def _add(self, tags: Sequence[StoredTag]) -> None:
        for stored in tags:
            fields: dict[str, Any] = vars(stored) | {"path": tuple(stored.path)}
            tag = Tag(**fields)
            self._reactor(tag.reactor).tags.setdefault(tag.path, tag)

    def _serve_all(self) -> None:
        for reactor in self._reactors.values():
            self._serve(reactor)

    def _serve(self, reactor: ReactorTags) -> None:
        """Tell listeners of those of a reactor's tags that have changed."""
        readings = reactor.readings(self._engine.clock(), self.heartbeat)
        if not self.live:
            readings = dict.fromkeys(readings, NOT_ACTIVE)
            self._was_live = None if self._was_live else self._was_live
        if reactor.has_new_tags or reactor.behind is not None:
            self._wanted.set()
        self._tell(
            [
                (tag, readings[path])
                for path, tag in reactor.tags.items()
                if readings[path] != self.readings.get(tag.name) or tag is not self.tags[tag.name]
            ]
        )

    def _tell(self, changes: Changes) -> None:
        for tag, reading in changes:
            self.tags[tag.name], self.readings[tag.name] = tag, reading
        for listener in self._listeners if changes else ():
            try:
                listener(changes)
            except Exception:
                log.exception("A face could not take the tags' changes")

    async def _refresh(self) -> None:
        """Bring the tags that hold an age up to date, a reactor at a time."""
        self.age()
        for reactor in list(self._reactors.values()):
            if reactor.view and self._engine.clock() - reactor.served_at >= SECOND:
                self._serve(reactor)
                await asyncio.sleep(0)

    async def _keep_ageing(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_S)
            try:
                await self._refresh()
            except Exception:
                log.exception("The tags could not be aged")

    async def _close_tests(self) -> None:
        """An expired loop test has already stopped forcing its tag. This puts that on record."""
        while True:
            await asyncio.sleep(_RETRY_S)
            now, views = self._engine.clock(), [each.view for each in self._reactors.values()]
            if any(not test.acts_at(now) for view in views if view for test in view.loop_tests):
                try:
                    with suppress(OverloadedError, StoreUnavailableError):
                        await self._engine.writer.run(loop_tests.close_expired)
                except Exception:
                    log.exception("An expired loop test could not be closed")


@asynccontextmanager
async def serving_tags(engine: Engine) -> AsyncIterator[TagTable]:
    """A table that follows the engine until the block ends. It is complete from the start."""
    table = TagTable(engine)
    await table.fill()
    async with alongside(table.run()):
        yield table

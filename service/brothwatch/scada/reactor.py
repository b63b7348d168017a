"""One reactor's share of the tag table."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import orjson

from brothwatch.engine import loop_tests
from brothwatch.engine.tag_registry import in_unit
from brothwatch.scada import deriving
from brothwatch.scada.deriving import Path, Point
from brothwatch.scada.tags import Reading, Tag, bad, tag_name
from brothwatch.scada.view import View
from brothwatch.store.records import Event, StoredTag

# When an event is worth serving: at once, or with the last of its burst.
Urgency = Literal["now", "soon"] | None

_MOST_WAITING = 1000
_WITHOUT_EFFECT = ("note", "sample", "gap", "drift", "staleness")
_NOT_SERVED = bad("nothing serves this tag now: no deployment, limit or instrument gives it")
_BEHIND = "the newest changes cannot be read from the database"


class ReactorTags:
    """Results go straight into the view. For any other change it must be read anew.

    Attributes
    ----------
    behind : float or None
        Since when the view has lacked a change, on the monotonic clock.
    lacks : int
        The first event that it then lacks.
    held : bool
        What it lacks may bear on values' qualities, so it takes no result meanwhile.
    resets : int
        How often it fell behind by something that is not among the events that wait.
    doubted : bool
        It has been behind for too long for any value to be good.
    served_at, due : int
        When its readings were last derived, and when time alone next changes a quality.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.tags: dict[Path, Tag] = {}
        self.view: View | None = None
        self.behind: float | None = None
        self.lacks = self.resets = self.served_at = 0
        self.due: float = 0
        self.held = self.doubted = self.has_new_tags = False
        self._waiting: list[Event] = []
        self._qualities: dict[str, list[str]] = {}

    def reset(self) -> None:
        self.resets += 1
        self._waiting.clear()
        self._fall_behind(0, hold=True)

    def _fall_behind(self, event_id: int, hold: bool) -> None:
        if self.behind is None:
            self.behind, self.lacks = time.monotonic(), event_id
        self.held |= hold

    def take(self, event: Event) -> Urgency:
        if self.behind is not None:
            self._waiting.append(event)
            if len(self._waiting) > _MOST_WAITING:
                self.reset()
        view = self.view
        if self.held or view is None or event.id <= view.live.event_id:
            return None
        message = orjson.loads(event.message)
        kind, data = message["type"], message["data"]
        if kind in _WITHOUT_EFFECT or (kind == "result" and data["late"]):
            return None
        if kind != "result" or not view.live.take(event.id, data):
            self._fall_behind(event.id, hold=not _spares_values(view, kind, data))
            return None
        if view.live.has_failed(data["instrument"]):
            # The cause of a fault can change without an event.
            self._fall_behind(event.id, hold=False)
        before, now = self._qualities.get(data["instrument"]), _qualities(data)
        self._qualities[data["instrument"]] = now
        return "soon" if now == before else "now"

    def adopt(self, view: View | None, resets: int) -> None:
        """Go on from a view whose reading began at that count of resets."""
        self.view, self.behind, self.held, self.doubted = view, None, False, False
        self._qualities.clear()
        waiting, self._waiting = self._waiting, []
        if resets != self.resets:
            self._fall_behind(0, hold=True)
        for event in waiting:
            self.take(event)
        if view and any(point.path not in self.tags for point in view.foreseen()):
            self.has_new_tags = True

    def new_tags(self, now: int) -> list[StoredTag]:
        points = (*self._points(self.view, now, 0), *self.view.foreseen()) if self.view else ()
        return [
            StoredTag(tag_name(each.path), *each[:4], each.recorded)
            for each in points
            if each.path not in self.tags
        ]

    def readings(self, now: int, heartbeat: int) -> dict[Path, Reading]:
        """Every tag as it stands now. A tag whose range has changed is replaced in `tags`."""
        view, tags = self.view, self.tags
        readings = dict.fromkeys(tags, _NOT_SERVED)
        self.served_at, self.due = now, float("inf")
        if view is None:
            return readings
        for point in self._points(view, now, heartbeat):
            if (tag := tags.get(point.path)) is None:
                self.has_new_tags = True
                continue
            readings[point.path] = under(tag, point)
            span = point.model and view.ranges.get((point.model, point.path[2]))
            if span and span != tag.range and point.unit == tag.unit:
                tags[point.path] = replace(tag, range=span)
        if self.doubted:
            readings = {path: _doubted(reading) for path, reading in readings.items()}
        self.due = min((at for at in view.changes_at() if at > now), default=self.due)
        return readings | _forced(view, tags, now)

    def _points(self, view: View, now: int, heartbeat: int) -> Iterator[Point]:
        yield from view.points(now)
        simulated = any(each.acts_at(now) for each in view.loop_tests)
        yield deriving.state((self.name, "simulated"), "a loop test forces a tag", simulated)
        yield deriving.state((self.name, "heartbeat"), "counts while the engine works", heartbeat)


def under(tag: Tag, point: Point) -> Reading:
    """A point's reading, unless it would put a number of another meaning under the tag."""
    if point.reading.value is None or (point.unit == tag.unit and point.kind == tag.kind):
        return point.reading
    return bad(
        f"the tag is a {tag.kind} {in_unit(tag.unit)}, but its source now gives a {point.kind} "
        f"{in_unit(point.unit)}: change that back, or give the source a new name",
        point.reading.time,
    )


def _spares_values(view: View, kind: str, data: Mapping[str, Any]) -> bool:
    if kind == "health":
        # Without a driver, health is only what the results themselves have shown.
        polled = {each.id for each in view.reactor.instruments if each.has_driver}
        return data["instrument"] not in polled and data["out_of_service"] is None
    return kind in ("alarm", "limit")


def _qualities(body: Mapping[str, Any]) -> list[str]:
    """The quality of each value in a result."""
    if isinstance(quality := body.get("quality"), str):
        return [quality]
    return [q for inner in body.values() if type(inner) is dict for q in _qualities(inner)]


def _forced(view: View, tags: Mapping[Path, Tag], now: int) -> dict[Path, Reading]:
    tests = {test.tag: test for test in view.loop_tests if test.acts_at(now)}
    forced = {}
    for path, tag in tags.items() if tests else ():
        if test := tests.get(tag.name):
            why = loop_tests.flag(test)
            forced[path] = Reading(test.value, test.quality, (why,), test.started_at, True)
            if (*path, "reasons") in tags:
                forced[*path, "reasons"] = Reading(why, time=test.started_at)
    return forced


def _doubted(reading: Reading) -> Reading:
    if reading.quality == "bad":
        return reading
    return reading._replace(quality="uncertain", reasons=(*reading.reasons, _BEHIND))

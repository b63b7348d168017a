"""How far an instrument's newest measurement still stands for now."""

from collections.abc import Mapping
from typing import Any

from brothwatch.engine.clock import CLOCK_TOLERANCE, SECOND, to_text
from brothwatch.engine.plant import Instrument
from brothwatch.engine.results import was_left_out
from brothwatch.engine.state import Turn, instrument_scope
from brothwatch.store.records import Header
from brothwatch_models.quality import Quality

# A stale value is `uncertain`. At this many times the instrument's `max_age` it is `bad`.
EXPIRY = 3


def quality_by_age(max_age: int, age: int) -> Quality:
    """A value from the future is of unknown age: the service's clock has been set back."""
    if -CLOCK_TOLERANCE <= age <= max_age:
        return "good"
    return "uncertain" if age <= EXPIRY * max_age else "bad"


def ages_of_change(max_age: int) -> tuple[int, int, int]:
    """The first ages at which a value is `good`, `uncertain` and `bad`."""
    return -CLOCK_TOLERANCE, max_age + 1, EXPIRY * max_age + 1


def review(turn: Turn, instrument: Instrument) -> None:
    """Tell subscribers when an instrument's live values have gone stale or become current again."""
    newest = turn.newest(instrument.id)
    if newest is None:
        return
    scope = instrument_scope(instrument.id)
    quality = quality_by_age(instrument.max_age, turn.now - newest.time)
    behind = instrument.has_driver and turn.scope(scope).get("spool", {}).get("waiting")
    if behind and quality == "good":
        quality = "uncertain"
    if quality != turn.scope(scope).get("staleness", "good"):
        turn.remember(scope, "staleness", quality)
        data = {
            "instrument": instrument.id,
            "reactor": instrument.reactor,
            "quality": quality,
            "time": to_text(newest.time),
            "age_s": max(turn.now - newest.time, 0) / SECOND,
        }
        turn.emit("staleness", instrument.reactor, data)


def note_left_out(
    turn: Turn, header: Header, previous: Header | None, variables: Mapping[str, Mapping[str, Any]]
) -> None:
    """Keep, for each variable that the newest measurement says nothing of, where it last stood."""
    scope = instrument_scope(header.instrument)
    before = turn.scope(scope).get("left_out", {})
    last = {"since": (previous or header).time, "result": previous and previous.id}
    now = {
        n: before.get(n, last) for n, served in variables.items() if was_left_out(header, served)
    }
    if now != before:
        turn.remember(scope, "left_out", now or None)

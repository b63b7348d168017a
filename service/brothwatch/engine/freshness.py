"""How far an instrument's newest measurement still stands for now."""

from typing import Any

from brothwatch.engine.clock import SECOND, to_text
from brothwatch.engine.plant import Instrument
from brothwatch.engine.state import Turn
from brothwatch_drivers.driver import Health
from brothwatch_models.quality import Quality

# A stale value is `uncertain`. At this many times the instrument's `max_age` it is `bad`.
EXPIRY = 3


def quality_by_age(instrument: Instrument, age: int) -> Quality:
    if age <= instrument.max_age:
        return "good"
    return "uncertain" if age <= EXPIRY * instrument.max_age else "bad"


def health_key(instrument: str) -> str:
    return f"health/{instrument}"


def review(turn: Turn, instrument: Instrument) -> None:
    """Tell subscribers when an instrument's live values have gone stale or become current again."""
    newest = turn.state.newest[instrument.id]
    if newest is None:
        return
    key = f"staleness/{instrument.id}"
    quality = quality_by_age(instrument, turn.now - newest.time)
    if quality != (turn.recall(key) or "good"):
        turn.remember(key, quality)
        data = {
            "instrument": instrument.id,
            "reactor": instrument.reactor,
            "quality": quality,
            "time": to_text(newest.time),
            "age_s": (turn.now - newest.time) / SECOND,
        }
        turn.emit("staleness", instrument.reactor, data)


def set_health(turn: Turn, instrument: Instrument, health: Health, message: str) -> None:
    """Keep what a driver says of its instrument, and tell subscribers if it is news."""
    old = turn.recall(health_key(instrument.id)) or {"health": None}
    report: dict[str, Any] = {"health": health, "message": message}
    if old | report != old:
        since = old["since"] if old["health"] == health else turn.now
        turn.remember(health_key(instrument.id), report | {"since": since})
        data = {"instrument": instrument.id, "reactor": instrument.reactor, **report}
        turn.emit("health", instrument.reactor, data)

"""Ages that a wrong clock cannot lengthen: time counts only while the service saw it pass.

The service notes its clock every hour. A step of more than a day between two notes is a leap,
whether the service was off or the clock was set, and nothing grows older during one.
"""

from brothwatch.engine.clock import DAY
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot

SCOPE = "retention"


def note_clock(turn: Turn) -> None:
    turn.remember(SCOPE, "clock", {"seen": turn.now, "leaps": _leaps(turn.store, turn.now)})


def cut_off(store: Snapshot, now: int, age: int) -> int:
    """The time before which things have that age."""
    before = now - age
    for start, end in reversed(_leaps(store, now)):
        if end > before:
            before -= end - start
    return max(before, 0)


def _leaps(store: Snapshot, now: int) -> list[list[int]]:
    clock = store.states(SCOPE).get("clock")
    if clock is None:
        newest = store.header(store.last_id("measurements"))
        clock = {"seen": newest.received_at if newest else now, "leaps": []}
    # A clock that has been set back takes back what it leapt.
    leaps = [[start, min(end, now)] for start, end in clock["leaps"] if start < now]
    return [*leaps, [clock["seen"], now]] if now - clock["seen"] > DAY else leaps

"""Telling the service's time from the collector's, whose clock may be wrong or be set."""

import logging
from collections.abc import Callable, Mapping, Sequence

from brothwatch.engine.clock import CLOCK_TOLERANCE, SECOND, Clock
from brothwatch.spool.pieces import Timing

log = logging.getLogger(__name__)

# Clocks that agree this well are left alone.
_AGREEMENT = SECOND
_STEP = 2 * SECOND


class Timekeeper:
    """Watches the clock for steps, and measures how far it is from the service's.

    Attributes
    ----------
    offset : int or None
        What to add to the clock, in microseconds, if that has been measured since its last step.
    """

    def __init__(self, clock: Clock, steady: Clock, on_step: Callable[[int], None]) -> None:
        self._clock, self._steady, self._on_step = clock, steady, on_step
        self._lead = clock() - steady()
        self.offset: int | None = None

    def now(self) -> int:
        while True:
            before, now = self._steady(), self._clock()
            if self._steady() - before < _AGREEMENT:  # else the process was held up in between
                break
        step, self._lead = now - before - self._lead, now - before
        if abs(step) > _STEP:
            log.warning("This computer's clock has stepped by %+.0f s", step / SECOND)
            self.offset = None
            self._on_step(step)
        return now

    def compare(self, sent_at: int, theirs: int, answered_at: int) -> None:
        """Take in the service's time, which was read between two of ours."""
        least, most = theirs - answered_at - _AGREEMENT, theirs - sent_at + _AGREEMENT
        if least <= (self.offset or 0) <= most:
            self.offset = self.offset or 0
            return
        # The service reads its clock when a piece comes, and then takes its time to answer.
        self.offset = theirs - sent_at
        side = "behind" if self.offset > 0 else "ahead of"
        log.warning(
            "This computer's clock is %.0f s %s the service's. Receipt times are corrected, but "
            "times in files are not: set the clock",
            abs(self.offset) / SECOND,
            side,
        )


def estimate(
    runs: Sequence[str], known: Mapping[str, Timing], steps: Mapping[str, int]
) -> dict[str, Timing]:
    """The timings of runs that never reached the service. `runs` ends with one that has.

    Each is the next run's, across the step that ended it, if any. That is a guess unless the last
    run to reach the service before it had the same.
    """
    found, following = {}, 0
    for position, run in reversed(list(enumerate(runs))):
        if run in known:
            following = known[run].offset
            continue
        following += steps.get(run, 0)
        earlier = next((known[r].offset for r in reversed(runs[:position]) if r in known), None)
        expected = known[runs[-1]].offset if earlier is None else earlier
        found[run] = Timing(offset=following, guessed=abs(following - expected) > CLOCK_TOLERANCE)
    return found

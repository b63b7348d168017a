"""Which spectra saw the broth that a sample was drawn from. Times are whole microseconds."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from brothwatch_models.errors import InputError

MINUTE = 60_000_000
TOLERANCE = 15 * MINUTE
# A feed that lasts this long changes the broth no faster than the cells do.
GRADUAL = 30 * MINUTE

AtFeed = Literal["unknown", "before", "after"]
Cause = Literal["outside_batch", "at_feed", "across_feed", "unusable", "too_far", "no_spectra"]


class Feed(NamedTuple):
    """From when to when something was added; the same time twice for a bolus."""

    start: int
    end: int
    planned: bool = False


class Pairing(NamedTuple):
    """One sample's spectra, as indices with the nearest first, or why it has none."""

    spectra: tuple[int, ...] = ()
    cause: Cause | None = None
    reason: str | None = None


OUTSIDE = Pairing((), "outside_batch", "no batch holds its time")
NO_SPECTRA = Pairing((), "no_spectra", "the batch has no spectra")


def pair_by_time(
    draws: Iterable[int],
    spectra: ArrayLike,
    *,
    tolerance: int = TOLERANCE,
    feeds: Iterable[Feed] = (),
    usable: ArrayLike | None = None,
    count: int = 1,
    at_feed: AtFeed = "unknown",
) -> list[Pairing]:
    """Pair each sample of one batch with the spectra of one instrument.

    No start or end of a feed lies between a sample and its spectra. During a feed shorter than
    `GRADUAL` nothing is paired, except a spectrum of the very draw time. A planned feed counts,
    since it may have been given and not yet confirmed. Of two equally near, the earlier wins.

    Parameters
    ----------
    draws : times
    spectra : times, shape (n,), in any order
    tolerance : int
        The longest time from a draw to its spectra, included.
    usable : bool, shape (n,)
        Left out: all are.
    count : int
        The most spectra for a sample.
    at_feed : {"unknown", "before", "after"}
        When a sample with the very time of a feed was drawn. If unknown, it is left unpaired.
    """
    if tolerance < 0 or count < 1:
        raise InputError("pairing needs a tolerance of 0 or more, and at least 1 spectrum a sample")
    times = np.asarray(spectra, dtype=np.int64)
    order = np.argsort(times, kind="stable")
    good = order if usable is None else order[np.asarray(usable, dtype=bool)[order]]
    search = _Search(times[order].tolist(), times[good].tolist(), list(feeds), tolerance, at_feed)
    pairings = []
    for draw in map(int, draws):
        if found := list(islice(search.candidates(draw), count)):
            pairings.append(Pairing(tuple(good[found].tolist())))
        else:
            pairings.append(search.explain(draw))
    return pairings


def duration(microseconds: int) -> str:
    """`40 s`, `12.5 min`, `3 h` or `2.1 d`."""
    minutes = microseconds / MINUTE
    for unit, size, least in (("d", 1440, 2880), ("h", 60, 120), ("min", 1, 1)):
        if minutes >= least:
            return f"{round(minutes / size, 1):g} {unit}"
    return f"{minutes * 60:.3g} s"


class _Search:
    def __init__(
        self, times: list[int], good: list[int], feeds: list[Feed], tolerance: int, at_feed: AtFeed
    ) -> None:
        self._times, self._good, self._tolerance, self._at_feed = times, good, tolerance, at_feed
        # What no pair may touch: the whole of a quick feed, and both ends of a gradual one.
        barriers = []
        for feed in feeds:
            gradual = feed.end - feed.start >= GRADUAL
            ends = [feed._replace(end=feed.start), feed._replace(start=feed.end)]
            barriers += ends if gradual else [feed]
        self._barriers: list[Feed] = []
        for each in sorted(barriers):
            if self._barriers and each.start <= (last := self._barriers[-1]).end:
                joined = Feed(last.start, max(last.end, each.end), last.planned and each.planned)
                self._barriers[-1] = joined
            else:
                self._barriers.append(each)
        self._starts = [each.start for each in self._barriers]

    def candidates(self, draw: int) -> Iterator[int]:
        """Places among the usable spectra, nearest first."""
        return _outwards(self._good, draw, *self._window(draw))

    def _around(self, draw: int) -> tuple[Feed | None, Feed | None]:
        """The last barrier that starts at or before the draw, and the next."""
        at = bisect_right(self._starts, draw)
        return (
            self._barriers[at - 1] if at else None,
            self._barriers[at] if at < len(self._barriers) else None,
        )

    def _window(self, draw: int) -> tuple[int, int]:
        """The first and last time that the sample's spectra may have."""
        last, _ = self._around(draw)
        moment = draw
        if last and self._at_feed == "before" and draw == last.start:
            moment -= 1
        elif last and self._at_feed == "after" and draw == last.end:
            moment += 1
        last, following = self._around(moment)
        if last and moment <= last.end:
            return draw, draw
        low, high = draw - self._tolerance, draw + self._tolerance
        return (
            min(draw, max(low, last.end + 1)) if last else low,
            max(draw, min(high, following.start - 1)) if following else high,
        )

    def explain(self, draw: int) -> Pairing:
        if not self._times:
            return NO_SPECTRA
        low, high = self._window(draw)
        last, following = self._around(draw)
        within = duration(self._tolerance)
        if last and draw <= last.end and low == high:
            if last.start < draw < last.end:
                return Pairing((), "at_feed", f"it was drawn during {_name(last)}")
            reason = f"it has the very time of {_name(last)}, and may be from before or after it"
            return Pairing((), "at_feed", reason)
        if next(_outwards(self._times, draw, low, high), None) is not None:
            return Pairing((), "unusable", f"its spectra within {within} are not usable")
        reach = draw - self._tolerance, draw + self._tolerance
        if (near := next(_outwards(self._times, draw, *reach), None)) is not None:
            time = self._times[near]
            between = last if time < draw or (last and draw <= last.end) else following
            reason = f"{_name(between)} lies between it and every spectrum within {within}"
            return Pairing((), "across_feed", reason)
        at = bisect_left(self._times, draw)
        gap = min(abs(time - draw) for time in self._times[max(at - 1, 0) : at + 1])
        reason = f"the nearest spectrum is {duration(gap)} away, and {within} are allowed"
        return Pairing((), "too_far", reason)


def _name(feed: Feed | None) -> str:
    return "a planned feed" if feed and feed.planned else "a feed"


def _outwards(times: Sequence[int], draw: int, low: int, high: int) -> Iterator[int]:
    """Places in sorted times from `low` to `high`, in order of their distance from `draw`."""
    first, stop = bisect_left(times, low), bisect_right(times, high)
    right = bisect_left(times, draw, first, stop)
    left = right - 1
    while left >= first or right < stop:
        if right == stop or (left >= first and draw - times[left] <= times[right] - draw):
            yield left
            left -= 1
        else:
            yield right
            right += 1

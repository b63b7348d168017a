"""Reading the files that have come to rest, and delivering them in time order."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from brothwatch_drivers.driver import InstrumentSetup, Sink
from brothwatch_drivers.folder._disk import Disk
from brothwatch_drivers.folder._ledger import Ledger, Taken
from brothwatch_drivers.folder._options import Options
from brothwatch_drivers.folder._reading import Reading, judged, read_file
from brothwatch_drivers.folder._watch import Waiting, Watch
from brothwatch_drivers.formats.folders import name_order
from brothwatch_drivers.formats.names import quoted
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.errors import InputError

LONGEST_REST_S = 30

_VALUES_HELD = 2_000_000
_ROWS_BETWEEN_NOTES = 50
_CLOCKS_AGREE_S = 60

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Found:
    """A file that can be read. In a long backlog its measurements are let go, and read again."""

    name: str
    first_time: float
    previous: datetime | None
    points: int
    open_ended: bool
    grows_along_axis: bool
    reading: Reading | None


class Taker:
    """Takes the files that `watch` has waiting, and enters them in the ledger."""

    def __init__(
        self,
        setup: InstrumentSetup,
        options: Options,
        disk: Disk,
        ledger: Ledger,
        watch: Watch,
        sink: Sink,
        clock: Callable[[], float],
    ) -> None:
        self._setup, self._options, self._disk, self._clock = setup, options, disk, clock
        self._ledger, self._watch, self._sink = ledger, watch, sink
        self._latest_taken_at = clock()
        self._last: Measurement | None = None
        self._points = ledger.latest.points if ledger.latest else None

    async def take_what_is_due(self) -> None:
        found = await self._survey(self._due())
        lengths = Counter(each.points for each in found)
        for each in sorted(found, key=lambda each: each.first_time):
            waiting = self._watch.waiting[each.name]
            usual = len(self._setup.axis) if self._setup.axis else self._points
            # With nothing to go by, two files of one length vouch for each other.
            short = each.points < usual if usual else lengths[each.points] == 1
            unfinished = each.open_ended or (each.grows_along_axis and short)
            if unfinished and self._wait_longer(waiting):
                continue
            if reading := each.reading or await self._read(each.name, each.previous):
                await self._deliver(each.name, waiting, reading, usual)

    def _due(self) -> list[str]:
        """The files that have been at rest for long enough, oldest first."""
        now, waiting, settle = self._clock(), self._watch.waiting, self._options.settle
        due = [name for name, each in waiting.items() if each.looked_at >= each.due_at]
        # Files that come in a rush may come in any order, so the first wait a little for the rest.
        rush = any(e.looked_at < e.changed_at + settle for e in waiting.values())
        if rush and all(now < waiting[name].due_at + settle for name in due):
            return []
        return sorted(due, key=lambda name: (waiting[name].look.modified, name_order(name)))

    async def _survey(self, names: list[str]) -> list[_Found]:
        """Read each file for its time."""
        latest = self._ledger.latest
        previous = self._last.time if self._last else None
        if previous is None and latest and latest.time:
            previous = datetime.fromtimestamp(latest.time, UTC)
        found: list[_Found] = []
        held = 0
        for name in names:
            if reading := await self._read(name, previous):
                held += reading.points * len(reading.measurements)
                times = [each.time for each in reading.measurements if each.time]
                found.append(
                    _Found(
                        name,
                        min(times).timestamp() if times else math.inf,
                        previous,
                        reading.points,
                        reading.open_ended,
                        reading.grows_along_axis,
                        reading if held <= _VALUES_HELD or not found else None,
                    )
                )
                previous = times[-1] if times else previous
        return found

    async def _read(self, name: str, previous: datetime | None) -> Reading | None:
        """None if the file has changed again or cannot be read."""
        waiting = self._watch.waiting[name]

        def read() -> Reading | None:
            if (content := self._disk.content(name, waiting.look)) is None:
                return None
            try:
                return read_file(content, waiting.look, self._setup, self._options, previous)
            except InputError:
                raise
            except Exception as error:  # No file may stop those behind it, whatever it holds.
                _log.exception("%s: %s could not be read", self._setup.id, name)
                raise InputError(f"{name} made its reader fail with {error!r}: report it") from None

        try:
            return await self._disk.call(read)
        except InputError as error:
            if not self._wait_longer(waiting):
                waiting.cause, waiting.due_at = str(error), math.inf
            return None

    def _wait_longer(self, waiting: Waiting) -> bool:
        """Give a writer that has paused until the end of our patience; False once that is over."""
        waiting.due_at = waiting.changed_at + self._options.patience
        return waiting.looked_at < waiting.due_at

    async def _deliver(
        self, name: str, waiting: Waiting, reading: Reading, usual_points: int | None
    ) -> None:
        count, ledger = len(reading.measurements), self._ledger
        times = [each.time.timestamp() for each in reading.measurements if each.time]
        whole = Taken(
            waiting.look, count, reading.digests[-1], max(times, default=None), reading.points
        )
        start = self._already_stored(name, waiting, reading)
        doubts = self._doubts(name, waiting, reading, usual_points)
        repeated = not reading.timed and ledger.holds(whole.digest)
        known_older = self._is_known_older(waiting)
        rows = list(range(start, count))
        if len(times) == count:
            rows.sort(key=times.__getitem__)
        in_file_order = rows == sorted(rows)
        for row in rows:
            measurement = reading.measurements[row]
            for doubt in doubts:
                measurement = judged(measurement, "uncertain", doubt)
            if measurement.axis.kind != "variables" and (repeated or self._is_frozen(measurement)):
                reason = "the values are frozen, those of an earlier file: check the analyser"
                measurement = judged(measurement, "bad", reason)
            if known_older and ledger.is_before_latest(measurement.time):
                measurement = replace(measurement, backlog=True)
            await self._sink.measurement(measurement)
            self._last = measurement
            if in_file_order and (row + 1) % _ROWS_BETWEEN_NOTES == 0 and row + 1 < count:
                await ledger.record(name, _begun(whole, reading, row))
        await ledger.record(name, whole)
        self._watch.done(name)
        if rows:
            self._points = reading.points
        if rows and ledger.newest == name:
            self._latest_taken_at = self._clock()

    def _already_stored(self, name: str, waiting: Waiting, reading: Reading) -> int:
        """How many of the first measurements were taken before, under this name or another."""
        if self._ledger.holds(
            reading.digests[-1], None if reading.timed else waiting.look.modified
        ):
            return len(reading.digests)
        before = self._ledger.files.get(name)
        if before and reading.digests[before.count - 1 : before.count] == [before.digest]:
            return before.count
        return 0

    def _is_known_older(self, waiting: Waiting) -> bool:
        """Whether an earlier time in this file is no sign of a clock that has stepped back."""
        return not waiting.fresh or waiting.seen_at <= self._latest_taken_at or _is_copy(waiting)

    def _is_frozen(self, measurement: Measurement) -> bool:
        last = self._last
        if last is None or (measurement.time and measurement.time == last.time):
            return False
        return np.array_equal(last.values, measurement.values, equal_nan=True)

    def _doubts(
        self, name: str, waiting: Waiting, reading: Reading, usual_points: int | None
    ) -> list[str]:
        doubts = []
        if reading.grows_along_axis and usual_points and reading.points < usual_points:
            doubts.append(
                f"{quoted(name)} has {reading.points} of {usual_points} points: it may be cut"
            )
        dated_by_share = not reading.timed and self._options.untimed == "modified"
        if dated_by_share and waiting.fresh and not _is_copy(waiting):
            came = time.time() - (self._clock() - waiting.changed_at)
            behind = came - waiting.look.modified / 1e9
            if behind > _CLOCKS_AGREE_S + max(self._options.interval, LONGEST_REST_S):
                doubts.append(
                    f"{quoted(name)} holds no time, and was modified {behind:.0f} s before it was "
                    'seen: if the share\'s clock is wrong, set it or use untimed = "arrival"'
                )
        return doubts


def _is_copy(waiting: Waiting) -> bool:
    """Whether a file was put in the folder long after it was written."""
    return waiting.look.placed - waiting.look.modified > _CLOCKS_AGREE_S * 1e9


def _begun(whole: Taken, reading: Reading, row: int) -> Taken:
    """The note of a file that is stored up to a row. Its look matches no file, so it is resumed."""
    stamp = reading.measurements[row].time
    return Taken(
        replace(whole.look, size=-1),
        row + 1,
        reading.digests[row],
        stamp.timestamp() if stamp else None,
        whole.points,
    )

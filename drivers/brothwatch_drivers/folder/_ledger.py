"""What the driver must still know after a restart: the files taken, and the alarms raised."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import astuple, dataclass
from datetime import datetime
from typing import Self

from brothwatch_drivers.driver import Sink
from brothwatch_drivers.folder._disk import Look

MOST_ALARMS = 20

_TAKEN, _ALARM = "taken/", "unreadable/"
_OTHERS = "(other files)"


@dataclass(frozen=True, slots=True)
class Taken:
    """A file whose first `count` measurements are stored.

    Attributes
    ----------
    digest : str
        A hash of those measurements, by which they are known again when the file has grown.
    time : float or None
        The latest of their times, in seconds since 1970.
    points : int
        The length of their axis.
    """

    look: Look
    count: int
    digest: str
    time: float | None
    points: int


class Ledger:
    """The files that have been taken."""

    def __init__(self, sink: Sink) -> None:
        self.files: dict[str, Taken] = {}
        self.newest: str | None = None
        self._sink = sink
        self._copies: Counter[tuple[str, int | None]] = Counter()

    @classmethod
    def recalled(cls, sink: Sink, notes: dict[str, str]) -> Self:
        ledger = cls(sink)
        for key, note in notes.items():
            # A file whose note is lost is read again, and the service ignores what it repeats.
            with suppress(ValueError, TypeError):
                if key.startswith(_TAKEN):
                    look, *rest = json.loads(note)
                    ledger._put(key.removeprefix(_TAKEN), Taken(Look(*look), *rest))
        return ledger

    @property
    def latest(self) -> Taken | None:
        """The file with the latest time."""
        return self.files.get(self.newest) if self.newest else None

    def holds(self, digest: str, modified: int | None = None) -> bool:
        """Whether a file with these measurements, and perhaps this time, has been taken."""
        return self._copies[digest, modified] > 0

    def is_before_latest(self, time: datetime | None) -> bool:
        latest = self.latest
        return bool(time and latest and latest.time and time.timestamp() < latest.time)

    async def record(self, name: str, taken: Taken) -> None:
        await self._sink.remember(_TAKEN + name, json.dumps(astuple(taken)))
        self._put(name, taken)

    async def forget(self, name: str) -> None:
        await self._sink.remember(_TAKEN + name, None)
        self._drop(name)

    def _put(self, name: str, taken: Taken) -> None:
        latest = self.latest
        self._drop(name)
        self.files[name] = taken
        self._copies.update(_identities(taken))
        if latest is None or (taken.time or 0) >= (latest.time or 0):
            self.newest = name

    def _drop(self, name: str) -> None:
        for identity in _identities(self.files.pop(name)) if name in self.files else ():
            self._copies[identity] -= 1
            if not self._copies[identity]:
                del self._copies[identity]


def _identities(taken: Taken) -> list[tuple[str, int | None]]:
    return [(taken.digest, None), (taken.digest, taken.look.modified)]


class Alarms:
    """An alarm for each unreadable file, up to a number that an operator can take in."""

    def __init__(self, sink: Sink, notes: dict[str, str]) -> None:
        self._sink = sink
        self._confirmed: set[str] = set()
        self._raised = {
            key.removeprefix(_ALARM): note for key, note in notes.items() if key.startswith(_ALARM)
        }

    @property
    def causes(self) -> dict[str, str]:
        """Of the files that have an alarm of their own."""
        return {name: cause for name, cause in self._raised.items() if name != _OTHERS}

    async def show(self, causes: dict[str, str]) -> None:
        """Have alarms for exactly these files."""
        wanted = {name: causes[name] for name in self._raised if name in causes}
        for name, cause in causes.items():
            if name not in wanted and len(wanted) >= MOST_ALARMS:
                wanted[_OTHERS] = self._raised.get(_OTHERS) or (
                    f"more than {MOST_ALARMS} files cannot be read, among them: {cause}"
                )
                break
            wanted[name] = cause
        # The note comes before the alarm and goes after it, so that no crash leaves one for ever.
        for name in self._raised.keys() - wanted.keys():
            await self._sink.unreadable(name, None)
            await self._sink.remember(_ALARM + name, None)
            del self._raised[name]
        for name, cause in wanted.items():
            if name not in self._confirmed or self._raised.get(name) != cause:
                await self._sink.remember(_ALARM + name, cause)
                await self._sink.unreadable(name, cause)
                self._raised[name] = cause
        self._confirmed = set(wanted)

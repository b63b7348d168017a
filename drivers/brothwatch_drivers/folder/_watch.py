"""Noticing which files are new or have changed, at a cost that old files hardly add to."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from brothwatch_drivers.folder._disk import LOCKED, Disk, Look
from brothwatch_drivers.folder._ledger import Ledger, Taken
from brothwatch_drivers.folder._options import Options

_CHECKED_A_SCAN = 100
_RECENT = 2
_FORGOTTEN_AFTER_S = 3600


@dataclass(slots=True)
class Waiting:
    """A file that has not been taken as it now is. Moments are on the monotonic clock.

    Attributes
    ----------
    seen_at, changed_at, looked_at, due_at : float
        When it was first seen, last changed and last looked at, and when it is to be read.
    fresh : bool
        Whether it came while the folder was being watched.
    cause : str or None
        Why it has an alarm.
    """

    look: Look
    seen_at: float
    changed_at: float
    looked_at: float
    due_at: float
    fresh: bool
    cause: str | None = None

    @property
    def refused(self) -> bool:
        """Whether only a change can make it worth reading again."""
        return self.due_at == math.inf and self.look.fingerprint != LOCKED


class _Rota:
    """Goes round a changing set of names, a few at a time."""

    def __init__(self) -> None:
        self._left: list[str] = []

    def turn(self, names: Mapping[str, object], count: int) -> list[str]:
        self._left = self._left or list(names)
        due, self._left[-count:] = self._left[-count:], []
        return [name for name in due if name in names]


class Watch:
    """Keeps `waiting` up to date.

    A scan lists the names, and opens only the files that wait and the last few taken. The other
    files have their size and time checked in turn, and their bytes in a slower turn.
    """

    def __init__(
        self, disk: Disk, ledger: Ledger, options: Options, clock: Callable[[], float]
    ) -> None:
        self.waiting: dict[str, Waiting] = {}
        self._disk, self._ledger, self._options, self._clock = disk, ledger, options, clock
        self._recent = deque(filter(None, [ledger.newest]), _RECENT)
        self._absent_since: dict[str, float] = {}
        self._rotas = [(_Rota(), _Rota()) for _ in ("taken", "refused")]
        self._started = False

    async def scan(self, names: set[str]) -> None:
        """Bring `waiting` into line with the folder, which now holds `names`."""
        taken = self._ledger.files
        for name in self.waiting.keys() - names:
            del self.waiting[name]
        refused = {name: each for name, each in self.waiting.items() if each.refused}
        suspects = (names - taken.keys() - refused.keys()) | (self.waiting.keys() - refused.keys())
        suspects.update(self._recent, self._absent_since.keys() & names)
        known: dict[str, Look] = {}
        groups: list[Mapping[str, Taken | Waiting]] = [taken, refused]
        for files, (often, seldom) in zip(groups, self._rotas, strict=True):
            turn = often.turn(files, _CHECKED_A_SCAN) if self._started else files
            known |= {name: files[name].look for name in turn if name in names}
            suspects.update(seldom.turn(files, 1))
        suspects.update(await self._disk.changed(known))
        began = self._clock()
        for name, look in (await self._disk.looks(list(suspects & names))).items():
            self._note(name, look, began)
        await self._forget(taken.keys() - names, folder_is_empty=not names)
        self._started = True

    def done(self, name: str) -> None:
        """A file has been taken."""
        del self.waiting[name]
        if name not in self._recent:
            self._recent.append(name)

    def _note(self, name: str, look: Look | None, began: float) -> None:
        """The look was taken between `began` and now: rest counts from now, up to `began`."""
        now, taken, waiting = self._clock(), self._ledger.files.get(name), self.waiting.get(name)
        if look is None or (taken and (taken.look == look or _is_only_locked(look, waiting))):
            self.waiting.pop(name, None)
        elif waiting is None:
            due_at = now + self._options.settle
            self.waiting[name] = Waiting(look, now, now, began, due_at, self._started)
        elif waiting.look == look:
            waiting.looked_at = began
        else:
            waiting.look, waiting.changed_at = look, now
            waiting.due_at = now + self._options.settle
            if not waiting.cause and now - waiting.seen_at > self._longest_writing:
                waiting.cause = (
                    f"{name} has kept changing for over {self._longest_writing:g} s: have the "
                    "analyser write a new file for each measurement, or lower settle"
                )

    @property
    def _longest_writing(self) -> float:
        return 10 * max(self._options.patience, self._options.settle)

    async def _forget(self, absent: Iterable[str], *, folder_is_empty: bool) -> None:
        now = self._clock()
        self._absent_since = {name: self._absent_since.get(name, now) for name in absent}
        if folder_is_empty:  # So is the place of a share that has been disconnected.
            return
        gone = [n for n, since in self._absent_since.items() if now - since > _FORGOTTEN_AFTER_S]
        for name in gone[:_CHECKED_A_SCAN]:
            if name != self._ledger.newest:
                await self._ledger.forget(name)


def _is_only_locked(look: Look, waiting: Waiting | None) -> bool:
    """A program that merely has a taken file open is no cause for an alarm."""
    return look.fingerprint == LOCKED and waiting is None

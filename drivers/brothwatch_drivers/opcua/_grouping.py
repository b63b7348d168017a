"""Sorts a server's stream of node changes into acquisitions.

OPC UA has no transactions: a server writes spectrum, counter and time one by one, in any order, and
notifications keep their order only within a node. An acquisition is therefore a burst of changes.
It ends when the server falls quiet, or when one of those three nodes changes again. In that case
the boundary lies somewhere between the node's two changes, and is put at the longest pause.
Changes with one source timestamp have no pause between them, which makes the grouping exact on
servers that stamp an acquisition's nodes alike.
"""

import heapq
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
from asyncua import ua

from brothwatch_drivers.opcua._options import Role

# These change once per acquisition. The other nodes hold a state, and change when they like.
_PACED: tuple[Role, ...] = ("spectrum", "counter", "time")
# How many times `settle` an acquisition may wait for a node that it still lacks.
_PATIENCE = 5


@dataclass(frozen=True, slots=True, eq=False)
class Change:
    """One notification. `at` is in seconds on the server's clock."""

    role: Role
    value: Any
    status: ua.StatusCode
    source: datetime | None
    at: float
    initial: bool = False  # what the node already held when the subscription began

    def stamped_with(self, other: "Change") -> bool:
        """Whether both carry one source timestamp."""
        return self.source is not None and self.source == other.source


@dataclass(frozen=True, slots=True)
class Acquisition:
    """What changed together, and what every node held before and after.

    Attributes
    ----------
    doubtful : bool
        The changes may belong to different acquisitions.
    cut_short : bool
        The connection ended while more changes could still have come.
    rewritten : bool
        The spectrum was written for this acquisition, with the values that it had before.
    """

    changed: dict[Role, Change]
    before: dict[Role, Change]
    held: dict[Role, Change]
    doubtful: bool
    cut_short: bool
    rewritten: bool


@dataclass
class Grouper:
    """Groups the changes of one subscription. `settle` is the quiet that ends a burst, in s."""

    roles: Collection[Role]
    settle: float
    latest: dict[Role, Change] = field(default_factory=dict)
    _held: dict[Role, Change] = field(default_factory=dict)
    _burst: list[Change] = field(default_factory=list)
    _states: list[Change] = field(default_factory=list)
    _rewrites: deque[datetime] = field(default_factory=lambda: deque(maxlen=2000))
    _active_at: float = 0.0
    _out_of_step: bool = False

    def __post_init__(self) -> None:
        # A node that has not spoken yet is lacking, which is not the same as not being mapped.
        for role in self.roles:
            self._held[role] = Change(role, None, ua.StatusCode(), None, 0.0, initial=True)

    def add(self, changes: Iterable[Change], now: float) -> list[Acquisition]:
        """Take all that the server had to say up to `now` on its clock, be it nothing."""
        by_role: dict[Role, list[Change]] = {}
        for change in changes:
            by_role.setdefault(change.role, []).append(change)
        finished = []
        for change in heapq.merge(*by_role.values(), key=_order):
            if not self._is_news(change):
                continue
            if change.role not in _PACED:
                self._states.append(change)
                continue
            self._active_at = now
            roles = [earlier.role for earlier in self._burst]
            self._burst.append(change)
            if change.role in roles:
                cuts = range(roles.index(change.role) + 1, len(self._burst))
                cut = max(cuts, key=lambda i: _pause(self._burst[i - 1], self._burst[i]))
                finished.append(self._close(cut))
        if not self._burst:
            self._apply(len(self._states))
        elif abs(now - self._active_at) >= self.settle * (1 if self._whole() else _PATIENCE):
            finished.append(self._close(len(self._burst)))
        return finished

    def flush(self) -> list[Acquisition]:
        """What is left when the connection ends."""
        return [self._close(len(self._burst), cut_short=True)] if self._burst else []

    def _is_news(self, change: Change) -> bool:
        last = self.latest.get(change.role)
        self.latest[change.role] = change
        if last is None:
            if change.value is None or change.role not in _PACED:
                self._held[change.role] = change
                return False
            return True
        if last.status != change.status or not same(last.value, change.value):
            return True
        # Gateways refresh the timestamps of values that have not changed.
        if change.role == "spectrum" and change.source:
            self._rewrites.append(change.source)
        return False

    def _rewritten(self, burst: list[Change]) -> bool:
        if any(change.role == "spectrum" for change in burst):
            return False
        return any(change.source in self._rewrites for change in burst)

    def _whole(self) -> bool:
        # The values found at the start may have been caught in the middle of a write.
        if any(change.initial for change in self._burst) and not _exact(self._burst):
            return False
        return self._complete(self._burst)

    def _complete(self, burst: list[Change]) -> bool:
        return len(burst) + self._rewritten(burst) == sum(role in self.roles for role in _PACED)

    def _apply(self, count: int) -> None:
        self._held |= {change.role: change for change in self._states[:count]}
        del self._states[:count]

    def _close(self, cut: int, *, cut_short: bool = False) -> Acquisition:
        burst, self._burst = self._burst[:cut], self._burst[cut:]
        following = self._burst[0] if self._burst else None
        initial = any(change.initial for change in burst)
        longest = max((_pause(*pair)[1] for pair in pairwise(burst)), default=0.0)
        doubtful = self._out_of_step or longest > self.settle * _PATIENCE
        if following:
            doubtful |= initial or 2 * longest > _pause(burst[-1], following)[1]
        doubtful |= initial and cut_short
        # A piece broken off one acquisition may have been joined to the next.
        self._out_of_step = bool(following) and not initial and not self._complete(burst)

        before = dict(self._held)
        own = [i for i, state in enumerate(self._states) if self._owns(burst, state, following)]
        self._apply(max(own, default=-1) + 1)
        changed = {change.role: change for change in burst}
        self._held |= changed
        exact = _exact(burst)
        return Acquisition(
            changed,
            before,
            dict(self._held),
            doubtful=doubtful and not exact,
            cut_short=cut_short and not (exact and self._complete(burst)),
            rewritten=self._rewritten(burst),
        )

    def _owns(self, burst: list[Change], state: Change, following: Change | None) -> bool:
        """Whether a change of axis, status or health came before `burst` or with it."""
        last = burst[-1]
        if following and _pause(state, following) < _pause(last, state) and state.at >= last.at:
            return False
        return state.stamped_with(last) or state.at - last.at <= self.settle


def same(first: object, second: object) -> bool:
    """Whether two node values are equal, NaN included."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second, equal_nan=True)
    return type(first) is type(second) and first == second


def _order(change: Change) -> tuple[bool, float, float]:
    return not change.initial, change.at, change.source.timestamp() if change.source else 0.0


def _pause(first: Change, second: Change) -> tuple[bool, float]:
    return not first.stamped_with(second), abs(second.at - first.at)


def _exact(burst: list[Change]) -> bool:
    return all(first.stamped_with(second) for first, second in pairwise(burst))

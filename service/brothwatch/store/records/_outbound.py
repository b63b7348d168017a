"""What the outbound faces read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from brothwatch_models.quality import Quality

TagKind = Literal["number", "integer", "boolean", "text"]


@dataclass(frozen=True)
class StoredTag:
    """A value as a control system knows it. It is written once.

    `path` is its name in parts, the first being the reactor. `recorded` says that stored results
    hold its history. `address` is its first Modbus register.
    """

    name: str
    path: Sequence[str]
    kind: TagKind
    unit: str | None
    description: str
    recorded: bool
    address: int | None = None


@dataclass(frozen=True)
class LoopTest:
    """A tag forced to a value. It acts until it is ended, and never after `expires_at`."""

    id: int
    tag: str
    reactor: str
    value: Any
    quality: Quality
    who: str
    reason: str
    started_at: int
    expires_at: int
    ended_at: int | None = None
    open: bool = True

    def acts_at(self, time: int) -> bool:
        return self.open and time < self.expires_at


class Event(NamedTuple):
    """`message` is the JSON text that subscribers get."""

    id: int
    reactor: str | None
    message: str

    @property
    def type(self) -> str:
        """Read without parsing: a message begins `{"id":1,"type":"result",`."""
        return self.message[:80].split('"', 6)[5]

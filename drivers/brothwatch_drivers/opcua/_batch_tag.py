"""Following the tag that names the running batch."""

import reprlib
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from asyncua import ua

from brothwatch_drivers.driver import Sink
from brothwatch_drivers.opcua._reading import is_set

_NAME = "the batch tag"
# A source timestamp older than this comes from a clock that is wrong.
_LONGEST_BATCH = timedelta(days=120)


class BatchTag:
    """Tells the sink of a batch once two readings in a row agree on it.

    One reading is not enough, because a controller that restarts may show an empty tag for a
    moment. A tag that is not Good, or is not understood, starts and ends nothing.
    """

    def __init__(self, no_batch: Collection[str | int]) -> None:
        self._no_batch = {"", *(str(each).strip() for each in no_batch)}
        self._candidate: tuple[str | None, datetime | None] | None = None
        self._told: tuple[str | None] | None = None
        self._confirmed_at: datetime | None = None
        self._cause: tuple[str | None] | None = None

    def interrupt(self) -> None:
        """Note that the next reading does not follow straight on from the last."""
        self._candidate = None

    async def follow(self, sink: Sink, held: ua.DataValue, server_time: datetime | None) -> None:
        """Take one reading, made at `server_time` on the server's clock."""
        name, cause = _read(held)
        if (cause,) != self._cause:
            await sink.unreadable(_NAME, cause)
            self._cause = (cause,)
        if cause:
            self.interrupt()
            return
        batch, now = None if name in self._no_batch else name, datetime.now(UTC)
        if (batch,) != self._told:
            if self._candidate is None or self._candidate[0] != batch:
                self._candidate = (batch, self._changed_at(held.SourceTimestamp, server_time, now))
                return
            await sink.batch(*self._candidate)
        self._told, self._confirmed_at, self._candidate = (batch,), now, None

    def _changed_at(
        self, source: datetime | None, server_time: datetime | None, now: datetime
    ) -> datetime | None:
        """By the value's age, which holds where the server's clock is off. None if implausible."""
        if source is None or server_time is None or not is_set(source):
            return None
        # The server's clock may advance in whole seconds only.
        age = server_time - source + timedelta(seconds=1)
        if not timedelta(0) <= age <= _LONGEST_BATCH:
            return None
        changed_at = now - max(server_time - source, timedelta(0))
        return None if self._confirmed_at and changed_at < self._confirmed_at else changed_at


def _read(held: ua.DataValue) -> tuple[str, str | None]:
    """The tag as text, or why it cannot be used."""
    kept = "so batches are left as they are"
    if held.StatusCode and not held.StatusCode.is_good():
        return "", f"the batch tag has status {held.StatusCode.name}, {kept}: check the batch node"
    variant = held.Value or ua.Variant()
    value = variant.Value
    if variant.VariantType == ua.VariantType.String and not variant.is_array:
        # Controllers pad their text, and OPC UA may send an empty one as null.
        return (value or "").partition("\0")[0].strip(), None
    if type(value) is int:
        return str(value), None
    found = reprlib.repr(value)
    return "", f"the batch tag holds {found}, {kept}: give a node with text or a whole number"

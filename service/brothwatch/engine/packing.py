"""Keeping the trend blocks up with the results, off the writer's thread.

An instrument's newest results become a small block, which swallows those before it that are not
much larger. So few results are ever outside a block, and few blocks are small.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from brothwatch.engine.library import Library
from brothwatch.engine.series import Found, joined, pack, scanned, unpack
from brothwatch.engine.writer import Writer
from brothwatch.store import Snapshot, Transaction, blocks
from brothwatch.store.blocks import Block
from brothwatch.store.records import Span
from brothwatch.store.scanning import Scan

# How many measurements gather before they are packed. A first reading has to scan them.
LEAST_WAITING = 200
RESULTS_A_BLOCK = 1024
_BYTES_A_BLOCK = 2**20
_RESULTS_A_STEP = 5000
_VARIABLES_A_STEP = 200_000
# Above so many new or revised results a second, a step is taken only every so often.
_BUSY_RATE = 200
_BUSY_PAUSE_S = 20
# After a step, rest this many times as long as it took.
_REST = 2


@dataclass
class Step:
    """Blocks to put in the place of others, and the state of the store that they were made of."""

    packed: int
    revised: dict[str, int]
    old: list[Block]
    new: list[tuple[Block, bytes]]


class Packer:
    def __init__(
        self,
        read: Callable[[Callable[[Snapshot], Any]], Awaitable[Any]],
        writer: Writer,
        library: Library,
    ) -> None:
        self._read, self._writer, self._library = read, writer, library
        self._changes, self._looked_at = 0, float("-inf")
        self._free_at = time.monotonic()

    async def pack_trends(self) -> None:
        """Take steps while any is due, but give way to a burst of measurements."""
        while await self._read(self._is_due):
            started = time.monotonic()
            await self.step()
            await asyncio.sleep(_REST * (time.monotonic() - started))

    async def step(self) -> bool:
        """Pack an outdated block anew, or else the next results. False if there was neither."""
        step = await self._read(lambda store: next_step(store, self._library))
        if step:
            await self._writer.run(lambda turn: save(turn.store, step))
        return step is not None

    def _is_due(self, store: Snapshot) -> bool:
        last, now = store.last_id("measurements"), time.monotonic()
        changes = last + sum(store.revision_counts().values())
        busy = changes - self._changes > _BUSY_RATE * (now - self._looked_at)
        self._changes, self._looked_at = changes, now
        if busy and now - self._free_at < _BUSY_PAUSE_S:
            return False
        self._free_at = now
        return last - blocks.packed_up_to(store) >= LEAST_WAITING or bool(blocks.an_outdated(store))


def next_step(store: Snapshot, library: Library) -> Step | None:
    step = Step(blocks.packed_up_to(store), store.revision_counts(), [], [])
    if outdated := blocks.an_outdated(store):
        step.old.append(outdated)
        scan = Scan(store, outdated.span, outdated.first_measurement - 1, outdated.last_measurement)
    elif last := _end_of_step(store, library, step.packed):
        scan = Scan(store, Span(), step.packed, last)
    else:
        return None
    sources = scanned(store, library, scan)
    swallowed = {
        source: [] if outdated else _small_ones(store, *source, len(found.ids))
        for source, found in sources.items()
    }
    step.old += (block for own in swallowed.values() for block in own)
    contents = blocks.contents(store, step.old)
    for source, found in sources.items():
        step.new.append(_block(source, swallowed[source], contents, found))
    return step


def save(store: Transaction, step: Step) -> None:
    """A block whose results may have been revised since they were read is saved as outdated."""
    if blocks.packed_up_to(store) != step.packed:
        return
    lowest = {
        reactor: store.lowest_revised(reactor, step.revised.get(reactor, 0))
        for reactor, count in store.revision_counts().items()
        if count != step.revised.get(reactor)
    }
    new = [
        (block._replace(size=0), b"")
        if block.reactor in lowest and lowest[block.reactor] <= block.last_measurement
        else (block, content)
        for block, content in step.new
    ]
    store.replace_blocks(step.old, new)


def _end_of_step(store: Snapshot, library: Library, after: int) -> int | None:
    last, variables = None, 0
    counts: Counter[str] = Counter()
    following = blocks.following(store, after, _RESULTS_A_STEP)
    widths = {axis: len(library.axis(store, axis).names) for axis in {row[2] for row in following}}
    for last, instrument, axis in following:  # noqa: B007
        counts[instrument] += 1
        variables += widths[axis]
        if counts[instrument] == RESULTS_A_BLOCK or variables > _VARIABLES_A_STEP:
            break
    return last


def _small_ones(store: Snapshot, reactor: str, instrument: str, results: int) -> list[Block]:
    """The blocks that so many new results swallow, oldest first."""
    found: list[Block] = []
    size = 0
    for block in blocks.newest(store, instrument):
        size += block.size
        fits = results + block.results <= RESULTS_A_BLOCK and size <= _BYTES_A_BLOCK
        if not (fits and block.size and block.reactor == reactor and block.results < 2 * results):
            break
        found.insert(0, block)
        results += block.results
    return found


def _block(
    source: tuple[str, str], earlier: list[Block], contents: dict[int, bytes], found: Found
) -> tuple[Block, bytes]:
    pieces = [piece for each in earlier for piece in unpack(contents[each.first_measurement])]
    content = pack(joined(pieces + found.pieces))
    ids = found.ids + [each.first_measurement for each in earlier]
    times = found.times + [time for each in earlier for time in (each.earliest, each.latest)]
    results = len(found.ids) + sum(each.results for each in earlier)
    block = Block(min(ids), max(ids), *source, min(times), max(times), results, len(content))
    return block, content

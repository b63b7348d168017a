"""Taking items into a spool, and sending them on to the database."""

import asyncio
import logging
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import count

from brothwatch.spool.disk import Depth, Spool, SpoolError
from brothwatch.spool.items import Item, Stamp
from brothwatch.spool.pieces import (
    MOST_ITEMS,
    AwayError,
    BarredError,
    Destination,
    Piece,
    RefusedError,
    Standing,
)
from brothwatch_drivers.waiting import pause, stop

log = logging.getLogger(__name__)

RETRY_S = 0.5
# How often the destination hears of an instrument that has nothing to send.
GREETING_S = 5.0
# Items that have waited longer than this many microseconds are a backlog.
_FRESH = 10_000_000
_ATTEMPTS = 3
# A piece that takes longer, over a slow line or with costly models, is followed by smaller ones.
_PIECE_S = 1.0
_LOG_S = 60

_now = time.monotonic


def new_run() -> str:
    return secrets.token_hex(12)


class Forwarder:
    """Keeps the order within each reactor, whose models may read several instruments.

    Reactors take turns, a piece each. An item that the spool cannot take stays in memory, and its
    driver waits; it is sent from there once nothing is ahead of it.

    Attributes
    ----------
    reactors : mapping
        By instrument, for those that are read here.
    away : str or None
        Why nothing can be delivered.
    barred : dict
        By instrument, why its items cannot.
    """

    def __init__(self, spool: Spool, destination: Destination, clock: Callable[[], int]) -> None:
        self.spool, self._destination, self._clock = spool, destination, clock
        self.reactors: Mapping[str, str] = {}
        self.run, self._numbers = new_run(), count(1)
        self.away: str | None = None
        self.barred: dict[str, str] = {}
        self.trouble: str | None = None
        self._unspooled: dict[Item, asyncio.Future[None]] = {}
        self._heard: dict[str, tuple[float, Standing]] = {}
        self._most = MOST_ITEMS
        self._second_chance: set[str] = set()
        self._to_spool, self._to_send = asyncio.Event(), asyncio.Event()
        # Set once it is known what an earlier process has left in the spool.
        self.looked = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        if not self._tasks:
            self._tasks = [asyncio.create_task(each()) for each in (self._fill, self._empty)]

    async def close(self) -> None:
        """Stop sending, and leave in the spool what it will take."""
        await stop(*self._tasks)
        if self._unspooled:
            await self._spool_pending()
        await self.spool.close()

    def stamp(self) -> Stamp:
        at = self._clock()  # first, since a clock that has stepped begins a new run
        return Stamp(self.run, next(self._numbers), at)

    def put(self, item: Item) -> asyncio.Future[None]:
        """Done once the item is in the spool or the database. Cancelling does not withdraw it."""
        done = self._unspooled[item] = asyncio.get_running_loop().create_future()
        self._to_spool.set()
        return done

    def waiting(self, instrument: str) -> Depth:
        depth = self.spool.depths.get(instrument, Depth())
        for each in self._unspooled:
            depth = depth.plus(each) if each.instrument == instrument else depth
        return depth

    def holds(self, reactor: str) -> bool:
        """Whether anything of a reactor waits."""
        names = (*self.spool.depths, *(each.instrument for each in self._unspooled))
        return any(self.reactors.get(name) == reactor for name in names)

    async def _fill(self) -> None:
        while True:
            self._to_spool.clear()
            await self._spool_pending()
            if self.trouble:
                await pause(RETRY_S if self._unspooled else GREETING_S, unless=self._to_spool)
            else:
                await self._to_spool.wait()

    async def _spool_pending(self) -> None:
        items = list(self._unspooled)
        try:
            if not self.spool.is_open:
                await self.spool.open()
            if items:
                await self.spool.append(items)
            elif self.trouble:
                await self.spool.try_writing()
        except SpoolError as error:
            if self.trouble != str(error):
                log.error("Drivers wait for the database, since %s", error)
            self.trouble = str(error)
        else:
            if self.trouble:
                log.info("The spool takes items again")
            self.trouble = None
            self._settle(items)
        self.looked.set()
        self._to_send.set()

    def _settle(self, items: Sequence[Item]) -> None:
        for each in items:
            if (done := self._unspooled.pop(each, None)) and not done.cancelled():
                done.set_result(None)

    async def _empty(self) -> None:
        await self.looked.wait()
        logged_at = _now()
        while True:
            self._to_send.clear()
            try:
                if not await self.send_round():
                    await pause(RETRY_S, unless=self._to_send)
                continue
            except (AwayError, SpoolError) as error:
                if self.away is None or (self.away != str(error) and _now() > logged_at + _LOG_S):
                    log.warning("Items wait in the spool: %s", error)
                    logged_at = _now()
                self.away = str(error)
            except Exception:
                log.exception("Forwarding the spool failed")
            self._heard.clear()
            await asyncio.sleep(RETRY_S)

    async def send_round(self) -> bool:
        """Send a piece of each reactor. Returns whether there was any."""
        lanes = defaultdict(list)
        for name in {**self.reactors, **self.spool.depths, **self.spool.refused}:
            lanes[self.reactors.get(name) or (name,)].append(name)
        return any([await self._serve(names) for names in lanes.values()])

    async def _serve(self, names: Sequence[str]) -> bool:
        barred = set(self.barred)
        rows, items = await self._next([each for each in names if each not in barred], self._most)
        sending, now = {each.instrument for each in items}, _now()
        for name in names:
            heard_at, told = self._heard.get(name, (None, None))
            is_due = heard_at is None or now - heard_at >= GREETING_S
            is_news = name not in barred and told != self._standing(name, items)
            if heard_at is None or (name not in sending and (is_due or is_news)):
                await self._greet(name, () if name in barred else items)
        if barred != set(self.barred):
            return True
        if not items:
            return any([await self._offer_again(each) for each in names if each not in barred])
        try:
            try:
                await self._send(items)
            except RefusedError:
                await self._send_singly(sending, len(items))
            else:
                await self._delivered(rows, items)
        except BarredError:
            for name in sending:
                await self._greet(name)
            if barred == set(self.barred):
                raise AwayError("the service has just refused a token") from None
        return True

    async def _next(self, names: Collection[str], most: int) -> tuple[dict[int, Item], list[Item]]:
        """The first items of some instruments, and their rows if they are in the spool."""
        if any(each in self.spool.depths for each in names):
            rows = await self.spool.oldest(names, most)
            return rows, list(rows.values())
        stuck = [each for each in self._unspooled if self.trouble and each.instrument in names]
        return {}, stuck[:1]

    async def _delivered(self, rows: Mapping[int, Item], items: Sequence[Item]) -> None:
        if rows:
            await self.spool.remove(rows)
        else:
            self._settle(items)

    def _standing(self, name: str, next_items: Sequence[Item]) -> Standing:
        behind = next_items and abs(self._clock() - next_items[0].stamp.at) > _FRESH
        return Standing(
            waiting=self.waiting(name).measurements if behind else 0,
            refused=self.spool.refused.get(name, 0),
            trouble=self.trouble or self._stranded(),
        )

    def _stranded(self) -> str | None:
        """Their own instrument is gone or is another's, and so raises no alarm for them."""
        gone = sorted(self.barred.keys() & self.spool.depths.keys() - self.reactors.keys())
        if not gone:
            return None
        return (
            f"its spool holds items of {gone[0]}, which is no longer read there: put that back "
            "until they are stored, or run `brothwatch spool remove-refused --instrument`"
        )

    async def _greet(self, name: str, next_items: Sequence[Item] = ()) -> None:
        """Tell how an instrument stands, and learn whether its items are welcome."""
        standing = self._standing(name, next_items or (await self._next([name], 1))[1])
        try:
            await self._take(Piece({name: standing}))
        except (BarredError, RefusedError) as error:
            self._bar(name, str(error))
            self._heard[name] = _now(), standing
        else:
            if self.barred.pop(name, None):
                log.info("%s: its items are taken again", name)

    async def _send(self, items: Sequence[Item]) -> None:
        names = dict.fromkeys(each.instrument for each in items)
        began = _now()
        try:
            await self._take(Piece({name: self._standing(name, items) for name in names}, items))
        except AwayError:  # A slow line or a proxy may let a smaller one through.
            self._most = max(len(items) // 2, 1)
            raise
        fitting = int(len(items) * _PIECE_S / max(_now() - began, 1e-3))
        # Not too few: the time may be spent whatever the size, and then nothing would catch up.
        self._most = min(max(fitting, MOST_ITEMS // 10), 2 * self._most, MOST_ITEMS)

    async def _take(self, piece: Piece) -> None:
        await self._destination.take(piece)
        if self.away:
            log.info("The spool is being forwarded again")
        self.away, now = None, _now()
        sent = Counter(each.instrument for each in piece.items if each.axis is not None)
        for name, standing in piece.standings.items():
            left = max(standing.waiting - sent[name], 0)
            self._heard[name] = now, standing.model_copy(update={"waiting": left})

    async def _send_singly(self, names: Collection[str], count: int) -> None:
        """Find the item that spoils a piece, and set it aside."""
        for _ in range(count):
            rows, items = await self._next(names, 1)
            refusal = await self._insist(items[0]) if items else None
            if refusal is None:
                await self._delivered(rows, items)
                continue
            name = items[0].instrument
            try:
                if not rows:
                    raise SpoolError(self.trouble)
                await self.spool.set_aside(*next(iter(rows.items())), str(refusal))
            except SpoolError as error:  # The other instruments go on.
                self._bar(name, f"one is refused ({refusal}), and cannot be set aside: {error}")
            else:
                log.error("%s: an item is set aside in the spool: %s", name, refusal)
                self._second_chance.add(name)
            return

    def _bar(self, name: str, cause: str) -> None:
        """Until a greeting is taken."""
        if self.barred.get(name) != cause:
            log.error("%s: its items wait in the spool: %s", name, cause)
        self.barred[name] = cause

    async def _insist(self, item: Item) -> RefusedError | None:
        """The refusal, if it is final or comes again and again while greetings are taken."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                await self._send([item])
                break
            except RefusedError as refusal:
                await self._greet(item.instrument)
                if item.instrument in self.barred:
                    raise BarredError from None
                if refusal.final or not attempts_left:
                    return refusal
            await asyncio.sleep(RETRY_S)
        return None

    async def _offer_again(self, name: str) -> bool:
        """Once after each start, try what has been set aside: an upgrade may have mended it."""
        if name not in self.spool.refused or name in self._second_chance:
            return False
        for row, (item, _) in (await self.spool.set_aside_items()).items():
            if item.instrument == name:
                with suppress(RefusedError, BarredError):
                    await self._take(Piece({name: self._standing(name, ())}, [item], again=True))
                    await self.spool.forget_set_aside([row])
        self._second_chance.add(name)
        return True

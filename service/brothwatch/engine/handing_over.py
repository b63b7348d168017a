"""Getting what a deposed service has in its spool to the active one, which alone may store it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from brothwatch.engine.clock import Clock
from brothwatch.engine.polling import SpoolSettings
from brothwatch.spool.disk import Spool, SpoolError
from brothwatch.spool.forwarding import Forwarder
from brothwatch.spool.pieces import (
    AwayError,
    BarredError,
    Piece,
    RefusedError,
    Sender,
    from_wire,
    to_wire,
)
from brothwatch.store import StoreUnavailableError
from brothwatch.store.mailbox import Mailbox
from brothwatch_models.errors import InputError

log = logging.getLogger(__name__)

_LOOK_S = 0.05
_ANSWER_S = 15
_RETRY_S = 2


class _ActiveService:
    """A spool's destination. An item leaves the spool only when it has been stored."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox

    async def take(self, piece: Piece) -> None:
        try:
            answer = await self._ask(to_wire(Sender(collector=None), piece))
        except StoreUnavailableError as error:
            raise AwayError(str(error)) from None
        match answer.split(" ", 1):
            case ["barred", cause]:
                raise BarredError(cause)
            case ["refused" | "failed" as verdict, cause]:
                raise RefusedError(cause, final=verdict == "refused")

    async def _ask(self, content: bytes) -> str:
        request = await asyncio.to_thread(self._mailbox.post, content)
        deadline = time.monotonic() + _ANSWER_S
        while (answer := await asyncio.to_thread(self._mailbox.collect, request)) is None:
            if time.monotonic() > deadline:
                raise AwayError("the active service does not answer")
            await asyncio.sleep(_LOOK_S)
        return answer


async def hand_over(settings: SpoolSettings, mailbox: Mailbox, clock: Clock) -> None:
    """Return once the spool is empty, or all that is left has been set aside."""
    if not settings.path.exists():
        return
    spool = Spool(*settings)
    try:
        await spool.open()
        if not spool.depths:
            return
        count = sum(each.measurements for each in spool.depths.values())
        log.info("Handing %d spooled measurements over to the active service", count)
        forwarder = Forwarder(spool, _ActiveService(mailbox), clock)
        # As one reactor, which keeps the order of all.
        forwarder.reactors = dict.fromkeys(spool.depths, "all")
        while spool.depths:
            try:
                if await forwarder.send_round():
                    continue
            except AwayError as error:
                if forwarder.away != str(error):
                    log.warning("Items wait in the spool: %s", error)
                forwarder.away = str(error)
            await asyncio.sleep(_RETRY_S)
        log.info("The spool has been handed over")
    except SpoolError as error:
        log.warning("Nothing is handed over, since %s", error)
    finally:
        await spool.close()


async def answer_requests(mailbox: Mailbox, take: Callable[[Piece], Awaitable[None]]) -> None:
    """A piece whose answer is lost comes again, and is known again."""
    while request := await asyncio.to_thread(mailbox.oldest):
        try:
            await take(from_wire(request.content)[1])
            answer = "stored"
        except AwayError:
            return
        except (BarredError, InputError) as error:
            answer = f"barred {error}"
        except RefusedError as error:
            answer = f"{'refused' if error.final else 'failed'} {error}"
        await asyncio.to_thread(mailbox.answer, request.id, answer.replace("\0", " "))
        # Its next piece is on the way.
        await asyncio.sleep(2 * _LOOK_S)

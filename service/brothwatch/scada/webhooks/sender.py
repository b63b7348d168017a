"""Delivering one webhook's messages: in order, at least once, and holding up nothing else."""

import asyncio
import base64
import hmac
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import asdict
from typing import Any

import httpx

from brothwatch import __version__
from brothwatch.engine.clock import SECOND, to_text
from brothwatch.engine.engine import Engine
from brothwatch.engine.errors import OverloadedError
from brothwatch.engine.state import Turn
from brothwatch.scada.webhooks import outbox
from brothwatch.scada.webhooks.outbox import Message, Progress
from brothwatch.scada.webhooks.settings import Webhook
from brothwatch.store import StoreUnavailableError
from brothwatch_drivers.waiting import alongside

log = logging.getLogger(__name__)

POLL_S = 0.25
TIMEOUT_S = 10
LONGEST_PAUSE_S = 30
SET_ASIDE_RETRY_S = 300
_MOST_SET_ASIDE = 500
# The receiver works, and objects to this one message. Waiting on it would hold back all alarms.
_REFUSALS = (400, 413, 422)
_SCOPE = "webhooks"


class _UndeliveredError(Exception):
    pass


def signature(key: bytes, message: Message, timestamp: int) -> str:
    """As the Standard Webhooks specification has it."""
    digest = hmac.digest(
        key, b"%b.%d.%b" % (message.id.encode(), timestamp, message.body), "sha256"
    )
    return f"v1,{base64.b64encode(digest).decode()}"


class Sender:
    def __init__(self, engine: Engine, webhook: Webhook) -> None:
        self.id = webhook.table.id
        self._engine, self._webhook, self._table = engine, webhook, webhook.table
        self._progress = Progress(0)
        self._saved: dict[str, Any] = {}
        self._retry_at = 0.0
        self._delivered, self._failures, self._failing = 0, 0, False
        self._last_error: dict[str, str] | None = None

    async def begin(self) -> None:
        """Go on where the last run stopped. A new webhook is told nothing of the past."""

        def load(turn: Turn) -> dict[str, Any]:
            if self.id not in turn.scope(_SCOPE):
                turn.remember(_SCOPE, self.id, asdict(Progress(turn.state.last_entry)))
            saved: dict[str, Any] = turn.scope(_SCOPE)[self.id]
            return saved

        self._saved = await self._engine.writer.run(load)
        self._progress = Progress(**deepcopy(self._saved))

    def status(self, last_entry: int) -> dict[str, Any]:
        """The URL's path may be a secret, so only its host is shown."""
        return {
            "id": self.id,
            "host": self._table.url.host,
            "failing": self._failing or bool(self._progress.set_aside),
            "waiting": max(last_entry - self._progress.after, 0) + len(self._progress.set_aside),
            "delivered": self._delivered,
            "failures": self._failures,
            "last_error": self._last_error,
        }

    async def run(self) -> None:
        headers = {"Content-Type": "application/json", "User-Agent": f"Brothwatch/{__version__}"}
        pause = POLL_S
        async with httpx.AsyncClient(
            headers=headers, verify=self._webhook.trust, timeout=None, trust_env=False
        ) as http:
            while True:
                try:
                    await self._round(http)
                    pause = POLL_S
                except (_UndeliveredError, OverloadedError, StoreUnavailableError):
                    pause = min(2 * pause, LONGEST_PAUSE_S)
                except Exception:
                    log.exception("Webhook %r failed", self.id)
                    pause = LONGEST_PAUSE_S
                await asyncio.sleep(pause)

    async def _round(self, http: httpx.AsyncClient) -> None:
        try:
            await self._send_changes(http)
            await self._send_reminders(http)
            await self._send_set_aside(http)
        except _UndeliveredError:
            await self._save()
            raise
        await self._save()

    async def _send_changes(self, http: httpx.AsyncClient) -> None:
        progress = self._progress
        while page := await self._engine.read(
            lambda store: outbox.changes(store, self._table, progress.after)
        ):
            for entry, message in page:
                if message and not await self._send(http, message):
                    if len(progress.set_aside) >= _MOST_SET_ASIDE:
                        await self._send_set_aside(http)
                        raise _UndeliveredError
                    progress.set_aside.append(entry)
                progress.after = entry
            await self._save()

    async def _send_set_aside(self, http: httpx.AsyncClient) -> None:
        waiting = self._progress.set_aside
        if not waiting or time.monotonic() < self._retry_at:
            return
        self._retry_at = time.monotonic() + SET_ASIDE_RETRY_S
        for entry, message in await self._engine.read(
            lambda store: outbox.changes_with_ids(store, self._table, waiting)
        ):
            if message is None or await self._send(http, message):
                waiting.remove(entry)

    async def _send_reminders(self, http: httpx.AsyncClient) -> None:
        alarms = await self._engine.read(lambda store: outbox.unanswered(store, self._table))
        reminded = {key: at for key, at in self._progress.reminded.items() if key in alarms}
        self._progress.reminded, now = reminded, self._engine.clock()
        for key, (alarm, since) in alarms.items():
            due = max(since, reminded.get(key, 0)) + round(self._table.remind_s * SECOND)
            if due <= now:
                await self._send(http, outbox.reminder(alarm, since, due, now))
                reminded[key] = now

    async def _send(self, http: httpx.AsyncClient, message: Message) -> bool:
        """Whether it was taken. Raises unless the receiver took or refused this very message."""
        if not self._engine.duty.active:
            raise self._engine.duty.refusal()
        # Receivers compare this with their own clock, so it is never the service's simulated one.
        timestamp = int(time.time())
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": str(timestamp),
            "webhook-signature": signature(self._webhook.key, message, timestamp),
        }
        url = str(self._table.url)
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                http.stream("POST", url, content=message.body, headers=headers) as response,
            ):
                status = response.status_code
        except TimeoutError:
            raise self._failed(f"no answer within {TIMEOUT_S} s") from None
        except httpx.HTTPError as error:
            raise self._failed(f"{type(error).__name__}: {error}") from None
        if 200 <= status < 300:
            if self._failing:
                log.info("Webhook %r is reached again", self.id, extra={"webhook": self.id})
            self._delivered, self._failing = self._delivered + 1, False
            return True
        failure = self._failed(f"the receiver answered {status}")
        if status not in _REFUSALS:
            raise failure
        return False

    def _failed(self, cause: str) -> _UndeliveredError:
        if not self._failing:
            log.warning("Webhook %r is not reached: %s", self.id, cause, extra={"webhook": self.id})
        self._failures, self._failing = self._failures + 1, True
        self._last_error = {"at": to_text(self._engine.clock()), "message": cause}
        return _UndeliveredError()

    async def _save(self) -> None:
        if (progress := asdict(self._progress)) != self._saved:
            await self._engine.writer.run(lambda turn: turn.remember(_SCOPE, self.id, progress))
            self._saved = progress


@asynccontextmanager
async def sending(engine: Engine, webhooks: Sequence[Webhook]) -> AsyncIterator[list[Sender]]:
    senders = [Sender(engine, each) for each in webhooks]
    for sender in senders:
        await sender.begin()
    async with alongside(*(each.run() for each in senders)):
        yield senders

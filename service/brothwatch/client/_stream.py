"""The event stream, which resumes by itself where it broke off."""

import logging
import ssl
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Self
from urllib.parse import urlencode

import orjson
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from brothwatch.client._calls import PROBE_S, ServiceError
from brothwatch.client._types import Alarm, Event, Result

log = logging.getLogger(__name__)

# The service sends a pulse each second.
SILENCE_S = 10.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 5.0
_ACCESS_ENDED, _POSITION_LOST = 4401, 4410


class PositionLostError(ServiceError):
    """Events may have been missed, as after a restore. Read the current state, and start anew."""


class Stream:
    """Every event after `position`, once and in order, across lost connections and takeovers.

    `position` is the id of the last event given out: keep it, to go on in another run.
    """

    def __init__(
        self,
        urls: Sequence[str],
        authorization: str,
        trust: ssl.SSLContext | None,
        position: int,
        reactor: str | None,
        patience_s: float | None,
    ) -> None:
        self.position = position
        self._urls = deque(f"ws{each[4:]}/api/v1/stream" for each in urls)
        self._headers = {"Authorization": authorization}
        self._trust, self._patience_s = trust, patience_s
        self._query = {"pulse": 1} | ({} if reactor is None else {"reactor": reactor})
        self._closed = threading.Event()
        self._socket: ClientConnection | None = None
        self._events = self._follow()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the iteration. Any thread may call this."""
        self._closed.set()
        if socket := self._socket:
            socket.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        return next(self._events)

    def results(self) -> Iterator[Result]:
        return (event["data"] for event in self if event["type"] == "result")  # type: ignore[misc]

    def alarms(self) -> Iterator[Alarm]:
        return (event["data"] for event in self if event["type"] == "alarm")  # type: ignore[misc]

    def _follow(self) -> Iterator[Event]:
        lost_at: float | None = None
        pause = _FIRST_PAUSE_S
        while not self._closed.is_set():
            try:
                for event in self._receive():
                    lost_at, pause = None, _FIRST_PAUSE_S
                    if event["type"] != "pulse":
                        self.position = event["id"]
                        yield event
            except (OSError, WebSocketException) as error:
                if self._closed.is_set():
                    return
                _raise_if_final(error)
                cause = str(error) or "the service has fallen silent"
                if lost_at is None:
                    log.warning("The stream broke off, and will resume: %s", cause)
                    lost_at = time.monotonic()
                if self._patience_s is not None and time.monotonic() - lost_at >= self._patience_s:
                    raise ServiceError(
                        f"the stream has been away for {self._patience_s:g} s ({cause}): check the "
                        f"service, and resume with after={self.position}"
                    ) from None
                self._closed.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_S / len(self._urls) ** 2)
                self._urls.rotate(-1)

    def _receive(self) -> Iterator[Event]:
        with connect(
            f"{self._urls[0]}?{urlencode(self._query | {'after': self.position})}",
            additional_headers=self._headers,
            ssl=self._trust if self._urls[0].startswith("wss") else None,
            compression=None,
            open_timeout=SILENCE_S if len(self._urls) == 1 else PROBE_S,
            close_timeout=1,
            ping_interval=None,
            max_size=None,
            max_queue=256,
        ) as self._socket:
            while not self._closed.is_set():
                yield orjson.loads(self._socket.recv(SILENCE_S, decode=False))


def _raise_if_final(error: Exception) -> None:
    """Trying again mends neither a refusal nor a position that is gone."""
    if isinstance(error, InvalidStatus) and (status := error.response.status_code) < 500:
        detail = bytes(error.response.body).decode(errors="replace")[:500]
        if error.response.headers.get("content-type") == "application/problem+json":
            detail = orjson.loads(error.response.body)["detail"]
        raise ServiceError(f"the service refused the stream ({status}): {detail}", status) from None
    if isinstance(error, ConnectionClosed) and error.rcvd:
        if error.rcvd.code == _POSITION_LOST:
            raise PositionLostError(error.rcvd.reason, 410) from None
        if error.rcvd.code == _ACCESS_ENDED:
            raise ServiceError(error.rcvd.reason, 401) from None

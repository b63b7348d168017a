"""The way from a spool to the service: its addresses, tokens and clock."""

import logging
import secrets
import socket
import ssl
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx
import orjson

from brothwatch.client import route
from brothwatch.spool.pieces import (
    MEDIA_TYPE,
    AwayError,
    BarredError,
    Piece,
    RefusedError,
    Sender,
    to_wire,
)
from brothwatch_models.errors import InputError

log = logging.getLogger(__name__)

# A frozen service accepts a connection and never answers.
_GREETING_TIMEOUT = httpx.Timeout(5, connect=3)
_TIMEOUT = httpx.Timeout(10, connect=3)


class NotNowError(AwayError):
    """Brothwatch itself has answered, but takes nothing at present, as when it stands by."""


class Uplink:
    """Calls the address that last answered, and the others in turn when that does not.

    `token_of` gives an instrument's token anew at each call, or raises `InputError`.
    """

    def __init__(
        self,
        urls: Sequence[str],
        ca_file: Path | None,
        collector: str | None,
        token_of: Callable[[str], str],
    ) -> None:
        self._urls = [_checked(each) for each in urls]
        self._collector, self._token_of = collector, token_of
        self._process = f"{socket.gethostname()[:80]} ({secrets.token_hex(3)})"
        secure = any(each.lower().startswith("https") for each in self._urls)
        try:
            trust = ssl.create_default_context(cafile=ca_file) if secure else False
        except OSError as error:
            raise InputError(
                f"the authority's certificate {ca_file} cannot be used ({error.strerror}): give a "
                "PEM file"
            ) from None
        # Without a proxy from the environment: addresses come only from files and command lines.
        self._http = httpx.AsyncClient(verify=trust, trust_env=False)

    async def close(self) -> None:
        await self._http.aclose()

    async def send(self, piece: Piece, on_try: Callable[[], None] = lambda: None) -> str:
        """Store a piece. Returns the service's time when it came."""
        tokens = {name: self._token(name) for name in piece.standings}
        first = next(iter(tokens))
        others = {name: token for name, token in tokens.items() if token != tokens[first]}
        sender = Sender(collector=self._collector, process=self._process, tokens=others)
        content = to_wire(sender, piece)
        timeout = _TIMEOUT if piece.items else _GREETING_TIMEOUT
        time: str = await self._call("POST", first, content, timeout, "time", on_try)
        return time

    async def notes(self, instrument: str) -> Mapping[str, str]:
        notes: dict[str, str] = await self._call("GET", instrument, None, _TIMEOUT, "notes")
        return notes

    async def ask_leave(self, instrument: str) -> None:
        """Raise as sending for the instrument would, and store nothing."""
        await self._call("GET", instrument, None, _TIMEOUT, "notes", as_collector=True)

    def _token(self, instrument: str) -> str:
        try:
            return self._token_of(instrument)
        except InputError as error:
            raise BarredError(str(error)) from None

    async def _call(
        self,
        method: str,
        instrument: str,
        content: bytes | None,
        timeout: httpx.Timeout,
        key: str,
        on_try: Callable[[], None] = lambda: None,
        as_collector: bool = False,
    ) -> Any:
        path = "/api/v1" + route("instruments", instrument, "spool")
        if as_collector:
            path += f"?{httpx.QueryParams(collector=self._collector)}"
        token = f"Bearer {self._token(instrument)}".encode()
        headers = {b"Authorization": token, b"Content-Type": MEDIA_TYPE.encode()}
        causes, refusal, away = {}, None, AwayError
        for url in list(self._urls):
            on_try()
            try:
                response = await self._http.request(
                    method, url + path, content=content, headers=headers, timeout=timeout
                )
                found = _read(response, key)
            except httpx.HTTPError as error:
                causes[url] = _why_unreachable(error)
            except AwayError as error:
                causes[url], away = str(error), type(error)
            except (BarredError, RefusedError) as error:
                refusal = error
                break
            else:
                break
        else:
            raise away("; ".join(f"{url} {causes[url]}" for url in sorted(causes)))
        if url != self._urls[0]:
            log.info("The service answers at %s", url)
            self._urls.sort(key=lambda each: each != url)
        if refusal:
            raise refusal
        return found


def _read(response: httpx.Response, key: str) -> Any:
    """Only Brothwatch's own answer counts: a proxy's 200 or 404 says nothing of the piece."""
    status, kind = response.status_code, response.headers.get("content-type")
    try:
        document = orjson.loads(response.content)
    except orjson.JSONDecodeError:
        document = None
    match document:
        case {"detail": str(detail)} if kind == "application/problem+json":
            said = f"the service refused ({status}): {detail}"
            if status in (401, 403, 404, 405, 409):
                raise BarredError(said)
            if status in (413, 422, 500):
                raise RefusedError(said, final=status != 500)
            raise NotNowError(f"answered {status} ({detail.partition(':')[0]})")
        case dict() if status == 200 and document.keys() == {key}:
            return document[key]
    raise AwayError(f"answered {status}, but not as Brothwatch: check the address")


def _why_unreachable(error: httpx.HTTPError) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return (
            f"has a certificate that is not trusted ({error}): check the name in the address and "
            "this computer's date, and give the site's authority as ca_file"
        )
    if isinstance(error, httpx.TimeoutException):
        return "does not answer"
    return f"cannot be reached ({str(error) or type(error).__name__})"


def _checked(url: str) -> str:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise InputError(f"{url!r} is not a service's address: write it like https://HOST:8000")
    return url.rstrip("/").removesuffix("/api/v1")

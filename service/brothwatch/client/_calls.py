"""Any call of a running service, by its path."""

import logging
import ssl
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
import orjson

from brothwatch_models.errors import InputError

log = logging.getLogger(__name__)

_ATTEMPTS, _QUIET_ATTEMPTS = 20, 2
_JSON, _PROBLEM = "application/json", "application/problem+json"
_ANSWER_S = 120
# With several addresses. A frozen service accepts connections, and never answers.
_FIRST_ANSWER_S, PROBE_S, _TAKEOVER_S, _ROUND_S = 5, 2, 30, 0.25


class ServiceError(InputError):
    """The service could not be reached, or refused. `status` is the HTTP status, if any."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def route(*parts: str) -> str:
    """A path from its parts, which may be users' names."""
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def _json(document: Any) -> bytes:
    return orjson.dumps(document, _plain, orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: Any) -> Any:
    """What orjson leaves: pandas' times and series, and arrays that are views."""
    return value.isoformat() if isinstance(value, datetime) else value.tolist()


def _detail(response: httpx.Response) -> str:
    is_problem = response.headers.get("content-type") == _PROBLEM
    return str(response.json()["detail"]) if is_problem else response.reason_phrase


class Calls:
    """Calls under `/api/v1`, and waits when the service says that it is overloaded.

    Of several addresses, in a list or with commas between, it calls the active service's.
    Several threads may share one. Keyword arguments are the query; those that are None stay out.
    """

    def __init__(
        self,
        url: str | Sequence[str],
        token: str,
        transport: httpx.BaseTransport | None = None,
        *,
        ca_file: str | Path | None = None,
    ) -> None:
        given = url.split(",") if isinstance(url, str) else url
        self._urls = [each.strip().rstrip("/").removesuffix("/api/v1") for each in given] or [""]
        self._url = self._urls[0]
        secure = any(each.lower().startswith("https") for each in self._urls)
        self._trust = ssl.create_default_context(cafile=ca_file) if secure else None
        try:
            for each in self._urls:
                httpx.URL(each)
        except httpx.InvalidURL as error:
            raise self._unreachable(error) from None
        # Plain HTTP gets a context that trusts nobody, since loading the authorities takes 50 ms.
        verify = self._trust or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._http = httpx.Client(transport=transport, verify=verify)
        self._authorization = f"Bearer {token}"
        self._http.headers.update([(b"Authorization", self._authorization.encode())])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **query: Any) -> Any:
        return orjson.loads(self._call("GET", path, query))

    def items(self, path: str, **query: Any) -> Iterator[Any]:
        """Every item of a list, page after page."""
        while True:
            page = self.get(path, **query)
            yield from page["items"]
            if page["next"] is None:
                return
            query["after"] = page["next"]

    def post(self, path: str, document: Any) -> Any:
        """Send a document, which may hold NumPy arrays; NaN goes as null."""
        return self.upload(path, _json(document), _JSON)

    def patch(self, path: str, document: Any) -> Any:
        return orjson.loads(self._call("PATCH", path, {}, _json(document)))

    def put(self, path: str, document: Any) -> Any:
        return orjson.loads(self._call("PUT", path, {}, _json(document)))

    def delete(self, path: str) -> Any:
        return orjson.loads(self._call("DELETE", path, {}))

    def upload(self, path: str, content: bytes, media_type: str, **query: Any) -> Any:
        return orjson.loads(self._call("POST", path, query, content, sent=media_type))

    def download(self, path: str, media_type: str, **query: Any) -> bytes:
        return self._call("GET", path, query, wanted=media_type)

    def _call(
        self,
        method: str,
        path: str,
        query: dict[str, Any],
        content: bytes | None = None,
        sent: str = _JSON,
        wanted: str = _JSON,
    ) -> bytes:
        given = {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in query.items()
            if value is not None
        }
        headers = {"Content-Type": sent, "Content-Length": str(len(content or b""))}
        several = len(self._urls) > 1
        repeatable = method == "GET" or path.endswith("/measurements")
        for attempt in range(_ATTEMPTS):
            last = attempt == _ATTEMPTS - 1
            # What can be repeated goes straight to the service that answered last.
            hopeful = several and repeatable and not attempt
            if several and not hopeful:
                self._find_active()
            # httpx keeps a request in a reference cycle. From an iterator, a large body is freed
            # at once, and not at the next garbage collection.
            body = iter([content] if content else [])
            try:
                response = self._http.request(
                    method,
                    f"{self._url}/api/v1/{path.lstrip('/')}",
                    params=given or None,
                    content=body,
                    headers=headers,
                    timeout=_FIRST_ANSWER_S if hopeful else _ANSWER_S,
                )
            except httpx.HTTPError as error:
                if several and not last and (repeatable or isinstance(error, httpx.ConnectError)):
                    continue
                raise self._unreachable(error) from None
            pause = response.headers.get("retry-after", "")
            if response.status_code != 503 or not pause.isdecimal() or last:
                break
            if attempt == _QUIET_ATTEMPTS:
                log.warning("%s answers 503, and is tried again: %s", self._url, _detail(response))
            time.sleep(0 if hopeful else min(int(pause), 10))
        return self._content(response, wanted)

    def _find_active(self) -> None:
        """Wait, if need be, for as long as a takeover takes."""
        deadline, causes = time.monotonic() + _TAKEOVER_S, {}
        while time.monotonic() < deadline:
            for url in sorted(self._urls, key=lambda each: each != self._url):
                try:
                    status = self._http.get(f"{url}/healthz", timeout=PROBE_S).status_code
                except httpx.HTTPError as error:
                    causes[url] = str(error)
                    continue
                if status == 200:
                    self._url = url
                    return
                causes[url] = f"/healthz answers {status}"
            time.sleep(_ROUND_S)
        found = "; ".join(f"{url}: {cause}" for url, cause in causes.items())
        raise ServiceError(f"no service is active ({found}): check them, and their database")

    def _content(self, response: httpx.Response, wanted: str) -> bytes:
        status, kind = response.status_code, response.headers.get("content-type")
        if kind == _PROBLEM:
            raise ServiceError(f"the service refused ({status}): {_detail(response)}", status)
        if not response.is_success or (kind or "").partition(";")[0] != wanted:
            raise ServiceError(
                f"{self._url} answered {status}, but not as Brothwatch: check the URL"
            )
        return response.content

    def _unreachable(self, error: Exception) -> ServiceError:
        remedy = (
            "For a site's own authority, name its certificate in SSL_CERT_FILE or ca_file"
            if "CERTIFICATE_VERIFY_FAILED" in str(error)
            else "Check that the service runs, and that the URL is like http://127.0.0.1:8000, or "
            "https:// where it has TLS"
        )
        cause = str(error).rstrip(".")
        return ServiceError(f"cannot reach {', '.join(self._urls)}: {cause}. {remedy}")

"""Calling a running service over HTTP."""

import time
from typing import Any

import httpx
import orjson

from brothwatch_models.errors import InputError

_ATTEMPTS = 20


class ServiceError(InputError):
    """The service could not be reached, or refused. `status` is the HTTP status, if any."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """Sends JSON under `/api/v1`, and waits when the service says that it is overloaded."""

    def __init__(self, url: str, token: str) -> None:
        self._url = url.rstrip("/").removesuffix("/api/v1")
        headers = {"Authorization": f"Bearer {token}".encode(), "Content-Type": b"application/json"}
        try:
            self._http = httpx.Client(base_url=f"{self._url}/api/v1", timeout=120)
        except httpx.InvalidURL as error:
            raise self._unreachable(error) from None
        self._http.headers.update([(name.encode(), value) for name, value in headers.items()])

    def close(self) -> None:
        self._http.close()

    def get(self, path: str) -> Any:
        return self._call("GET", path, None)

    def post(self, path: str, document: Any) -> Any:
        """Send a document, which may hold NumPy arrays; NaN goes as null."""
        return self._call("POST", path, orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY))

    def _call(self, method: str, path: str, content: bytes | None) -> Any:
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                response = self._http.request(method, path, content=content)
            except httpx.HTTPError as error:
                raise self._unreachable(error) from None
            pause = response.headers.get("retry-after", "")
            if response.status_code != 503 or not pause.isdecimal() or not attempts_left:
                break
            time.sleep(min(int(pause), 10))
        return self._document(response)

    def _document(self, response: httpx.Response) -> Any:
        status, kind = response.status_code, response.headers.get("content-type")
        if kind == "application/problem+json":
            raise ServiceError(
                f"the service refused ({status}): {response.json()['detail']}", status
            )
        if not response.is_success or kind != "application/json":
            raise ServiceError(
                f"{self._url} answered {status}, but not as Brothwatch: check the URL"
            )
        return orjson.loads(response.content)

    def _unreachable(self, error: Exception) -> ServiceError:
        return ServiceError(
            f"cannot reach {self._url}: {error}. Check that the service runs, and that the URL is "
            "like http://127.0.0.1:8000"
        )

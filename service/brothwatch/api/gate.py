"""What every request passes first: the token and the size limit."""

import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from brothwatch.api import measurements
from brothwatch.api.common import PREFIX
from brothwatch.api.problems import answer_error, problem
from brothwatch.engine.engine import Engine
from brothwatch_models.model_file import MAX_FILE_BYTES

_MIB = 2**20
MAX_BODY = 1 * _MIB
MAX_MEASUREMENTS_BODY = 16 * _MIB

_PUSH = re.compile(f"{PREFIX}/instruments/([^/]+)/measurements")


class Gate:
    """Guards everything under the API's prefix, so that no route can forget to.

    Pushed measurements go from here straight to their handler, past the router: they are the one
    call made thousands of times a second.
    """

    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app, self._engine = app, engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path: str = scope.get("path", "")
        if not path.startswith(PREFIX):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        push = _PUSH.fullmatch(path) if scope.get("method") == "POST" else None
        limit = MAX_MEASUREMENTS_BODY if push else _limit(path)
        response = self._refusal(scope, headers, limit)
        if response is None:
            receive = _limited(receive, limit) if scope["type"] == "http" else receive
            if not push:
                return await self._app(scope, receive, send)
            request = Request(scope, receive)
            try:
                response = await measurements.push(push[1], request, self._engine)
            except Exception as error:
                response = answer_error(request, error)
        return await response(scope, receive, send)

    def _refusal(self, scope: Scope, headers: Headers, limit: int) -> Response | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token:
            return _unauthorised("no token: send the header Authorization: Bearer TOKEN")
        principal = self._engine.principal(token.strip().encode("latin-1"))
        if principal is None:
            return _unauthorised("the token is not valid: check it, or ask for a new one")
        scope["user"] = principal
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            return problem(400, "the URL holds a null character: remove it")
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > limit:
            return problem(413, _too_large(length, limit))
        return None


def _limit(path: str) -> int:
    if path == f"{PREFIX}/models":
        return MAX_FILE_BYTES
    return MAX_MEASUREMENTS_BODY if path.endswith(("/predict", "/measurements")) else MAX_BODY


def _limited(receive: Receive, limit: int) -> Receive:
    """A chunked body states no length, so it is counted as it comes."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise HTTPException(413, _too_large(f"at least {size}", limit))
        return message

    return counting


def _too_large(size: str, limit: int) -> str:
    return f"the body is too large: {size} bytes, and the limit is {limit // _MIB} MiB. Send less"


def _unauthorised(detail: str) -> Response:
    return problem(401, detail, {"WWW-Authenticate": "Bearer"})

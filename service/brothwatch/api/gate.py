"""What every request passes first: who is calling, whether they may, and the size limit."""

import re

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from brothwatch.api import cookies, measurements
from brothwatch.api.common import PREFIX
from brothwatch.api.permissions import least_role, require, require_push
from brothwatch.api.problems import answer_error, problem
from brothwatch.engine import uploads
from brothwatch.engine.access import Caller
from brothwatch.engine.engine import Engine
from brothwatch.engine.errors import AccessError
from brothwatch_models.model_file import MAX_FILE_BYTES

_MIB = 2**20
MAX_BODY = 1 * _MIB
MAX_MEASUREMENTS_BODY = 16 * _MIB
MAX_SAMPLES_BODY = 4 * _MIB

_PUSH = re.compile(f"{PREFIX}/instruments/([^/]+)/measurements")
_METRICS = f"{PREFIX}/metrics"
_SPOOL = re.compile(f"{PREFIX}/instruments/([^/]+)/spool")
_SIGN_IN = ("POST", f"{PREFIX}/session")
_WHO_AM_I = ("GET", f"{PREFIX}/session")
_FOREIGN = "the sign-in cookie serves only the service's own pages: use those, or a token"


class Gate:
    """Guards everything under the API's prefix, so that no route can forget to.

    Pushed measurements go from here straight to their handler, past the router: they are the one
    call made thousands of times a second.
    """

    def __init__(self, app: ASGIApp, engine: Engine, **more: object) -> None:
        """Routes find the engine, and what more is given, in their request's `state`."""
        self._app, self._engine, self._state = app, engine, {"engine": engine, **more}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["state"] = self._state
        path: str = scope.get("path", "")
        if path == "/metrics":  # where Prometheus looks by default
            path = scope["path"] = PREFIX + path
        if not path.startswith(PREFIX):
            return await self._app(scope, receive, send)
        push = _PUSH.fullmatch(path) if scope.get("method") == "POST" else None
        limit = MAX_MEASUREMENTS_BODY if push else _limit(path)
        response: Response | None
        if self._engine.duty.active or path == _METRICS:
            response = self._refusal(HTTPConnection(scope), push[1] if push else None, limit)
        else:
            # Before the token's check: one just made would be refused here, and a client give up.
            response = answer_error(HTTPConnection(scope), self._engine.duty.refusal())
        if response is None:
            if scope["type"] == "websocket":
                return await self._app(scope, receive, send)
            receive = _limited(receive, limit)
            if not push:
                return await self._app(scope, receive, self._counting(send))
            request = Request(scope, receive)
            try:
                response = await measurements.push(push[1], request, self._engine)
            except Exception as error:
                response = answer_error(request, error)
        self._engine.meters.responses[response.status_code] += 1
        return await response(scope, receive, send)

    def _counting(self, send: Send) -> Send:
        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._engine.meters.responses[message["status"]] += 1
            await send(message)

        return counting

    def _admit(self, connection: HTTPConnection, pushed_for: str | None) -> None:
        """Raise unless the caller may make this call."""
        scope = connection.scope
        method, path = scope.get("method", "GET"), scope["path"]
        if (method, path) == _SIGN_IN:
            if cookies.from_own_page(connection) is False:
                raise HTTPException(403, _FOREIGN)
            return
        try:
            caller = scope["user"] = self._caller(connection)
        except AccessError as error:
            if (method, path) != _WHO_AM_I:
                raise
            scope["user"], scope["auth"] = None, error  # the route says what no one is told
            return
        if caller.instrument is not None:
            spooled = None if pushed_for else _SPOOL.fullmatch(path)
            require_push(caller, spooled[1] if spooled else pushed_for)
        else:
            require(caller, least_role(method, path))

    def _caller(self, connection: HTTPConnection) -> Caller:
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and token:
            if caller := self._engine.access.by_token(token.strip().encode("latin-1")):
                return caller
            raise AccessError("the token is not valid: check it, or ask for a new one")
        if not (secret := cookies.session_secret(connection)):
            raise AccessError("no token: send the header Authorization: Bearer TOKEN, or sign in")
        own = cookies.from_own_page(connection)
        if own is False or (own is None and connection.scope.get("method") not in ("GET", "HEAD")):
            raise HTTPException(403, _FOREIGN)
        if caller := self._engine.access.by_session(secret):
            return caller
        raise AccessError("the session has ended: sign in again")

    def _refusal(
        self, connection: HTTPConnection, pushed_for: str | None, limit: int
    ) -> Response | None:
        try:
            self._admit(connection, pushed_for)
        except (AccessError, HTTPException) as error:
            return answer_error(connection, error)
        if "\0" in connection.scope["path"] or b"%00" in connection.scope["query_string"]:
            return problem(400, "the URL holds a null character: remove it")
        length = connection.headers.get("content-length", "")
        if length.isdecimal() and int(length) > limit:
            return problem(413, _too_large(length, limit))
        return None


def _limit(path: str) -> int:
    if path == f"{PREFIX}/models":
        return MAX_FILE_BYTES
    if path.startswith(f"{PREFIX}/imports/") and path.endswith("/files"):
        return uploads.MAX_BYTES
    if path in (f"{PREFIX}/samples", f"{PREFIX}/samples/file"):
        return MAX_SAMPLES_BODY
    large = ("/predict", "/measurements", "/spool", "/jobs/forecast")
    return MAX_MEASUREMENTS_BODY if path.endswith(large) else MAX_BODY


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

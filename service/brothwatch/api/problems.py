"""Errors as RFC 9457 problem documents."""

import logging
from http import HTTPStatus

import orjson
from fastapi.exceptions import (
    RequestValidationError,
    ValidationException,
    WebSocketRequestValidationError,
)
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response

from brothwatch.engine.errors import (
    AccessError,
    ConflictError,
    GoneError,
    NotFoundError,
    OverloadedError,
    StandingByError,
    ThrottledError,
)
from brothwatch.store import StoreUnavailableError
from brothwatch_models.errors import InputError
from brothwatch_models.validation import explain

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
EXPECTED = (
    InputError,
    HTTPException,
    RequestValidationError,
    WebSocketRequestValidationError,
    OverloadedError,
    StoreUnavailableError,
    ClientDisconnect,
)


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    title = HTTPStatus(status).phrase
    printable = detail.encode(errors="backslashreplace").decode()
    document = {"type": "about:blank", "title": title, "status": status, "detail": printable}
    return Response(orjson.dumps(document), status, headers, MEDIA_TYPE)


def answer_error(request: HTTPConnection, error: Exception) -> Response:
    match error:
        case AccessError():
            return problem(401, str(error), {"WWW-Authenticate": "Bearer"})
        case ThrottledError():
            return problem(429, str(error), {"Retry-After": str(error.wait_s)})
        case NotFoundError() | GoneError():
            return problem(410 if isinstance(error, GoneError) else 404, str(error))
        case ConflictError():
            return problem(409, str(error))
        case InputError():
            return problem(422, str(error))
        case RequestValidationError() | WebSocketRequestValidationError():
            return _invalid_request(error)
        case HTTPException():
            return problem(error.status_code, _detail(request, error), dict(error.headers or {}))
        case StandingByError():
            detail = f"{error}: use the active one's address, or wait until this one takes over"
            return problem(503, detail, {"Retry-After": "1"})
        case OverloadedError():
            return problem(503, f"{error}: repeat the request shortly", {"Retry-After": "1"})
        case StoreUnavailableError():
            detail = "the database is unavailable: repeat the request when it is back"
            return problem(503, detail, {"Retry-After": "5"})
        case ClientDisconnect():
            return problem(400, "the request broke off: send it again")
    log.error("%r failed", request.scope["path"], exc_info=error)
    return problem(500, "the service failed on this request: its log has the cause")


def _detail(request: HTTPConnection, error: HTTPException) -> str:
    if error.detail != HTTPStatus(error.status_code).phrase:
        return error.detail
    call = f"{request.scope.get('method')} {request.scope['path']}"
    return f"there is no call {call}: /docs lists them"


def _invalid_request(error: ValidationException) -> Response:
    findings = error.errors()
    first = findings[0]
    if first["type"] == "json_invalid":
        cause = f"{first['ctx']['error']} at character {first['loc'][-1]}"
        return problem(400, f"the body is not valid JSON: {cause}")
    if isinstance(first.get("input"), bytes):
        return problem(415, "the body must be JSON: send it with Content-Type: application/json")
    return problem(
        422, explain([{**each, "loc": each["loc"][1:] or each["loc"]} for each in findings])
    )

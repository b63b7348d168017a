"""The HTTP application."""

from collections.abc import Callable
from functools import cache
from typing import Any

from fastapi import Depends, Security
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp

from brothwatch import __version__
from brothwatch.api import (
    accounts,
    advice,
    alarms,
    audit,
    batches,
    decompositions,
    deployments,
    drift,
    events,
    history,
    imports,
    jobs,
    measurements,
    models,
    monitoring,
    notes,
    plant,
    problems,
    results,
    retention,
    sample_files,
    samples,
    scada,
    spool,
    transfer,
    workbench,
)
from brothwatch.api.common import PREFIX, note_reason
from brothwatch.api.gate import Gate
from brothwatch.engine.engine import Engine
from brothwatch.scada.expiry import InUse
from brothwatch.scada.faces import Faces

_DESCRIPTION = """\
Every call under `/api/v1` takes `Authorization: Bearer TOKEN` or the sign-in cookie.
Times are ISO 8601 with a zone.
Errors are RFC 9457 problem documents. Lists are paged with `?after=`.

**`WS /api/v1/stream?after=ID&reactor=R1`** sends one event a message, as `GET /events` shows them.
`after=0` is the beginning, and none is now. Close code 4410 means that `after` is not in this
feed; 4429, that the subscriber was too slow, and the reason gives the id to resume from;
4401, that its token or session has ended; 1013, that this service is not active at present.
"""


class _DocumentedToken(HTTPBearer):
    """Puts the token into the OpenAPI description. The gate has already checked it."""

    async def __call__(self, request: HTTPConnection) -> None:
        return None


def _problem(description: str) -> dict[str, Any]:
    schema = {"$ref": "#/components/schemas/Problem"}
    return {"description": description, "content": {problems.MEDIA_TYPE: {"schema": schema}}}


def create_app(engine: Engine, faces: Faces, certificates: Callable[[], list[InUse]]) -> ASGIApp:
    return Gate(_routes(), engine, faces=faces, certificates=certificates)


@cache
def _routes() -> ASGIApp:
    app = FastAPIOffline(
        title="Brothwatch",
        version=__version__,
        description=_DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
    )
    for kind in (*problems.EXPECTED, Exception):
        app.add_exception_handler(kind, problems.answer_error)
    guarded: dict[str, Any] = {
        "prefix": PREFIX,
        "dependencies": [Security(_DocumentedToken(scheme_name="token")), Depends(note_reason)],
        "responses": {
            "4XX": _problem("Refused; `detail` names the cause and the remedy."),
            503: _problem("Overloaded, or the database is away. See `Retry-After`."),
        },
    }
    setting_up = (plant, models, jobs, decompositions, deployments, drift, batches, notes, transfer)
    for part in (
        *setting_up,
        advice,
        workbench,
        samples,
        sample_files,
        measurements,
        spool,
        history,
        results,
        alarms,
        events,
        accounts,
        audit,
        retention,
        imports,
        scada,
    ):
        app.include_router(part.router, **guarded)
    app.include_router(monitoring.router, **guarded)
    app.include_router(monitoring.probes, responses={503: _problem("Not so at present.")})
    return app

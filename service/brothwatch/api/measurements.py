"""Pushing measurements, and reading them back as they were received."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response

from brothwatch.api import documents, payload
from brothwatch.api.common import Number, TheEngine, answer
from brothwatch.engine import results
from brothwatch.engine.clock import to_text
from brothwatch.engine.engine import Engine
from brothwatch.engine.errors import ConflictError
from brothwatch.engine.plant import Instrument
from brothwatch.engine.results import Stored
from brothwatch.store import Snapshot
from brothwatch.store.records import Span
from brothwatch_models.axis import Axis

router = APIRouter(tags=["measurements"])

# A larger body is read in a thread, so that other requests get their turns meanwhile.
_LARGE_BODY = 2**19

_ONE = documents.NewMeasurement.model_json_schema()
_PUSH_DOCUMENTATION = {
    "parameters": [
        {"name": name, "in": "query", "description": "Of a binary body.", "schema": schema}
        for name, schema in (
            ("time", {"type": "string", "format": "date-time"}),
            ("dtype", {"type": "string", "enum": ["float32", "float64"]}),
            ("counter", {"type": "integer", "minimum": 0}),
        )
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {"oneOf": [_ONE, {"type": "array", "items": _ONE}]},
                "example": _ONE["examples"][0],
            },
            "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        },
    },
}


@router.post(
    "/instruments/{id}/measurements",
    response_model=documents.Result | list[documents.Result],
    openapi_extra=_PUSH_DOCUMENTATION,
)
async def push(id: str, request: Request, engine: TheEngine) -> Response:
    """Store and score a measurement. The answer comes once it is on disk.

    A list is stored whole or not at all, and gets a list. The same measurement again gets the
    stored result; other values for the same time get 409. A binary body is little-endian floats.
    """
    instrument = engine.plant.instrument(id)
    axis = instrument.axis or await _polled_axis(engine, instrument)
    body = await request.body()
    if request.headers.get("content-type", "").lower().startswith("application/octet-stream"):
        parsed = payload.parse_binary(body, request.query_params, axis)
    elif len(body) > _LARGE_BODY:
        parsed = await asyncio.to_thread(payload.parse_json, body, axis)
    else:
        parsed = payload.parse_json(body, axis)
    answers = await engine.push(instrument, parsed.measurements)
    content = b"[" + b",".join(answers) + b"]" if parsed.is_list else answers[0]
    return Response(content, media_type="application/json")


@router.get("/measurements/{id}", response_model=documents.Measurement)
async def get_measurement(id: Number, engine: TheEngine) -> Response:
    """The raw measurement behind the result with this id."""
    return await engine.read(lambda store: answer(measurement_json(load_one(engine, store, id))))


def load_one(engine: Engine, store: Snapshot, measurement: int) -> Stored:
    return results.load(store, engine.library, [results.find_header(store, measurement)])[0]


def measurement_json(stored: Stored) -> dict[str, Any]:
    header = stored.header
    return {
        "id": header.id,
        "instrument": header.instrument,
        "reactor": header.reactor,
        "time": to_text(header.time),
        "received_at": to_text(header.received_at),
        "instrument_time": to_text(header.instrument_time),
        "counter": header.counter,
        "late": header.late,
        "imported": header.imported,
        "quality": header.quality,
        "reasons": header.detail("reasons", []),
        "variable_quality": header.detail("variable_quality", {}),
        "settings": header.detail("settings", {}),
        "axis": stored.axis.to_json(),
        "values": stored.values.values.astype(float),
        "dark": stored.values.dark,
    }


async def _polled_axis(engine: Engine, instrument: Instrument) -> Axis:
    def newest_axis(store: Snapshot) -> Axis:
        newest = store.newest(Span(instrument=instrument.id))
        if newest is None:
            raise ConflictError(
                f"the axis of instrument {instrument.id!r} is unknown until its driver has "
                "delivered a measurement: wait for that, or put the axis in the plant file"
            )
        return engine.library.axis(store, newest.axis)

    return await engine.read(newest_axis)

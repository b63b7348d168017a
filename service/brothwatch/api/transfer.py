"""A batch's raw measurements in bulk, in and out."""

from functools import partial
from itertools import takewhile
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from brothwatch.api import bundle, documents, payload
from brothwatch.api.common import AfterText, TheEngine, answer
from brothwatch.api.history import cursor_of, position_of
from brothwatch.engine import results
from brothwatch.engine.batches import find_batch, span_of
from brothwatch.engine.clock import to_datetime
from brothwatch.engine.importing import import_measurements
from brothwatch.store import Snapshot
from brothwatch.store.records import Span
from brothwatch_drivers.measurement import Measurement

router = APIRouter(tags=["batches"])

_BYTES = {"schema": {"type": "string", "format": "binary"}}
_BUNDLE = {bundle.MEDIA_TYPE: _BYTES}
# A generated client knows how to send only the first.
_SENT = {"application/octet-stream": _BYTES, **_BUNDLE}
# Of one transaction or one page: little enough that live measurements hardly notice.
_VALUES_AT_ONCE = 200_000
_ROWS_AT_ONCE = 500


@router.post(
    "/batches/{id}/measurements",
    response_model=documents.Imported,
    openapi_extra={"requestBody": {"required": True, "content": _SENT}},
    description="Import a bundle of measurements into a finished batch. They move no live value "
    "or alarm, and are scored by the batch's `rescore`. Repeating it is safe.\n\n"
    f"{bundle.__doc__}",
)
async def import_bundle(
    id: str,
    instrument: str,
    request: Request,
    engine: TheEngine,
    dry_run: Annotated[bool, Query(description="Only count, and look for conflicts.")] = False,
) -> Response:
    measurements, _ = bundle.unpack(await request.body())
    size, new = _rows_at_once(len(measurements[0].axis)) if measurements else 1, 0
    for first in range(0, len(measurements), size):
        part = measurements[first : first + size]
        new += await engine.writer.run(
            partial(
                import_measurements,
                batch_id=id,
                instrument=instrument,
                measurements=part,
                dry_run=dry_run,
            )
        )
    return answer({"new": new, "already_stored": len(measurements) - new})


@router.get(
    "/batches/{id}/measurements", response_class=Response, responses={200: {"content": _BUNDLE}}
)
async def export_bundle(
    id: str, instrument: str, engine: TheEngine, after: AfterText = None
) -> Response:
    """One instrument's measurements in time order, as a bundle whose first line has `next`.

    Its `deleted` counts the spectra that are left out, since retention has deleted them.
    """

    def read(store: Snapshot) -> bytes:
        whole = span_of(find_batch(store, id))
        span = Span(whole.reactor, instrument, whole.start, whole.end)
        headers = store.headers(span, position_of(after), payload.MAX_LIST)
        if not headers:
            return bundle.pack([], next=None)
        size = _rows_at_once(len(engine.library.axis(store, headers[0].axis)))
        page = list(takewhile(lambda each: each.axis == headers[0].axis, headers[:size]))
        stored = results.load(
            store, engine.library, [e for e in page if "spectra" not in e.deleted]
        )
        following = cursor_of(page[-1]) if len(page) < len(headers) else None
        return bundle.pack(
            [_as_received(each) for each in stored], next=following, deleted=len(page) - len(stored)
        )

    return Response(await engine.read(read), media_type=bundle.MEDIA_TYPE)


def _rows_at_once(width: int) -> int:
    return min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // width)


def _as_received(stored: results.Stored) -> Measurement:
    header = stored.header
    return Measurement(
        to_datetime(header.time),
        stored.axis,
        stored.values.values,
        header.counter,
        header.detail("settings", {}),
        stored.values.dark,
        header.quality,
        tuple(header.detail("reasons", ())),
        header.detail("variable_quality", {}),
    )

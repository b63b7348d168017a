"""Whether the service is alive and ready, its metrics, and how its webhooks fare."""

import asyncio
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from starlette.exceptions import HTTPException

from brothwatch import __version__
from brothwatch.api import documents, metrics
from brothwatch.api.common import TheEngine, answer
from brothwatch.api.documents import Document, shown
from brothwatch.engine.clock import to_text
from brothwatch.engine.engine import Engine
from brothwatch.engine.writer import STUCK_S
from brothwatch.store import Snapshot, StoreUnavailableError

router = APIRouter(tags=["service"])
probes = APIRouter(tags=["service"])

# How long one transaction may take before the service is not ready.
SLOW_S = 30
_SCRAPE_S = 5


class Liveness(Document):
    status: str = shown("alive")


class Webhook(Document):
    id: str = shown("pager")
    host: str = shown("alerts.plant.example")
    failing: bool = shown(False)
    waiting: int = shown(0, about="Changes of alarms that have yet to be sent or passed over.")
    delivered: int = shown(12, about="Since the service started.")
    failures: int = shown(1)
    last_error: dict[str, str] | None = shown(
        {"at": "2026-03-02T04:00:10Z", "message": "the receiver answered 503"}
    )


@probes.get("/healthz", response_model=documents.Readiness)
async def healthz(engine: TheEngine) -> Response:
    """200 while the service can store measurements. Needs no token."""
    if not engine.duty.active:
        raise engine.duty.refusal()
    if engine.writer.failure:
        raise StoreUnavailableError(engine.writer.failure)
    _refuse_if_busy(engine, SLOW_S)
    return answer({"status": "ready"})


@probes.get("/livez", response_model=Liveness)
async def livez(engine: TheEngine) -> Response:
    """200 unless only a restart would help, so also with no lease or database. Needs no token."""
    _refuse_if_busy(engine, STUCK_S)
    return answer({"status": "alive"})


@router.get("/service", response_model=documents.About)
async def about(engine: TheEngine) -> Response:
    """The version, the clock, and the durability setting of the connection that writes."""
    durability = await engine.writer.run(lambda turn: turn.store.durability())
    position = {"time": to_text(engine.clock()), "event_id": engine.feed.last}
    return answer({"version": __version__, **position, "durability": durability})


@router.get("/webhooks", response_model=documents.Page[Webhook])
async def list_webhooks(request: Request, engine: TheEngine) -> Response:
    """The plant file's webhooks, and how their deliveries fare."""
    return answer({"items": await engine.read(lambda s: _webhooks(request, s)), "next": None})


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(request: Request, engine: TheEngine) -> Response:
    """Prometheus metrics, also at `/metrics`. Those of the plant need the database."""

    def read(store: Snapshot) -> list[Metric]:
        return [*metrics.of_plant(engine, store), *metrics.of_webhooks(_webhooks(request, store))]

    ready = engine.duty.active and not engine.writer.failure and engine.writer.busy_s < SLOW_S
    found = list(metrics.of_service(engine, ready))
    found += metrics.of_certificates(await asyncio.to_thread(request.state.certificates))
    with suppress(StoreUnavailableError, TimeoutError):
        found += await asyncio.wait_for(engine.read(read), _SCRAPE_S) if ready else []
    content = await asyncio.to_thread(generate_latest, metrics.Gathered(found))
    return Response(content, media_type=CONTENT_TYPE_LATEST)


def _webhooks(request: Request, store: Snapshot) -> list[dict[str, Any]]:
    last = store.last_id("alarm_history")
    return [each.status(last) for each in request.state.faces.webhooks]


def _refuse_if_busy(engine: Engine, seconds: int) -> None:
    if (busy := engine.writer.busy_s) >= seconds:
        detail = f"one transaction has taken {busy:.0f} s: check the database and its disk"
        raise HTTPException(503, detail, {"Retry-After": "5"})

"""Whether a trajectory's references have aged."""

from datetime import datetime
from typing import Any, Literal

from fastapi import APIRouter, Response

from brothwatch.api.common import Number, TheEngine, answer
from brothwatch.api.documents import Document, shown
from brothwatch.engine.deployments import find_deployment
from brothwatch.engine.drift import drift_json

router = APIRouter(tags=["deployments"])


class Drifting(Document):
    variable: str = shown("lactate")
    direction: Literal["up", "down"]
    shift: float = shown(2.4, about="Of the run's median, in SD between the references.")
    difference: float = shown(0.11, about="The same in `unit`.")
    unit: str | None = shown("g/L")
    since: str = shown("B31", about="The first batch of the run that shows it most clearly.")
    batches: int = shown(6, about="The length of that run.")


class DriftPoint(Document):
    batch: str = shown("B36")
    reference: bool = shown(False)
    ended_at: datetime | None = shown(
        "2026-03-14T06:00:00Z", about="Null for a reference that is not this reactor's batch."
    )
    values: list[float | None] = shown(
        [2.7, -0.3], about="For each of `variables`: SD from the references' median."
    )


class LeftOut(Document):
    batch: str = shown("B33")
    reason: str = shown("it is marked not good")


class Drift(Document):
    deployment: int = shown(2)
    model: str = shown("5d1c09be44a7")
    reactor: str = shown("R1")
    state: Literal["drift", "steady", "not_judged"]
    message: str = shown("lactate has drifted up by 2.4 SD over the 6 batches since B31")
    false_alarm_rate: float = shown(0.01, about="The chance of `drift` in one answer, if none.")
    value: float | None = shown(3.9, about="The largest statistic of any input and run.")
    limit: float | None = shown(3.1)
    drifting: list[Drifting]
    variables: list[str] = shown(["lactate", "pH"], about="Those that drift come first.")
    points: list[DriftPoint] = shown(about="The references, then the new batches in time order.")
    left_out: list[LeftOut]
    refit: dict[str, Any] | None = shown(
        {"batches": ["B31", "B32", "B34"], "variables": ["lactate", "pH"], "components": 1},
        about="With drift, a body for `POST /jobs/trajectory`.",
    )


@router.get("/deployments/{id}/drift", response_model=Drift)
async def get_drift(id: Number, engine: TheEngine) -> Response:
    """A trajectory's finished batches against its references, and the inputs that drift.

    Batches that are void, marked not good or among the references are left out. So are those that
    the deployment has not followed, until they are rescored with the current models.
    """
    return answer(
        await engine.read(lambda s: drift_json(s, engine.library, find_deployment(s, id)))
    )

"""Fitting models on stored batches."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from brothwatch.api import bodies, documents, forecast_bodies, workbench_bodies
from brothwatch.api.common import TheEngine, Who, answer, micros
from brothwatch.engine.engine import Engine
from brothwatch.engine.jobs import Job
from brothwatch_models.errors import InputError

router = APIRouter(tags=["jobs"])

Wait = Annotated[bool, Query(description="Answer only when the job has ended: 200, or its error.")]


def takes_time(model: type) -> dict[str, Any]:
    """How a route with `wait` answers."""
    ended = {"model": model, "description": "With `wait`: it has ended."}
    return {"status_code": 202, "response_model": model, "responses": {200: ended}}


AS_JOB = takes_time(documents.Job)


async def answer_job(engine: Engine, job: Job, wait: bool) -> Response:
    if not wait:
        return answer(job.to_json(), 202)
    await engine.jobs.ended(job)
    if job.state != "done":
        raise InputError(job.error or f"job {job.id} was cancelled: submit it again")
    return answer(job.to_json())


@router.post("/jobs/trajectory", **AS_JOB)
async def fit_trajectory(
    body: bodies.TrajectoryFit, engine: TheEngine, who: Who, wait: Wait = False
) -> Response:
    """Fit a trajectory on finished batches, by default all that are marked good.

    When the job is `done`, its `model` is stored with its backtest, ready to deploy.
    """
    return await answer_job(engine, engine.jobs.submit(who, "trajectory", body.model_dump()), wait)


@router.post("/jobs/outcome", **AS_JOB)
async def fit_outcome(
    body: bodies.OutcomeFit, engine: TheEngine, who: Who, wait: Wait = False
) -> Response:
    """Fit an outcome model on finished batches, by default all that have such an outcome."""
    return await answer_job(engine, engine.jobs.submit(who, "outcome", body.model_dump()), wait)


@router.post("/jobs/forecast", **AS_JOB)
async def fit_forecast(
    body: forecast_bodies.ForecastFit, engine: TheEngine, who: Who, wait: Wait = False
) -> Response:
    """Fit a nutrient forecast on finished batches, by default all but those marked not good."""
    return await answer_job(engine, engine.jobs.submit(who, "forecast", body.model_dump()), wait)


@router.post("/jobs/calibration", **AS_JOB)
async def fit_calibration(
    body: workbench_bodies.CalibrationFit, engine: TheEngine, who: Who, wait: Wait = False
) -> Response:
    """Calibrate on stored batches, by default all that have samples of the targets.

    The job's `details` list the samples that have no spectrum, each with its reason.
    """
    return await answer_job(engine, engine.jobs.submit(who, "calibration", body.model_dump()), wait)


@router.post("/jobs/correction", **AS_JOB)
async def correct_calibration(
    body: workbench_bodies.Correction, engine: TheEngine, who: Who, wait: Wait = False
) -> Response:
    """Correct a calibration's slope and bias on stored samples. It gives a new model."""
    wish = body.model_dump() | {"since": micros(body.since)}
    return await answer_job(engine, engine.jobs.submit(who, "correction", wish), wait)


@router.post("/jobs/transfer", **AS_JOB)
async def transfer_calibration(
    body: workbench_bodies.Transfer, engine: TheEngine, who: Who, wait: Wait = False
) -> Response:
    """Move a calibration to another probe, on spectra of the same broth. It gives a new model."""
    return await answer_job(engine, engine.jobs.submit(who, "transfer", body.model_dump()), wait)


@router.post("/jobs/rebuild", **AS_JOB)
async def rebuild_model(
    body: workbench_bodies.Rebuilding, engine: TheEngine, who: Who, wait: Wait = False
) -> Response:
    """Fit a trajectory or an outcome model again, on another calibration's view of its batches.

    The batches' results stay as they are.
    """
    return await answer_job(engine, engine.jobs.submit(who, "rebuild", body.model_dump()), wait)


@router.get("/jobs", response_model=documents.Page[documents.Job])
async def list_jobs(engine: TheEngine) -> Response:
    """The last hundred jobs since the service started, newest first."""
    return answer(
        {"items": [j.to_json() for j in reversed(engine.jobs.jobs.values())], "next": None}
    )


@router.get("/jobs/{id}", response_model=documents.Job)
async def get_job(id: str, engine: TheEngine) -> Response:
    """A job's state and progress."""
    return answer(engine.jobs.find(id).to_json())


@router.post("/jobs/{id}/cancel", response_model=documents.Job)
async def cancel_job(id: str, engine: TheEngine) -> Response:
    """Stop a job that is waiting or running."""
    return answer((await engine.jobs.cancel(id)).to_json())

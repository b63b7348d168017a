"""Fitting models on stored batches."""

from fastapi import APIRouter, Response

from brothwatch.api import bodies, documents
from brothwatch.api.common import TheEngine, Who, answer

router = APIRouter(tags=["jobs"])


@router.post("/jobs/trajectory", status_code=202, response_model=documents.Job)
async def fit_trajectory(body: bodies.TrajectoryFit, engine: TheEngine, who: Who) -> Response:
    """Fit a trajectory on finished batches, by default all that are marked good.

    When the job is `done`, its `model` is stored with its backtest, ready to deploy.
    """
    return answer(engine.jobs.submit(who, "trajectory", body.model_dump()).to_json(), 202)


@router.post("/jobs/outcome", status_code=202, response_model=documents.Job)
async def fit_outcome(body: bodies.OutcomeFit, engine: TheEngine, who: Who) -> Response:
    """Fit an outcome model on finished batches, by default all that have such an outcome."""
    return answer(engine.jobs.submit(who, "outcome", body.model_dump()).to_json(), 202)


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

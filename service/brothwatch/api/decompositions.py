"""Fitting a decomposition, its charts, and scores that store nothing."""

from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from brothwatch.api import documents, payload
from brothwatch.api.bodies import FileText, Fit, PredictRequest, example
from brothwatch.api.common import TheEngine, Who, answer
from brothwatch.api.documents.base import shown
from brothwatch.api.documents.results import Served
from brothwatch.api.jobs import AS_JOB, Wait, answer_job
from brothwatch.engine.kinds.decomposition import values_of
from brothwatch.engine.names import Name
from brothwatch.reports.decomposition_charts import decomposition_charts
from brothwatch_models.axis import Axis
from brothwatch_models.decomposition.fitting import phase_labels
from brothwatch_models.decomposition.methods import MethodName, method_of
from brothwatch_models.decomposition.model import Decomposition
from brothwatch_models.errors import AxisMismatchError

router = APIRouter()

_Whole = Annotated[int, Field(strict=True, ge=0, lt=2**53)]


class DecompositionFit(Fit):
    model_config = example(method="parafac", batches=["B1", "B2", "B3"])

    method: MethodName | None = Field(None, description="Left out: `parafac` for pairs, or `pca`.")
    components: _Whole | None = Field(None, description="Left out: chosen from the spectra.")
    grid: tuple[_Whole, _Whole] | None = Field(None, description="Rows and columns of a `som`.")
    phases: _Whole | Annotated[list[Name], Field(max_length=20)] | None = Field(
        None, description="A count, or names in order; 0 for none. Left out: learned."
    )
    recipe: FileText | None = Field(None, description="The text of a recipe file, for its steps.")
    seed: _Whole = 0


class Chart(BaseModel):
    title: str = shown("Scores")
    about: str = shown("each point is a spectrum")
    traces: list[dict[str, Any]] = shown(
        [{"x": [0, 1], "y": [2, 3]}], about="As Plotly takes them."
    )
    layout: dict[str, Any] = shown({"xaxis": {"title": "pc1"}})


class Scores(BaseModel):
    scores: dict[str, Served]


def scores_of(
    model: Decomposition, model_id: str, axis: Axis, request: PredictRequest
) -> dict[str, Any]:
    scorer = model.scorer(axis)
    if scorer.mismatch:
        raise AxisMismatchError(scorer.mismatch)
    dark = None if request.dark is None else payload.numbers("dark", request.dark, axis)
    reading = scorer.score(payload.numbers("values", request.values, axis), dark)
    return {"scores": values_of(model, model_id, reading)}


@router.post("/jobs/decomposition", **AS_JOB, tags=["jobs"])
async def fit_decomposition(
    body: DecompositionFit, engine: TheEngine, who: Who, wait: Wait = False
) -> Response:
    """Decompose the spectra of finished batches, by default all that are marked good."""
    method_of(None, body.method, body.components, body.grid, body.seed)
    phase_labels(body.phases)
    job = engine.jobs.submit(who, "decomposition", body.model_dump())
    return await answer_job(engine, job, wait)


@router.get("/models/{id}/charts", response_model=documents.Page[Chart], tags=["models"])
async def get_charts(id: str, engine: TheEngine) -> Response:
    """A decomposition's loadings, scores, phases and outliers, as its report draws them."""
    return await engine.read_much(
        lambda store: answer(
            {
                "items": decomposition_charts(engine.library.model_of(store, id, Decomposition)),
                "next": None,
            }
        )
    )

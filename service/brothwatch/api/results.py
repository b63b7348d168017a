"""One result, and what lies behind it."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from brothwatch.api import documents
from brothwatch.api.common import MAX_NUMBER, Number, TheEngine, answer
from brothwatch.api.documents.results import Fluorophore, InputInBand
from brothwatch.api.measurements import load_one
from brothwatch.engine import deleted, results
from brothwatch.engine.clock import to_text
from brothwatch.engine.explaining import explain_prediction, explain_trajectory
from brothwatch.engine.in_band import input_in_band
from brothwatch.store import Snapshot
from brothwatch_models.trajectory.bands import FLUOROPHORES

router = APIRouter(tags=["results"])

Target = Annotated[
    str | None,
    Query(description="The name of a prediction. May be left out if there is only one."),
]
Shadow = Annotated[
    int | None,
    Query(ge=1, le=MAX_NUMBER, description="A deployment, to look at a shadow's output."),
]


@router.get("/results/{id}", response_model=documents.Result)
async def get_result(
    id: Number,
    engine: TheEngine,
    revision: Annotated[int | None, Query(description="1 is what was first served.")] = None,
) -> Response:
    """A result as it stands now, or as one of its revisions had it."""

    def read(store: Snapshot) -> results.Result:
        header = results.find_header(store, id)
        if revision is None:
            return results.read_results(store, engine.library, [header])[0]
        return results.read_revision(store, engine.library, header, revision)

    return answer(await engine.read(read))


@router.get("/results/{id}/outputs", response_model=documents.Page[documents.Output])
async def list_outputs(id: Number, engine: TheEngine) -> Response:
    """What each deployment, shadows too, made of the measurement, in every revision."""

    def read(store: Snapshot) -> list[dict[str, Any]]:
        header = results.find_header(store, id)
        deleted.require([header], "results")
        return [
            {
                "revision": revision.revision,
                "batch": revision.batch,
                "scored_at": to_text(revision.scored_at),
                "software": revision.software,
                "deployment": output.deployment,
                "mode": "live" if output.served else "shadow",
                **output.body,
            }
            for revision in store.revisions(id)
            for output in store.outputs([header._replace(revision=revision.revision)])[id]
        ]

    return answer({"items": await engine.read(read), "next": None})


@router.get("/results/{id}/preprocessed", response_model=documents.Preprocessed)
async def get_preprocessed(
    id: Number, engine: TheEngine, target: Target = None, deployment: Shadow = None
) -> Response:
    """The spectrum as a target's regression saw it. `/measurements/{id}` has the raw one."""
    about, explanation = await engine.read(
        lambda store: explain_prediction(
            store, engine.library, engine.plant, load_one(engine, store, id), target, deployment
        )
    )
    return answer(about | {"values": explanation.preprocessed.tolist()})


@router.get("/results/{id}/contributions", response_model=documents.AxisContributions)
async def get_contributions(
    id: Number, engine: TheEngine, target: Target = None, deployment: Shadow = None
) -> Response:
    """Each axis point's share of a prediction's Q and T²."""
    about, explanation = await engine.read(
        lambda store: explain_prediction(
            store, engine.library, engine.plant, load_one(engine, store, id), target, deployment
        )
    )
    return answer(about | {"q": explanation.q.tolist(), "t2": explanation.t2.tolist()})


@router.get("/results/{id}/trajectory/contributions", response_model=documents.Contributions)
async def get_trajectory_contributions(
    id: Number,
    engine: TheEngine,
    score: Annotated[int | None, Query(description="A score, counted from 1.")] = None,
    deployment: Shadow = None,
) -> Response:
    """Why a result is unlike the average batch at its time, largest contribution first.

    Each input's distance in standard deviations, or with `score` its share in that score's.
    """
    return await engine.read(
        lambda store: answer(
            explain_trajectory(
                store, engine.library, engine.plant, load_one(engine, store, id), score, deployment
            )
        )
    )


@router.get("/results/{id}/trajectory/band", response_model=InputInBand)
async def get_input_in_band(
    id: Number,
    engine: TheEngine,
    variable: Annotated[
        str | None, Query(description="As a contribution names it. Left out: the largest.")
    ] = None,
    points: Annotated[int, Query(ge=20, le=2000, description="About the most to give.")] = 500,
) -> Response:
    """One input, or one band of a spectrum, along the result's batch beside the good batches."""
    return await engine.read_much(
        lambda store: answer(
            input_in_band(store, engine, load_one(engine, store, id), variable, points)
        )
    )


@router.get("/fluorophores", response_model=documents.Page[Fluorophore])
async def list_fluorophores() -> Response:
    """Where a broth's usual fluorophores peak. Contributions are named after these."""
    items = [{"name": n, "excitation": ex, "emission": em} for (ex, em), n in FLUOROPHORES.items()]
    return answer({"items": items, "next": None})

"""Laboratory samples: adding, correcting, and listing with their spectra."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from brothwatch.api import documents
from brothwatch.api.common import (
    DEFAULT_LIMIT,
    After,
    Limit,
    Number,
    TheEngine,
    Who,
    answer,
    micros,
)
from brothwatch.api.documents.samples import Sample as SampleDocument
from brothwatch.api.documents.samples import SampleInDetail
from brothwatch.api.sample_bodies import NewSample, SampleChanges
from brothwatch.engine.batches import find_batch, span_of
from brothwatch.engine.clock import SECOND, to_micros
from brothwatch.engine.samples import keeping
from brothwatch.engine.samples.listing import PairingWish, in_detail
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot
from brothwatch.store.records import Sample
from brothwatch_models.samples import AtFeed
from brothwatch_models.samples.pairing import TOLERANCE

router = APIRouter(tags=["samples"])


async def _pairing_wish(
    instrument: Annotated[str | None, Query(description="Left out: each with spectra.")] = None,
    tolerance_s: Annotated[
        float, Query(ge=0, le=86_400, description="The longest time from a draw to its spectra.")
    ] = TOLERANCE / SECOND,
    spectra: Annotated[int, Query(ge=1, le=100, description="The most for a sample.")] = 1,
    at_feed: Annotated[
        AtFeed, Query(description="When a sample with the very time of a feed was drawn.")
    ] = "unknown",
) -> PairingWish:
    return PairingWish(instrument, round(tolerance_s * SECOND), spectra, at_feed)


Wish = Annotated[PairingWish, Depends(_pairing_wish)]
Unpaired = Annotated[bool, Query(description="Only those that have no spectrum.")]
Withdrawn = Annotated[bool, Query(description="Also those that are withdrawn.")]


@router.post(
    "/batches/{id}/samples",
    status_code=201,
    response_model=SampleDocument,
    responses={200: {"description": "This sample was already stored.", "model": SampleDocument}},
)
async def add_sample(id: str, body: NewSample, engine: TheEngine, who: Who) -> Response:
    """Keep laboratory values for broth drawn at a time. More for the same time join them."""

    def add(turn: Turn) -> Response:
        sample, is_new = keeping.add_sample(turn, who, id, to_micros(body.time), body.readings())
        document = keeping.sample_json(sample, find_batch(turn.store, id))
        return answer(document, 201 if is_new else 200)

    return await engine.writer.run(add)


@router.get("/batches/{id}/samples", response_model=documents.Page[SampleInDetail])
async def list_samples(
    id: str, engine: TheEngine, wish: Wish, unpaired: Unpaired = False, withdrawn: Withdrawn = False
) -> Response:
    """A batch's samples in time order, each with its spectra or the reason that it has none."""

    def read(store: Snapshot) -> list[dict[str, Any]]:
        samples = store.timed(Sample, span_of(find_batch(store, id)))
        return _chosen(in_detail(store, engine.library, samples, wish), unpaired, withdrawn)

    return answer({"items": await engine.read(read), "next": None})


@router.get("/samples", response_model=documents.Page[SampleInDetail])
async def list_all_samples(
    engine: TheEngine,
    wish: Wish,
    reactor: str | None = None,
    unpaired: Unpaired = False,
    withdrawn: Withdrawn = False,
    after: After = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """The samples of all batches and of none, as they were entered. A page may be short."""

    def read(store: Snapshot) -> dict[str, Any]:
        samples = store.records(Sample, reactor=reactor, after=after, limit=limit + 1)
        items = in_detail(store, engine.library, samples[:limit], wish)
        following = str(samples[limit - 1].id) if len(samples) > limit else None
        return {"items": _chosen(items, unpaired, withdrawn), "next": following}

    return answer(await engine.read_much(read))


@router.get("/samples/{id}", response_model=SampleInDetail)
async def get_sample(id: Number, engine: TheEngine, wish: Wish) -> Response:
    """One sample with its spectra, and all that it has held."""

    def read(store: Snapshot) -> dict[str, Any]:
        return in_detail(store, engine.library, [keeping.find_sample(store, id)], wish)[0]

    return answer(await engine.read(read))


@router.patch("/samples/{id}", response_model=SampleDocument)
async def correct_sample(id: Number, body: SampleChanges, engine: TheEngine, who: Who) -> Response:
    """Correct, withdraw or restore a sample, with a reason. Its history keeps the old values."""

    def correct(turn: Turn) -> Response:
        sample = keeping.correct_sample(
            turn,
            who,
            id,
            body.reason,
            time=micros(body.time),
            results=body.values,
            units=body.units,
            withdrawn=body.withdrawn,
        )
        return answer(keeping.sample_json(sample, turn.store.batch_at(sample.reactor, sample.time)))

    return await engine.writer.run(correct)


def _chosen(items: list[dict[str, Any]], unpaired: bool, withdrawn: bool) -> list[dict[str, Any]]:
    return [
        each
        for each in items
        if (withdrawn or not each["withdrawn"]) and not (unpaired and each["paired"])
    ]

"""Deleting old spectra, results and events."""

from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, StrictBool

from brothwatch.api import documents
from brothwatch.api.bodies import Words, example
from brothwatch.api.common import (
    DEFAULT_LIMIT,
    MAX_NUMBER,
    After,
    Limit,
    TheEngine,
    Time,
    Who,
    answer,
    page,
)
from brothwatch.api.documents import Document, shown
from brothwatch.engine.clock import SECOND, to_micros
from brothwatch.engine.retention import choosing, keeper
from brothwatch.engine.retention.wishes import Rule, Wish, parse_age
from brothwatch.store import Snapshot
from brothwatch.store.bookkeeping import Deletion
from brothwatch.store.records import Deletable
from brothwatch_models.errors import InputError

router = APIRouter(tags=["retention"])


class DeletionWish(BaseModel):
    model_config = example(
        what="spectra", before="2024-03-02T00:00:00Z", at_most=80640, reason="kept for two years"
    )

    what: Deletable
    before: Time = Field(description="As the preview gave it.")
    at_most: int = Field(strict=True, ge=0, le=MAX_NUMBER, description="The preview's `count`.")
    reason: Words
    include_good: StrictBool = False
    include_sampled: StrictBool = False


class Spared(Document):
    reason: str = shown("good")
    text: str = shown("their batch is marked good")
    count: int = shown(20160)


class RetentionPreview(Document):
    what: Deletable
    before: datetime
    include_good: bool = shown(False)
    include_sampled: bool = shown(False)
    count: int = shown(80640, about="Of measurements, or of events.")
    bytes: int = shown(2145669120)
    batches: list[str] = shown(["B17"])
    kept: list[Spared]
    uncounted_s: float = shown(0, about="Time in which the service was off, or its clock leapt.")


class RetentionRule(Document):
    what: Deletable
    age: str = shown("2y")
    include_good: bool = shown(False)
    include_sampled: bool = shown(False)


class Retention(Document):
    rules: list[RetentionRule]
    next_run: datetime | None
    deleting: bool = shown(False)


class Deleting(Document):
    count: int = shown(80640)


class DeletionRecord(Document):
    id: int = shown(3)
    at: datetime
    what: Deletable
    before: datetime
    reactor: str | None = shown("R1")
    batch: str | None = shown("B17")
    started_at: datetime | None
    ended_at: datetime | None
    last: int = shown(912004, about="No measurement or event with a higher id is touched.")
    count: int = shown(20160, about="As planned. Fewer go if the deletion is stopped.")


@router.get("/retention", response_model=Retention)
async def get_retention(engine: TheEngine) -> Response:
    """The plant file's rules, and whether anything is being deleted."""
    return answer(await engine.read(keeper.status))


@router.get("/retention/preview", response_model=RetentionPreview)
async def preview_deletion(
    engine: TheEngine,
    what: Deletable,
    older_than: Annotated[str | None, Query(description="Like `90d`, `26w` or `2y`.")] = None,
    before: Time | None = None,
    include_good: bool = False,
    include_sampled: bool = False,
) -> Response:
    """What would be deleted, and what would stay. This deletes nothing."""
    if (older_than is None) == (before is None):
        raise InputError("give either older_than or before")
    now = engine.clock()

    def read(store: Snapshot) -> dict[str, Any]:
        if before:
            wish, uncounted = Wish(what, to_micros(before), include_good, include_sampled), 0
        else:
            rule = Rule(what, older_than or "", include_good, include_sampled)
            wish = keeper.wish_of(rule, now, store)
            uncounted = max(now - parse_age(rule.age) - wish.before, 0)
        keeper.refuse_recent(wish, now)
        return choosing.preview(store, wish, now) | {"uncounted_s": uncounted / SECOND}

    return answer(await engine.read_much(read))


@router.post("/retention/deletions", status_code=202, response_model=Deleting)
async def ask_to_delete(body: DeletionWish, engine: TheEngine, who: Who) -> Response:
    """Delete what a preview has shown, in the background. It cannot be undone."""
    wish = Wish(body.what, to_micros(body.before), body.include_good, body.include_sampled)
    return answer({"count": await engine.keeper.ask(who, wish, body.at_most, body.reason)}, 202)


@router.post("/retention/stop", response_model=Retention)
async def stop_deleting(engine: TheEngine, who: Who) -> Response:
    """Stop the deletion under way. What has gone stays gone."""
    await engine.writer.run(lambda turn: keeper.stop(turn, who))
    return answer(await engine.read(keeper.status))


@router.get("/retention/deletions", response_model=documents.Page[DeletionRecord])
async def list_deletions(
    engine: TheEngine, after: After = None, limit: Limit = DEFAULT_LIMIT
) -> Response:
    """One for each batch, or time between batches. The audit trail says who asked, and why."""
    found = await engine.read(lambda store: store.records(Deletion, after=after, limit=limit + 1))
    return page(found, limit, attrgetter("id"), keeper.deletion_json)

"""A batch's feeds and notes."""

from typing import Any

from fastapi import APIRouter, Response

from brothwatch.api import bodies, documents
from brothwatch.api.common import Number, TheEngine, Who, answer, micros
from brothwatch.engine import notes
from brothwatch.engine.batches import find_batch
from brothwatch.engine.clock import to_micros
from brothwatch.engine.engine import Engine
from brothwatch.engine.notes import note_json
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot

router = APIRouter(tags=["batches"])


@router.post(
    "/batches/{id}/notes",
    status_code=201,
    response_model=documents.Note,
    responses={200: {"description": "This note was already stored.", "model": documents.Note}},
)
async def add_note(id: str, body: bodies.NewNote, engine: TheEngine, who: Who) -> Response:
    """Note an inoculation, a feed, a temperature shift or free text, done or planned."""
    times = {"time": micros(body.time) or engine.clock(), "ended_at": micros(body.ended_at)}
    wished = body.model_dump() | times

    def add(turn: Turn) -> Response:
        note, is_new = notes.add_note(turn, who, id, wished)
        return answer(note_json(note, find_batch(turn.store, id)), 201 if is_new else 200)

    return await engine.writer.run(add)


@router.get("/batches/{id}/notes", response_model=documents.Page[documents.Note])
async def list_notes(id: str, engine: TheEngine) -> Response:
    """A batch's feeds and notes in time order, those from process tags too."""

    def read(store: Snapshot) -> list[dict[str, Any]]:
        batch = find_batch(store, id)
        return [note_json(note, batch) for note in notes.notes_of(store, batch)]

    return answer({"items": await engine.read(read), "next": None})


@router.patch("/notes/{id}", response_model=documents.Note)
async def amend_note(id: Number, body: bodies.NoteChanges, engine: TheEngine, who: Who) -> Response:
    """Change a note, as when a planned feed has been given. Keys left out stay."""
    changes = body.model_dump(exclude_unset=True)
    if body.time is not None:
        changes["time"] = to_micros(body.time)
    elif "time" in changes:
        changes["time"] = engine.clock()
    if "ended_at" in changes:
        changes["ended_at"] = micros(body.ended_at)
    return await _amend(engine, who, id, changes)


@router.delete("/notes/{id}", response_model=documents.Note)
async def remove_note(id: Number, engine: TheEngine, who: Who) -> Response:
    """Take a note off its batch. The audit trail keeps it."""
    return await _amend(engine, who, id, {"removed_at": engine.clock()})


async def _amend(engine: Engine, who: str, note_id: int, changes: dict[str, Any]) -> Response:
    def amend(turn: Turn) -> Response:
        note = notes.amend_note(turn, who, note_id, changes)
        return answer(note_json(note, notes.batch_of(turn, note)))

    return await engine.writer.run(amend)

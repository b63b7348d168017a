"""Feeds and notes on a batch, done or planned."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from brothwatch.engine import outdating
from brothwatch.engine.batches import find_batch, span_of
from brothwatch.engine.clock import refuse_future, to_text
from brothwatch.engine.errors import NotFoundError
from brothwatch.engine.state import Turn, batch_at
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Note
from brothwatch_models.errors import InputError

NEEDED = {"feed": "amount", "temperature_shift": "temperature", "text": "text"}


def note_json(note: Note, batch: Batch | None) -> dict[str, Any]:
    times = {key: to_text(getattr(note, key)) for key in ("time", "ended_at", "removed_at")}
    return asdict(note) | times | {"batch": batch.id if batch else None}


def notes_of(store: Snapshot, batch: Batch) -> list[Note]:
    """Those entered for the batch, and those that process tags gave within its time."""
    from_tags = [each for each in store.timed(Note, span_of(batch)) if each.batch is None]
    notes = [*store.records(Note, batch=batch.key), *from_tags]
    return sorted((n for n in notes if n.removed_at is None), key=lambda n: (n.time, n.id))


def add_note(turn: Turn, who: str, batch_id: str, wished: Mapping[str, Any]) -> tuple[Note, bool]:
    """Returns the note, and whether it is new: the same one again changes nothing."""
    batch = find_batch(turn.store, batch_id)
    note = Note(turn.store.last_id("notes") + 1, batch.reactor, batch.key, **wished)
    for known in notes_of(turn.store, batch):
        if replace(known, id=note.id, batch=batch.key, instrument=None) == note:
            return known, False
    return save_note(turn, who, note, "add"), True


def amend_note(turn: Turn, who: str, note_id: int, changes: Mapping[str, Any]) -> Note:
    note = turn.store.record(Note, id=note_id)
    if note is None or note.removed_at is not None:
        raise NotFoundError(f"there is no note {note_id}: use an id from a batch's notes")
    action = "remove" if "removed_at" in changes else "amend"
    return save_note(turn, who, replace(note, **changes), action)


def save_note(turn: Turn, who: str, note: Note, action: str) -> Note:
    if (needed := NEEDED.get(note.kind)) and getattr(note, needed) in (None, ""):
        raise InputError(f"a note of kind {note.kind} needs {needed}: add it")
    if note.ended_at is not None and note.ended_at < note.time:
        raise InputError(
            f"the note would end at {to_text(note.ended_at)}, before its time "
            f"{to_text(note.time)}: mend ended_at, or make it null"
        )
    if not note.planned:
        refuse_future("a note that is not planned: its time", note.time, turn.now)
    old = None if action == "add" else turn.store.record(Note, id=note.id)
    turn.store.change(note, action=action, who=who, at=turn.now)
    turn.emit("note", note.reactor, note_json(note, batch_of(turn, note)))
    outdating.on_record(turn, old, note)
    return note


def batch_of(turn: Turn, note: Note) -> Batch | None:
    if note.batch is None:
        return batch_at(turn.state.batches[note.reactor], note.time)
    return turn.store.record(Batch, key=note.batch)

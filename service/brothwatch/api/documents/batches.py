"""Batches with their notes."""

from datetime import datetime

from brothwatch.api.documents.base import Document, shown
from brothwatch.engine.names import Concentration
from brothwatch.store.records import Deletable, NoteKind


class Batch(Document):
    id: str = shown("B17")
    reactor: str = shown("R1")
    product: str | None = shown(None)
    started_at: datetime
    ended_at: datetime | None = shown(None)
    good: bool | None = shown(None)
    conditions: dict[str, float] = shown({"seed_density": 0.6})
    outcome: dict[str, float] = shown({})
    voided: bool = shown(False)


class BatchInDetail(Batch):
    instruments: list[str] = shown(["raman-1"])
    monitored: bool = shown(True, about="Whether a trajectory watches or watched it.")
    rebuilding: bool = shown(False, about="Whether a correction is still being worked in.")
    deleted: list[Deletable] = shown([], about="What retention has deleted of it.")


class Note(Document):
    id: int = shown(4)
    reactor: str = shown("R1")
    batch: str | None = shown("B17")
    time: datetime
    ended_at: datetime | None = shown(None, about="Of a feed that lasts a while.")
    kind: NoteKind
    planned: bool = shown(False)
    text: str | None = shown(None)
    amount: float | None = shown(120)
    unit: str | None = shown("mL")
    composition: dict[str, Concentration] = shown({"glucose": {"value": 400, "unit": "g/L"}})
    temperature: float | None = shown(None)
    instrument: str | None = shown(None, about="Whose process tag gave it.")
    removed_at: datetime | None = shown(None)


class Imported(Document):
    new: int = shown(60)
    already_stored: int = shown(0)

"""Alarms and their settings."""

from datetime import datetime

from pydantic import Field

from brothwatch.api.documents.base import Document, Page, shown
from brothwatch.api.documents.results import Contribution
from brothwatch.store.records import AlarmKind, AlarmState, Part, Priority


class AlarmSetting(Document):
    kind: AlarmKind
    product: str | None = shown("mAb-7")
    priority: Priority | None
    response: str | None = shown("Check the feed pump.")


class Alarm(Document):
    """One excursion."""

    id: int = shown(3)
    kind: AlarmKind
    state: AlarmState
    priority: Priority
    active: bool = shown(True, about="Whether the excursion lasts.")
    reactor: str = shown("R1")
    instrument: str | None = shown(None)
    batch: str | None = shown("B17")
    name: str | None = shown(None, about="The value whose limit was passed.")
    time: datetime = Field(description="Of the measurement that raised it, or the service's.")
    result: int | None = shown(412)
    message: str = shown("acetate is 5.2 SD above the average batch")
    value: float | None = shown(5.2)
    limit: float | None = shown(4.6)
    unit: str | None = shown(None)
    uncertain: bool = shown(False, about="Raised by uncertain input, and not confirmed since.")
    contributions: list[Contribution]
    response: str | None = shown("Check the feed pump.")
    returned_at: datetime | None = shown(None)
    acknowledged_at: datetime | None = shown(None)
    acknowledged_by: str | None = shown(None)
    shelved_until: datetime | None = shown(None)


class AlarmPage(Page[Alarm]):
    event_id: int = shown(1290, about="The last event that this answer reflects.")


class AlarmEntry(Document):
    at: datetime
    action: str = shown("acknowledged")
    state: AlarmState = Field(description="After the action.")
    who: str | None = shown("admin", about="Null where the service acted.")
    comment: str | None = shown("Feed pump restarted.")


class AlarmWithHistory(Alarm):
    history: list[AlarmEntry]
    event_id: int = shown(1290)


class Limit(Document):
    id: int = shown(1)
    reactor: str = shown("R1")
    part: Part
    name: str = shown("glucose")
    instrument: str | None = shown(None)
    unit: str | None = shown("g/L")
    high: float | None = shown(None)
    low: float | None = shown(1.0)
    deadband: float = shown(0.2)
    on_delay_s: float = shown(900)
    off_delay_s: float = shown(0)
    priority: Priority
    response: str | None = shown("Give the reserve feed.")
    product: str | None = shown(None)
    between_batches: bool = shown(False)
    removed_at: datetime | None = shown(None)

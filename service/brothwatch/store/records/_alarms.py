"""Alarms, their settings and their history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Part = Literal["predictions", "variables", "trajectory", "outcome", "scores", "forecasts", "advice"]
Priority = Literal["low", "medium", "high"]

AlarmKind = Literal[
    "tunnel",
    "deviation",
    "high",
    "low",
    "model_out_of_range",
    "model_drift",
    "instrument_fault",
    "silence",
    "clock",
    "instrument_health",
    "unreadable",
    "unwatched",
    "write_back",
    "depletion",
    "advice_withheld",
]

AlarmState = Literal[
    "unacknowledged",
    "acknowledged",
    "returned",
    "normal",
    "shelved",
    "suppressed",
    "out_of_service",
]


@dataclass(frozen=True)
class AlarmSetting:
    id: int
    kind: AlarmKind
    product: str | None
    priority: Priority | None
    response: str | None


@dataclass(frozen=True)
class Limit:
    """High and low bounds on the value under `name` in one `part` of a reactor's results."""

    id: int
    reactor: str
    part: Part
    name: str
    instrument: str | None
    unit: str | None
    high: float | None
    low: float | None
    deadband: float
    on_delay_s: float
    off_delay_s: float
    priority: Priority
    response: str | None
    product: str | None
    between_batches: bool
    removed_at: int | None = None


@dataclass(frozen=True)
class Alarm:
    """One excursion of a source, as it was found at `time`, and what has been done about it."""

    id: int
    scope: str
    source: str
    kind: AlarmKind
    priority: Priority
    reactor: str
    instrument: str | None
    batch: str | None
    name: str | None
    time: int
    result: int | None
    message: str
    value: float | None
    limit: float | None
    unit: str | None
    uncertain: bool
    contributions: Sequence[Mapping[str, Any]]
    response: str | None
    state: AlarmState = "unacknowledged"
    active: bool = True
    returned_at: int | None = None
    acknowledged_at: int | None = None
    acknowledged_by: str | None = None
    shelved_until: int | None = None


@dataclass(frozen=True)
class AlarmEntry:
    """One step in an alarm's history. `who` is None where the service took it."""

    id: int
    alarm: int
    at: int
    action: str
    state: AlarmState
    who: str | None
    comment: str | None

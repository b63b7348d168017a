"""Rows as the rest of the service sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brothwatch_models.quality import Quality

Role = Literal["viewer", "operator", "scientist", "administrator"]
TokenKind = Literal["set_up", "token", "session"]
Mode = Literal["live", "shadow"]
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
TagKind = Literal["number", "integer", "boolean", "text"]
Deletable = Literal["spectra", "results", "events"]
NoteKind = Literal["inoculation", "feed", "temperature_shift", "text"]


@dataclass(frozen=True)
class Principal:
    """A person or a program. `secret_hash` is of its password, and empty if it has none."""

    name: str
    role: Role
    secret_hash: str = ""
    disabled: bool = False


@dataclass(frozen=True)
class Token:
    """A secret that acts as a principal. A session's `parent` is the token that opened it."""

    id: int
    principal: str
    kind: TokenKind
    secret_hash: str
    created_at: int
    expires_at: int | None = None
    label: str | None = None
    instrument: str | None = None
    parent: int | None = None
    revoked: bool = False


@dataclass(frozen=True)
class StoredModel:
    id: str
    kind: str
    uploaded_at: int
    summary: Mapping[str, Any]
    approved_by: str | None = None


@dataclass(frozen=True)
class Deployment:
    """A model at work.

    `names` maps each target to the name it is served under. The two measurement ids bound the
    deployment in commit order, which no clock can disturb.
    """

    id: int
    model: str
    kind: str
    reactor: str
    instrument: str | None
    mode: Mode
    product: str | None
    names: Mapping[str, str]
    settings: Mapping[str, Any]
    replaces: int | None
    started_at: int
    after_measurement: int
    ended_at: int | None = None
    last_measurement: int | None = None

    @property
    def is_slow(self) -> bool:
        return self.settings.get("lane") == "slow"

    def was_in_force_for(self, measurement: int) -> bool:
        return self.after_measurement < measurement and (
            self.last_measurement is None or measurement <= self.last_measurement
        )


@dataclass(frozen=True)
class Batch:
    """One run of a reactor. `key` stays when `id` is corrected.

    Its measurements up to the id `scored_as_of` are scored as if they had arrived with that id.
    """

    key: int
    id: str
    reactor: str
    started_at: int
    ended_at: int | None = None
    product: str | None = None
    good: bool | None = None
    conditions: Mapping[str, float] = field(default_factory=dict)
    outcome: Mapping[str, float] = field(default_factory=dict)
    voided: bool = False
    scored_as_of: int = 0

    @property
    def is_running(self) -> bool:
        return self.ended_at is None and not self.voided

    def holds(self, time: int) -> bool:
        return self.started_at <= time and (self.ended_at is None or time < self.ended_at)


@dataclass(frozen=True)
class Note:
    """A feed or another event. One from a process tag has no `batch` key, and is found by time."""

    id: int
    reactor: str
    batch: int | None
    time: int
    kind: NoteKind
    planned: bool = False
    text: str | None = None
    amount: float | None = None
    unit: str | None = None
    composition: Mapping[str, Any] = field(default_factory=dict)
    temperature: float | None = None
    instrument: str | None = None
    removed_at: int | None = None
    ended_at: int | None = None


@dataclass(frozen=True)
class Sample:
    """An analyte is in `values`, or as its `side` and `limit` in `bounds`, never in both."""

    id: int
    reactor: str
    time: int
    values: Mapping[str, float]
    units: Mapping[str, str]
    bounds: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    withdrawn: bool = False


@dataclass(frozen=True)
class StoredInstrument:
    """An instrument's entry in the plant file, None once it has left, and why it is not in use."""

    id: str
    reactor: str | None
    definition: Mapping[str, Any] | None
    out_of_service: str | None = None


@dataclass(frozen=True)
class AlarmSetting:
    id: int
    kind: AlarmKind
    product: str | None
    priority: Priority | None
    response: str | None


@dataclass(frozen=True)
class Gap:
    id: int
    instrument: str
    started_at: int | None
    ended_at: int
    missed: int | None
    reason: str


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


@dataclass(frozen=True)
class StoredTag:
    """A value as a control system knows it. It is written once.

    `path` is its name in parts, the first being the reactor. `recorded` says that stored results
    hold its history. `address` is its first Modbus register.
    """

    name: str
    path: Sequence[str]
    kind: TagKind
    unit: str | None
    description: str
    recorded: bool
    address: int | None = None


@dataclass(frozen=True)
class LoopTest:
    """A tag forced to a value. It acts until it is ended, and never after `expires_at`."""

    id: int
    tag: str
    reactor: str
    value: Any
    quality: Quality
    who: str
    reason: str
    started_at: int
    expires_at: int
    ended_at: int | None = None
    open: bool = True

    def acts_at(self, time: int) -> bool:
        return self.open and time < self.expires_at


@dataclass(frozen=True)
class Change:
    """One entry of the audit trail."""

    id: int
    at: int
    who: str
    action: str
    subject: str
    old: Mapping[str, Any] | None
    new: Mapping[str, Any]
    reason: str | None
    seal: str = ""


class Header(NamedTuple):
    """A stored measurement without its values.

    `instrument_time` is the instrument's own stamp where that could not be used as `time`.
    `details` holds those of `reasons`, `settings`, `variable_quality` and `out_of_service` that
    are not empty, and what is `deleted`. `revision` is the one that reads give, and 0 if it has
    never been scored.
    """

    id: int
    instrument: str
    reactor: str
    time: int
    received_at: int
    instrument_time: int | None
    axis: str
    counter: int | None
    late: bool
    imported: bool
    quality: Quality
    details: Mapping[str, Any] | None
    revision: int

    def detail(self, name: str, default: Any) -> Any:
        return self.details.get(name, default) if self.details else default

    @property
    def out_of_service(self) -> bool:
        return self.details is not None and "out_of_service" in self.details

    @property
    def deleted(self) -> Mapping[Deletable, Any]:
        """What retention has taken. With `spectra` stands a digest of the values."""
        return self.details.get("deleted", {}) if self.details else {}


class Values(NamedTuple):
    values: NDArray[np.floating[Any]]
    dark: NDArray[np.floating[Any]] | None


class Revision(NamedTuple):
    """One scoring of a measurement, with the batch that it was then taken to be in."""

    measurement: int
    revision: int
    batch: str | None
    scored_at: int
    software: str


class Output(NamedTuple):
    """What one deployment made of one measurement. A shadow's is not `served`."""

    measurement: int
    revision: int
    deployment: int
    served: bool
    body: Mapping[str, Any]


class Event(NamedTuple):
    """`message` is the JSON text that subscribers get."""

    id: int
    reactor: str | None
    message: str

    @property
    def type(self) -> str:
        """Read without parsing: a message begins `{"id":1,"type":"result",`."""
        return self.message[:80].split('"', 6)[5]


@dataclass(frozen=True)
class Span:
    """The measurements of a reactor or an instrument with `start <= time < end`."""

    reactor: str | None = None
    instrument: str | None = None
    start: int | None = None
    end: int | None = None

    def holds(self, time: int) -> bool:
        return self.overlaps(Span(self.reactor, None, time, time + 1))

    def overlaps(self, other: "Span") -> bool:
        """Whether they have a time in common, and are not of two reactors."""
        starts = [each.start for each in (self, other) if each.start is not None]
        ends = [each.end for each in (self, other) if each.end is not None]
        alike = None in (self.reactor, other.reactor) or self.reactor == other.reactor
        return alike and (not starts or not ends or max(starts) < min(ends))

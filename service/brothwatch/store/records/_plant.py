"""Instruments and batches, and the models that are put to work on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Mode = Literal["live", "shadow"]
NoteKind = Literal["inoculation", "feed", "temperature_shift", "text"]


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

"""Reactors, instruments and their live values."""

from datetime import datetime

from pydantic import Field

from brothwatch.api.documents.base import Axis, Document, shown
from brothwatch.api.documents.results import (
    Forecast,
    FurtherParts,
    Prediction,
    Series,
    Trajectory,
    Variable,
)
from brothwatch_drivers.driver import Health
from brothwatch_models.quality import Quality


class Aged(Document):
    measured_at: datetime | None = Field(description="Of the newest measurement.")
    age_s: float | None = shown(41.5)


class LiveVariable(Variable, Aged):
    instrument: str = shown("analyser-1")


class LivePrediction(Prediction, Aged):
    instrument: str | None = shown("raman-1")


class LiveTrajectory(Trajectory, Aged):
    instrument: str | None = shown("raman-1")


class LiveForecast(Forecast, Aged):
    instrument: str | None = shown("raman-1")


class Spool(Document):
    waiting: int = shown(0, about="Measurements of a backlog that have yet to be stored.")
    refused: int = shown(0, about="Items that could not be stored, and are set aside.")
    trouble: str | None = shown(None, about="Why the spool takes nothing more.")
    clock_error_s: int = shown(0, about="A collector's clock less the service's, if over a minute.")


class Instrument(Aged):
    id: str = shown("raman-1")
    reactor: str = shown("R1")
    driver: str = shown("opcua")
    collector: str | None = shown(None, about="The one that runs its driver, if any.")
    spool: Spool | None = Field(description="As last heard. Null for an instrument that pushes.")
    health: Health | None = Field(description="NAMUR NE 107; null where nothing is known.")
    out_of_service: str | None = shown(None, about="The reason, while it is.")
    errors: dict[str, int] = shown(
        {"failures": 2, "bad_measurements": 0, "gaps": 1, "unreadable": 0}
    )
    last_error: dict[str, str] | None = shown(
        {"at": "2026-03-02T04:00:10Z", "message": "no answer"}
    )
    message: str = shown("")
    max_age_s: float = shown(1800)
    quality: Quality
    reasons: list[str] = shown([])
    result: int | None = shown(412, about="The newest.")
    variables: dict[str, LiveVariable] = shown({})


class InstrumentWithAxis(Instrument):
    axis: Axis | None


class Reactor(Document):
    id: str = shown("R1")
    instruments: list[str] = shown(["raman-1"])
    batch: str | None = shown("B17", about="The running batch.")


class Latest(FurtherParts):
    reactor: str = shown("R1")
    event_id: int = shown(1290, about="The last event that this answer reflects.")
    time: datetime = Field(description="The service's clock.")
    batch: str | None = shown("B17")
    product: str | None = shown(None)
    monitored: bool = shown(True, about="Whether a batch runs, and has a trajectory.")
    predictions: dict[str, LivePrediction]
    trajectory: LiveTrajectory | None = Field(description="Null when the batch is not monitored.")
    outcome: dict[str, LiveForecast]
    instruments: list[Instrument]
    simulated: list[str] = shown([], about="Tags that a loop test forces for control systems.")


class Recently(Latest):
    batch_started_at: datetime | None
    series: list[Series]


class Overview(Document):
    event_id: int = shown(1290, about="The last event that this answer reflects.")
    time: datetime = Field(description="The service's clock.")
    reactors: list[Recently]


class Gap(Document):
    id: int = shown(1)
    instrument: str = shown("raman-1")
    started_at: datetime | None = Field(description="The last measurement before it.")
    ended_at: datetime
    missed: int | None = shown(2, about="Null where the count is unknown.")
    reason: str = shown("the counter went from 409 to 412")


class Reloaded(Document):
    added: list[str] = shown(["raman-2"])
    changed: list[str] = shown([])
    removed: list[str] = shown([])
    stranded_deployments: list[int] = shown([], about="Their instrument has left their reactor.")

"""What answers look like, for the OpenAPI description."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from brothwatch.api.bodies import example
from brothwatch.engine.jobs import JobState
from brothwatch.engine.names import Concentration
from brothwatch.store.records import AlarmKind, AlarmState, Mode, NoteKind, Part, Priority
from brothwatch_drivers.driver import Health
from brothwatch_models.quality import Quality

T = TypeVar("T")

CSV_EXAMPLE = (
    "id,time,reactor,instrument,batch,glucose,glucose_low,glucose_high,glucose_quality,...\n"
    "412,2026-03-02T09:15:00Z,R1,raman-1,B17,2.41,2.12,2.7,good,...\n"
)


def shown(*examples: Any, about: str | None = None) -> Any:
    """A required field with an example."""
    return Field(examples=list(examples), description=about)


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Page(Document, Generic[T]):
    items: list[T]
    next: str | None = shown(None, about="Pass as `after` for the next page; null on the last.")


class Problem(Document):
    """An RFC 9457 problem document."""

    type: str = shown("about:blank")
    title: str = shown("Unprocessable Entity")
    status: int = shown(422)
    detail: str = shown("the time '2026-03-02T09:15:00' has no time zone: end it with Z for UTC")


class Axis(Document):
    model_config = example(kind="line", points=[600.0, 601.0, 602.0], unit="cm-1")

    kind: Literal["line", "pairs", "variables"]
    points: list[float] | None = None
    pairs: list[tuple[float, float]] | None = Field(None, description="Excitation and emission.")
    unit: str | None = None
    variables: list[str] | None = None
    units: dict[str, str] | None = None


class Variable(Document):
    value: float | None = shown(2.41, about="Null when the quality is `bad`.")
    unit: str | None = shown("g/L")
    quality: Quality
    reasons: list[str] = shown([], about="Why the quality is not `good`.")


class Prediction(Variable):
    low: float | None = shown(2.12, about="The lower end of the 95 % interval.")
    high: float | None = shown(2.7)
    t2: float | None = shown(3.1, about="Hotelling's T²: the distance within the model.")
    t2_limit: float | None = shown(21.7)
    q: float | None = shown(0.8, about="The squared residual: the distance from the model.")
    q_limit: float | None = shown(2.3)
    model: str = shown("9f2c41d07a6b")


class Predictions(Document):
    predictions: dict[str, Prediction]


class Band(Document):
    value: float | None = shown(1.9)
    mean: float | None = shown(1.2, about="Of the good batches at this time.")
    low: float | None = shown(0.3)
    high: float | None = shown(2.1)


class Trajectory(BaseModel):
    """How a result compares with the good batches. Values are null where it cannot be judged."""

    quality: Quality
    reasons: list[str] = shown([])
    time: float | None = shown(96.5, about="Batch time.")
    time_unit: str = shown("h")
    scores: list[Band]
    maturity: float | None = shown(94.1, about="The batch time that the inputs look like.")
    ahead: float | None = shown(-2.0, about="Against the average batch; negative is behind.")
    t2: float | None = shown(1.4)
    t2_limit: float = shown(9.4)
    dmodx: float | None = shown(0.9)
    dmodx_limit: float | None = shown(2.2)
    deviation: float | None = shown(1.7, about="The calibrated monitor.")
    deviation_limit: float = shown(4.6)
    inputs: dict[str, list[Any]] = shown(
        {"names": ["glucose"], "value": [2.4], "mean": [2.6], "low": [1.9], "high": [3.3]}
    )
    model: str = shown("5d1c09be44a7")


class Forecast(BaseModel):
    value: float | None = shown(3.9)
    low: float | None = shown(3.4)
    high: float | None = shown(4.4)
    unit: str | None = shown("g/L")
    quality: Quality
    reasons: list[str] = shown([])
    model: str = shown("c07e52a1d9f3")


class Contribution(Document):
    variable: str = shown("acetate")
    value: float = shown(5.2, about="Its signed size.")
    observed: float = shown(81.0)
    expected: float = shown(62.5)
    unit: str | None = shown("mmol/L")


class Contributions(Document):
    result: int = shown(412)
    model: str = shown("5d1c09be44a7")
    score: int | None = shown(None)
    contributions: list[Contribution]


class Tunnels(BaseModel):
    align: Literal["time", "maturity"]
    time_unit: str = shown("h")
    k: float = shown(3)
    grid: list[float] = shown([0, 1])
    scores: list[dict[str, list[float | None]]] = shown(
        [{"mean": [-2, -1], "low": [-3, -2], "high": [-1, 0]}]
    )
    inputs: dict[str, dict[str, Any]] = shown(
        {"pH": {"unit": None, "mean": [7.1, 7], "low": [7, 6.9], "high": [7.2, 7.1]}}
    )
    deviation_limit: float = shown(4.6)


class Receipt(Document):
    received_at: datetime
    imported: bool = shown(False)
    counter: int | None = shown(412)
    quality: Quality = Field(description="As the instrument gave it; not a model's verdict.")
    reasons: list[str] = shown([])


class Result(Predictions):
    """What the live models made of one measurement."""

    id: int = shown(412, about="Also the id of the measurement.")
    instrument: str = shown("raman-1")
    reactor: str = shown("R1")
    batch: str | None = shown("B17")
    time: datetime
    trajectory: Trajectory | None
    outcome: dict[str, Forecast] = shown({}, about="Forecasts of how the batch will end.")
    variables: dict[str, Variable] = shown({}, about="Of an instrument with named variables.")
    late: bool = shown(False, about="Older than the instrument's newest when it arrived.")
    revision: int = shown(1)
    measurement: Receipt


class NewMeasurement(Document):
    model_config = example(time="2026-03-02T09:15:00Z", values=[1520.5, 1498.0, None])

    time: datetime
    values: list[float | None] | dict[str, float | None] = Field(
        description="In the axis's order, or by name for named variables. Null is missing."
    )
    counter: int | None = Field(None, description="A skip is recorded as a gap.")
    dark: list[float | None] | None = Field(None, description="A dark reading, not yet subtracted.")
    settings: dict[str, str | float | bool | None] | None = None
    quality: Quality | dict[str, Quality] | None = Field(None, description="Whole or per variable.")
    reasons: list[str] | None = None


class Measurement(Receipt):
    id: int = shown(412)
    instrument: str = shown("raman-1")
    reactor: str = shown("R1")
    time: datetime
    instrument_time: datetime | None = shown(None, about="Its own stamp, where that is not `time`.")
    late: bool = shown(False)
    variable_quality: dict[str, Quality] = shown({})
    settings: dict[str, Any] = shown({"exposure_s": 25})
    axis: Axis
    values: list[float | None] = shown([1520.5, 1498.0, 1503.2])
    dark: list[float | None] | None = shown(None)


class Output(Document):
    revision: int = shown(1)
    batch: str | None = shown("B17")
    scored_at: datetime
    software: str = shown("0.1.0")
    deployment: int = shown(1)
    mode: Mode
    predictions: dict[str, Prediction] = {}
    trajectory: Trajectory | None = None
    outcome: dict[str, Forecast] = {}


class _AlongAxis(Document):
    result: int = shown(412)
    target: str = shown("glucose")
    model: str = shown("9f2c41d07a6b")
    axis: Axis


class Preprocessed(_AlongAxis):
    values: list[float] = shown([0.12, -0.31, 0.19])


class AxisContributions(_AlongAxis):
    q: list[float] = shown([0.1, 0.6, 0.1], about="Sums to Q.")
    t2: list[float] = shown([2.0, -0.2, 1.3], about="Sums to T².")


class Series(Document):
    name: str = shown("glucose")
    kind: Literal["prediction", "variable"]
    instrument: str = shown("raman-1")
    unit: str | None = shown("g/L")
    count: int = shown(17280, about="Results before thinning.")
    time: list[datetime]
    result: list[int] = shown([412])
    value: list[float | None] = shown([2.41])
    low: list[float | None] = shown([2.12])
    high: list[float | None] = shown([2.7])
    quality: list[Quality]


class Trends(Document):
    series: list[Series]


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


class Instrument(Aged):
    id: str = shown("raman-1")
    reactor: str = shown("R1")
    driver: str = shown("opcua")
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


class Latest(Document):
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


class Gap(Document):
    id: int = shown(1)
    instrument: str = shown("raman-1")
    started_at: datetime | None = Field(description="The last measurement before it.")
    ended_at: datetime
    missed: int | None = shown(2, about="Null where the count is unknown.")
    reason: str = shown("the counter went from 409 to 412")


class Model(BaseModel):
    """With the settings and validation figures of its kind."""

    model_config = ConfigDict(extra="allow")

    id: str = shown("9f2c41d07a6b")
    kind: str = shown("calibration")
    uploaded_at: datetime


class Deployment(Document):
    id: int = shown(1)
    model: str = shown("9f2c41d07a6b")
    kind: str = shown("calibration")
    reactor: str = shown("R1")
    instrument: str | None = shown("raman-1")
    mode: Mode
    product: str | None = shown(None)
    names: dict[str, str] = shown({"glucose": "glucose"}, about="Each target's served name.")
    replaces: int | None = shown(None)
    settings: dict[str, Any] = shown({"instruments": ["raman-1"], "units": {"glucose": "g/L"}})
    started_at: datetime
    ended_at: datetime | None = shown(None)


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


class Note(Document):
    id: int = shown(4)
    reactor: str = shown("R1")
    batch: str | None = shown("B17")
    time: datetime
    kind: NoteKind
    planned: bool = shown(False)
    text: str | None = shown(None)
    amount: float | None = shown(120)
    unit: str | None = shown("mL")
    composition: dict[str, Concentration] = shown({"glucose": {"value": 400, "unit": "g/L"}})
    temperature: float | None = shown(None)
    instrument: str | None = shown(None, about="Whose process tag gave it.")
    removed_at: datetime | None = shown(None)


class Sample(Document):
    id: int = shown(9)
    reactor: str = shown("R1")
    batch: str = shown("B17")
    time: datetime
    values: dict[str, float] = shown({"glucose": 2.3})
    units: dict[str, str] = shown({"glucose": "g/L"})


class Imported(Document):
    new: int = shown(60)
    already_stored: int = shown(0)


class Reloaded(Document):
    added: list[str] = shown(["raman-2"])
    changed: list[str] = shown([])
    removed: list[str] = shown([])
    stranded_deployments: list[int] = shown([], about="Their instrument has left their reactor.")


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


class Job(Document):
    id: str = shown("4be1f0c27d93")
    kind: Literal["trajectory", "outcome"]
    who: str = shown("admin")
    created_at: datetime
    state: JobState
    progress: float = shown(0.4, about="From 0 to 1.")
    model: str | None = shown(None, about="Once it is done.")
    error: str | None = shown(None, about="Why it failed.")


class Event(Document):
    id: int = shown(1290)
    type: Literal[
        "result",
        "revision",
        "restart",
        "alarm",
        "limit",
        "note",
        "sample",
        "batch",
        "deployment",
        "drift",
        "gap",
        "staleness",
        "health",
    ]
    data: dict[str, Any] = shown({"id": "B17", "reactor": "R1"}, about="As its own call gives it.")


class Change(Document):
    id: int = shown(7)
    at: datetime
    who: str = shown("admin")
    action: str = shown("end")
    subject: str = shown("batches/17", about="A table and a key.")
    reason: str | None = shown(None)
    old: dict[str, Any] | None = shown({"ended_at": None})
    new: dict[str, Any] = shown({"ended_at": 1773468000000000})


class Readiness(Document):
    status: Literal["ready"]


class About(Document):
    version: str = shown("0.1.0")
    time: datetime = Field(description="The service's clock.")
    event_id: int = shown(1290)
    durability: str = shown("journal_mode=wal, synchronous=FULL", about="Read from the database.")

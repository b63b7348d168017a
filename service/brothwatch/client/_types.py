"""The answers' keys, for type checkers. Times are ISO 8601 text, and a service may add keys."""

from typing import Any, Literal, NotRequired, TypedDict

Quality = Literal["good", "uncertain", "bad"]


class _Judged(TypedDict):
    """Only a live value has an age."""

    quality: Quality
    reasons: list[str]
    measured_at: NotRequired[str | None]
    age_s: NotRequired[float | None]


class Value(_Judged):
    value: float | None
    unit: str | None


class Forecast(Value):
    low: float | None
    high: float | None
    model: str


class Prediction(Forecast):
    t2: float | None
    t2_limit: float | None
    q: float | None
    q_limit: float | None


class Band(TypedDict):
    value: float | None
    mean: float | None
    low: float | None
    high: float | None


class Trajectory(_Judged):
    time: float | None
    time_unit: str
    scores: list[Band]
    maturity: float | None
    ahead: float | None
    t2: float | None
    t2_limit: float
    dmodx: float | None
    dmodx_limit: float | None
    deviation: float | None
    deviation_limit: float
    model: str


class _Outputs(TypedDict):
    reactor: str
    batch: str | None
    time: str
    predictions: dict[str, Prediction]
    trajectory: Trajectory | None
    outcome: dict[str, Forecast]
    scores: NotRequired[dict[str, Forecast]]
    forecasts: NotRequired[dict[str, Forecast]]
    advice: NotRequired[dict[str, Forecast]]


class Result(_Outputs):
    id: int
    instrument: str
    variables: dict[str, Value]
    late: bool
    revision: int


class Instrument(_Judged):
    id: str
    reactor: str
    collector: str | None
    spool: dict[str, Any] | None
    health: str | None
    out_of_service: str | None
    message: str
    errors: dict[str, int]
    last_error: dict[str, str] | None
    variables: dict[str, Value]


class Latest(_Outputs):
    event_id: int
    product: str | None
    monitored: bool
    instruments: list[Instrument]


class Reactor(TypedDict):
    id: str
    instruments: list[str]
    batch: str | None


class Batch(TypedDict):
    id: str
    reactor: str
    product: str | None
    started_at: str
    ended_at: str | None
    good: bool | None
    conditions: dict[str, float]
    outcome: dict[str, float]
    voided: bool


class Deployment(TypedDict):
    id: int
    model: str
    kind: str
    reactor: str
    instrument: str | None
    mode: Literal["live", "shadow"]
    product: str | None
    names: dict[str, str]
    started_at: str
    ended_at: str | None


class Contribution(TypedDict):
    variable: str
    value: float
    observed: float
    expected: float
    unit: str | None


class Alarm(TypedDict):
    id: int
    kind: str
    state: str
    priority: Literal["low", "medium", "high"]
    active: bool
    reactor: str
    instrument: str | None
    batch: str | None
    name: str | None
    time: str
    result: int | None
    message: str
    value: float | None
    limit: float | None
    unit: str | None
    uncertain: bool
    contributions: list[Contribution]
    response: str | None
    returned_at: str | None
    acknowledged_at: str | None
    acknowledged_by: str | None
    shelved_until: str | None


class Event(TypedDict):
    id: int
    type: str
    data: dict[str, Any]

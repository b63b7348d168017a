"""Measurements and results."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from brothwatch.api.bodies import example
from brothwatch.api.documents.base import Axis, Document, shown
from brothwatch.store.records import Deletable, Mode, Part
from brothwatch_models.quality import Quality

CSV_EXAMPLE = (
    "id,time,reactor,instrument,batch,glucose,glucose_low,glucose_high,glucose_quality,...\n"
    "412,2026-03-02T09:15:00Z,R1,raman-1,B17,2.41,2.12,2.7,good,...\n"
)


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


class _Estimate(BaseModel):
    value: float | None = shown(3.9)
    low: float | None = shown(3.4)
    high: float | None = shown(4.4)
    unit: str | None = shown("g/L")
    quality: Quality
    reasons: list[str] = shown([])
    model: str = shown("c07e52a1d9f3")


class Forecast(_Estimate):
    as_of: float | None = shown(96.0, about="The batch time that it rests on, in the model's unit.")


class Served(_Estimate):
    """A value of a decomposition, a forecast or an advice, with the further fields of its kind."""

    model_config = ConfigDict(extra="allow")


class FurtherParts(Document):
    """Each is there only where a model of its kind serves."""

    scores: dict[str, Served] = Field({}, description="Of decompositions, with the process phase.")
    forecasts: dict[str, Served] = Field({}, description="Of nutrients, within the batch.")
    advice: dict[str, Served] = Field({}, description="Feed rates. Null unless `good`.")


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


class Receipt(Document):
    received_at: datetime
    imported: bool = shown(False)
    counter: int | None = shown(412)
    quality: Quality = Field(description="As the instrument gave it; not a model's verdict.")
    reasons: list[str] = shown([])
    deleted: list[Deletable] = Field([], description="What retention has taken; else left out.")


class Result(Predictions, FurtherParts):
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


class Output(FurtherParts):
    revision: int = shown(1)
    batch: str | None = shown("B17")
    scored_at: datetime
    software: str = shown("0.1.0")
    deployment: int = shown(1)
    mode: Mode
    predictions: dict[str, Prediction] = Field({})
    trajectory: Trajectory | None = None
    outcome: dict[str, Forecast] = Field({})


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
    part: Part
    instrument: str | None = shown("raman-1")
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


class InputInBand(Document):
    variable: str = shown("glucose")
    unit: str | None = shown("g/L")
    batch: str = shown("B17")
    k: float = shown(3, about="`low` and `high` are the good batches' mean ± so many SD.")
    time: list[datetime]
    result: list[int] = shown([412])
    value: list[float | None] = shown([2.41])
    mean: list[float | None] = shown([2.6])
    low: list[float | None] = shown([1.9])
    high: list[float | None] = shown([3.3])
    quality: list[Quality]


class Fluorophore(Document):
    name: str = shown("tryptophan")
    excitation: float = shown(285, about="Of the peak, in nm.")
    emission: float = shown(350)

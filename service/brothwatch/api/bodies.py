"""What requests carry."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, StrictBool, model_validator

from brothwatch.api.common import MAX_NUMBER, Time
from brothwatch.engine.names import Concentration, Id, Name
from brothwatch.store.records import AlarmKind, Mode, NoteKind, Part, Priority

Figure = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Figures = Annotated[dict[Name, Figure], Field(max_length=500)]
Seconds = Annotated[Figure, Field(ge=0, le=1e8)]
Text = Annotated[str, Field(max_length=2000)]
# With a limit, pydantic also refuses half of a surrogate pair, which cannot be encoded.
FileText = Annotated[str, Field(max_length=2**20)]
Words = Annotated[Text, Field(pattern=r"\S")]
Names = Annotated[list[Name], Field(min_length=1, max_length=5000)]
Values = SkipValidation[list[float | None] | dict[str, float | None]]


def example(**document: Any) -> ConfigDict:
    return ConfigDict(extra="forbid", json_schema_extra={"examples": [document]})


class NewDeployment(BaseModel):
    model_config = example(model="9f2c41d07a6b", instrument="raman-1")

    model: Name
    instrument: Name | None = None
    reactor: Name | None = Field(None, description="For a model with inputs from several.")
    mode: Mode = Field("live", description="A shadow is scored and stored, but not served.")
    product: Name | None = Field(None, description="Left out: every product, and between batches.")
    replaces: int | None = Field(None, ge=1, le=MAX_NUMBER, description="A deployment to end.")
    names: dict[Name, Name] = Field({}, description="Other names to serve targets under.")
    sources: dict[Name, Name] = Field({}, description="An input's instrument, where two have it.")
    interval_s: Seconds | None = Field(None, gt=0, description="For a model that counts samples.")
    k: Figure | None = Field(None, gt=0, le=100, description="The tunnel's width in SD; 3.")
    tunnel_delay_s: Seconds | None = Field(None, description="The tunnel alarm's on-delay; 0.")
    lane: Literal["fast", "slow"] | None = Field(None, description="Left out: by the model's cost.")
    time_limit_s: Figure | None = Field(None, ge=0.1, le=3600, description="In the slow lane; 60.")


class _BatchFigures(BaseModel):
    good: StrictBool | None = None
    conditions: Figures = Field({}, description="Initial conditions.")
    outcome: Figures = {}


class NewBatch(_BatchFigures):
    model_config = example(id="B17", reactor="R1", started_at="2026-03-02T06:00:00Z")

    id: Id
    reactor: Name
    started_at: Time | None = Field(None, description="Left out: now.")
    ended_at: Time | None = Field(None, description="For a batch that has already finished.")
    product: Name | None = None


class BatchChanges(_BatchFigures):
    model_config = example(started_at="2026-03-02T02:00:00Z", reason="Started four hours late.")

    # The defaults are never used: keys that are left out are not changed.
    id: Id = Field(default_factory=str)
    started_at: Time = Field(default_factory=lambda: datetime.now(UTC))
    voided: StrictBool = False
    ended_at: Time | None = None
    product: Name | None = None
    reason: Words | None = None


class Reason(BaseModel):
    model_config = example(reason="Entered on the wrong reactor.")

    reason: Words


class Rescoring(BaseModel):
    model_config = example(models="current")

    models: Literal["original", "current"] | None = Field(
        None,
        description="The deployments that met each measurement, or those in force now. Left out: "
        "as last time.",
    )


class NoteChanges(BaseModel):
    model_config = example(planned=False, time="2026-03-04T08:10:00Z", amount=118)

    time: Time | None = Field(None, description="Null, or left out of a new note: now.")
    ended_at: Time | None = Field(None, description="Of a feed that lasts a while.")
    planned: StrictBool = False
    text: Text | None = None
    amount: Figure | None = Field(None, ge=0, description="Of a feed.")
    unit: Name | None = Field(None, description="Of `amount` or `temperature`.")
    composition: dict[Name, Concentration] = Field({}, max_length=500)
    temperature: Figure | None = Field(None, description="The new set point of a shift.")


class NewNote(NoteChanges):
    model_config = example(
        kind="feed", amount=120, unit="mL", composition={"glucose": {"value": 400, "unit": "g/L"}}
    )

    kind: NoteKind


class BatchEnd(BaseModel):
    model_config = example(ended_at="2026-03-14T06:00:00Z")

    ended_at: Time | None = Field(None, description="Left out: now.")


class PredictRequest(BaseModel):
    """A spectrum to score. A list of these gets a list."""

    model_config = example(values=[1520.5, 1498.0, 1503.2])

    values: Values
    dark: SkipValidation[list[float | None] | None] = None
    points: list[float] | None = Field(None, description="The axis, if it is not the model's.")
    unit: Text | None = Field(None, description="The unit of `points`.")


class Remark(BaseModel):
    model_config = example(comment="Feed pump restarted.")

    comment: Text | None = None


class Comment(BaseModel):
    model_config = example(comment="Sample sent to the laboratory.")

    comment: Words


class Shelf(Remark):
    model_config = example(duration_s=7200, comment="Probe is being cleaned.")

    duration_s: Seconds | None = None
    until: Time | None = None

    @model_validator(mode="after")
    def _has_one_expiry(self) -> Self:
        if (self.duration_s is None) == (self.until is None):
            raise ValueError("a shelf needs an expiry: give one of duration_s and until")
        return self


class Bounds(BaseModel):
    model_config = example(low=1.0, deadband=0.2)

    high: Figure | None = None
    low: Figure | None = None
    deadband: Figure = Field(0, ge=0, description="How far back inside a value must be to return.")
    on_delay_s: Seconds = Field(0, description="How long it must be outside, by measurement time.")
    off_delay_s: Seconds = Field(0, description="How long it must be back inside.")
    priority: Priority = "medium"
    response: Text | None = Field(None, description="What the operator should do.")


class NewLimit(Bounds):
    model_config = example(reactor="R1", name="glucose", low=1.0, deadband=0.2, on_delay_s=900)

    reactor: Name
    name: Name = Field(
        description="A prediction, a named variable, a forecast, or the trajectory's t2, dmodx, "
        "deviation, maturity or ahead."
    )
    instrument: Name | None = Field(None, description="Where two serve the name.")
    part: Part | None = Field(None, description="Where the name is in two parts of a result.")
    product: Name | None = Field(None, description="For this product, in place of those for all.")
    between_batches: StrictBool = Field(False, description="Also while no batch runs.")


class NewAlarmSetting(BaseModel):
    model_config = example(kind="deviation", product="mAb-7", response="Check the feed pump.")

    kind: AlarmKind
    product: Name | None = None
    priority: Priority | None = None
    response: Text | None = None


class Fit(BaseModel):
    batches: Names | None = Field(None, description="Exactly these, whatever their marks.")
    reactor: Name | None = Field(None, description="Only this reactor's batches.")
    product: Name | None = Field(None, description="Only this product's batches.")
    instruments: Names | None = Field(None, description="Only these instruments' measurements.")


class TrajectoryFit(Fit):
    model_config = example(variables=["glucose", "lactate", "pH"], components=2)

    variables: Names | None = Field(None, description="Predictions and named variables; else all.")
    spectra: StrictBool = Field(False, description="Read whole spectra instead.")
    recipe: FileText | None = Field(None, description="For spectra: the text of a recipe file.")
    time_unit: Literal["s", "min", "h", "d"] = "h"
    components: int | None = Field(None, ge=1, le=1000)
    align: Literal["time", "maturity"] = "time"
    max_age: Figures = Field({}, description="By input: how long a value stands, in `time_unit`.")
    false_alarm_rate: Figure = Field(0.05, gt=0, lt=1)

    @model_validator(mode="after")
    def _has_one_kind_of_input(self) -> Self:
        if self.spectra and self.variables:
            raise ValueError("a trajectory reads spectra or variables: keep one")
        return self


class OutcomeFit(Fit):
    model_config = example(trajectory="5d1c09be44a7", targets=["titer"], conditions=["seed"])

    trajectory: Name = Field(description="The model whose scores are used.")
    targets: Names = Field(description="Names in the batches' `outcome`.")
    conditions: list[Name] = Field([], description="Names in the batches' `conditions`.")
    units: dict[Name, Name] = {}
    interval_s: Seconds | None = Field(None, gt=0, description="If the trajectory counts samples.")

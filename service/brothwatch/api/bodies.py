"""What requests carry."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, StrictBool

from brothwatch.api.common import MAX_NUMBER, Time
from brothwatch.engine.names import Id, Name
from brothwatch.store.records import Mode

Figure = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Figures = Annotated[dict[Name, Figure], Field(max_length=500)]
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


class BatchNotes(BaseModel):
    model_config = example(good=True, outcome={"titer": 3.9})

    good: StrictBool | None = None
    conditions: Figures = Field({}, description="Initial conditions.")
    outcome: Figures = {}


class NewBatch(BatchNotes):
    model_config = example(id="B17", reactor="R1", started_at="2026-03-02T06:00:00Z")

    id: Id
    reactor: Name
    started_at: Time | None = Field(None, description="Left out: now.")
    ended_at: Time | None = Field(None, description="For a batch that has already finished.")
    product: Name | None = None


class BatchEnd(BaseModel):
    model_config = example(ended_at="2026-03-14T06:00:00Z")

    ended_at: Time | None = Field(None, description="Left out: now.")


class PredictRequest(BaseModel):
    """A spectrum to score. A list of these gets a list."""

    model_config = example(values=[1520.5, 1498.0, 1503.2])

    values: Values
    dark: SkipValidation[list[float | None] | None] = None
    points: list[float] | None = Field(None, description="The axis, if it is not the model's.")
    unit: str | None = Field(None, description="The unit of `points`.")

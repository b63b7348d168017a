"""What requests about samples carry."""

import math
import reprlib
import sys
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    WithJsonSchema,
    model_validator,
)

from brothwatch.api.bodies import Text, Words, example
from brothwatch.api.common import Time
from brothwatch.engine.names import Name
from brothwatch.engine.samples.adding import MAX_SAMPLES
from brothwatch.engine.samples.keeping import MAX_ANALYTES
from brothwatch_drivers.formats.samples.draws import MAX_DELAY_MIN
from brothwatch_drivers.formats.times import DateOrder
from brothwatch_models.samples import Bound, Reading
from brothwatch_models.samples.results import split_bound


def _result(given: Any) -> float | Bound:
    if type(given) in (int, float) and abs(given) <= sys.float_info.max:
        return float(given)
    if isinstance(given, str) and (parts := split_bound(given)):
        side, limit = parts
        try:
            if limit is None or math.isfinite(float(limit)):
                return Bound(side, None if limit is None else float(limit) + 0.0)  # Never -0.
        except ValueError:
            pass
    raise ValueError(f'{reprlib.repr(given)} is no result: send a number, or a bound like "< 0.5"')


Result = Annotated[
    float | Bound,
    PlainValidator(_result),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "string", "pattern": "^[<>≤≥]"}]}),
]


class NewSample(BaseModel):
    model_config = example(
        time="2026-03-04T08:00:00Z",
        values={"glucose": 2.3, "lactate": "< 0.1"},
        units={"glucose": "g/L", "lactate": "g/L"},
    )

    time: Time = Field(description="When the broth was drawn.")
    values: dict[Name, Result] = Field(min_length=1, max_length=MAX_ANALYTES)
    units: dict[Name, Name] = {}

    @model_validator(mode="after")
    def _units_have_values(self) -> Self:
        if unknown := sorted(set(self.units) - set(self.values)):
            raise ValueError(f"units names {unknown[0]!r}, which has no value: check its spelling")
        return self

    def readings(self) -> dict[str, Reading]:
        return {name: Reading(each, self.units.get(name)) for name, each in self.values.items()}


class SampleChanges(BaseModel):
    model_config = example(values={"glucose": 3.2}, reason="Digits were swapped.")

    reason: Words
    time: Time | None = None
    values: dict[Name, Result | None] = Field(
        {}, max_length=MAX_ANALYTES, description="Null withdraws one value."
    )
    units: dict[Name, Name | None] = Field({}, description="Relabels; nothing is converted.")
    withdrawn: StrictBool | None = Field(None, description="Of the whole sample.")


class PlacedSample(NewSample):
    batch: Text | None = None
    reactor: Text | None = Field(None, description="Its batch is then found by the time.")
    label: Text | None = Field(None, description="The laboratory's id, which may name either.")
    analysed_at: Time | None = None
    place: Name | None = Field(None, description="Where in the source, for messages.")


class ManySamples(BaseModel):
    model_config = example(
        source="LIMS",
        samples=[{"reactor": "R1", "time": "2026-03-04T08:00:00Z", "values": {"glucose": 2.3}}],
    )

    samples: list[PlacedSample] = Field(min_length=1, max_length=MAX_SAMPLES)
    source: Text = Field("the list", description="Kept in each sample's history.")
    analyser: Name | None = Field(None, description="With one, synonyms such as titre match.")


class ManyQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    batch: Name | None = Field(None, description="Of rows that name none; others' are left out.")
    reactor: Name | None = Field(None, description="Likewise.")
    check: bool = Field(False, description="Only say what would happen.")
    partial: bool = Field(False, description="Store the rest when some samples are refused.")


class FileQuery(ManyQuery):
    name: Text = Field("the file", description="Kept in each sample's history.")
    timezone: Name | None = Field(None, description="Of times that have none.")
    date_order: DateOrder | None = Field(None, description="Of dates such as 02/03/2026.")
    delay_min: float | None = Field(
        None, ge=0, le=MAX_DELAY_MIN, description="From a draw to its analysis."
    )
    units: list[Text] = Field([], description="Like glucose=g/L, where the file states none.")
    rename: list[Text] = Field([], description="Like titer=mab, also for batches and reactors.")
    only: Name | None = Field(None, description="A pattern such as R1-* for the samples' ids.")

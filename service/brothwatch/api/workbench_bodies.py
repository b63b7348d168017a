"""What the calibration workbench's requests carry."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from brothwatch.api.bodies import Figure, FileText, Fit, Names, Words, example
from brothwatch.api.common import MAX_NUMBER, Time
from brothwatch.engine.names import Name
from brothwatch_models.samples import AtFeed

_Id = Annotated[int, Field(strict=True, ge=1, le=MAX_NUMBER)]
_Tolerance = Annotated[Figure, Field(ge=0, le=86_400)]
_Targets = Annotated[list[Name], Field(min_length=1, max_length=100)]


class _OnSamples(Fit):
    tolerance_s: _Tolerance = Field(900, description="The most between a sample and its spectrum.")
    at_feed: AtFeed = Field("unknown", description="Of a sample at the very time of a feed.")
    exclude: list[_Id] = Field([], max_length=5000, description="Samples to leave out, by id.")


class CalibrationFit(_OnSamples):
    model_config = example(targets=["glucose", "lactate"], batches=["B1", "B2", "B3"], test=["B4"])

    targets: _Targets = Field(description="Names in the samples.")
    test: list[Name] = Field([], max_length=5000, description="Batches to hold out as a test.")
    recipe: FileText | None = Field(
        None, description="The text of a recipe file. Left out: a search."
    )
    budget_s: Figure | None = Field(None, gt=0, le=86_400, description="For the search.")


class Correction(_OnSamples):
    model_config = example(model="9f2c41d07a6b", batches=["B17"], since="2026-03-08T00:00:00Z")

    model: Name
    targets: _Targets | None = Field(None, description="Left out: all that have samples.")
    since: Time | None = Field(None, description="Only samples from this time on.")
    fit: Literal["auto", "bias", "slope"] = Field(
        "auto", description="`slope` fits both figures; `auto` does if that is better held out."
    )

    @model_validator(mode="after")
    def _says_which_samples(self) -> Self:
        if self.batches is None and self.since is None:
            raise ValueError(
                'a correction is for samples since a change: give "batches" or "since"'
            )
        return self


class Transfer(BaseModel):
    model_config = example(model="9f2c41d07a6b", old="raman-1", new="raman-2")

    model: Name
    old: Name = Field(description="The instrument that the model reads well.")
    new: Name = Field(description="The instrument that it is to read.")
    batches: Names | None = Field(None, description="Left out: all that both measured.")
    tolerance_s: _Tolerance = Field(900, description="The most between the spectra of a pair.")
    pairs: list[tuple[_Id, _Id]] | None = Field(
        None, max_length=500, description="In place of batches: measurement ids, old then new."
    )
    window: int | None = Field(None, ge=1, le=51, description="In points; else cross-validated.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.pairs and self.batches:
            raise ValueError("a transfer reads batches or pairs: keep one")
        if self.old == self.new and not self.pairs:
            raise ValueError('old and new are one instrument: name two, or give "pairs"')
        return self


class Rebuilding(BaseModel):
    model_config = example(model="5d1c09be44a7", calibration="9f2c41d07a6b")

    model: Name = Field(description="A trajectory or an outcome model that reads predictions.")
    calibration: Name = Field(description="The model whose predictions it is to be fitted on.")
    instruments: Names | None = Field(None, description="Only these instruments' measurements.")
    interval_s: Figure | None = Field(None, gt=0, le=1e8, description="If it counts samples.")


class Promotion(BaseModel):
    model_config = example(instrument="raman-1", reason="Better on the last two batches.")

    instrument: Name
    product: Name | None = Field(None, description="Left out: every product.")
    rebuilt: dict[Name, Name] = Field(
        {}, max_length=100, description="By trajectory or outcome model at work: its successor."
    )
    reason: Words | None = None

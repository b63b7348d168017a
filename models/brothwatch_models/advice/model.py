"""The settings of a feed advice. It is stated, not fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, TypeAdapter, model_validator

from brothwatch_models.axis import Axis
from brothwatch_models.document import Document

UNIT = "mL/h"
TARGET = "feed_rate"

Name = Annotated[str, Field(min_length=1, max_length=100)]
Positive = Annotated[float, Field(ge=1e-6, le=1e9)]


class _Law(Document):
    feed_glucose: float = Field(ge=1, le=1000, description="Glucose in the feed, g/L.")
    volume: Positive = Field(description="Of the broth at the start, L.")
    max_rate: Positive = Field(description="The highest rate to advise, mL/h.")
    max_volume: Positive | None = Field(None, description="At this volume, L, the advice is 0.")
    feed_density: float | None = Field(
        None, ge=0.5, le=2, description="g/mL, for feeds that are recorded by weight."
    )
    max_unchecked_h: Positive | None = Field(
        None, description="So long after the last sample that agreed, h, the advice is withheld."
    )

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.max_volume is not None and self.max_volume <= self.volume:
            raise ValueError(
                f"max_volume {self.max_volume:g} L leaves no room above volume {self.volume:g} L: "
                "raise it"
            )
        return self


class GlucoseLaw(_Law):
    """Hold glucose at a set point."""

    law: Literal["glucose"] = "glucose"
    set_point: Positive = Field(description="g/L.")
    glucose: Name = Field("glucose", description="The value that is held, in g/L.")
    response_h: float = Field(4.0, ge=0.1, le=48, description="Time constant of a correction.")
    max_rise: Positive = Field(0.2, description="The fastest correction, g/L/h.")
    window_h: float = Field(12.0, ge=0.5, le=96, description="Over which uptake is estimated.")
    tolerance: Positive = Field(0.4, description="The largest unexplained error, g/L.")

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.glucose,)

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if 2 * self.set_point > self.feed_glucose:
            raise ValueError(
                f"a feed of {self.feed_glucose:g} g/L cannot hold {self.set_point:g} g/L: give one "
                "with at least twice the set point"
            )
        return self

    def rate(self, glucose: float, uptake: float, volume: float) -> float:
        """In mL/h before limits, from g/L, g/h and L. It has no integral term to wind up.

        The balance is V dG/dt = F (feed_glucose - G) - uptake.
        """
        rise = min((self.set_point - glucose) / self.response_h, self.max_rise)
        return 1000 * (uptake + volume * rise) / (self.feed_glucose - self.set_point)


class OxidativeLaw(_Law):
    """Feed yeast what it can respire, and less while it makes ethanol."""

    law: Literal["oxidative"] = "oxidative"
    uptake: float = Field(gt=0, le=5, description="Glucose that the strain respires, g/g/h.")
    biomass: Name = Field("biomass", description="The value that gives dry biomass, in g/L.")
    ethanol: Name = Field("ethanol", description="The value that shows overflow, in g/L.")
    ethanol_low: float = Field(0.2, ge=0, description="Above this, g/L, the feed is cut back.")
    ethanol_high: Positive = Field(1.0, description="At this, g/L, the feed stops.")
    tolerance: float = Field(0.3, gt=0, le=5, description="The largest relative biomass error.")

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.biomass, self.ethanol)

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.ethanol_high <= self.ethanol_low:
            raise ValueError(
                f"ethanol_high {self.ethanol_high:g} is not above ethanol_low "
                f"{self.ethanol_low:g}: raise it"
            )
        if self.biomass == self.ethanol:
            raise ValueError(f"biomass and ethanol are both {self.biomass!r}: name two values")
        return self

    def rate(self, biomass: float, ethanol: float, volume: float) -> float:
        """In mL/h before limits, from g/L and L. Ethanol can only ever lower it."""
        share = (self.ethanol_high - ethanol) / (self.ethanol_high - self.ethanol_low)
        wanted = self.uptake * max(biomass, 0) * volume * min(max(share, 0), 1)
        return 1000 * wanted / self.feed_glucose


Law = Annotated[GlucoseLaw | OxidativeLaw, Field(discriminator="law")]


@dataclass(frozen=True)
class Advice:
    """A model of kind `advice`. An `Advisor` follows one batch with it."""

    kind: ClassVar[str] = "advice"

    law: GlucoseLaw | OxidativeLaw

    @property
    def axis(self) -> Axis:
        return Axis.variables(self.law.inputs, dict.fromkeys(self.law.inputs, "g/L"))

    def to_json(self) -> dict[str, Any]:
        # Left out while unset, so that the same settings give the same id in every version.
        unset = {"max_unchecked_h"} if self.law.max_unchecked_h is None else None
        return self.law.model_dump(exclude=unset)

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Advice":
        return cls(TypeAdapter(Law).validate_python(dict(document)))

    def summary(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "variables": list(self.law.inputs),
            "targets": {TARGET: {"unit": UNIT, "range": [0, self.law.max_rate]}},
            "settings": self.to_json(),
        }

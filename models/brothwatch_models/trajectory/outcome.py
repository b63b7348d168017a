"""An outcome model: how a batch will end, from its initial conditions and its scores so far."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.document import FROM_LIST, Array, Document, require_shape
from brothwatch_models.errors import InputError
from brothwatch_models.screening import LARGEST
from brothwatch_models.trajectory.course import Course
from brothwatch_models.trajectory.model import Trajectory
from brothwatch_models.trajectory.monitor import moment
from brothwatch_models.trajectory.parts import Texts
from brothwatch_models.trajectory.records import BatchData, Row

# Of the references' range. A value this far outside is still no extrapolation to speak of.
_MARGIN = 0.25
# A batch may have this share of weak stages more than any reference had.
_WEAK_SHARE = 0.2


class Span(Document):
    """The lowest, mean and highest value among the references."""

    name: str = Field(min_length=1)
    low: float
    mean: float
    high: float

    def covers(self, value: float) -> bool:
        margin = _MARGIN * (self.high - self.low) + 1e-9 * abs(self.mean)
        return self.low - margin <= value <= self.high + margin


class SubModel(Document):
    """The forecast after one stage. Its features are the conditions, then each stage's scores.

    Attributes
    ----------
    centre, scale, coefficients : ndarray of shape (features,)
        The value is `intercept + coefficients @ (features - centre)`, in the original units.
    rmsecv, factor : float
        Their product is half of the 95 % interval.
    distance_limit : float
        For the squared length of `(features - centre) / scale`.
    weak_stages : int
        The most that any reference had by then.
    """

    components: int = Field(ge=0)
    centre: Array
    scale: Array
    coefficients: Array
    intercept: float
    rmsecv: float = Field(ge=0)
    factor: float = Field(gt=0)
    distance_limit: float = Field(gt=0)
    weak_stages: int = Field(ge=0)


class HeldOutBatch(Document):
    """A reference batch's outcome, and its last forecast from a model that had not seen it."""

    batch: str
    observed: float
    held_out: float


class Target(Span):
    """One outcome. `mean_rmsecv` is the held-out error of always predicting the mean."""

    unit: str | None
    mean_rmsecv: float = Field(ge=0)
    sub_models: Annotated[tuple[SubModel, ...], FROM_LIST]
    batches: Annotated[tuple[HeldOutBatch, ...], FROM_LIST]


class OutcomeParts(Document):
    """An outcome model, but for its trajectory. `stages` holds the last grid point of each."""

    stages: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1), FROM_LIST]
    conditions: Annotated[tuple[Span, ...], FROM_LIST]
    targets: Annotated[tuple[Target, ...], Field(min_length=1), FROM_LIST]
    notes: Texts

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(later <= earlier for earlier, later in pairwise(self.stages)):
            raise ValueError("stages must rise")
        for spans in (self.conditions, self.targets):
            if len({span.name for span in spans}) != len(spans):
                raise ValueError("two conditions, or two targets, have the same name")
        if any(len(target.sub_models) != len(self.stages) for target in self.targets):
            raise ValueError("each target needs one sub-model for each stage")
        return self


class Outcome:
    """An immutable model that holds its own trajectory.

    Attributes
    ----------
    targets : dict
        The unit of each, or None.
    conditions : tuple of str
    """

    kind: ClassVar[Literal["outcome"]] = "outcome"

    def __init__(self, trajectory: Trajectory, parts: OutcomeParts) -> None:
        if parts.stages[-1] >= len(trajectory.parts.grid):
            raise InputError("a stage ends beyond the trajectory's grid")
        for target in parts.targets:
            for count, model in enumerate(target.sub_models, start=1):
                features = len(parts.conditions) + count * trajectory.parts.latent.components
                for name in ("centre", "scale", "coefficients"):
                    require_shape(f"a sub-model's {name}", getattr(model, name), features)
                if (model.scale <= 0).any():
                    raise InputError("a sub-model's scale must be positive")
        self.trajectory, self.parts = trajectory, parts
        self.axis, self.time_unit = trajectory.axis, trajectory.time_unit
        self.max_age = trajectory.max_age
        self.targets = {target.name: target.unit for target in parts.targets}
        self.conditions = tuple(condition.name for condition in parts.conditions)
        self.stage_times: list[float] = trajectory.parts.grid[list(parts.stages)].tolist()

    def mismatch(self, axis: Axis) -> str | None:
        """Why measurements on `axis` cannot give all of the inputs, or None."""
        return self.trajectory.mismatch(axis)

    def forecaster(
        self, conditions: Mapping[str, Any] | None, state: Mapping[str, Any] | None = None
    ) -> "Forecaster":
        """Follow one batch; from a checkpoint, if one is given."""
        return Forecaster(self, conditions or {}, state)

    def forecast(
        self,
        batch: BatchData,
        conditions: Mapping[str, Any] | None = None,
        *,
        until: float | None = None,
        axis: Axis | None = None,
    ) -> dict[str, dict[str, Any]]:
        """What a forecaster would have said at a batch's last row, or its last up to a time."""
        forecaster = self.forecaster(conditions)
        forecasts = self.no_output(["the batch has no measurement by then"])
        for row in batch.rows(axis):
            if until is None or row.time <= until + self.trajectory.comparer.near:
                forecasts = forecaster.step(row)
        return forecasts

    def no_output(self, reasons: list[str]) -> dict[str, dict[str, Any]]:
        """`bad` forecasts, with the keys of any other."""
        blank = dict.fromkeys(("value", "low", "high", "as_of"))
        return {
            name: blank | {"unit": unit, "quality": "bad", "reasons": list(reasons)}
            for name, unit in self.targets.items()
        }

    def summary(self) -> dict[str, Any]:
        """Each target's held-out error at each stage, ready for JSON."""
        targets = {
            target.name: {
                "unit": target.unit,
                "batches": len(target.batches),
                "range": [target.low, target.high],
                "rmsecv": target.sub_models[-1].rmsecv,
                "mean_rmsecv": target.mean_rmsecv,
                "stages": [
                    {"time": time, "components": model.components, "rmsecv": model.rmsecv}
                    for time, model in zip(self.stage_times, target.sub_models, strict=True)
                ],
                "held_out": [batch.model_dump() for batch in target.batches],
            }
            for target in self.parts.targets
        }
        return {
            "kind": self.kind,
            "axis": str(self.axis),
            "time_unit": self.time_unit,
            "conditions": list(self.conditions),
            "targets": targets,
            "notes": list(self.parts.notes),
        }

    def to_json(self) -> dict[str, Any]:
        """The model file's keys that belong to this kind."""
        return {"trajectory": self.trajectory.to_json()} | self.parts.model_dump(mode="json")

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Outcome":
        """The inverse of `to_json`. Anything amiss raises a ValueError."""
        rest = dict(document)
        if not isinstance(trajectory := rest.pop("trajectory", None), dict):
            raise InputError("trajectory is missing, or is not an object")
        return cls(Trajectory.from_json(trajectory), OutcomeParts.model_validate(rest))


class Forecaster:
    """Takes a batch's rows in time order. A forecast uses the stages that are finished."""

    def __init__(
        self, model: Outcome, conditions: Mapping[str, Any], state: Mapping[str, Any] | None
    ) -> None:
        self._model, self._course = model, Course(model.trajectory, model.parts.stages, state)
        self._conditions: list[float] = []
        self._doubts: list[str] = []
        for span in model.parts.conditions:
            value = number_or_nan(conditions.get(span.name))
            if math.isnan(value):
                self._doubts.append(f"the condition {span.name} is missing")
            elif not span.covers(value):
                self._doubts.append(
                    f"the condition {span.name} is {value:g}, and the references have "
                    f"{span.low:g} to {span.high:g}"
                )
            self._conditions.append(span.mean if math.isnan(value) else value)
        self._stage = 0
        self._forecasts: dict[str, dict[str, Any]] = {}

    def state(self) -> dict[str, Any]:
        """A checkpoint for JSON. It holds no conditions, so they can be corrected."""
        return self._course.state()

    def step(self, row: Row) -> dict[str, dict[str, Any]]:
        """Each target's `value`, 95 % interval, quality, and the batch time it is `as_of`."""
        model, course = self._model, self._course
        reasons = self._doubts + course.step(row)["reasons"]
        if not (stage := course.finished):
            first = moment(model.stage_times[0], model.time_unit)
            return model.no_output([f"the first forecast comes at {first}"])
        if not course.judged_any():
            return model.no_output(["no measurement of the batch could be judged yet", *reasons])
        if stage != self._stage:
            features = np.append(self._conditions, course.scores()[:stage])
            self._forecasts = {
                t.name: self._forecast(t, stage, features) for t in model.parts.targets
            }
            self._stage = stage
        if course.deviated_at is not None:
            reasons.append(f"the batch deviated at {moment(course.deviated_at, model.time_unit)}")
        forecasts = {}
        for name, forecast in self._forecasts.items():
            own = forecast["reasons"] + reasons
            quality = "bad" if forecast["value"] is None else "uncertain" if own else "good"
            forecasts[name] = forecast | {"quality": quality, "reasons": own}
        return forecasts

    @np.errstate(all="ignore")
    def _forecast(self, target: Target, stage: int, features: FloatArray) -> dict[str, Any]:
        model, reasons = target.sub_models[stage - 1], []
        centred = features - model.centre
        value = model.intercept + float(model.coefficients @ centred)
        if not math.isfinite(value):
            return self._model.no_output(["an input is impossibly large"])[target.name]
        if np.sum((centred / model.scale) ** 2) > model.distance_limit:
            reasons.append("the batch is unlike the references")
        if not target.covers(value):
            reasons.append("outside the range of the references' outcomes")
        if (
            weak := self._course.weak_stages()[stage - 1]
        ) > model.weak_stages + _WEAK_SHARE * stage:
            reasons.append(f"{weak} of {stage} stages lack good measurements")
        half = model.factor * model.rmsecv
        return {
            "value": value,
            "low": value - half,
            "high": value + half,
            "as_of": self._model.stage_times[stage - 1],
            "unit": target.unit,
            "reasons": reasons,
        }


def number_or_nan(value: object) -> float:
    """A condition or an outcome, as a batch's record may hold anything."""
    if isinstance(value, int | float | np.integer | np.floating) and -LARGEST < value < LARGEST:
        return float(value)
    return math.nan

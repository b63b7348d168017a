"""One target of a calibration, exactly as the model file holds it."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, model_validator

from brothwatch_models.document import FROM_LIST, Array, Document, require_shape
from brothwatch_models.preprocessing import Chain
from brothwatch_models.recipe import Plan
from brothwatch_models.regression import MAX_COMPONENTS

Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Span = Annotated[tuple[float, float], FROM_LIST]


def _chain(value: object, info: ValidationInfo) -> Chain:
    if isinstance(value, Chain):
        return value
    return Chain.from_json(value, (info.context or {})["axis"])


class LatentRegression(Document):
    """A regression on scores, which are `rotations @ (x - x_mean)`.

    Attributes
    ----------
    x_mean : ndarray of shape (n_points,)
    rotations, loadings : ndarray of shape (components, n_points)
    y_loadings, score_variances : ndarray of shape (components,)
    """

    kind: Literal["pls"]
    components: int = Field(ge=1, le=MAX_COMPONENTS)
    x_mean: Array
    y_mean: float
    rotations: Array
    loadings: Array
    y_loadings: Array
    score_variances: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_shape("rotations", self.rotations, self.components, self.x_mean.size)
        require_shape("loadings", self.loadings, self.components, self.x_mean.size)
        require_shape("y_loadings", self.y_loadings, self.components)
        require_shape("score_variances", self.score_variances, self.components)
        if (self.score_variances <= 0).any():
            raise ValueError("score_variances must be positive")
        if max(abs(a).max() for a in (self.x_mean, self.rotations, self.loadings)) > 1e100:
            raise ValueError("x_mean, rotations or loadings hold an impossibly large number")
        # In PLS, each rotation and its own loading have an inner product of 1.
        own = (self.rotations * self.loadings).sum(axis=1)
        if self.components > self.x_mean.size or not (abs(own - 1) < 0.01).all():
            raise ValueError("rotations and loadings do not belong together")
        return self


class Limits(Document):
    """The T² and Q that a normal spectrum stays under, with chance `confidence`.

    `spread` is the least that a chain with a gauge may report.
    """

    confidence: Share
    t2: Positive
    q: Positive
    spread: NotNegative | None = None


class Member(Document):
    """One regression with its own steps. A target's value is the weighted sum of its members'."""

    weight: Positive
    preprocessing: Annotated[Chain, PlainValidator(_chain), PlainSerializer(Chain.to_json)]
    regression: LatentRegression
    limits: Limits

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_shape("x_mean", self.regression.x_mean, len(self.preprocessing.layout))
        if self.preprocessing.has_gauge != (self.limits.spread is not None):
            raise ValueError("limits.spread belongs to steps that scale by points that they drop")
        return self


class Interval(Document):
    """The interval is value ± factor * error * sqrt(1 + leverage)."""

    coverage: Share
    factor: Positive
    error: NotNegative


class Row(Document):
    """A row that the target was fitted to, and what its fold predicted for it."""

    id: str
    group: str
    fold: int = Field(ge=0)
    reference: float
    fitted: float
    held_out: float


class TestedRow(Document):
    """A row that had no part in the fit. A `bad` one has no prediction."""

    id: str
    reference: float
    predicted: float | None
    quality: Literal["good", "uncertain", "bad"]


class TestFigures(Document):
    """Figures from test rows. `share_good` is of all of them, the rest of those with a value."""

    rmsep: NotNegative | None
    bias: float | None
    coverage: Share | None
    share_good: Share
    rows: Annotated[tuple[TestedRow, ...], FROM_LIST]


class Validation(Document):
    """How well the target is predicted, in its unit, and how that was found."""

    rmsec: NotNegative
    rmsecv: NotNegative
    r2cv: float
    rmsecv_by_components: Annotated[tuple[NotNegative, ...], FROM_LIST]
    folds: int = Field(ge=2)
    grouping: str
    notes: Annotated[tuple[str, ...], FROM_LIST]
    test: TestFigures | None


class Target(Document):
    """All that predicts and judges one quantity.

    Attributes
    ----------
    range, accepted_range : (low, high)
        Of the references; and the wider one outside which a value is `uncertain`.
    """

    name: str = Field(min_length=1)
    unit: str | None
    recipe: Plan
    members: Annotated[tuple[Member, ...], Field(min_length=1), FROM_LIST]
    range: Span
    accepted_range: Span
    interval: Interval
    validation: Validation
    rows: Annotated[tuple[Row, ...], Field(min_length=2), FROM_LIST]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not math.isclose(total := sum(member.weight for member in self.members), 1):
            raise ValueError(f"the members' weights must sum to 1, got {total:g}")
        if not self.accepted_range[0] <= self.range[0] < self.range[1] <= self.accepted_range[1]:
            raise ValueError("range must rise, and lie within accepted_range")
        return self

    def summary(self) -> dict[str, Any]:
        """Figures and settings, ready for JSON. Steps and limits are the weightiest member's."""
        main = max(self.members, key=lambda member: member.weight)
        axis = main.preprocessing.axis
        entries = axis.names or axis.points.tolist()
        used = {at for m in self.members for at in m.preprocessing.layout.indices.tolist()}
        summary = {
            "unit": self.unit,
            **self.validation.model_dump(mode="json", exclude={"test"}),
            "components": main.regression.components,
            "range": list(self.range),
            "rows": len(self.rows),
            "groups": len({row.group for row in self.rows}),
            "members": len(self.members),
            "steps": [step.model_dump(mode="json") for step in main.preprocessing.steps],
            "t2_limit": main.limits.t2,
            "q_limit": main.limits.q,
            "variables": [entries[at] for at in sorted(used)],
        }
        if test := self.validation.test:
            summary |= test.model_dump(exclude={"rows"}) | {"test_rows": len(test.rows)}
        return summary

"""Keeping parts of the axis."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from brothwatch_models.document import FROM_LIST
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing.layout import Layout
from brothwatch_models.preprocessing.step import Learned, Operation, Step, keeping

Range = Annotated[tuple[float, float], FROM_LIST]


class Regions(Step):
    """Keep the points within `ranges`, ends included. Pairs are kept by their emission."""

    kind: Literal["regions"] = "regions"
    ranges: Annotated[tuple[Range, ...], Field(min_length=1, max_length=1000), FROM_LIST]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for low, high in self.ranges:
            if low > high:
                raise ValueError(f"the range [{low:g}, {high:g}] falls: put the lower end first")
        return self

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        axis = layout.axis
        if axis.kind == "variables":
            raise InputError(f"the regions step needs points, but the axis is {axis}: remove it")
        points = axis.points if axis.kind == "line" else axis.points[:, 1]
        inside = np.zeros(len(layout), dtype=np.bool_)
        for low, high in self.ranges:
            within = (points >= low) & (points <= high)
            if not within.any():
                raise InputError(
                    f"the region [{low:g}, {high:g}] holds none of the {axis}: give a range "
                    "within the axis, in its unit"
                )
            inside |= within
        return keeping(layout, inside)

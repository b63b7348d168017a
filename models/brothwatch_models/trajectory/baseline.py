"""Each batch in a few numbers, and the references' own, against which drift is judged."""

from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from brothwatch_models.arrays import FloatArray
from brothwatch_models.document import FROM_LIST, Array, Document


@dataclass(frozen=True)
class BatchSummary:
    """A batch's mean distance from the average batch, over the grid points judged.

    Attributes
    ----------
    distances : tuple of float or None
        For each variable, or for each band of a spectrum.
    points : int
    until : float or None
        The batch time of the last of these points.
    """

    distances: tuple[float | None, ...]
    points: int
    until: float | None


def in_bands(distances: FloatArray, to_bands: FloatArray) -> FloatArray:
    """From a spectrum's inputs to its bands' heights, which mean the same in every model.

    The residual is left out. All references shape the space in which each is held out, so their
    residuals are a little lower than any new batch's, and over a run that would pass for drift.
    """
    return distances[:-1] @ to_bands


class Baseline(Document):
    """The summaries of the reference batches, each by a model of the others.

    Attributes
    ----------
    distances
        A row for each batch of the backtest.
    resolution : ndarray
        For each column, the smallest difference that is more than rounding.
    points : int
        How many grid points were judged in the median batch.
    """

    distances: Annotated[tuple[Annotated[tuple[float | None, ...], FROM_LIST], ...], FROM_LIST]
    resolution: Array
    points: int = Field(ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any((len(row),) != self.resolution.shape for row in self.distances):
            raise ValueError("each row of distances needs one number for each resolution")
        if (self.resolution <= 0).any():
            raise ValueError("resolution must be positive")
        return self

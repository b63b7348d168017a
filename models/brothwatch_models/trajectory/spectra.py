"""A spectrum as a few inputs: its principal coordinates, and its distance from them."""

import math
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, model_validator

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.calibration.scorer import NO_SIGNAL, UNSCORABLE
from brothwatch_models.document import FROM_LIST, Array, Document, require_shape
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing import Chain, CosmicRays
from brothwatch_models.reader import Reader
from brothwatch_models.trajectory.bands import Band, height_matrix


def _chain(document: object, info: ValidationInfo) -> Chain:
    if isinstance(document, Chain):
        return document
    context: Any = info.context
    return Chain.from_json(document, context["axis"])


class Spectral(Document):
    """How a spectrum becomes inputs, and how it is explained.

    Attributes
    ----------
    centre : ndarray of shape (preprocessed points,)
    basis : ndarray of shape (coordinates, preprocessed points)
        Orthonormal rows. The inputs are the coordinates, then log(squared residual + `least`).
    suspect : float
        Above this squared residual, the spectrum is read again without its cosmic rays.
    band_mean, band_sd : ndarray of shape (profile points, bands)
        Of each band's height.
    """

    preprocessing: Annotated[Chain, PlainValidator(_chain), PlainSerializer(Chain.to_json)]
    centre: Array
    basis: Array
    least: float = Field(gt=0)
    suspect: float = Field(gt=0)
    bands: Annotated[tuple[Band, ...], Field(min_length=1), FROM_LIST]
    band_mean: Array
    band_sd: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        points = len(self.preprocessing.layout)
        require_shape("centre", self.centre, points)
        require_shape("basis", self.basis, len(np.atleast_1d(self.basis)), points)
        if sorted(at for band in self.bands for at in band.points) != list(range(points)):
            raise ValueError("the bands must hold each preprocessed point once")
        if any(max(band.reads) >= points for band in self.bands):
            raise ValueError("a band reads a point that there is not")
        if (self.band_sd <= 0).any():
            raise ValueError("band_sd must be positive")
        return self

    @cached_property
    def to_bands(self) -> FloatArray:
        """Shape (coordinates, bands): each band's height for one unit of a coordinate."""
        return self.basis @ height_matrix(self.bands).T

    def read(
        self, reader: Reader, values: FloatArray, dark: FloatArray | None
    ) -> tuple[FloatArray, FloatArray] | str:
        """The inputs and the centred, preprocessed spectrum; or why the spectrum is `bad`."""
        if fault := reader.fault(values, dark):
            return fault
        inputs, centred, residual = self._project(reader.read(values, dark))
        if residual > self.suspect:
            if reader.is_noise(values, dark):
                return NO_SIGNAL
            mended = without_rays(reader, values)
            inputs, centred, residual = self._project(reader.read(mended, dark))
        return (inputs, centred) if residual < math.inf else UNSCORABLE

    def _project(self, preprocessed: FloatArray) -> tuple[FloatArray, FloatArray, float]:
        centred = preprocessed - self.centre
        inputs = np.empty(len(self.basis) + 1)
        inside = np.dot(self.basis, centred, out=inputs[:-1])
        residual = float(centred.dot(centred) - inside.dot(inside))
        inputs[-1] = math.log(max(residual, 0.0) + self.least)
        return inputs, centred, residual


def without_rays(reader: Reader, values: FloatArray) -> FloatArray:
    """A raw spectrum with its spikes mended; as it is, where it has no line to look along."""
    if reader.chain.axis.kind != "line":
        return values
    try:
        return _ray_filter(len(values)).apply(values)
    except InputError:
        return values


@lru_cache(maxsize=16)
def _ray_filter(points: int) -> Chain:
    return Chain(Axis.line(np.arange(points)), [CosmicRays()])

"""Removing cosmic rays from single spectra."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from brothwatch_models.arrays import FloatArray
from brothwatch_models.preprocessing.layout import Layout, widen
from brothwatch_models.preprocessing.step import Learned, Operation, Step

# The median of |a - b| for two standard normal values.
_MEDIAN_STEP = 0.9539


class CosmicRays(Step):
    """Replace upward spikes, narrower than half of `window`, by a line between their neighbours.

    A spike stands `threshold` local noise deviations above the running median. It must also stand
    twice as far above that median as the median does above the window's lowest point, which the
    top of a band, having flanks, does not.
    """

    kind: Literal["cosmic_rays"] = "cosmic_rays"
    window: int = Field(default=7, ge=3, le=51)
    threshold: float = Field(default=6.0, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.window % 2 == 0:
            raise ValueError(f"window must be odd, got {self.window}: try {self.window + 1}")
        return self

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        segments = layout.segments(self.kind, self.window)

        def apply(spectra: FloatArray) -> FloatArray:
            mended = spectra.copy()
            for spectrum in np.atleast_2d(mended):
                for segment in segments:
                    self._mend(spectrum[segment])
            return mended

        return Operation(apply, lambda needed: widen(needed, segments, 4 * self.window), layout)

    def _mend(self, values: FloatArray) -> None:
        from scipy import ndimage  # slow to import, and few recipes need it

        if not np.isfinite(values).all():
            return
        median = ndimage.median_filter(values, self.window, mode="mirror")
        lowest = ndimage.minimum_filter1d(values, self.window, mode="mirror")
        steps = np.abs(np.diff(values, prepend=values[1]))
        span = min(4 * self.window + 1, len(values) - 1 | 1)
        noise = ndimage.median_filter(steps, span, mode="mirror") / _MEDIAN_STEP
        height = values - median
        spikes = (height > self.threshold * noise) & (height > 2 * (median - lowest))
        if spikes.any():
            # A ray spills into the pixels beside it.
            spikes |= ndimage.binary_dilation(spikes) & (height > self.threshold / 3 * noise)
            kept = np.flatnonzero(~spikes)
            values[spikes] = np.interp(np.flatnonzero(spikes), kept, values[kept])

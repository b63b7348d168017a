"""Averaging repeated exposures, without their cosmic rays."""

import numpy as np
from scipy import ndimage

from brothwatch_models.arrays import BoolArray, FloatArray

_BAND_PIXELS = 15
_NOISE_PIXELS = 63
_DEVIATIONS = 8
# A real band grows and shrinks between exposures, with bubbles and the laser, by up to this share.
_FLICKER = 0.3
# The median size of a sum of four standard normal values.
_MEDIAN_OF_FOUR = 1.349
_LEAST_NOISE = 0.5  # counts are whole numbers


def average(exposures: FloatArray, full_scale: int, *, reject_rays: bool) -> FloatArray:
    """The mean of (n, pixels) counts. A pixel is NaN if a count that went into it is saturated."""
    kept = np.ones(exposures.shape, dtype=bool)
    if reject_rays and len(exposures) > 1:
        kept = ~_rays(exposures)
    return np.asarray(np.where(exposures < full_scale, exposures, np.nan).mean(axis=0, where=kept))


def _rays(exposures: FloatArray) -> BoolArray:
    """Where one exposure stands sharply above the others. A pixel keeps at least half."""
    typical = np.sort(exposures, axis=0)[(len(exposures) - 1) // 2]
    above = exposures - typical
    # What is broad is a change of brightness, and no ray.
    sharp = above - _running_median(above, _BAND_PIXELS)
    # Differences between exposures, and then between pixels, leave nothing but noise.
    steps = np.abs(np.diff(np.diff(exposures, axis=0), axis=1, prepend=0))
    noise = _running_median(steps, _NOISE_PIXELS).mean(axis=0) / _MEDIAN_OF_FOUR
    band = typical - ndimage.minimum_filter1d(typical, _BAND_PIXELS)
    struck = sharp > _DEVIATIONS * np.maximum(noise, _LEAST_NOISE) + _FLICKER * band
    # A ray spills into the pixels beside it.
    return np.asarray(ndimage.maximum_filter1d(struck, 3, axis=1) & (above > 0))


def _running_median(rows: FloatArray, window: int) -> FloatArray:
    # Row by row, because SciPy is far quicker in one dimension.
    window = min(window, rows.shape[1] - 1 | 1)
    return np.array([ndimage.median_filter(row, window, mode="mirror") for row in rows])

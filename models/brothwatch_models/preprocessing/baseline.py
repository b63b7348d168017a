"""Removing a smooth background, such as fluorescence."""

from typing import Literal

import numpy as np
from numpy.polynomial import Legendre
from pydantic import Field

from brothwatch_models.arrays import FloatArray
from brothwatch_models.preprocessing.layout import Layout, widen
from brothwatch_models.preprocessing.step import Learned, Operation, Step


class Baseline(Step):
    """Subtract a baseline, fitted to each segment of each spectrum.

    Attributes
    ----------
    method : str
        `asls` is asymmetric least squares, with `smoothness` (lambda) and `asymmetry` (p).
        `modpoly` is a polynomial of `order`, pressed under the bands. Both come from pybaselines,
        and stop at `tolerance` or after `iterations`. `polynomial` is plain least squares.
    """

    kind: Literal["baseline"] = "baseline"
    method: Literal["asls", "modpoly", "polynomial"] = "asls"
    smoothness: float = Field(default=1e6, gt=0, le=1e12)
    asymmetry: float = Field(default=0.01, ge=1e-6, lt=1)
    order: int = Field(default=2, ge=0, le=12)
    iterations: int = Field(default=50, ge=1, le=1000)
    tolerance: float = Field(default=1e-3, gt=0)

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        segments = layout.segments(self.kind, 4 if self.method == "asls" else self.order + 2)
        axis = layout.axis
        points = axis.points if axis.kind == "line" else axis.points[:, 1]

        def apply(spectra: FloatArray) -> FloatArray:
            corrected = spectra.copy()
            for spectrum in np.atleast_2d(corrected):
                for segment in segments:
                    spectrum[segment] -= self._estimate(points[segment], spectrum[segment])
            return corrected

        return Operation(apply, lambda needed: widen(needed, segments, len(layout)), layout)

    def _estimate(self, points: FloatArray, values: FloatArray) -> FloatArray:
        if not 0 < np.ptp(values) < np.inf:
            return values
        try:
            if self.method == "polynomial":
                return np.asarray(Legendre.fit(points, values, self.order)(points))
            import pybaselines  # slow to import, and few recipes need it

            # A fitter keeps state between calls, so threads cannot share one.
            fitter = pybaselines.Baseline(points, check_finite=False)
            stop = {"max_iter": self.iterations, "tol": self.tolerance}
            if self.method == "asls":
                return np.asarray(fitter.asls(values, self.smoothness, self.asymmetry, **stop)[0])
            return np.asarray(fitter.modpoly(values, self.order, **stop)[0])
        except np.linalg.LinAlgError:
            return np.full_like(values, np.nan)

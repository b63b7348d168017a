"""Steps that shift and scale: SNV, MSC, mean normalisation and autoscaling."""

import math
from typing import ClassVar, Literal

import numpy as np

from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError
from brothwatch_models.preprocessing.layout import Layout
from brothwatch_models.preprocessing.step import Learned, Operation, Step, all_points, same_points

# Variation below this share of the level is rounding error, which scaling must not magnify.
_ROUNDING = 1e-10


class SNV(Step):
    """Standard normal variate: give each spectrum mean 0 and population standard deviation 1."""

    kind: Literal["snv"] = "snv"
    rescales: ClassVar = True

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        count = len(layout)
        averager = np.full(count, 1 / count)

        def factor(mean: float, squares: float) -> float:
            spread = math.sqrt(squares / count)
            return 1 / spread if _ROUNDING * abs(mean) < spread < math.inf else math.nan

        def apply(spectra: FloatArray) -> FloatArray:
            if spectra.ndim == 2:
                return np.array([apply(spectrum) for spectrum in spectra])
            mean = spectra.dot(averager)
            centred: FloatArray = spectra - mean
            centred *= factor(mean, centred.dot(centred))
            return centred

        return Operation(apply, all_points, layout)


class MSC(Step):
    """Multiplicative scatter correction: undo offset and gain against the mean spectrum."""

    kind: Literal["msc"] = "msc"
    rescales: ClassVar = True
    learns: ClassVar = ("reference",)

    def learn(self, spectra: FloatArray) -> Learned:
        return {"reference": spectra.mean(axis=0)}

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        level = learned["reference"].mean()
        shape = learned["reference"] - level
        if not shape.std() > _ROUNDING * abs(level):
            raise InputError("the msc step found a flat mean spectrum: move or remove the step")
        to_gain = shape / (shape @ shape)

        def apply(spectra: FloatArray) -> FloatArray:
            centred = spectra - spectra.mean(axis=-1, keepdims=True)
            gain = (centred @ to_gain)[..., None]
            # A negative gain would turn an upside-down spectrum into a normal one.
            return np.asarray(centred / np.where(gain > _ROUNDING, gain, np.nan) + level)

        return Operation(apply, all_points, layout)


class MeanNormalisation(Step):
    """Divide each spectrum by the mean of its absolute values."""

    kind: Literal["mean_normalisation"] = "mean_normalisation"
    rescales: ClassVar = True

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        def apply(spectra: FloatArray) -> FloatArray:
            return np.asarray(spectra / np.abs(spectra).mean(axis=-1, keepdims=True))

        return Operation(apply, all_points, layout)


class Autoscale(Step):
    """Give each point mean 0 and sample standard deviation 1. A constant one is only centred."""

    kind: Literal["autoscale"] = "autoscale"
    learns: ClassVar = ("mean", "scale")

    def learn(self, spectra: FloatArray) -> Learned:
        mean, scale = spectra.mean(axis=0), spectra.std(axis=0, ddof=min(1, len(spectra) - 1))
        return {"mean": mean, "scale": np.where(scale > _ROUNDING * np.abs(mean), scale, 1.0)}

    def prepare(self, layout: Layout, learned: Learned) -> Operation:
        mean, scale = learned["mean"], learned["scale"]
        if (scale <= 0).any():
            raise InputError("the autoscale step has a scale that is not positive")
        return Operation(lambda spectra: (spectra - mean) / scale, same_points, layout)

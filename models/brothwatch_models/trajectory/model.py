"""A fitted trajectory."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import AxisMismatchError, InputError
from brothwatch_models.matching import match_axis
from brothwatch_models.reader import Reader
from brothwatch_models.trajectory.backtest import TUNNEL_SD
from brothwatch_models.trajectory.comparison import Comparer
from brothwatch_models.trajectory.monitor import Monitor
from brothwatch_models.trajectory.output import Describer
from brothwatch_models.trajectory.packing import plain
from brothwatch_models.trajectory.parts import Parts

SPECTRUM = "spectrum"

_MOST_READERS = 64


class Trajectory:
    """An immutable model of how good batches evolve.

    Attributes
    ----------
    max_age : dict
        By variable, or for `"spectrum"`: how long a measurement stands, in `time_unit`.
    references : tuple of str
        The ids of the batches that it was fitted on.
    """

    kind: ClassVar[Literal["trajectory"]] = "trajectory"

    def __init__(self, axis: Axis, parts: Parts) -> None:
        if (axis.kind == "variables") == bool(parts.spectral):
            raise InputError(f"the axis is {axis}, which does not fit the model's inputs")
        if axis.names and len(axis) != len(parts.max_age):
            raise InputError(f"the axis has {axis}, but the model has {len(parts.max_age)} inputs")
        self.axis, self.parts, self.time_unit = axis, parts, parts.time_unit
        self.max_age = dict(zip(axis.names or (SPECTRUM,), parts.max_age, strict=True))
        self.references = tuple(each.batch for each in parts.validation.backtest)
        self._readers: dict[tuple[str, float | None], Reader] = {}

    @cached_property
    def comparer(self) -> Comparer:
        return Comparer(self.parts)

    @cached_property
    def describer(self) -> Describer:
        return Describer(self.axis, self.parts)

    def monitor(self, *, k: float = TUNNEL_SD, state: Mapping[str, Any] | None = None) -> Monitor:
        """Watch one batch, with a tunnel of mean ± `k` SD; from a checkpoint, if one is given."""
        return Monitor(self, k, state)

    def no_output(self, reasons: Sequence[str]) -> dict[str, Any]:
        """A `bad` output, with the keys of any other."""
        return self.describer.nothing(reasons)

    def reader(self, axis: Axis, saturation: float | None = None) -> Reader:
        """Of spectra on `axis`. Raises AxisMismatchError if the model cannot read them."""
        if (reader := self._readers.get((axis.digest, saturation))) is None:
            if self.parts.spectral is None:
                raise AxisMismatchError(f"the model reads {self.axis}, but the axis is {axis}")
            if len(self._readers) >= _MOST_READERS:
                self._readers.clear()
            reader = Reader(self.parts.spectral.preprocessing, axis, saturation)
            self._readers[axis.digest, saturation] = reader
        return reader

    def mismatch(self, axis: Axis) -> str | None:
        """Why measurements on `axis` cannot give all of the inputs, or None."""
        try:
            if self.parts.spectral:
                self.reader(axis)
            else:
                match_axis(self.axis, np.ones(len(self.axis), dtype=np.bool_), axis)
        except AxisMismatchError as error:
            return str(error)
        return None

    def summary(self) -> dict[str, Any]:
        """Settings, limits and the backtest, ready for JSON."""
        parts, validation = self.parts, self.parts.validation
        tested, latent = validation.backtest, parts.latent
        steps = parts.spectral.preprocessing.steps if parts.spectral else ()
        slopes = (latent.time_loadings @ latent.weights).tolist()
        return {
            "kind": self.kind,
            "axis": str(self.axis),
            "variables": list(self.axis.names),
            "steps": [step.model_dump(mode="json") for step in steps],
            "time_unit": self.time_unit,
            "align": parts.align,
            "max_age": self.max_age,
            "grid": {
                "start": parts.grid.item(0),
                "end": parts.grid.item(-1),
                "points": len(parts.grid),
            },
            "batches": len(tested),
            "components": latent.components,
            "q2": validation.q2_by_components[latent.components - 1],
            "q2_by_components": list(validation.q2_by_components),
            "maturity_coefficients": dict(zip(self.axis.names, slopes, strict=False)),
            "limits": parts.limits.model_dump(exclude={"residual_scale"}),
            "leeway": dict(zip(self.axis.names, parts.leeway.tolist(), strict=False))
            or {SPECTRUM: float(parts.leeway.max())},
            "false_alarm_rate": validation.false_alarm_rate,
            "asked_false_alarm_rate": validation.asked_false_alarm_rate,
            "provisional": validation.false_alarm_rate > validation.asked_false_alarm_rate + 1e-9,
            "backtest": {
                "tunnel": sum(each.tunnel is not None for each in tested),
                "deviation": sum(each.deviation is not None for each in tested),
                "misfits": [each.batch for each in tested if not each.fits],
                "batches": [each.model_dump() for each in tested],
            },
            "notes": list(validation.notes),
        }

    def tunnels(self, k: float = TUNNEL_SD) -> dict[str, Any]:
        """Each score's and each variable's mean ± `k` SD along the grid, ready for JSON.

        The grid is batch time or maturity, as `align` says. None marks what is not watched.
        """
        profile = self.parts.profile

        def band(mean: FloatArray, sd: FloatArray) -> dict[str, Any]:
            return {
                "mean": plain(mean + 0 * sd),
                "low": plain(mean - k * sd),
                "high": plain(mean + k * sd),
            }

        watched = np.where(profile.sd.max(axis=1, keepdims=True) > 0, self.parts.score_sd, np.nan)
        scores = zip(self.parts.latent.scores(profile.mean).T, watched.T, strict=True)
        inputs = zip(
            self.axis.names, self.axis.units, profile.mean.T, profile.watched_sd.T, strict=False
        )
        return {
            "align": self.parts.align,
            "time_unit": self.time_unit,
            "k": k,
            "grid": profile.grid.tolist(),
            "scores": [band(mean, sd) for mean, sd in scores],
            "inputs": {name: {"unit": unit} | band(mean, sd) for name, unit, mean, sd in inputs},
            "deviation_limit": self.parts.limits.deviation,
        }

    def to_json(self) -> dict[str, Any]:
        """The model file's keys that belong to this kind."""
        return {"axis": self.axis.to_json()} | self.parts.model_dump(mode="json")

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Trajectory":
        """The inverse of `to_json`. Anything amiss raises a ValueError."""
        rest = dict(document)
        try:
            axis = Axis.from_json(rest.pop("axis", None))
        except (TypeError, AttributeError):
            raise InputError("the axis has entries or units of the wrong type") from None
        return cls(axis, Parts.model_validate(rest, context={"axis": axis}))

    def __reduce__(self) -> tuple[Any, ...]:
        # Lets a worker process hand back its result, without the readers' closures.
        return Trajectory, (self.axis, self.parts)

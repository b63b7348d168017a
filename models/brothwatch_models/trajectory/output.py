"""The `trajectory` of a result. It has the same keys whatever its quality."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from brothwatch_models.axis import Axis
from brothwatch_models.trajectory.comparison import Comparison
from brothwatch_models.trajectory.packing import plain
from brothwatch_models.trajectory.parts import Parts


class Describer:
    """Writes one model's outputs."""

    def __init__(self, axis: Axis, parts: Parts) -> None:
        self._names, self._unit, self._limits = list(axis.names), parts.time_unit, parts.limits
        self._variances = parts.latent.score_variances.tolist()

    def nothing(self, reasons: Sequence[str], time: float | None = None) -> dict[str, Any]:
        """A `bad` output."""
        blank = [None] * len(self._names)
        return {
            "quality": "bad",
            "reasons": list(reasons),
            "time": time,
            "time_unit": self._unit,
            "scores": [dict.fromkeys(("value", "mean", "low", "high")) for _ in self._variances],
            "maturity": None,
            "ahead": None,
            "t2": None,
            "t2_limit": self._limits.t2,
            "dmodx": None,
            "dmodx_limit": self._limits.dmodx,
            "deviation": None,
            "deviation_limit": self._limits.deviation,
            "inputs": {"names": self._names}
            | dict.fromkeys(("value", "mean", "low", "high"), blank),
        }

    def beyond(self, seen: Comparison, reasons: list[str]) -> dict[str, Any]:
        """Where there is no average batch to compare with: values, and no limits around them."""
        full, output = self.describe(seen, 0.0, None, reasons), self.nothing(reasons, seen.time)
        for blank, score in zip(output["scores"], seen.scores, strict=True):
            blank["value"] = score
        output["inputs"]["value"] = full["inputs"]["value"]
        return output | {key: full[key] for key in ("quality", "maturity", "t2", "dmodx")}

    def describe(
        self, seen: Comparison, k: float, deviation: float | None, reasons: list[str]
    ) -> dict[str, Any]:
        """The output for a comparison that could be judged."""
        t2, scores, limits = 0.0, [], self._limits
        for value, mean, sd, variance in zip(
            seen.scores, seen.score_means, seen.score_sds, self._variances, strict=True
        ):
            t2 += value * value / variance
            scores.append(
                {"value": value, "mean": mean, "low": mean - k * sd, "high": mean + k * sd}
            )
        scale = limits.residual_scale
        dmodx = math.sqrt(seen.squared_residual / scale) if scale else None
        if not t2 + (dmodx or 0.0) < math.inf:
            return self.nothing(["an input is impossibly large"], seen.time)
        return {
            "quality": "uncertain" if reasons else "good",
            "reasons": reasons,
            "time": seen.time,
            "time_unit": self._unit,
            "scores": scores,
            "maturity": seen.maturity,
            "ahead": seen.maturity - seen.usual_maturity,
            "t2": t2,
            "t2_limit": limits.t2,
            "dmodx": dmodx,
            "dmodx_limit": limits.dmodx,
            "deviation": deviation,
            "deviation_limit": limits.deviation,
            "inputs": self._inputs(seen, k),
        }

    def _inputs(self, seen: Comparison, k: float) -> dict[str, Any]:
        if not self._names:
            return {"names": [], "value": [], "mean": [], "low": [], "high": []}
        observed, mean, half, listed = seen.observed, seen.expected, k * seen.sd, np.ndarray.tolist
        if not seen.whole:
            observed, mean = np.where(np.isnan(seen.z), np.nan, observed), mean + 0 * half
            listed = plain  # type: ignore[assignment]
        return {
            "names": self._names,
            "value": listed(observed),
            "mean": listed(mean),
            "low": listed(mean - half),
            "high": listed(mean + half),
        }

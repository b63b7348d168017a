"""From a detector's counts to a measurement: saturation and the dark reading."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from brothwatch_drivers.measurement import Measurement
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.screening import SATURATED


def assemble(
    axis: Axis,
    light: FloatArray,
    dark: FloatArray | None,
    *,
    subtract: bool,
    settings: Mapping[str, Any],
    fault: str | None,
) -> Measurement:
    """Build a measurement from counts in which NaN marks saturation. A `fault` makes it `bad`.

    A saturated point stays missing, since less its dark reading it would look like a true value.
    The measurement stays `good`, so that only the models that read that point go without a value.
    """
    reasons = [fault] if fault else []
    saturated = np.isnan(light if dark is None else light - dark)
    if saturated.any():
        reasons.append(
            f"the detector is saturated at {saturated.sum()} of {len(axis)} points, the first at "
            f"{axis.labels[saturated.argmax()]}, which are left missing: shorten exposure_s"
        )
    if subtract and dark is not None:
        light, dark = light - dark, None
    return Measurement(
        None,
        axis,
        np.where(np.isnan(light), SATURATED, light),
        settings=settings,
        dark=None if dark is None else np.where(np.isnan(dark), SATURATED, dark),
        quality="bad" if fault or saturated.all() else "good",
        reasons=tuple(reasons),
    )

"""What an instrument hands over."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brothwatch_models.axis import Axis
from brothwatch_models.quality import Quality


@dataclass(frozen=True, slots=True, eq=False)
class Measurement:
    """Values on an axis at one time, exactly as the instrument gave them.

    Attributes
    ----------
    time : datetime with a zone, or None
        None when the instrument keeps no time; the receipt time then stands in.
    values, dark : float32 or float64 arrays of shape (len(axis),)
        NaN is a missing value. `dark` is a dark reading that has not been subtracted.
    counter : int or None
        The instrument's count of its measurements. The service records a skip as a gap.
    settings : mapping
        Acquisition settings, as JSON values.
    quality, reasons
        The instrument's own verdict on the whole measurement.
    variable_quality : mapping
        Its verdict on single named variables; those not listed are good.
    backlog : bool
        Whether it is known to have been made before some that were delivered already. An earlier
        time is then kept, and not taken for a clock that has stepped back.
    """

    time: datetime | None
    axis: Axis
    values: NDArray[np.floating[Any]]
    counter: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    dark: NDArray[np.floating[Any]] | None = None
    quality: Quality = "good"
    reasons: tuple[str, ...] = ()
    variable_quality: Mapping[str, Quality] = field(default_factory=dict)
    backlog: bool = False

"""What goes into a trajectory, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from brothwatch_models.arrays import BoolArray, FloatArray
from brothwatch_models.axis import Axis

Alignment = Literal["time", "maturity"]
TimeUnit = Literal["s", "min", "h", "d", "sample"]
Progress = Callable[[float], None]


@dataclass(frozen=True, eq=False)
class BatchData:
    """The measurements of one batch.

    Attributes
    ----------
    times : ndarray of shape (n_rows,)
        Since the batch's start, in the model's time unit. They rise, and may repeat.
    values : ndarray of shape (n_rows, len(axis))
        For named variables, NaN is an input of which the row says nothing.
    dark : ndarray of the shape of `values`, optional
        For a recipe with a dark step.
    """

    id: str
    times: FloatArray
    values: FloatArray
    dark: FloatArray | None = None

    def rows(self, axis: Axis | None = None) -> "list[Row]":
        """The rows, as a monitor takes them. `axis` is that of spectra, if not the model's."""
        darks = [None] * len(self.times) if self.dark is None else self.dark
        return [
            Row(time, values, axis=axis, dark=dark)
            for time, values, dark in zip(self.times.tolist(), self.values, darks, strict=True)
        ]


@dataclass(slots=True, eq=False)
class Row:
    """What one measurement says, at a batch time in the model's unit.

    Attributes
    ----------
    values : ndarray
        Named variables in the model's order, with NaN where the held value stands. Or a spectrum
        on `axis`, which by default is the model's.
    bad, uncertain : bool, or for named variables a mask, optional
        A `bad` input is missing from now on, whatever was held.
    """

    time: float
    values: FloatArray
    bad: BoolArray | bool | None = None
    uncertain: BoolArray | bool | None = None
    axis: Axis | None = None
    dark: FloatArray | None = None
    saturation: float | None = None


class Contribution(TypedDict):
    """One input's, or one band's, signed part in a departure from the average batch."""

    variable: str
    value: float
    observed: float
    expected: float
    unit: str | None


@dataclass(slots=True, eq=False)
class Verdict:
    """The first abnormal verdict is the alarm. A normal one clears it, unless `uncertain`."""

    abnormal: bool
    uncertain: bool
    value: float
    limit: float
    message: str
    contributions: Callable[[], list[Contribution]]


@dataclass(slots=True, eq=False)
class Step:
    """A result's `trajectory`, and the verdicts on its alarms. With None, an alarm holds.

    `fault` says why the row's spectrum is `bad`, which is a matter for the probe's alarm.
    """

    output: dict[str, Any]
    tunnel: Verdict | None
    deviation: Verdict | None
    fault: str | None = None

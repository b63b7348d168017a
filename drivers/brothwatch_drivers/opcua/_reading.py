"""Turns an acquisition into a measurement, with a reason for everything that is wrong with it."""

import reprlib
from datetime import UTC, datetime
from typing import Any

import numpy as np
from asyncua import ua
from numpy.typing import NDArray

from brothwatch_drivers.driver import Health, InstrumentSetup
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.opcua._grouping import Acquisition, Change, same
from brothwatch_drivers.opcua._options import Options, Role
from brothwatch_models.axis import MAX_AXIS_LENGTH, Axis
from brothwatch_models.errors import InputError
from brothwatch_models.quality import Quality, worst

# DeviceHealthEnumeration of OPC 10000-100.
HEALTH_BY_CODE: tuple[Health, ...] = (
    "normal",
    "failure",
    "function_check",
    "out_of_specification",
    "maintenance_required",
)

_ADI_STATUSES = {0: "not used", 1: "good", 2: "bad", 3: "unknown", 4: "partial"}
# Axes agree within this share of a step, which allows for rounding and for float32.
_AXIS_TOLERANCE = 0.01

Findings = list[tuple[Quality, str]]


def decode(role: Role, variant: ua.Variant | None) -> Any:
    """A node's value, with a spectrum as an array. What is not a spectrum is left as it came."""
    value = variant.Value if variant else None
    if variant is None or role != "spectrum" or not isinstance(value, list):
        return value
    if not value:
        return None
    if not isinstance(value[0], int | float) or len(value) > MAX_AXIS_LENGTH:
        return value
    return np.array(
        value, np.float32 if variant.VariantType == ua.VariantType.Float else np.float64
    )


class Reader:
    """Reads the acquisitions of one subscription.

    `previous` is the last measurement delivered, on this connection or the one before.
    """

    def __init__(
        self, setup: InstrumentSetup, options: Options, previous: Measurement | None
    ) -> None:
        self._setup, self._options, self._previous = setup, options, previous
        self._axis_fault: str | None = None
        self._known_axis: tuple[Change | None, int, Axis, str | None] | None = None

    def health(self, latest: dict[Role, Change]) -> tuple[Health, str]:
        """The instrument's state, from what its nodes hold now."""
        if (reported := _reported_health(latest)) == "failure":
            return reported, "the analyser reports failure"
        if spectrum := latest.get("spectrum"):
            name = spectrum.status.name
            if name == "BadOutOfService":
                return "function_check", "the analyser is out of service"
            if spectrum.status.is_bad() and name != "BadWaitingForInitialData":
                return "failure", f"the spectrum has status {name}: check the analyser"
            if spectrum.value is not None and not isinstance(spectrum.value, np.ndarray):
                return "failure", _not_a_spectrum(spectrum)
        if self._axis_fault:
            return "failure", self._axis_fault
        if reported != "normal":
            return reported, f"the analyser reports {reported.replace('_', ' ')}"
        return "normal", ""

    def measurement(self, acquisition: Acquisition) -> Measurement | None:
        """None when the changes hold no new acquisition, as when only a status changed."""
        if not self._is_new(acquisition):
            return None
        findings: Findings = []
        values = self._values(acquisition, findings)
        if values is None:
            known = self._previous.axis if self._previous else self._setup.axis
            axis = known or Axis.line([0], "pixel")
            values = np.full(len(axis), np.nan)
        else:
            axis = self._axis(acquisition, len(values), findings)
        if acquisition.doubtful:
            findings.append(("uncertain", "the spectrum cannot be matched to its counter and time"))
        if acquisition.cut_short:
            findings.append(("uncertain", "the connection ended while the spectrum was written"))
        time = self._time(acquisition, findings)
        counter = _counter(acquisition, findings)
        self._judge_status(acquisition, findings)
        self._previous = Measurement(
            time,
            axis,
            values,
            counter,
            quality=worst(*(quality for quality, _ in findings)),
            reasons=tuple(reason for _, reason in findings),
        )
        return self._previous

    def _repeats(self, values: object) -> bool:
        return self._previous is not None and same(values, self._previous.values)

    def _is_new(self, acquisition: Acquisition) -> bool:
        spectrum, counter = (acquisition.changed.get(role) for role in ("spectrum", "counter"))
        if (
            spectrum
            and isinstance(spectrum.value, np.ndarray)
            and not self._repeats(spectrum.value)
        ):
            return True
        if counter is None or not isinstance(counter.value, int | float):
            return False
        if counter.initial:
            return False
        before = acquisition.before.get("counter")
        if before and isinstance(before.value, int | float):
            # A counter that is set back starts an experiment, and counts nothing.
            return counter.value > before.value
        known = self._previous.counter if self._previous else 0
        return bool(counter.value) and counter.value != known

    def _values(self, acquisition: Acquisition, findings: Findings) -> NDArray[Any] | None:
        spectrum = acquisition.held.get("spectrum")
        if spectrum and not spectrum.status.is_good():
            quality: Quality = "bad" if spectrum.status.is_bad() else "uncertain"
            findings.append((quality, f"the spectrum has status {spectrum.status.name}"))
        if spectrum is None or spectrum.value is None:
            findings.append(("bad", "the analyser sent no values"))
        elif not isinstance(spectrum.value, np.ndarray):
            findings.append(("bad", _not_a_spectrum(spectrum)))
        elif "spectrum" not in acquisition.changed and not acquisition.rewritten:
            findings.append(("bad", "the counter advanced without a new spectrum"))
        else:
            if self._repeats(spectrum.value):
                findings.append(("uncertain", "the spectrum is identical to the one before"))
            return spectrum.value
        return None

    def _axis(self, acquisition: Acquisition, length: int, findings: Findings) -> Axis:
        source, old = acquisition.held.get("axis"), acquisition.before.get("axis")
        spectrum = acquisition.changed.get("spectrum")
        if source and spectrum and not source.stamped_with(spectrum):
            if source.initial:
                late = spectrum.initial and source.at - spectrum.at > self._options.settle
            else:
                late = source is not old and source.at > spectrum.at
                # Where only one of the two axes has the spectrum's length, that settles it.
                if late and _fits(old, length) != _fits(source, length):
                    source, late = old if _fits(old, length) else source, False
            if late:
                findings.append(("uncertain", "the axis was written after the spectrum"))
        if self._known_axis is None or self._known_axis[:2] != (source, length):
            self._known_axis = (source, length, *_choose_axis(source, self._setup.axis, length))
        axis, self._axis_fault = self._known_axis[2:]
        if self._axis_fault:
            findings.append(("bad", self._axis_fault))
        return axis

    def _time(self, acquisition: Acquisition, findings: Findings) -> datetime | None:
        spectrum = acquisition.changed.get("spectrum")
        own = spectrum.source if spectrum else None
        node = acquisition.held.get("time")
        if node is None or acquisition.doubtful:
            return own
        if "time" not in acquisition.changed and not (spectrum and node.stamped_with(spectrum)):
            findings.append(("uncertain", "the analyser gave no new time"))
            return own
        try:
            time = datetime.fromisoformat(node.value) if isinstance(node.value, str) else node.value
        except ValueError:
            time = None
        if not (isinstance(time, datetime) and is_set(time) and node.status.is_good()):
            shown = f"{node.value!s:.40} ({node.status.name})"
            findings.append(("uncertain", f"the analyser's time {shown} cannot be used"))
            return own
        if time.tzinfo:
            return time.astimezone(UTC)
        if self._setup.timezone is None:
            findings.append(("uncertain", f"the time {time} has no zone: set timezone"))
            return own
        # When clocks go back an hour comes twice, and the server's own UTC clock tells which.
        folds = (time.replace(tzinfo=self._setup.timezone, fold=fold) for fold in (0, 1))
        return min(folds, key=lambda fold: abs(fold.timestamp() - node.at)).astimezone(UTC)

    def _judge_status(self, acquisition: Acquisition, findings: Findings) -> None:
        if (health := _reported_health(acquisition.held)) not in ("normal", "maintenance_required"):
            reason = f"the analyser reports {health.replace('_', ' ')}"
            findings.append(("bad" if health == "failure" else "uncertain", reason))
        if (status := acquisition.held.get("status")) is None:
            return
        options = self._options
        adi = options.good_status is None
        if not status.status.is_good():
            findings.append(("uncertain", f"the status node has status {status.status.name}"))
        elif status.value not in (options.good_status or [1]):
            bad = status.value in (options.bad_status or ([2] if adi else []))
            name = (
                _ADI_STATUSES.get(status.value) if adi and isinstance(status.value, int) else None
            )
            reason = f"the acquisition's status is {name or reprlib.repr(status.value)}"
            findings.append(("bad" if bad else "uncertain", reason))


def is_set(time: datetime) -> bool:
    """OPC UA writes a missing time as the first or the last that it can hold."""
    return 1970 < time.year < 9999


def _not_a_spectrum(spectrum: Change) -> str:
    return (
        f"the spectrum node holds a {type(spectrum.value).__name__} that is not one list of up to "
        f"{MAX_AXIS_LENGTH} numbers: check nodes.spectrum"
    )


def _reported_health(nodes: dict[Role, Change]) -> Health:
    code = nodes["health"].value if "health" in nodes else None
    known = isinstance(code, int) and 0 <= code < len(HEALTH_BY_CODE)
    return HEALTH_BY_CODE[code] if known and code else "normal"


def _counter(acquisition: Acquisition, findings: Findings) -> int | None:
    node = acquisition.held.get("counter")
    if node is None or acquisition.doubtful:
        return None
    if "counter" not in acquisition.changed:
        findings.append(("uncertain", "the spectrum changed without a new counter"))
        return None
    whole = isinstance(node.value, int | float) and abs(node.value) < 2**63 and node.value % 1 == 0
    if not (whole and node.status.is_good()):
        shown = f"{reprlib.repr(node.value)} ({node.status.name})"
        findings.append(("uncertain", f"the analyser's counter {shown} cannot be used"))
        return None
    return int(node.value)


def _served_axis(source: Change | None, length: int) -> Axis | None:
    """The server's axis, or None where it states none. Raises InputError on a broken one."""
    if source is None:
        return None
    if not source.status.is_good() and source.status.name != "BadWaitingForInitialData":
        raise InputError(f"it has status {source.status.name}")
    value = source.value
    if isinstance(value, ua.AxisInformation):
        unit, span = value.EngineeringUnits.DisplayName.Text, value.EURange
        if value.AxisSteps:
            return Axis.line(value.AxisSteps, unit)
        if span.Low == span.High:
            return None
        if value.AxisScaleType != ua.AxisScaleEnumeration.Linear:
            raise InputError("it is not linear and lists no steps")
        return Axis.line(np.linspace(span.Low, span.High, length), unit)
    if value is None or value == []:
        return None
    if not isinstance(value, list) or not isinstance(value[0], int | float):
        raise InputError(f"it holds {reprlib.repr(value)}, which is not a list of numbers")
    return Axis.line(value)


def _fits(source: Change | None, length: int) -> bool:
    try:
        return len(_served_axis(source, length) or ()) == length
    except InputError:
        return False


def _choose_axis(
    source: Change | None, planned: Axis | None, length: int
) -> tuple[Axis, str | None]:
    """The axis to deliver on, and its fault. Values with no trustworthy axis are kept by pixel."""
    pixels = Axis.line(np.arange(length), "pixel")
    try:
        served = _served_axis(source, length)
    except InputError as error:
        return pixels, f"the server's axis cannot be used: {error}"
    axis = served or planned
    if axis is None:
        return pixels, "the server gives no axis: set axis or nodes.axis in the plant file"
    if len(axis) != length:
        owner = "server's" if served else "plant file's"
        return pixels, f"the spectrum has {length} values, but the {owner} axis has {axis}"
    if served is None or planned is None:
        return axis, None
    if not _agree(served, planned):
        return served, (
            f"the server's axis ({served}) differs from the plant file's ({planned}): "
            "correct one, or remove the plant file's"
        )
    return Axis.line(planned.points, planned.unit or served.unit), None


def _agree(served: Axis, planned: Axis) -> bool:
    if len(served) != len(planned) or len({served.unit, planned.unit} - {None}) > 1:
        return False
    step = np.ptp(planned.points) / len(planned)
    return bool(np.abs(served.points - planned.points).max() <= _AXIS_TOLERANCE * step)

"""`brothwatch check --connect`: one measurement from each instrument, which is not stored."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np

from brothwatch.cli.output import printable
from brothwatch.cli.running import run_until_stopped
from brothwatch.engine.clock import CLOCK_TOLERANCE, SECOND, system_clock, to_micros
from brothwatch_drivers import supervision
from brothwatch_drivers.driver import Driver, Health
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.waiting import alongside, pause
from brothwatch_models.errors import InputError

# A driver that reports failure may be about to hand over the measurement that shows it.
_GRACE_S = 1.0
_SHOWN = 6


def try_instruments(drivers: Mapping[str, Driver], timeout: float) -> None:
    """Try all at once, and print each as it answers. Raises `InputError` unless all work."""
    working: set[str] = set()

    async def try_one(name: str, driver: Driver) -> None:
        trial = _Trial()
        await trial.run(driver, timeout)
        problems = trial.problems(timeout)
        if not problems:
            working.add(name)
        lines = [*problems, *trial.remarks()]
        print(f"{name}: {'FAILED' if problems else 'works'}")
        print(*(f"  {printable(line)}" for line in lines), sep="\n", flush=True)

    async def try_all() -> None:
        async with asyncio.TaskGroup() as tasks:
            for name, driver in drivers.items():
                tasks.create_task(try_one(name, driver))

    logging.getLogger(supervision.__name__).setLevel(logging.ERROR)  # failures are printed here
    run_until_stopped(try_all())
    if failed := [name for name in drivers if name not in working]:
        raise InputError(
            f"{len(failed)} of {len(drivers)} instruments gave no usable measurement: "
            f"{', '.join(failed)}"
        )


class _Trial:
    """A sink that keeps the first measurement, and what the driver said on the way to it."""

    def __init__(self) -> None:
        self._first: Measurement | None = None
        self._health: tuple[Health, str] | None = None
        self._unreadable: dict[str, str | None] = {}
        self._news, self._over = asyncio.Event(), asyncio.Event()

    async def run(self, driver: Driver, timeout: float) -> None:
        async with alongside(supervision.keep_running(driver, self, sleep=self._end)):
            await pause(timeout, unless=self._news)
            if self._news.is_set():
                await pause(_GRACE_S, unless=self._over)

    async def _end(self, _: float = 0) -> None:
        """Hold the driver where it is until it is cancelled."""
        self._news.set()
        self._over.set()
        await asyncio.Event().wait()

    async def measurement(self, measurement: Measurement) -> None:
        self._first = measurement
        await self._end()

    async def health(self, health: Health, message: str = "") -> None:
        self._health = (health, message)
        if health == "failure":
            self._news.set()

    async def unreadable(self, name: str, cause: str | None) -> None:
        self._unreadable[name] = cause

    async def gap(self, reason: str, missed: int | None = None) -> None:
        """One measurement has no gaps."""

    async def batch(self, batch_id: str | None, time: datetime | None = None) -> None:
        """A trial starts and ends no batch."""

    async def remember(self, key: str, note: str | None) -> None:
        """The service's notes stay as they are, so it will still take what is read here."""

    async def recall(self) -> Mapping[str, str]:
        return {}

    def problems(self, timeout: float) -> list[str]:
        first, (health, message) = self._first, self._health or (None, "")
        found = [f"{name} cannot be read: {why}" for name, why in self._unreadable.items() if why]
        if health == "failure":
            found.append(message or "the instrument reports failure")
        elif first is None:
            found.append(
                f"{'connected, but ' if health else ''}no measurement came within {timeout:g} s: "
                "check that the instrument is measuring, or raise --timeout"
            )
        elif first.quality == "bad":
            found.append("the measurement is bad")
        elif bad := [name for name, each in first.variable_quality.items() if each == "bad"]:
            found.append(f"there is no value for {', '.join(bad)}")
        return found

    def remarks(self) -> list[str]:
        first, (health, message) = self._first, self._health or ("normal", "")
        lines = [] if health in ("normal", "failure") else [f"health: {health}, {message}"]
        if first is None:
            return lines
        lines += [f"{first.quality} measurement of {first.axis}", _values(first)]
        if first.time:
            ahead = to_micros(first.time) - system_clock() if first.time.tzinfo else 0
            doubt = f", {ahead / SECOND:.0f} s ahead: check its clock" * (ahead > CLOCK_TOLERANCE)
            lines.append(f"made at {first.time.isoformat()}{doubt}")
        if first.settings:
            lines.append(", ".join(f"{name} {value}" for name, value in first.settings.items()))
        return lines + [reason for reason in first.reasons if reason != message]


def _values(measurement: Measurement) -> str:
    axis, values = measurement.axis, measurement.values
    if axis.kind == "variables":
        units = (f" {unit}" if unit else "" for unit in axis.units)
        named = zip(axis.names, _numbers(values.tolist()), units, strict=True)
        return ", ".join(f"{name} {number}{unit}" for name, number, unit in named)
    shown = zip(axis.labels, _numbers(values[:_SHOWN].tolist()), strict=False)
    text = ", ".join(f"{label}: {number}" for label, number in shown)
    finite = values[np.isfinite(values)]
    if len(values) > _SHOWN and len(finite):
        text += f", ...; all from {finite.min():.5g} to {finite.max():.5g}"
    return text


def _numbers(values: Sequence[float]) -> list[str]:
    return [f"{each:.5g}" if np.isfinite(each) else "missing" for each in values]

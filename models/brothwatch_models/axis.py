"""What each value in a measurement is."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import orjson
from numpy.typing import ArrayLike

from brothwatch_models.arrays import FloatArray
from brothwatch_models.errors import InputError

MAX_AXIS_LENGTH = 100_000

_UNIT_SPELLINGS = {
    "cm-1": "cm-1",
    "cm^-1": "cm-1",
    "cm⁻¹": "cm-1",
    "1/cm": "cm-1",
    "nm": "nm",
    "px": "pixel",
    "pixel": "pixel",
    "pixels": "pixel",
}


@dataclass(frozen=True, eq=False)
class Axis:
    """Points on a line, excitation-emission pairs, or named variables.

    Build one with `line`, `pairs` or `variables`. Axes are immutable and compare by content.

    Attributes
    ----------
    points : ndarray of shape (n,) for a line, (n, 2) for pairs, (0,) for variables
        A line rises or falls strictly. A pair is (excitation, emission).
    unit : str or None
        The unit of the points, where known.
    names, units : tuples of length n
        Of named variables only.
    """

    kind: Literal["line", "pairs", "variables"]
    points: FloatArray
    unit: str | None = None
    names: tuple[str, ...] = ()
    units: tuple[str | None, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= len(self) <= MAX_AXIS_LENGTH:
            raise InputError(f"an axis needs 1 to {MAX_AXIS_LENGTH} entries, got {len(self)}")
        if not np.isfinite(self.points).all():
            raise InputError("an axis point is missing or infinite: give a number for each point")
        self.points.flags.writeable = False

    @classmethod
    def line(cls, points: ArrayLike, unit: str | None = None) -> "Axis":
        """Raman shifts, wavelengths or pixels, in the order in which the values come."""
        line = np.array(points, dtype=np.float64)
        if line.ndim != 1:
            raise InputError(f"axis points must be one list of numbers, got shape {line.shape}")
        unit = (unit or "").strip()
        axis = cls("line", line, _UNIT_SPELLINGS.get(unit.lower().replace(" ", ""), unit) or None)
        steps = np.diff(line) * (1 if line[-1] > line[0] else -1)
        if (steps <= 0).any():
            at = int(np.argmax(steps <= 0))
            raise InputError(
                f"axis points must rise or fall throughout, but {line[at + 1]:g} follows "
                f"{line[at]:g}: sort the points and remove repeats"
            )
        return axis

    @classmethod
    def pairs(cls, pairs: ArrayLike) -> "Axis":
        """(Excitation, emission) wavelengths in nm."""
        points = np.array(pairs, dtype=np.float64)
        if points.ndim != 2 or points.shape[1] != 2:
            raise InputError(f"each pair must be [excitation, emission], got shape {points.shape}")
        _refuse_repeats("pair", map(tuple, points.tolist()))
        return cls("pairs", points, "nm")

    @classmethod
    def variables(
        cls, names: Iterable[str], units: Mapping[str, str | None] | None = None
    ) -> "Axis":
        """Named variables, with the units of those that have one."""
        names, units = tuple(names), units or {}
        if not all(isinstance(name, str) and name.strip() for name in names):
            raise InputError("a variable has no name: name each one")
        _refuse_repeats("variable", names)
        if unknown := sorted(set(units) - set(names)):
            raise InputError(f"a unit is given for {unknown[0]!r}, which is not a variable")
        return cls("variables", np.empty(0), None, names, tuple(units.get(n) for n in names))

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Axis":
        """The inverse of `to_json`."""
        match document:
            case {"kind": "line", "points": points}:
                return cls.line(points, document.get("unit"))
            case {"kind": "pairs", "pairs": pairs}:
                return cls.pairs(pairs)
            case {"kind": "variables", "variables": names}:
                return cls.variables(names, document.get("units"))
        raise InputError("an axis needs a kind (line, pairs or variables) and its entries")

    def to_json(self) -> dict[str, Any]:
        """The form used in model files, the store, the API and command output."""
        if self.kind == "variables":
            units = {name: unit for name, unit in zip(self.names, self.units, strict=True) if unit}
            return {"kind": self.kind, "variables": list(self.names), "units": units}
        entries = "points" if self.kind == "line" else "pairs"
        return {"kind": self.kind, entries: self.points.tolist(), "unit": self.unit}

    @cached_property
    def digest(self) -> str:
        """A hash of the content."""
        return hashlib.sha256(orjson.dumps(self.to_json())).hexdigest()[:16]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Each entry's column name in a table: `1001`, `ex340_em460` or the variable's name."""
        if self.kind == "line":
            return tuple(map(_plain, self.points))
        if self.kind == "pairs":
            return tuple(f"ex{_plain(ex)}_em{_plain(em)}" for ex, em in self.points)
        return self.names

    def __len__(self) -> int:
        return len(self.names) or len(self.points)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __str__(self) -> str:
        if self.kind == "line":
            unit = f" {self.unit}" if self.unit else ""
            return f"{len(self)} points from {self.points[0]:g} to {self.points[-1]:g}{unit}"
        if self.kind == "pairs":
            return f"{len(self)} excitation-emission pairs"
        more = ", ..." if len(self) > 8 else ""
        return f"{len(self)} variable{'s' * (len(self) > 1)} ({', '.join(self.names[:8])}{more})"


def _plain(number: float) -> str:
    return np.format_float_positional(number, trim="-")


def _refuse_repeats(what: str, entries: Iterable[Hashable]) -> None:
    for entry, count in Counter(entries).items():
        if count > 1:
            raise InputError(f"the {what} {entry!r} appears {count} times: keep one")

"""The probe and acquisition settings that a calibration saw, and how others differ from them."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from brothwatch_models.document import FROM_LIST
from brothwatch_models.errors import InputError

Setting = str | float
Seen = Mapping[str, tuple[Setting, ...]]
StoredSettings = dict[
    Literal["probe", "exposure_s", "accumulations", "laser_nm", "gain"],
    Annotated[tuple[Setting, ...], Field(min_length=1), FROM_LIST],
]

# (relative, absolute). Instruments report an exposure as they achieved it, and a laser by its
# nominal wavelength in one place and its measured one in another.
_TOLERANCES = {
    "probe": (0.0, 0.0),
    "exposure_s": (0.01, 0.0),
    "accumulations": (0.0, 0.0),
    "laser_nm": (0.0, 1.0),
    "gain": (0.01, 0.0),
}
SETTING_NAMES = tuple(_TOLERANCES)


def seen_in(rows: Iterable[Mapping[str, Any] | None]) -> Seen:
    """The distinct known values of each compared setting: numbers rising, then texts."""
    found: dict[str, set[Setting]] = {name: set() for name in SETTING_NAMES}
    for row in rows:
        if not isinstance(row, Mapping | None):
            raise InputError(f"a row's settings are {row!r}: give a mapping of names, or None")
        for name, values in found.items():
            if row and (value := _known(name, row.get(name))) is not None:
                values.add(value)
    return {
        name: tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))
        for name, values in found.items()
        if values
    }


def unlike(seen: Seen, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `settings` that are known on both sides, and match no value seen."""
    return {
        name: settings[name]
        for name, values in seen.items()
        if (value := _known(name, settings.get(name))) is not None
        and not any(_same(name, value, other) for other in values)
    }


def settings_reason(unlike_settings: Mapping[str, Any]) -> str:
    """Why a value is `uncertain`, from what `Calibration.unlike_settings` found."""
    named = (f"{name} {shown(_known(name, value))}" for name, value in unlike_settings.items())
    return f"settings unlike the calibration's: {', '.join(named)}"


def shown(value: Setting | None) -> str:
    """A setting's value, for a person."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def _known(name: str, value: object) -> Setting | None:
    """A number where the value spells one, else its text. A probe's number is a name."""
    text = "" if value is None else " ".join(str(value).split())
    try:
        number = float(text)
    except ValueError:
        return text or None
    if math.isnan(number):
        return None
    if name == "probe":
        return text if isinstance(value, str) else text.removesuffix(".0")
    return number if math.isfinite(number) else text


def _same(name: str, one: Setting, other: Setting) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return str(one).casefold() == str(other).casefold()
    relative, absolute = _TOLERANCES[name]
    return math.isclose(one, other, rel_tol=relative, abs_tol=absolute)

"""The labels that make up an axis: `1001`, `900 nm`, `ex340_em460`."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from brothwatch_drivers.formats.names import fold, quoted, split_unit
from brothwatch_drivers.formats.numbers import Notation, is_number
from brothwatch_drivers.formats.sheet import Sheet
from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

_UNIT = r"cm\^?-1|cm⁻¹|1/cm|nm|[µμu]m|px|pixels?"
_WITH_UNIT = re.compile(rf"(.{{1,30}}?)[ _]?[(\[]?({_UNIT})[)\]]?", re.IGNORECASE)
_PAIR = re.compile(r"ex[ _]?([\d.,]+)[ _/-]?em[ _]?([\d.,]+)", re.IGNORECASE)
_UNIT_IN_NAME = re.compile(rf"(?<![a-z])({_UNIT})(?![a-z])")
_AXIS_WORD = re.compile(r"wave[ _]?(?:number|length)|raman[ _]?shift|^(?:shift|axis|x|channel)$")


def label_parts(label: str) -> tuple[tuple[str, ...], str | None] | None:
    """A label's one or two numbers, as written, and its unit; None for any other text."""
    label = label.strip()
    if is_number(label):
        return (label,), None
    if (match := _PAIR.fullmatch(label)) and all(map(is_number, match.groups())):
        return match.groups(), "nm"
    if (match := _WITH_UNIT.fullmatch(label)) and is_number(match[1]):
        return (match[1],), match[2].lower()
    return None


def names_an_axis(name: str) -> bool:
    """Whether a column's name, such as `Raman shift (cm-1)`, says that it holds the axis."""
    stem = fold(split_unit(name)[0]).strip("()[]")
    return bool(_AXIS_WORD.search(stem) or _UNIT_IN_NAME.fullmatch(stem))


def stated_unit(name: str) -> str | None:
    """The unit in the name of the column that holds the axis."""
    match = _UNIT_IN_NAME.search(fold(name))
    return match[1] if match else split_unit(name)[1]


def parse_axis(
    sheet: Sheet, labels: Sequence[str], place: Callable[[int], str], unit: str | None = None
) -> Axis:
    """The axis of some labels, all of one form. `place(i)` names label i."""
    numbers: list[str] = []
    forms = []
    for i, label in enumerate(labels):
        if (parts := label_parts(label)) is None:
            raise InputError(
                f"{place(i)}: {quoted(label)} stands among the axis points but is not one: "
                "correct it, or move it before or after them"
            )
        numbers += parts[0]
        forms.append((len(parts[0]), parts[1]))
        if forms[i] != forms[0]:
            raise InputError(
                f"{place(i)}: {quoted(label)} is not of the same kind and unit as "
                f"{quoted(labels[0])}: keep one axis in a file"
            )
    size, own_unit = forms[0]
    notation = Notation(lambda: [numbers], sheet.habits)
    points = notation.parse(numbers, lambda i: place(i // size))
    if unit in ("px", "pixel", "pixels") and (points % 1).any():
        unit = None  # Some instruments keep the heading `Pixel` over a calibrated axis.
    try:
        if size == 2:
            return Axis.pairs(points.reshape(-1, 2))
        return Axis.line(points, own_unit or unit)
    except InputError as error:
        if size == 1 and 2 < (again := _starts_again(points)) <= len(points) / 2:
            raise InputError(
                f"{place(again)}: the axis starts again at {quoted(labels[0])}, and nothing says "
                "what each scan is: add an `id` or `excitation` column, with a header"
            ) from None
        raise InputError(
            f"{place(0)} starts an axis that cannot be used: {error}. "
            "If these are measured values, add the axis to the file"
        ) from None


def _starts_again(points: FloatArray) -> int:
    """Where the first two points come round again; 0 if they do not."""
    if len(points) < 4:
        return 0
    return int(np.append(False, (points[1:-1] == points[0]) & (points[2:] == points[1])).argmax())

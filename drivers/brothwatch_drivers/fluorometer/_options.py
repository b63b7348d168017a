"""A fluorometer's keys in the plant file, and the scan that they describe."""

from collections import Counter
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from brothwatch_drivers.fluorometer._seam import Slots
from brothwatch_drivers.options import Keys
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

_SHORTEST_NM, _LONGEST_NM = 150, 2500


class ScanOptions(Keys):
    """The filters are in slot order: a wavelength in nm, `unused`, or for emission `open`."""

    excitation_filters: list[Any] = Field(min_length=1, max_length=255)
    emission_filters: list[Any] = Field(min_length=1, max_length=255)
    gain: float = Field(1.0, gt=0, le=1e6)
    exposure_s: float = Field(0.1, ge=1e-4, le=60)
    dark: Literal["subtract", "keep"] = "subtract"
    dark_drift: float = Field(50.0, gt=0)
    move_timeout: float = Field(10.0, gt=0, le=600)
    interval: float = Field(120.0, ge=0.01, le=86400)

    @field_validator("excitation_filters", "emission_filters")
    @classmethod
    def _check_filters(cls, filters: list[Any], info: ValidationInfo) -> list[Any]:
        words = ("unused", "open") if info.field_name == "emission_filters" else ("unused",)
        for slot, each in enumerate(filters, 1):
            is_filter = isinstance(each, int | float) and _SHORTEST_NM <= each <= _LONGEST_NM
            if not is_filter and each not in words:
                raise ValueError(
                    f"slot {slot} holds {each!r}: give {_SHORTEST_NM} to {_LONGEST_NM} nm, or "
                    + " or ".join(f'"{word}"' for word in words)
                )
        for each, count in Counter(filters).items():
            if count > 1 and each != "unused":
                raise ValueError(f'{each!r} is in {count} slots: call all but one "unused"')
        return filters


def plan_scan(options: ScanOptions, axis: Axis | None) -> tuple[Axis, list[Slots]]:
    """The pairs to measure, and the slots of each. The pair (ex, ex) is the open slot.

    Without `axis`, each excitation filter is paired with the open slot and every longer emission.
    """
    if axis is None:
        axis = _every_pair(options)
    if axis.kind != "pairs":
        raise InputError(
            f"a fluorometer measures excitation-emission pairs, and not {axis}: write "
            "axis = { pairs = [[340, 460]] }, or remove it to measure all"
        )
    slots = []
    for excitation, emission in axis.points.tolist():
        wanted = {
            "excitation_filters": excitation,
            "emission_filters": "open" if emission == excitation else emission,
        }
        for key, each in wanted.items():
            if each not in getattr(options, key):
                raise InputError(
                    f"the pair [{excitation:g}, {emission:g}] needs {each!r} in {key}: "
                    "add it there, or remove the pair"
                )
        slots.append(Slots(*(getattr(options, k).index(each) + 1 for k, each in wanted.items())))
    return axis, slots


def _every_pair(options: ScanOptions) -> Axis:
    excitations, emissions = (
        sorted(each for each in filters if not isinstance(each, str))
        for filters in (options.excitation_filters, options.emission_filters)
    )
    pairs = [(ex, em) for ex in excitations for em in emissions if em > ex]
    if "open" in options.emission_filters:
        pairs += [(ex, ex) for ex in excitations]
    if not pairs:
        raise InputError(
            "no emission filter is longer than an excitation filter, so nothing can be measured: "
            "check that excitation_filters and emission_filters are not swapped"
        )
    return Axis.pairs(sorted(pairs))

"""Checking a driver's keys in the plant file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from brothwatch_drivers.driver import Driver, DriverFactory, InstrumentSetup
from brothwatch_models.errors import InputError
from brothwatch_models.validation import explain


class Keys(BaseModel):
    """A driver's keys. An unknown key, or a value of another type, is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


K = TypeVar("K", bound=Keys)


def parse_keys(model: type[K], options: Mapping[str, Any]) -> K:
    """Raise `InputError` with each key that is wrong, and its value."""
    try:
        return model.model_validate(dict(options))
    except ValidationError as error:
        raise InputError(explain(error.errors())) from None


def create_by_kind(
    setup: InstrumentSetup, kinds: Mapping[str, DriverFactory], default: str | None = None
) -> Driver:
    """Hand the other keys to the factory that the key `kind` picks."""
    options = dict(setup.options)
    kind = options.pop("kind", default)
    if not isinstance(kind, str) or kind not in kinds:
        found = "missing" if kind is None else repr(kind)
        raise InputError(f"kind is {found}: set it to one of {', '.join(kinds)}")
    return kinds[kind](replace(setup, options=options))

"""What an administrator can ask to have deleted."""

import re
import reprlib
from typing import Annotated, NamedTuple, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, StrictBool

from brothwatch.engine.clock import DAY
from brothwatch.store.records import Deletable
from brothwatch_models.errors import InputError

LEAST_AGE = 7 * DAY

# A year is never shorter than the calendar's. Months are left out: `m` could be minutes.
_UNITS = {"d": DAY, "w": 7 * DAY, "y": 366 * DAY}


class Wish(NamedTuple):
    """Delete `what` from before a time. Good batches and sampled spectra stay unless included."""

    what: Deletable
    before: int
    include_good: bool = False
    include_sampled: bool = False


class Rule(NamedTuple):
    """A standing wish, for what is older than an `age` such as `2y`."""

    what: Deletable
    age: str
    include_good: bool = False
    include_sampled: bool = False


def parse_age(text: object) -> int:
    """In microseconds."""
    match = re.fullmatch(r"([0-9]{1,4}) ?([dwy])", text.strip()) if isinstance(text, str) else None
    if match is None:
        raise InputError(
            f"the age {reprlib.repr(text)} is not a whole number with the unit d, w or y: write it "
            'like "90d", "26w" or "2y"'
        )
    age = int(match[1]) * _UNITS[match[2]]
    if age < LEAST_AGE:
        raise InputError(
            f"the age {text!r} is below the least, 7d: give a longer one, or none to delete nothing"
        )
    return age


def _as_age(text: object) -> object:
    parse_age(text)
    return text


_Age = Annotated[str | None, BeforeValidator(_as_age)]


class RetentionTable(BaseModel):
    """`[retention]` in the plant file. What has no age is kept for good."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    spectra: _Age = None
    results: _Age = None
    events: _Age = None
    include_good: StrictBool = False
    include_sampled: StrictBool = False

    def rules(self) -> tuple[Rule, ...]:
        return tuple(
            Rule(what, age, self.include_good, self.include_sampled)
            for what in get_args(Deletable)
            if (age := getattr(self, what))
        )

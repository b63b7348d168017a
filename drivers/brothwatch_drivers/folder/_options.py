"""The folder driver's keys in the plant file."""

from typing import Literal

from pydantic import Field, field_validator

from brothwatch_drivers.formats.times import DateOrder
from brothwatch_drivers.options import Keys


class Options(Keys):
    """Which files to take, and when one counts as written. Durations are in seconds."""

    path: str = Field(min_length=1, pattern=r"^[^\x00]*$")
    pattern: list[str] = Field(["*"], min_length=1)
    subfolders: bool = False
    interval: float = Field(0.5, ge=0.01, le=3600)
    settle: float = Field(2.0, ge=0.01, le=3600)
    patience: float = Field(30.0, ge=0.01, le=86400)
    timeout: float = Field(60.0, ge=0.01, le=3600)
    date_order: DateOrder | None = None
    untimed: Literal["modified", "arrival"] = "modified"

    @field_validator("pattern", mode="before")
    @classmethod
    def _one_or_several(cls, pattern: object) -> object:
        return [pattern] if isinstance(pattern, str) else pattern

    @field_validator("pattern")
    @classmethod
    def _names_only(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            if not pattern or "/" in pattern or "\\" in pattern:
                raise ValueError(
                    f'{pattern!r} can match no file name: write it like "*.spc", and set '
                    "subfolders = true to look below the folder"
                )
        return patterns

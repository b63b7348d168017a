"""What all answers are made of."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from brothwatch.api.bodies import example

T = TypeVar("T")


def shown(*examples: Any, about: str | None = None) -> Any:
    """A required field with an example."""
    return Field(examples=list(examples), description=about)


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Page(Document, Generic[T]):
    items: list[T]
    next: str | None = shown(None, about="Pass as `after` for the next page; null on the last.")


class Problem(Document):
    """An RFC 9457 problem document."""

    type: str = shown("about:blank")
    title: str = shown("Unprocessable Entity")
    status: int = shown(422)
    detail: str = shown("the time '2026-03-02T09:15:00' has no time zone: end it with Z for UTC")


class Axis(Document):
    model_config = example(kind="line", points=[600.0, 601.0, 602.0], unit="cm-1")

    kind: Literal["line", "pairs", "variables"]
    points: list[float] | None = None
    pairs: list[tuple[float, float]] | None = Field(None, description="Excitation and emission.")
    unit: str | None = None
    variables: list[str] | None = None
    units: dict[str, str] | None = None

"""The kinds of model that the engine serves.

A kind is a row of `KINDS` and a module of its name in this package. It fills one part of a result
with values by name, and everything that reads results follows from that part.
"""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from brothwatch.store.records import Batch, Deployment, Part

if TYPE_CHECKING:
    from brothwatch.engine.applied import Applied, Scene
    from brothwatch.engine.binding import Binding, Wish
    from brothwatch.engine.state import Turn


class Kind(NamedTuple):
    """How the engine treats one kind.

    Attributes
    ----------
    stage
        A measurement passes the lower stages first, so the higher ones can read their values.
    of_instrument
        It judges one instrument's measurements and keeps no state of its own. Its values are that
        instrument's, other models may read them, and the slow lane scores them in any order.
    of_batch
        It judges the running batch with its samples and feeds, always in the slow lane.
    withheld
        It has a live value only while that and all of its inputs are `good`.
    """

    part: Part
    stage: int
    of_instrument: bool = False
    of_batch: bool = False
    withheld: bool = False

    @property
    def follows(self) -> bool:
        """It takes a batch's measurements in order, and keeps a state."""
        return not (self.of_instrument or self.of_batch)


KINDS = {
    "calibration": Kind("predictions", 0, of_instrument=True),
    "decomposition": Kind("scores", 1, of_instrument=True),
    "trajectory": Kind("trajectory", 2),
    "outcome": Kind("outcome", 2),
    "forecast": Kind("forecasts", 3, of_batch=True),
    "advice": Kind("advice", 4, withheld=True),
}
# The parts whose values belong to an instrument. A model may take its inputs from these.
INSTRUMENT_PARTS: tuple[Part, ...] = (
    *(each.part for each in KINDS.values() if each.of_instrument),
    "variables",
)


class Serving(Protocol):
    """What the module of a kind holds."""

    OPTIONS: tuple[str, ...]

    def bind(self, turn: "Turn", model: Any, wish: "Wish") -> "Binding":
        """Check that a model can work where it is wished, and settle its settings."""

    def blank(
        self, deployment: Deployment, names: Mapping[str, str], reasons: list[str]
    ) -> dict[str, Any]:
        """Its part with nothing but `bad` values. This needs no working model."""

    def apply(self, scene: "Scene") -> "Applied":
        """Its output. Raises BehindError, with nothing moved, while it is reading its batch."""

    def read_ahead(self, scene: "Scene") -> None:
        """Only that reading. A kind that judges the batch has none."""

    def objection(self, turn: "Turn", deployment: Deployment, batch: Batch) -> str | None:
        """Of a `withheld` kind: what the batch's samples now hold against its live value."""


@cache
def serving(kind: str) -> Serving:
    return cast(Serving, import_module(f"{__name__}.{kind}"))


def no_output(
    deployment: Deployment, names: Mapping[str, str], reasons: list[str]
) -> dict[str, Any]:
    return {KINDS[deployment.kind].part: serving(deployment.kind).blank(deployment, names, reasons)}


def needs_batch(deployment: Deployment) -> bool:
    return not KINDS[deployment.kind].of_instrument or deployment.settings.get("looks_back", False)

"""Deployments that are behind in a batch. Their outputs stay pending, and are made in time order.

That is so for one that has much of the batch to read first, for a model that follows the batch
from the slow lane or is scored again with an input from there, and for what a backlog cannot hold.
Each has a stored place in the batch, and another for measurements that are scored as late ones.

A place has the `deployment`, `reactor` and `batch` key, the batch's `scope`, `late`, and the time
and id `after` which its work lies. One that a rebuild has left also has the time `until` which the
measurements are old ones, and the `onsets` of the excursions found in those.
"""

from collections.abc import Iterator
from typing import Any

from brothwatch.engine.state import Turn, batch_scope
from brothwatch.store.records import Batch, Deployment

BEHIND = "behind"

Place = dict[str, Any]


def name_of(deployment: Deployment, batch: Batch, late: bool = False) -> str:
    return f"{batch.key}/{deployment.id}{'/late' * late}"


def place_of(
    turn: Turn, deployment: Deployment, batch: Batch | None, late: bool = False
) -> Place | None:
    return turn.scope(BEHIND).get(name_of(deployment, batch, late)) if batch else None


def places_in(turn: Turn, batch: Batch) -> Iterator[tuple[str, Place]]:
    return (each for each in list(turn.scope(BEHIND).items()) if each[1]["batch"] == batch.key)


def is_behind(turn: Turn, deployment: Deployment) -> bool:
    return any(each["deployment"] == deployment.id for each in turn.scope(BEHIND).values())


def lies_ahead(turn: Turn, deployment: Deployment, batch: Batch | None, at: list[int]) -> bool:
    """Whether a deployment that is behind has yet to come to a measurement's time and id."""
    place = place_of(turn, deployment, batch)
    return place is not None and at > place["after"]


def fall_behind(
    turn: Turn, deployment: Deployment, batch: Batch, at: list[int], late: bool = False
) -> None:
    """Have a deployment come back to the measurement of this time and id."""
    after, place = [at[0], at[1] - 1], place_of(turn, deployment, batch, late)
    if place is None or after < place["after"]:
        about = {"deployment": deployment.id, "reactor": batch.reactor, "batch": batch.key}
        place = place or about | {"scope": batch_scope(batch), "late": late}
        turn.remember(BEHIND, name_of(deployment, batch, late), place | {"after": after})
    turn.state.direct.discard(deployment.id)
    turn.state.wake(BEHIND)


def rouse(turn: Turn) -> None:
    """Something has happened that they may be waiting for."""
    if turn.scope(BEHIND):
        turn.state.wake(BEHIND)

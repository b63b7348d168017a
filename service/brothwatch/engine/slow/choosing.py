"""Which deployments run in the slow lane."""

import logging
from dataclasses import replace
from typing import Any

from brothwatch.engine.binding import Wish
from brothwatch.engine.errors import ConflictError
from brothwatch.engine.kinds import KINDS
from brothwatch.engine.state import Turn
from brothwatch.store.records import Deployment
from brothwatch_models.errors import InputError
from brothwatch_models.model_file import Model

log = logging.getLogger(__name__)

# CPU seconds a measurement: as a model states them, and as the writer finds them.
MOST_STATED_S, MOST_MEASURED_S = 0.002, 0.05
_MOST_ON_THE_WALL_S = 1.0
# So many measurements that cost more, each within so many of the last, move a deployment.
STRIKES, WATCHED_FOR = 3, 100
TIME_LIMIT_S = 60
# Each has a process to itself, so that one that hangs holds up no other.
MOST_MODELS = 16


def lane_settings(turn: Turn, model: Model, wish: Wish) -> dict[str, Any]:
    """The settings that put a deployment in its lane. Without `lane`, the writer watches it."""
    kind, lane = KINDS[model.kind], wish.lane
    if kind.of_batch and lane == "fast":
        raise InputError(f'a {model.kind} model always runs in the slow lane: leave out "lane"')
    if kind.of_batch or (lane is None and getattr(model, "scoring_s", 0) > MOST_STATED_S):
        lane = "slow"
    if lane != "slow" and wish.time_limit_s is not None:
        raise InputError('"time_limit_s" is for the slow lane: add "lane": "slow", or leave it out')
    if lane == "slow" and not _has_room(turn, wish.model, wish.replaces):
        raise ConflictError(
            f"{MOST_MODELS} models already run in the slow lane, each in a process of its own: "
            "end the deployments of one"
        )
    settings = {"lane": lane, "time_limit_s": wish.time_limit_s}
    return {key: each for key, each in settings.items() if each is not None}


def _has_room(turn: Turn, model: str, leaving: int | None) -> bool:
    in_force = (each for own in turn.state.in_force.values() for each in own)
    others = {each.model for each in in_force if each.is_slow and each.id != leaving} - {model}
    return len(others) < MOST_MODELS


def after_timing(
    turn: Turn, deployment: Deployment, cpu_s: float, wall_s: float
) -> Deployment | None:
    """Take in what a measurement cost. Returns the deployment, changed, if it must change lanes.

    The clock on the wall is cheap to read, but also runs while others have the processor. So it
    only puts a deployment under watch, and from then on `cpu_s` is measured too. Leave out of
    `wall_s` the wait for the database, which is no fault of the model's.
    """
    if "lane" in deployment.settings:
        return None
    watched = turn.state.watched
    strikes, left = watched.get(deployment.id, (0, WATCHED_FOR))
    if cpu_s > MOST_MEASURED_S or wall_s > _MOST_ON_THE_WALL_S:
        strikes, left = strikes + 1, WATCHED_FOR
    watched[deployment.id] = (strikes, left - 1)
    if strikes == STRIKES or left == 1:
        del watched[deployment.id]
    if strikes < STRIKES:
        return None
    has_room, cost_s = _has_room(turn, deployment.model, None), max(cpu_s, wall_s)
    outcome = "it changes lanes" if has_room else "the slow lane is full, so it holds up the others"
    log.warning("Model %s took %.2g s for a measurement: %s", deployment.model, cost_s, outcome)
    return as_slow(deployment) if has_room else None


def as_slow(deployment: Deployment) -> Deployment:
    return replace(deployment, settings={**deployment.settings, "lane": "slow"})

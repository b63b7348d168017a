"""What waits for the workers, and what they last gave. Both commit with the change that made them.

A deployment's backlog is a sorted list of entries. For a kind that scores measurements an entry
is a measurement's time and id, and a 1 if a follower is to take it as a late one. A kind that
judges the batch has one at most: how often it has been asked for since it last caught up, the
batch's key, and if there has been a correction, that count as it was then.
"""

import sys
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from brothwatch.engine.applied import Applied, Scene
from brothwatch.engine.clock import SECOND
from brothwatch.engine.kinds import KINDS, needs_batch, no_output
from brothwatch.engine.precedence import at_work
from brothwatch.engine.slow import behind
from brothwatch.engine.state import Turn, batch_at
from brothwatch.store.records import Batch, Deployment, Header

BACKLOGS, STANDING, _ASKED = "backlogs", "standing", "asked"
LONGEST = 2000
PENDING = "not scored yet: it waits for a model in the slow lane"
READING = "not scored yet: the model is catching up with the batch"
FAILED = "the model failed"

Entry = list[int]


def first_reason(body: Mapping[str, Any]) -> str:
    """Of an output, a part or a value."""
    while not isinstance(body.get("quality"), str):
        body = next(iter(body.values()))
    return str(next(iter(body["reasons"]), ""))


def is_pending(body: Mapping[str, Any] | None) -> bool:
    return bool(body and first_reason(body) in (PENDING, READING))


def names_in(deployment: Deployment, body: Mapping[str, Any]) -> Mapping[str, str]:
    """The names that a deployment serves in one of its outputs."""
    (part,) = body.values()
    return {t: n for t, n in deployment.names.items() if n in part or n == "trajectory"}


def entries(turn: Turn, deployment: Deployment) -> list[Entry]:
    waiting: list[Entry] = turn.scope(BACKLOGS).get(str(deployment.id), [])
    return waiting


def standing(turn: Turn, deployment: Deployment) -> Mapping[str, Any]:
    """A deployment's newest finished output: its `time`, `batch` key, `body` and `fault`."""
    found: Mapping[str, Any] = turn.scope(STANDING).get(str(deployment.id), {})
    return found


def withheld_name(deployment: Deployment) -> str:
    """Of the `reason` to withhold a deployment's live values that were measured `until` a time."""
    return f"{deployment.id}/withheld"


def is_outdated(turn: Turn, deployment: Deployment, time: int) -> bool:
    return bool(time < standing(turn, deployment).get("time", time))


def stand(
    turn: Turn, deployment: Deployment, batch: Batch | None, time: int, applied: Applied
) -> None:
    """Let an output be the live value for as long as newer ones are pending."""
    if deployment.ended_at is None:
        saved = {"time": time, "batch": batch and batch.key, "body": applied.body}
        turn.remember(STANDING, str(deployment.id), saved | {"fault": applied.fault})


def keep_standing(turn: Turn, scene: Scene, applied: Applied) -> None:
    """An output that needed no worker, such as a `bad` one, takes the place of what stood."""
    if standing(turn, scene.deployment) or scene.deployment.is_slow:
        stand(turn, scene.deployment, scene.batch, scene.time, applied)


def put_off(turn: Turn, scene: Scene) -> Applied | None:
    """Queue a measurement for a slow deployment. Returns the output that stands in, if any."""
    deployment, header, batch = scene.deployment, scene.stored.header, scene.batch
    if KINDS[deployment.kind].of_batch:
        if scene.lane == "live" and not header.late and not lacks_input(scene):
            _ask_if_due(turn, deployment, batch, header)
        return None
    if KINDS[deployment.kind].follows:
        fall_behind(turn, scene)
    elif header.quality == "bad":
        return Applied(no_output(deployment, scene.names, header.detail("reasons", [])), None)
    else:
        add(turn, deployment, [[header.time, header.id]])
        _shorten(turn, deployment)
    # A probe that the model last found at fault stays so until the model finds otherwise.
    return pending(scene)._replace(fault=standing(turn, deployment).get("fault"))


def add(turn: Turn, deployment: Deployment, new: list[Entry]) -> None:
    waiting = entries(turn, deployment)
    for entry in new:
        at = bisect_left(waiting, entry)
        if waiting[at : at + 1] != [entry]:
            waiting.insert(at, entry)
    if new:
        _save(turn, deployment, waiting)


def _shorten(turn: Turn, deployment: Deployment) -> None:
    """What does not fit is found again in its batch, once there is room."""
    waiting = entries(turn, deployment)
    for entry in waiting[:-LONGEST]:
        if batch := batch_at(turn.state.batches[deployment.reactor], entry[0]):
            behind.fall_behind(turn, deployment, batch, entry)
    del waiting[:-LONGEST]


def waiting_in(turn: Turn, deployment: Deployment, batch: Batch, until: int) -> list[Entry]:
    """The entries from a batch's start up to a time."""
    waiting = entries(turn, deployment)
    return waiting[bisect_left(waiting, [batch.started_at]) : bisect_left(waiting, [until + 1])]


def fall_behind(turn: Turn, scene: Scene) -> Applied:
    """Leave the scene's measurement until the deployment comes to it. Returns the stand-in."""
    assert scene.batch
    header = scene.stored.header
    behind.fall_behind(turn, scene.deployment, scene.batch, [header.time, header.id], header.late)
    return pending(scene, READING)


def pending(scene: Scene, reason: str = PENDING) -> Applied:
    return Applied(no_output(scene.deployment, scene.names, [reason]), None, pending=True)


def lacks_input(scene: Scene) -> bool:
    """Whether a value that the deployment reads from this measurement is pending."""
    return any(
        is_pending(scene.result.get(each["part"], {}).get(each["name"]))
        for each in scene.deployment.settings.get("inputs", ())
    )


def strike_off(turn: Turn, deployment: Deployment, entry: Entry) -> None:
    left = [each for each in entries(turn, deployment) if each != entry]
    turn.remember(BACKLOGS, str(deployment.id), left or None)


def judge_again(turn: Turn, reactor: str, corrected: bool = False) -> None:
    """The running batch's samples, feeds or results have changed.

    If they were `corrected`, an answer that is under way no longer counts.
    """
    if batch := turn.state.running_batch(reactor):
        for deployment, _ in at_work(turn.state.in_force[reactor], batch):
            if KINDS[deployment.kind].of_batch:
                _ask(turn, deployment, batch, corrected)


def on_inputs(turn: Turn, header: Header, batch: Batch | None, news: Mapping[str, Any]) -> None:
    """Values of a measurement have come from a worker. What judges the batch may read them."""
    for deployment, _ in at_work(turn.state.in_force[header.reactor], batch):
        inputs = deployment.settings.get("inputs", ())
        if KINDS[deployment.kind].of_batch and any(
            each["name"] in news.get(each["part"], ()) for each in inputs
        ):
            _ask_if_due(turn, deployment, batch, header)


def forget_batch(turn: Turn, batch: Batch) -> None:
    """What was worked out for a batch as it was before a correction no longer stands."""
    for each in filter(needs_batch, turn.state.in_force[batch.reactor]):
        if standing(turn, each).get("batch") == batch.key:
            turn.remember(STANDING, str(each.id), None)
    for name, _ in behind.places_in(turn, batch):
        turn.remember(behind.BEHIND, name, None)
    for each in turn.state.deployments[batch.reactor]:
        if each.is_slow and KINDS[each.kind].follows:
            for entry in waiting_in(turn, each, batch, batch.ended_at or sys.maxsize):
                strike_off(turn, each, entry)


def on_deployment(turn: Turn, deployment: Deployment) -> None:
    """Start a model's worker with its deployment, and let it go after the last."""
    own = str(deployment.id)
    for scope, name in ((STANDING, own), (STANDING, withheld_name(deployment)), (_ASKED, own)):
        if deployment.ended_at is not None and name in turn.scope(scope):
            turn.remember(scope, name, None)
    if deployment.is_slow:
        turn.state.wake(deployment.model)
    if KINDS[deployment.kind].of_batch:
        judge_again(turn, deployment.reactor)


def _ask_if_due(turn: Turn, deployment: Deployment, batch: Batch | None, header: Header) -> None:
    """Each instrument has its own turn: a daily count must not be lost to a sample just before."""
    asked = turn.scope(_ASKED).get(str(deployment.id), {})
    since = header.time - asked.get(header.instrument, 0)
    if batch and batch.is_running and abs(since) >= deployment.settings.get("every_s", 0) * SECOND:
        turn.remember(_ASKED, str(deployment.id), {**asked, header.instrument: header.time})
        _ask(turn, deployment, batch)


def _ask(turn: Turn, deployment: Deployment, batch: Batch, corrected: bool = False) -> None:
    asked, _, *since = next(iter(entries(turn, deployment)), [0, batch.key])
    _save(turn, deployment, [[asked + 1, batch.key, *([asked + 1] if corrected else since)]])


def predates_correction(turn: Turn, deployment: Deployment, entry: Entry) -> bool:
    return any(each[2:] > entry[2:] for each in entries(turn, deployment))


def _save(turn: Turn, deployment: Deployment, waiting: list[Entry]) -> None:
    turn.remember(BACKLOGS, str(deployment.id), waiting)
    turn.state.wake(deployment.model)

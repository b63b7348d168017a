"""What a change to a running batch's records does, at once, to the live values that rest on them.

A forecast has no value from a correction until its worker has answered. A feed advice has none
from a correction, or from a sample that contradicts its probe, until its next measurement.
"""

from typing import Any

from brothwatch.engine.clock import to_text
from brothwatch.engine.kinds import KINDS, no_output, serving
from brothwatch.engine.ledger import Ledger
from brothwatch.engine.precedence import at_work
from brothwatch.engine.slow import backlog
from brothwatch.engine.slow.backlog import STANDING, withheld_name
from brothwatch.engine.state import Turn
from brothwatch.store.records import Batch, Deployment, Note, Sample

_CORRECTED = "{} has been corrected: it waits for the next measurement"


def on_record(turn: Turn, old: Note | Sample | None, new: Note | Sample) -> None:
    """A note or a sample has been saved."""
    turn.state.note_record(new)
    if (batch := turn.state.running_batch(new.reactor)) is None:
        return
    own = [
        each
        for each in (old, new)
        if each and batch.holds(each.time) and (isinstance(each, Sample) or each.kind == "feed")
    ]
    planned = any(isinstance(each, Note) and each.planned for each in own)
    fed = any(isinstance(each, Note) and not each.planned for each in own)
    _forecast_anew(turn, batch, corrected=bool(own and (old or planned)))
    if fed and old:
        _review_advice(turn, batch, _CORRECTED.format("a feed"))
    elif own and isinstance(new, Sample):
        _review_advice(turn, batch, None)


def on_conditions(turn: Turn, old: Batch, new: Batch) -> None:
    _forecast_anew(turn, new, corrected=True)
    if Ledger(old, []).volume() != Ledger(new, []).volume():
        _review_advice(turn, new, _CORRECTED.format("the batch's volume"))


def _forecast_anew(turn: Turn, batch: Batch, corrected: bool) -> None:
    backlog.judge_again(turn, batch.reactor, corrected)
    for deployment in turn.state.in_force[batch.reactor] if corrected else ():
        if KINDS[deployment.kind].of_batch and backlog.standing(turn, deployment):
            turn.remember(STANDING, str(deployment.id), None)
            _tell(turn, deployment, batch, backlog.PENDING)


def _review_advice(turn: Turn, batch: Batch, correction: str | None) -> None:
    for deployment, _ in at_work(turn.state.in_force[batch.reactor], batch):
        if not KINDS[deployment.kind].withheld:
            continue
        newest, name = turn.newest(deployment.settings["instruments"][0]), withheld_name(deployment)
        held = turn.scope(STANDING).get(name, {})
        if newest is None or (held.get("corrected") and held["until"] >= newest.time):
            continue
        reason = correction or serving(deployment.kind).objection(turn, deployment, batch)
        mark = {"reason": reason, "until": newest.time, "corrected": bool(correction)}
        if reason or held:
            turn.remember(STANDING, name, mark if reason else None)
            _tell(turn, deployment, batch, reason)


def _tell(turn: Turn, deployment: Deployment, batch: Batch, reason: str | None) -> None:
    if deployment.mode == "live":
        about: dict[str, Any] = {
            "deployment": deployment.id,
            "reactor": batch.reactor,
            "batch": batch.id,
        }
        about |= {"time": to_text(turn.now), "result": None, "revision": None}
        parts = no_output(deployment, deployment.names, [reason]) if reason else {}
        turn.emit("output", batch.reactor, about | parts)

"""Bringing deployments that are behind up to date, a few measurements a transaction."""

from collections.abc import Collection

from brothwatch.engine import rebuilding
from brothwatch.engine.kinds import KINDS
from brothwatch.engine.slow import backlog, behind, landing
from brothwatch.engine.slow.behind import BEHIND, Place
from brothwatch.engine.state import REBUILDS, Turn
from brothwatch.store.records import Batch, Deployment, Header, Span

_PAGE, _SCORED_AT_ONCE = 64, 4


def advance(turn: Turn, scopes: Collection[str] | None = None) -> bool:
    """Move on one of them, in the batches named or in any. Returns whether one could."""
    places = turn.scope(BEHIND)
    for name, place in list(places.items()):
        named = scopes is None or place["scope"] in scopes
        if named and place["scope"] not in turn.scope(REBUILDS) and _advance(turn, name, place):
            if name in places:  # they take turns
                places[name] = places.pop(name)
            return True
    return False


def _advance(turn: Turn, name: str, place: Place) -> bool:
    state, reactor = turn.state, place["reactor"]
    deployment = next(e for e in state.deployments[reactor] if e.id == place["deployment"])
    batch = next(each for each in state.batches[reactor] if each.key == place["batch"])
    refills = deployment.is_slow and KINDS[deployment.kind].of_instrument
    if refills and len(backlog.waiting_in(turn, deployment, batch, place["after"][0])) > _PAGE:
        return False
    instruments = deployment.settings["instruments"]
    only = instruments[0] if len(instruments) == 1 else None
    span = Span(reactor, only, batch.started_at, batch.ended_at)
    page = turn.store.headers(span, tuple(place["after"]), _PAGE)
    waiting = _pending(turn, deployment, batch, place, page)
    if refills:
        backlog.add(turn, deployment, [[each.time, each.id] for each in waiting])
        waiting = []
    for count, header in enumerate(waiting):
        after = [header.time, header.id - 1]
        if header.time > place.get("until", header.time):
            rebuilding.end_replay(turn, name, deployment, batch)
        if place["after"] != after:
            turn.remember(BEHIND, name, turn.scope(BEHIND)[name] | {"after": after})
        if count == _SCORED_AT_ONCE:
            return True
        if header.time <= place.get("until", -1) and _awaits_input(turn, deployment, batch, header):
            return count > 0
        # A late one is told how things stood at its time, which must be known first.
        if place["late"] and behind.lies_ahead(turn, deployment, batch, [header.time, header.id]):
            return count > 0
        if not landing.make_up(turn, deployment, batch, header, place["late"]):
            return count > 0 or not deployment.is_slow
    if len(page) == _PAGE:
        after = [page[-1].time, page[-1].id]
        turn.remember(BEHIND, name, turn.scope(BEHIND)[name] | {"after": after})
    else:
        rebuilding.end_replay(turn, name, deployment, batch)
        turn.remember(BEHIND, name, None)
    return True


def _pending(
    turn: Turn, deployment: Deployment, batch: Batch, place: Place, page: list[Header]
) -> list[Header]:
    """The measurements of a page that are this place's to score."""

    def is_own(header: Header) -> bool:
        if not place["late"]:
            return not header.late
        at = [header.time, header.id]
        return header.late or not behind.lies_ahead(turn, deployment, batch, at)

    outputs = turn.store.outputs(own := list(filter(is_own, page)))
    return [
        header
        for header in own
        if any(
            each.deployment == deployment.id and backlog.is_pending(each.body)
            for each in outputs[header.id]
        )
    ]


def _awaits_input(turn: Turn, deployment: Deployment, batch: Batch, header: Header) -> bool:
    """Whether a model whose values it reads has work left in the batch, up to a measurement."""
    read = {(each["part"], each["name"]) for each in deployment.settings.get("inputs", ())}
    return any(
        backlog.waiting_in(turn, each, batch, header.time)
        or behind.lies_ahead(turn, each, batch, [header.time, header.id])
        for each in turn.state.deployments[batch.reactor]
        if each.mode == "live"
        and any((KINDS[each.kind].part, name) in read for name in each.names.values())
    )

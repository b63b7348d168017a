"""Scoring stored measurements again, after the batch that holds them has changed."""

from brothwatch.engine import results, scoring
from brothwatch.engine.state import Turn, batch_at
from brothwatch.store.records import Span


def rescore(turn: Turn, span: Span) -> None:
    """Add a revision to each measurement of a reactor's span whose outputs now differ.

    Each is scored by the deployments that were in force when it arrived.
    """
    state, store, reactor = turn.state, turn.store, span.reactor or ""
    deployments = state.deployments[reactor]
    if all(each.product is None for each in deployments):
        return
    for page in store.pages(span):
        before = store.outputs(page)
        for stored in results.load(store, state.library, page):
            header = stored.header._replace(revision=stored.header.revision + 1)
            batch = batch_at(state.batches[reactor], header.time)
            in_force = [each for each in deployments if each.was_in_force_for(header.id)]
            outputs = scoring.score(turn, stored._replace(header=header), batch, in_force)
            if [each[2:] for each in outputs] != [each[2:] for each in before[header.id]]:
                scoring.keep(turn, header, batch, outputs)

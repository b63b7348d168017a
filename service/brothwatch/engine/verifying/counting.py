"""That each measurement has all of its rows and no others, and to which end it has come."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from brothwatch.engine.state import batch_at
from brothwatch.engine.verifying.comparing import is_stand_in, parsed
from brothwatch.engine.verifying.verdict import Verdict
from brothwatch.store.bookkeeping import Deletion
from brothwatch.store.examining import Examination
from brothwatch.store.records import Header, Span


def count(store: Examination, span: Span, verdict: Verdict) -> None:
    """Call it after the replay, whose marks it takes."""
    assert span.reactor
    batches = store.batches_overlapping(span.reactor, span.start or 0, span.end or 0)
    deletions = store.records(Deletion, reactor=span.reactor)
    for page in store.pages(span):
        ids = [each.id for each in page]
        with_values, revisions = store.with_values(ids), store.revisions_of(ids)
        stored = _by_measurement(revisions)
        made = _by_measurement(store.rescored_to(ids))
        outputs = _by_measurement(store.revisions_with_outputs(ids))
        current = {each.id: each.revision for each in page}
        waiting = {
            each.measurement
            for each in store.outputs_of(ids, set(current.values()))
            if each.revision == current[each.measurement]
            and (body := parsed(each.text))
            and is_stand_in(body)
        }
        for header in page:
            own = header.id
            if own not in with_values and not _was_deleted(header, "spectra", deletions):
                verdict.fault(header, "its values have been removed")
            for what in header.deleted:
                if not _was_deleted(header, what, deletions):
                    verdict.fault(header, f"its {what} are marked as deleted, with no entry")
            _check_revisions(header, stored[own], made[own], outputs[own], verdict)
            if "results" in header.deleted:
                verdict.doubt(header, "results_deleted")
            elif header.deleted and outputs[own]:
                verdict.doubt(header, "spectra_deleted")
            elif own in waiting:
                verdict.doubt(header, "not_scored_yet")
            end = verdict.marks.pop(own, "verified" if outputs[own] else "without_output")
            batch = batch_at(batches, header.time)
            verdict.counts[header.reactor, batch.id if batch else None][end] += 1


def _by_measurement(rows: Iterable[Sequence[Any]]) -> dict[int, set[int]]:
    revisions = defaultdict(set)
    for measurement, revision, *_ in rows:
        revisions[measurement].add(revision)
    return revisions


def _was_deleted(header: Header, what: str, deletions: Sequence[Deletion]) -> bool:
    return what in header.deleted and any(
        each.what == what and each.span.holds(header.time) and header.id <= each.last
        for each in deletions
    )


def _check_revisions(
    header: Header, stored: set[int], made: set[int], with_outputs: set[int], verdict: Verdict
) -> None:
    if "results" in header.deleted:
        made = set()
    else:
        made = made if header.imported else made | {1}
        if header.revision != len(made) or header.revision != max(made, default=0):
            verdict.fault(header, f"reads give this revision, but scoring made {len(made)}")
    for number in sorted(made - stored):
        verdict.fault(header._replace(revision=number), "the revision has been removed")
    for number in sorted((stored | with_outputs) - made):
        verdict.fault(header._replace(revision=number), "the revision was made by no scoring")

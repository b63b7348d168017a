"""What retention has deleted: refusing what needs it, and knowing it again."""

import hashlib
from collections.abc import Iterable

import numpy as np

from brothwatch.engine.clock import to_text
from brothwatch.engine.errors import ConflictError, GoneError
from brothwatch.store import Snapshot
from brothwatch.store.bookkeeping import Deletion
from brothwatch.store.records import Deletable, Header, Span, Values
from brothwatch_drivers.measurement import Measurement

_LOST = {"spectra": "spectrum", "results": "result"}


def require(headers: Iterable[Header], what: Deletable) -> None:
    for each in headers:
        if what in each.deleted:
            raise GoneError(
                f"the {_LOST[what]} of measurement {each.id} ({each.instrument}, "
                f"{to_text(each.time)}) has been deleted by retention: leave out its batch, or "
                "use a backup"
            )


def within(store: Snapshot, span: Span) -> list[Deletion]:
    """The deletions of spectra and results that touch a span."""
    found = store.records(Deletion, reactor=span.reactor, what=list(_LOST))
    return [each for each in found if each.span.overlaps(span)]


def refuse_rescoring(store: Snapshot, span: Span) -> None:
    """Results that were made from the whole must not give way to ones made from what is left."""
    for each in within(store, span):
        whose = (
            f"batch {each.batch!r}" if each.batch else f"a time between {span.reactor}'s batches"
        )
        raise ConflictError(
            f"this would score {whose} again, whose {each.what} retention deleted on "
            f"{to_text(each.at)}: its times, product and results stay as they are"
        )


def digest_of(values: Measurement | Values) -> str:
    """What stays of a deleted spectrum, to know it again. It is the same for any that is equal."""
    digest = hashlib.sha256()
    for each in (values.values, values.dark):
        if each is not None:
            # Adding zero drops the sign of a zero.
            digest.update(np.where(np.isnan(each), np.nan, each + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()[:16]

"""A stored batch's samples with their spectra. Nothing is kept: a late feed changes the answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from brothwatch.engine.batches import span_of
from brothwatch.engine.notes import notes_of
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Header, Note, Sample
from brothwatch_models.samples import AtFeed, Feed, pair_by_time
from brothwatch_models.samples.pairing import GRADUAL, MINUTE, TOLERANCE, Cause

# A running total's long feed is noted in pieces, each beginning a reading after the last.
_BETWEEN_PIECES = 5 * MINUTE


class Paired(NamedTuple):
    """A sample with its spectra, nearest first, or why it has none."""

    sample: Sample
    spectra: list[Header]
    cause: Cause | None
    reason: str | None


def samples_of(store: Snapshot, batch: Batch) -> list[Sample]:
    """In time order, without those that are withdrawn."""
    return [each for each in store.timed(Sample, span_of(batch)) if not each.withdrawn]


def is_usable(header: Header) -> bool:
    return (
        header.quality == "good" and not header.out_of_service and "spectra" not in header.deleted
    )


def pair_batch(
    store: Snapshot,
    batch: Batch,
    instrument: str,
    *,
    samples: Sequence[Sample] | None = None,
    tolerance: int = TOLERANCE,
    count: int = 1,
    at_feed: AtFeed = "unknown",
) -> list[Paired]:
    """The batch's samples in time order, or these of them, with this instrument's spectra."""
    samples = samples_of(store, batch) if samples is None else samples
    draws = [each.time for each in samples]
    headers = _near(store, batch, instrument, draws, tolerance)
    pairings = pair_by_time(
        draws,
        [each.time for each in headers],
        tolerance=tolerance,
        feeds=feeds_of(notes_of(store, batch)) if samples else (),
        usable=[is_usable(each) for each in headers],
        count=count,
        at_feed=at_feed,
    )
    lost = [each.time for each in headers if "spectra" in each.deleted]

    def why(sample: Sample, reason: str | None) -> str | None:
        gone = reason and any(abs(time - sample.time) <= tolerance for time in lost)
        return "the spectra near it have been deleted by retention" if gone else reason

    return [
        Paired(sample, [headers[at] for at in spectra], cause, why(sample, reason))
        for sample, (spectra, cause, reason) in zip(samples, pairings, strict=True)
    ]


def feeds_of(notes: Sequence[Note]) -> list[Feed]:
    """Of notes in time order, those that add something to the broth."""
    feeds: list[Feed] = []
    last_of: dict[str, int] = {}
    for note in notes:
        if note.kind not in ("feed", "inoculation"):
            continue
        feed = Feed(note.time, note.ended_at or note.time, note.planned)
        if note.instrument and note.kind == "feed":
            pump = repr((note.instrument, note.text, note.unit, note.composition))
            last = feeds[last_of[pump]] if pump in last_of else None
            if (
                last
                and last.end - last.start >= GRADUAL
                and 0 <= feed.start - last.end <= _BETWEEN_PIECES
            ):
                feeds[last_of[pump]] = last._replace(end=feed.end)
                continue
            last_of[pump] = len(feeds)
        feeds.append(feed)
    return feeds


def _near(
    store: Snapshot, batch: Batch, instrument: str, draws: Sequence[int], tolerance: int
) -> list[Header]:
    """The batch's spectra within reach of a draw, or else the next on either side of it."""
    whole = replace(span_of(batch), instrument=instrument)
    found: dict[int, Header] = {}
    read_to = batch.started_at
    for draw in draws:
        end = draw + tolerance + 1
        if batch.ended_at is not None:
            end = min(end, batch.ended_at)
        span = replace(whole, start=max(draw - tolerance, read_to), end=end)
        near = [header for page in store.pages(span) for header in page]
        if not near:
            near = store.last_few(replace(whole, end=draw), 1)
            near += store.headers(replace(whole, start=draw), None, 1)
        found.update((header.id, header) for header in near)
        read_to = end
    return list(found.values())

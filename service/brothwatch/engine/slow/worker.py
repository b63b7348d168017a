"""The process that scores for one slow model. It reads the database, and never writes to it.

Each line of standard input is an order, and each of an order's entries gets one line of output.
An empty line says that the worker is ready, or in place of an answer that the database is not.
"""

import faulthandler
import logging
import os
import sys
from collections.abc import Hashable
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import orjson

from brothwatch.engine import results
from brothwatch.engine.applied import NO_BATCH, Scene
from brothwatch.engine.batches import span_of
from brothwatch.engine.clock import SECOND
from brothwatch.engine.deployments import find_deployment
from brothwatch.engine.kinds import KINDS, serving
from brothwatch.engine.kinds.common import apply_kind
from brothwatch.engine.library import Library
from brothwatch.engine.notes import notes_of
from brothwatch.engine.samples.pairing import samples_of
from brothwatch.engine.slow.answers import Answer
from brothwatch.engine.slow.backlog import Entry
from brothwatch.store import Database, Snapshot, StoreFailure, StoreUnavailableError
from brothwatch.store.records import Batch, Deployment

log = logging.getLogger(__name__)

# The service ends a worker at its time limit. One whose service has died ends itself this later.
_GRACE_S = 10


class Bench:
    """Models that are ready for work."""

    def __init__(self) -> None:
        self.library = Library()
        self._prepared: dict[tuple[Hashable, ...], Any] = {}

    def answer(self, store: Snapshot, order: dict[str, Any], entry: Entry) -> Answer:
        deployment, (_, key, *late) = find_deployment(store, order["deployment"]), entry
        shared = (store, self.library, self._prepared, deployment, deployment.names)
        kind = KINDS[deployment.kind]
        if kind.of_batch:
            batch = store.record(Batch, key=key)
            assert batch
            time, result = newest_read(store, deployment, batch)
            scene = Scene(*shared, batch, time, "slow", {})
        else:
            header = results.find_header(store, key)
            batch, time, result = store.batch_at(header.reactor, header.time), header.time, key
            (served,) = results.read_results(store, self.library, [header])
            header = header._replace(late=header.late or bool(late))
            (stored,) = results.load(store, self.library, [header])
            scene = Scene(*shared, batch, time, "slow", served, stored, order["saturation"])
        if kind.follows and batch is None:
            return Answer(NO_BATCH)
        applied = apply_kind(scene)
        lacking = set(deployment.names.values()) - set(applied.body[kind.part])
        if lacking and kind.part != "trajectory":
            return Answer(f"it gave no {min(lacking)}")
        saved = {name: make() for name, make in (scene.saved or {}).items()}
        return Answer(
            applied, [batch.key, batch.started_at] if batch else None, time, result, saved
        )


def newest_read(store: Snapshot, deployment: Deployment, batch: Batch) -> tuple[int, int | None]:
    """The time of the newest thing that a deployment reads in a batch, and a result of then."""
    span, instruments = span_of(batch), deployment.settings["instruments"]
    headers = [store.newest(replace(span, instrument=each)) for each in instruments or [None]]
    header = max(filter(None, headers), key=lambda each: each.time, default=None)
    times = [batch.started_at, *(each.time for each in samples_of(store, batch))]
    times += [n.time for n in notes_of(store, batch) if n.kind == "feed" and not n.planned]
    time = max(*times, header.time if header and instruments else 0)
    near = header and abs(time - header.time) <= deployment.settings["max_age_s"] * SECOND
    return time, header.id if header and near else None


def main() -> None:
    # What a solver prints must not pass for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def tell(line: bytes) -> None:
        answers.write(line)
        answers.flush()

    if not (first := sys.stdin.buffer.readline()):
        return
    start, bench = orjson.loads(first), Bench()
    with answers, closing(Database(start["database"])) as database:
        # Whatever goes wrong here goes wrong again with the first entry, and is told then.
        with suppress(Exception), database.read() as store:
            serving(bench.library.model(store, start["model"]).kind)
        tell(b"\n")
        for order in map(orjson.loads, sys.stdin.buffer):
            for entry in order["entries"]:
                faulthandler.dump_traceback_later(order["time_limit_s"] + _GRACE_S, exit=True)
                try:
                    with database.read() as store:
                        made = bench.answer(store, order, entry)
                        line = made._replace(seen=[*store.place(), order["saturation"]]).to_line()
                except (StoreFailure, StoreUnavailableError):
                    line = b"\n"
                except Exception as error:
                    log.exception("Model %s failed", start["model"])
                    line = Answer(repr(error)).to_line()
                faulthandler.cancel_dump_traceback_later()
                tell(line)

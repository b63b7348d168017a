"""Taking in the measurements of finished batches. They move no live value, alarm or subscriber."""

from collections.abc import Sequence

from brothwatch.engine import admission, deleted
from brothwatch.engine.batches import find_batch, span_of
from brothwatch.engine.clock import to_text
from brothwatch.engine.errors import ConflictError
from brothwatch.engine.ingest import store_measurement
from brothwatch.engine.state import Turn
from brothwatch_drivers.measurement import Measurement
from brothwatch_models.errors import InputError


def import_measurements(
    turn: Turn, batch_id: str, instrument: str, measurements: Sequence[Measurement], dry_run: bool
) -> int:
    """Store those that are new, unscored until the batch is rescored, and return their count.

    A dry run stores nothing, and the batch need not exist yet.
    """
    turn.state.plant.instrument(instrument)
    times = [admission.time_of(each, turn.now) for each in measurements]
    last = turn.last_time(instrument)
    taken = turn.store.times_taken(instrument, [time for time in times if time <= last])
    admitted = admission.admit_pushed(turn, instrument, measurements, turn.now, taken)
    new = [each for _, each in sorted(admitted.items()) if isinstance(each, admission.New)]
    if dry_run:
        return len(new)

    batch = find_batch(turn.store, batch_id)
    if batch.ended_at is None or batch.voided:
        state = "void" if batch.voided else "still running"
        raise ConflictError(f"batch {batch_id!r} is {state}: only finished batches take imports")
    for time in times:
        if not batch.holds(time):
            raise InputError(
                f"the time {to_text(time)} is outside batch {batch_id!r} "
                f"({to_text(batch.started_at)} to before {to_text(batch.ended_at)}): mend one"
            )
    if new:
        deleted.refuse_rescoring(turn.store, span_of(batch))
    for each in new:
        store_measurement(turn, instrument, batch.reactor, each, turn.now, imported=True)
    return len(new)

"""What applying one deployment to one measurement takes and gives."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from brothwatch.engine.alarms.conditions import Finding, Source
from brothwatch.engine.library import Library
from brothwatch.engine.results import Result, Stored
from brothwatch.engine.state import Turn, batch_scope
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment

T = TypeVar("T")

# A measurement that arrives is `live`, or `waiting` if a rebuild of its batch has yet to reach it.
# A `slow` one is in the worker, which takes measurements in any order. Before a `rebuild` scores
# one, its models read `ahead` to it.
Lane = Literal["live", "waiting", "rebuild", "ahead", "slow"]

NO_BATCH = "no batch holds this time"
REBUILDING = "the batch is being rebuilt after a correction"

_MOST_KEPT = 500


@dataclass(slots=True)
class Scene:
    """What a kind may read, in the writer and in the worker alike. Only the writer has a `turn`.

    `result` holds what the lower stages have made of the measurement. A kind that judges a whole
    batch has no measurement, and `time` is then that of the newest thing that it reads.
    """

    store: Snapshot
    library: Library
    prepared: dict[tuple[Hashable, ...], Any]
    deployment: Deployment
    names: Mapping[str, str]
    batch: Batch | None
    time: int
    lane: Lane
    result: Result
    measured: Stored | None = None
    saturation: float | None = None
    turn: Turn | None = None
    saved: dict[str, Callable[[], Any]] | None = None

    @property
    def stored(self) -> Stored:
        assert self.measured
        return self.measured

    def save(self, name: str, make: Callable[[], Any]) -> None:
        """Commit a checkpoint in the batch with the output. A worker's go with its answer."""
        assert self.batch
        if self.turn:
            self.turn.save_at_commit(batch_scope(self.batch), name, make)
        else:
            self.saved = (self.saved or {}) | {name: make}

    def kept(self, key: tuple[Hashable, ...], make: Callable[[], T]) -> T:
        """Something that is costly to prepare, and can be made again.

        A key that begins with the model's id is kept for as long as that is deployed.
        """
        if key not in self.prepared:
            if len(self.prepared) > _MOST_KEPT:  # an axis that drifts with every spectrum
                self.prepared.clear()
            self.prepared[key] = make()
        value: T = self.prepared[key]
        return value


class Applied(NamedTuple):
    """An output, with the three causes of trouble told apart.

    `out_of_range` is about the model, and None if that could not be judged. `fault` is about the
    probe, and `findings` are about the process. A `pending` one only stands in for a worker's.
    """

    body: dict[str, Any]
    out_of_range: Finding | None
    fault: str | None = None
    findings: tuple[tuple[Source, Finding | None], ...] = ()
    pending: bool = False

"""Models that follow a batch from its start, with a state that outlasts restarts."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from brothwatch.engine.alarms.conditions import NORMAL
from brothwatch.engine.applied import Applied, Scene
from brothwatch.engine.inputs import Inputs
from brothwatch.engine.library import Library
from brothwatch.engine.slices import Reader, Steps, in_slices
from brothwatch.engine.state import batch_scope
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment, Header
from brothwatch_models.trajectory import Monitor, Row, Trajectory


def checkpoint_name(deployment: Deployment) -> str:
    return f"follower/{deployment.id}"


def tally_name(deployment: Deployment) -> str:
    return f"{checkpoint_name(deployment)}/tally"


def read_checkpoint(store: Snapshot, deployment: Deployment, batch: Batch) -> dict[str, Any] | None:
    """The `state` of a deployment's model in a batch, and the `time` that it has reached."""
    states = store.states(batch_scope(batch))
    saved: dict[str, Any] | None = states.get(checkpoint_name(deployment))
    if saved and (tally := states.get(tally_name(deployment))):
        saved["state"]["tally"] = tally
    return saved


def monitor_before(
    reader: Reader,
    library: Library,
    model: Trajectory,
    deployment: Deployment,
    inputs: Inputs,
    batch: Batch,
    header: Header,
) -> Steps[Monitor]:
    """A monitor that holds what stood just before a measurement, and has judged nothing."""
    monitor, max_age = model.monitor(k=deployment.settings["k"]), max(model.max_age.values())
    for row in (yield from inputs.standing_rows(reader, library, batch, header, max_age)):
        monitor.hold(row)
    return monitor


class _OneDetector(NamedTuple):
    """Only a model of whole spectra asks, and that has one instrument."""

    full_scale: float | None

    def saturation(self, instrument: str) -> float | None:
        return self.full_scale


class Follower(ABC):
    """One deployment on one batch. Its checkpoint commits with every measurement that moves it."""

    def __init__(self, scene: Scene) -> None:
        assert scene.batch
        self._deployment, self._batch, self._library = scene.deployment, scene.batch, scene.library
        self._inputs = Inputs(scene.deployment, _OneDetector(scene.saturation))
        self._model: Any = scene.library.model(scene.store, scene.deployment.model)
        self._name = checkpoint_name(scene.deployment)
        self._worker: Any = None
        self._time = scene.batch.started_at

    @classmethod
    def at_work(cls, scene: Scene) -> "Follower":
        """That of the scene's deployment and batch. A worker's starts from the checkpoint."""
        assert scene.batch
        working = scene.turn.state.working[scene.batch.key] if scene.turn else {}
        if scene.deployment.id not in working:
            working[scene.deployment.id] = cls(scene)
        own: Follower = working[scene.deployment.id]
        return own

    def take(self, scene: Scene) -> Applied:
        header = scene.stored.header
        row = self._inputs.row(self._batch, scene.stored, scene.result)
        if header.late:
            return Applied(self._look_back(scene, row), NORMAL)
        if self._worker is None:
            self.resume(scene)
        # Its instrument's newest, but another is ahead. It counts from now on, and its own result
        # tells how things stood at its time.
        stood = self._look_back(scene, row) if header.time < self._time else None
        scene.save(self._name, self._checkpoint)
        applied = self._step(scene, row)
        if stood:
            return applied._replace(body=stood)
        self._time = header.time
        return applied

    def resume(self, scene: Scene) -> None:
        if self._worker is not None or scene.stored.header.late:
            return
        saved = read_checkpoint(scene.store, self._deployment, self._batch)
        if saved is None:
            # While it reads, another instrument may send an earlier one, which then is the first.
            key = ("begin", scene.stored.header.id, self._basis(scene))
            self._worker = in_slices(scene, key, lambda reader: self._begin(scene, reader))
        else:
            self._time = saved["time"]
            self._worker = self._restore(scene, saved["state"])

    def _basis(self, scene: Scene) -> Hashable:
        """What `_begin` reads beside measurements. When that changes, it begins again."""
        return None

    def _checkpoint(self) -> dict[str, Any]:
        return {"time": self._time, "state": self._worker.state()}

    @abstractmethod
    def _begin(self, scene: Scene, reader: Reader) -> Steps[Any]:
        """The model at work, at the first measurement that it meets in the batch.

        After a pause, the scene's store and turn are over.
        """

    @abstractmethod
    def _restore(self, scene: Scene, state: Mapping[str, Any]) -> Any:
        """The model at work, from its checkpoint."""

    @abstractmethod
    def _step(self, scene: Scene, row: Row) -> Applied:
        """Move on by one row."""

    @abstractmethod
    def _look_back(self, scene: Scene, row: Row) -> dict[str, Any]:
        """The output for a row from the past, moving nothing."""

"""Models that follow a batch from its start: trajectories and outcome forecasts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from brothwatch.engine.alarms.conditions import NORMAL, Finding, Source
from brothwatch.engine.alarms.lifecycle import deployment_mark
from brothwatch.engine.applied import Applied
from brothwatch.engine.clock import SECOND
from brothwatch.engine.inputs import Inputs
from brothwatch.engine.library import Library
from brothwatch.engine.results import Result, Stored
from brothwatch.engine.state import Turn, batch_scope
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment, Header, Span
from brothwatch_models.trajectory import Monitor, Outcome, Row, Trajectory, Verdict

NO_BATCH = "no batch holds this time"

# A tally of more inputs is stored apart, so that it is written only when it has changed.
_SMALL_TALLY = 32


def checkpoint_name(deployment: Deployment) -> str:
    return f"follower/{deployment.id}"


def _tally_name(deployment: Deployment) -> str:
    return f"{checkpoint_name(deployment)}/tally"


def read_checkpoint(store: Snapshot, deployment: Deployment, batch: Batch) -> dict[str, Any] | None:
    """The `state` of a deployment's model in a batch, and the `time` that it has reached."""
    states = store.states(batch_scope(batch))
    saved: dict[str, Any] | None = states.get(checkpoint_name(deployment))
    if saved and (tally := states.get(_tally_name(deployment))):
        saved["state"]["tally"] = tally
    return saved


def no_output(
    deployment: Deployment, names: Mapping[str, str], reasons: list[str]
) -> dict[str, Any]:
    """A `bad` output. It comes from the deployment's settings, so it needs no working model."""
    blank, why = deployment.settings["blank"], {"reasons": reasons}
    if deployment.kind == "trajectory":
        return {"trajectory": blank | why | {"model": deployment.model}}
    return _served_forecasts({target: blank[target] | why for target in names}, deployment, names)


def monitor_before(
    store: Snapshot,
    library: Library,
    model: Trajectory,
    deployment: Deployment,
    inputs: Inputs,
    batch: Batch,
    header: Header,
) -> Monitor:
    """A monitor that holds what stood just before a measurement, and has judged nothing."""
    monitor = model.monitor(k=deployment.settings["k"])
    for row in inputs.standing_rows(store, library, batch, header, max(model.max_age.values())):
        monitor.hold(row)
    return monitor


class Follower(ABC):
    """One deployment on one batch. Its checkpoint commits with every measurement that moves it."""

    def __init__(self, deployment: Deployment, inputs: Inputs, batch: Batch) -> None:
        self._deployment, self._inputs, self._batch = deployment, inputs, batch
        self._scope, self._name = batch_scope(batch), checkpoint_name(deployment)
        self._worker: Any = None
        self._time = batch.started_at

    def take(self, turn: Turn, stored: Stored, result: Result, names: Mapping[str, str]) -> Applied:
        header = stored.header
        row = self._inputs.row(self._batch, stored, result)
        if header.late:
            return Applied(self._look_back(turn, header, row, names), NORMAL)
        if self._worker is None:
            self._resume(turn, header)
        turn.save_at_commit(self._scope, self._name, self._checkpoint)
        applied = self._step(turn, row, names)
        if header.time < self._time:
            # Its instrument's newest, but another is ahead. It counts from now on, and its own
            # result tells how things stood at its time.
            return applied._replace(body=self._look_back(turn, header, row, names))
        self._time = header.time
        return applied

    def _resume(self, turn: Turn, header: Header) -> None:
        saved = read_checkpoint(turn.store, self._deployment, self._batch)
        if saved is None:
            self._worker = self._begin(turn, header)
        else:
            self._time = saved["time"]
            self._worker = self._restore(turn, saved["state"])

    def _checkpoint(self) -> dict[str, Any]:
        return {"time": self._time, "state": self._worker.state()}

    @abstractmethod
    def _begin(self, turn: Turn, header: Header) -> Any:
        """The model at work, at the first measurement that it meets in the batch."""

    @abstractmethod
    def _restore(self, turn: Turn, state: Mapping[str, Any]) -> Any:
        """The model at work, from its checkpoint."""

    @abstractmethod
    def _step(self, turn: Turn, row: Row, names: Mapping[str, str]) -> Applied:
        """Move on by one row."""

    @abstractmethod
    def _look_back(
        self, turn: Turn, header: Header, row: Row, names: Mapping[str, str]
    ) -> dict[str, Any]:
        """The output for a row from the past, moving nothing."""


class TrajectoryFollower(Follower):
    def __init__(
        self, deployment: Deployment, inputs: Inputs, batch: Batch, model: Trajectory
    ) -> None:
        super().__init__(deployment, inputs, batch)
        self._model = model
        self._tally_apart = model.comparer.inputs > _SMALL_TALLY
        # How many grid points lay behind when the tally was last stored.
        self._tallied: int | None = None
        scope, where = self._scope, (batch.reactor, deployment.instrument)
        prefix = scope + deployment_mark(deployment)
        stands = round(max(model.max_age.values()) * inputs.unit)
        delay = round(deployment.settings["tunnel_delay_s"] * SECOND)
        self._tunnel = Source(
            scope, f"{prefix}tunnel", "tunnel", "low", *where, on_delay=delay, longest_step=stands
        )
        self._deviation = Source(scope, f"{prefix}deviation", "deviation", "high", *where)

    def _begin(self, turn: Turn, header: Header) -> Monitor:
        own = (self._model, self._deployment, self._inputs, self._batch)
        return monitor_before(turn.store, turn.state.library, *own, header)

    def _restore(self, turn: Turn, state: Mapping[str, Any]) -> Monitor:
        monitor = self._model.monitor(k=self._deployment.settings["k"], state=state)
        if last := self._inputs.spectrum_at(
            turn.store, turn.state.library, self._batch, self._time
        ):
            monitor.recall(last)
        return monitor

    def _checkpoint(self) -> dict[str, Any]:
        checkpoint = super()._checkpoint()
        if self._tally_apart:
            del checkpoint["state"]["tally"]
        return checkpoint

    def _step(self, turn: Turn, row: Row, names: Mapping[str, str]) -> Applied:
        monitor: Monitor = self._worker
        step = monitor.step(row)
        if self._tally_apart and monitor.passed != self._tallied:
            self._tallied, name = monitor.passed, _tally_name(self._deployment)
            turn.save_at_commit(self._scope, name, lambda: monitor.state()["tally"])
        step.output["model"] = self._deployment.model
        findings = (
            (self._tunnel, _finding(step.tunnel)),
            (self._deviation, _finding(step.deviation)),
        )
        return Applied({"trajectory": step.output}, NORMAL, step.fault, findings)

    def _look_back(
        self, turn: Turn, header: Header, row: Row, names: Mapping[str, str]
    ) -> dict[str, Any]:
        output = self._begin(turn, header).step(row).output
        return {"trajectory": output | {"model": self._deployment.model}}


class OutcomeFollower(Follower):
    def __init__(
        self, deployment: Deployment, inputs: Inputs, batch: Batch, model: Outcome
    ) -> None:
        super().__init__(deployment, inputs, batch)
        self._model = model

    def _begin(self, turn: Turn, header: Header) -> Any:
        """A forecast rests on the whole batch, also on what came before its deployment."""
        forecaster, store = self._model.forecaster(self._batch.conditions), turn.store
        for page in store.pages(
            Span(header.reactor, None, self._batch.started_at, header.time + 1)
        ):
            earlier = [each for each in page if each.id < header.id]
            for row in self._inputs.stored_rows(store, turn.state.library, self._batch, earlier):
                forecaster.step(row)
        return forecaster

    def _restore(self, turn: Turn, state: Mapping[str, Any]) -> Any:
        return self._model.forecaster(self._batch.conditions, state)

    def _step(self, turn: Turn, row: Row, names: Mapping[str, str]) -> Applied:
        return Applied(_served_forecasts(self._worker.step(row), self._deployment, names), NORMAL)

    def _look_back(
        self, turn: Turn, header: Header, row: Row, names: Mapping[str, str]
    ) -> dict[str, Any]:
        """The forecast that stood at the measurement's time."""
        spans = (
            Span(header.reactor, each, self._batch.started_at, header.time)
            for each in self._inputs.instruments
        )
        before = sorted(filter(None, map(turn.store.newest, spans)), key=lambda each: each.time)
        for output in turn.store.outputs(before[-1:]).get(before[-1].id, ()) if before else ():
            if output.deployment == self._deployment.id:
                return dict(output.body)
        return no_output(self._deployment, names, ["no forecast stood at this time"])


def follow(
    turn: Turn,
    deployment: Deployment,
    names: Mapping[str, str],
    batch: Batch,
    stored: Stored,
    result: Result,
) -> Applied:
    """Give a measurement to a trajectory or outcome deployment that reads its instrument."""
    state, working = turn.state, turn.state.working[batch.key]
    if deployment.id not in working:
        model = state.library.model(turn.store, deployment.model)
        own = (deployment, Inputs(deployment, state.plant), batch)
        if isinstance(model, Trajectory):
            working[deployment.id] = TrajectoryFollower(*own, model)
        elif isinstance(model, Outcome):
            working[deployment.id] = OutcomeFollower(*own, model)
    follower: Follower = working[deployment.id]
    return follower.take(turn, stored, result, names)


def _finding(verdict: Verdict | None) -> Finding | None:
    if verdict is None:
        return None
    figures = (verdict.value, verdict.limit, None, verdict.contributions)
    return Finding(verdict.abnormal, verdict.message, verdict.uncertain, *figures)


def _served_forecasts(
    forecasts: Mapping[str, Mapping[str, Any]], deployment: Deployment, names: Mapping[str, str]
) -> dict[str, Any]:
    model = {"model": deployment.model}
    return {"outcome": {name: {**forecasts[target], **model} for target, name in names.items()}}

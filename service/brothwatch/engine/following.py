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


def checkpoint_name(deployment: Deployment) -> str:
    return f"follower/{deployment.id}"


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
        if header.time < self._time:
            # Its instrument's newest, but another instrument is ahead: it counts from now on.
            self._worker.hold(row)
            return Applied(self._look_back(turn, header, row, names), NORMAL)
        self._time = header.time
        return self._step(row, names)

    def _resume(self, turn: Turn, header: Header) -> None:
        saved = turn.store.states(self._scope).get(self._name)
        if saved is None:
            self._worker = self._begin(turn, header)
        else:
            self._worker, self._time = self._restore(saved["state"]), saved["time"]

    def _checkpoint(self) -> dict[str, Any]:
        return {"time": self._time, "state": self._worker.state()}

    @abstractmethod
    def _begin(self, turn: Turn, header: Header) -> Any:
        """The model at work, at the first measurement that it meets in the batch."""

    @abstractmethod
    def _restore(self, state: Mapping[str, Any]) -> Any:
        """The model at work, from its checkpoint."""

    @abstractmethod
    def _step(self, row: Row, names: Mapping[str, str]) -> Applied:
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
        scope, where = self._scope, (batch.reactor, deployment.instrument)
        prefix = scope + deployment_mark(deployment)
        delay = round(deployment.settings["tunnel_delay_s"] * SECOND)
        self._tunnel = Source(scope, f"{prefix}tunnel", "tunnel", "low", *where, on_delay=delay)
        self._deviation = Source(scope, f"{prefix}deviation", "deviation", "high", *where)

    def _begin(self, turn: Turn, header: Header) -> Monitor:
        own = (self._model, self._deployment, self._inputs, self._batch)
        return monitor_before(turn.store, turn.state.library, *own, header)

    def _restore(self, state: Mapping[str, Any]) -> Monitor:
        return self._model.monitor(k=self._deployment.settings["k"], state=state)

    def _step(self, row: Row, names: Mapping[str, str]) -> Applied:
        step = self._worker.step(row)
        step.output["model"] = self._deployment.model
        findings = (
            (self._tunnel, _finding(step.tunnel)),
            (self._deviation, _finding(step.deviation)),
        )
        return Applied({"trajectory": step.output}, NORMAL, self._worker._held.fault, findings)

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

    def _restore(self, state: Mapping[str, Any]) -> Any:
        return self._model.forecaster(self._batch.conditions, state)

    def _step(self, row: Row, names: Mapping[str, str]) -> Applied:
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

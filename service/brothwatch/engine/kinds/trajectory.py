"""Trajectories: how a batch compares with the good ones."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from brothwatch.engine.alarms.conditions import NORMAL, Finding, Source
from brothwatch.engine.alarms.lifecycle import deployment_mark
from brothwatch.engine.applied import Applied, Scene
from brothwatch.engine.binding import Binding, Wish
from brothwatch.engine.clock import SECOND
from brothwatch.engine.following import Follower, monitor_before, tally_name
from brothwatch.engine.kinds.common import follower_settings
from brothwatch.engine.slices import Reader, Steps, in_slices
from brothwatch.engine.state import Turn, batch_scope
from brothwatch.store.records import Deployment
from brothwatch_models.trajectory import Monitor, Row, Trajectory, Verdict
from brothwatch_models.trajectory.backtest import TUNNEL_SD

OPTIONS = ("sources", "interval_s", "k", "tunnel_delay_s")

# A tally of more inputs is stored apart, so that it is written only when it has changed.
_SMALL_TALLY = 32


def bind(turn: Turn, model: Trajectory, wish: Wish) -> Binding:
    reactor, settings = follower_settings(turn, model, wish)
    settings |= {"k": wish.k or TUNNEL_SD, "tunnel_delay_s": wish.tunnel_delay_s or 0}
    return Binding(reactor, wish.instrument, {"trajectory": "trajectory"}, settings)


def blank(deployment: Deployment, names: Mapping[str, str], reasons: list[str]) -> dict[str, Any]:
    return {**deployment.settings["blank"], "reasons": reasons, "model": deployment.model}


def apply(scene: Scene) -> Applied:
    return TrajectoryFollower.at_work(scene).take(scene)


def read_ahead(scene: Scene) -> None:
    TrajectoryFollower.at_work(scene).resume(scene)


class TrajectoryFollower(Follower):
    _model: Trajectory

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        model, deployment, batch = self._model, self._deployment, self._batch
        self._tally_apart = model.comparer.inputs > _SMALL_TALLY
        # How many grid points lay behind when the tally was last stored.
        self._tallied: int | None = None
        scope, where = batch_scope(batch), (batch.reactor, deployment.instrument)
        prefix = scope + deployment_mark(deployment)
        stands = round(max(model.max_age.values()) * self._inputs.unit)
        delay = round(deployment.settings["tunnel_delay_s"] * SECOND)
        self._tunnel = Source(
            scope, f"{prefix}tunnel", "tunnel", "low", *where, on_delay=delay, longest_step=stands
        )
        self._deviation = Source(scope, f"{prefix}deviation", "deviation", "high", *where)

    def _begin(self, scene: Scene, reader: Reader) -> Steps[Monitor]:
        own = (self._model, self._deployment, self._inputs, self._batch)
        return monitor_before(reader, self._library, *own, scene.stored.header)

    def _restore(self, scene: Scene, state: Mapping[str, Any]) -> Monitor:
        monitor = self._model.monitor(k=self._deployment.settings["k"], state=state)
        if last := self._inputs.spectrum_at(scene.store, self._library, self._batch, self._time):
            monitor.recall(last)
        return monitor

    def _checkpoint(self) -> dict[str, Any]:
        checkpoint = super()._checkpoint()
        if self._tally_apart:
            del checkpoint["state"]["tally"]
        return checkpoint

    def _step(self, scene: Scene, row: Row) -> Applied:
        monitor: Monitor = self._worker
        step = monitor.step(row)
        if self._tally_apart and monitor.passed != self._tallied:
            self._tallied, name = monitor.passed, tally_name(self._deployment)
            scene.save(name, lambda: monitor.state()["tally"])
        step.output["model"] = self._deployment.model
        findings = (
            (self._tunnel, _finding(step.tunnel)),
            (self._deviation, _finding(step.deviation)),
        )
        return Applied({"trajectory": step.output}, NORMAL, step.fault, findings)

    def _look_back(self, scene: Scene, row: Row) -> dict[str, Any]:
        monitor = in_slices(scene, scene.stored.header.id, partial(self._begin, scene))
        output = monitor.step(row).output
        return {"trajectory": output | {"model": self._deployment.model}}


def _finding(verdict: Verdict | None) -> Finding | None:
    if verdict is None:
        return None
    figures = (verdict.value, verdict.limit, None, verdict.contributions)
    return Finding(verdict.abnormal, verdict.message, verdict.uncertain, *figures)

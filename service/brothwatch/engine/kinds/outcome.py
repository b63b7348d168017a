"""Outcome models: how a batch will end."""

from collections.abc import Mapping
from typing import Any

from brothwatch.engine.alarms.conditions import NORMAL
from brothwatch.engine.applied import Applied, Scene
from brothwatch.engine.binding import Binding, Wish
from brothwatch.engine.following import Follower
from brothwatch.engine.kinds.common import follower_settings, served_names
from brothwatch.engine.slices import Reader, Steps
from brothwatch.engine.slow.backlog import is_pending
from brothwatch.engine.state import Turn
from brothwatch.store.records import Deployment, Span
from brothwatch_models.trajectory import Outcome, Row

OPTIONS = ("names", "sources", "interval_s")


def bind(turn: Turn, model: Outcome, wish: Wish) -> Binding:
    reactor, settings = follower_settings(turn, model, wish)
    settings["units"] = dict(model.targets)
    return Binding(reactor, wish.instrument, served_names(list(model.targets), wish), settings)


def blank(deployment: Deployment, names: Mapping[str, str], reasons: list[str]) -> dict[str, Any]:
    blanks, more = deployment.settings["blank"], {"reasons": reasons, "model": deployment.model}
    return {name: blanks[target] | more for target, name in names.items()}


def apply(scene: Scene) -> Applied:
    return OutcomeFollower.at_work(scene).take(scene)


def read_ahead(scene: Scene) -> None:
    OutcomeFollower.at_work(scene).resume(scene)


class OutcomeFollower(Follower):
    _model: Outcome

    def _begin(self, scene: Scene, reader: Reader) -> Steps[Any]:
        """A forecast rests on the whole batch, also on what came before its deployment."""
        batch, header = self._batch, scene.stored.header
        forecaster = self._model.forecaster(batch.conditions)
        first, *others = self._inputs.instruments
        span = Span(header.reactor, None if others else first, batch.started_at, header.time + 1)
        for page in reader.pages(span):
            earlier = [each for each in page if each.id < header.id]
            for row in self._inputs.stored_rows(reader.store, self._library, batch, earlier):
                forecaster.step(row)
            yield
        return forecaster

    def _restore(self, scene: Scene, state: Mapping[str, Any]) -> Any:
        return self._model.forecaster(self._batch.conditions, state)

    def _step(self, scene: Scene, row: Row) -> Applied:
        forecasts = self._worker.step(row)
        return Applied(_served_forecasts(forecasts, self._deployment, scene.names), NORMAL)

    def _look_back(self, scene: Scene, row: Row) -> dict[str, Any]:
        """The forecast that stood at the measurement's time."""
        store, header = scene.store, scene.stored.header
        spans = (
            Span(header.reactor, each, self._batch.started_at, header.time)
            for each in self._inputs.instruments
        )
        before = sorted(filter(None, map(store.newest, spans)), key=lambda each: each.time)
        for output in store.outputs(before[-1:]).get(before[-1].id, ()) if before else ():
            if output.deployment == self._deployment.id and not is_pending(output.body):
                return dict(output.body)
        reasons = ["no forecast stood at this time"]
        return {"outcome": blank(self._deployment, scene.names, reasons)}


def _served_forecasts(
    forecasts: Mapping[str, Mapping[str, Any]], deployment: Deployment, names: Mapping[str, str]
) -> dict[str, Any]:
    model = {"model": deployment.model}
    return {"outcome": {name: {**forecasts[target], **model} for target, name in names.items()}}

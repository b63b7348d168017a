"""Feed advice: a rate from each measurement whose values are `good`, and none from any other."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from brothwatch.engine.alarms.conditions import NORMAL, Finding
from brothwatch.engine.applied import Applied, Scene
from brothwatch.engine.binding import Binding, Wish
from brothwatch.engine.clock import HOUR, SECOND
from brothwatch.engine.following import Follower, read_checkpoint
from brothwatch.engine.kinds.common import (
    blank_values,
    deployment_source,
    named_inputs,
    place,
    served_names,
)
from brothwatch.engine.ledger import Ledger
from brothwatch.engine.notes import notes_of
from brothwatch.engine.samples.pairing import samples_of
from brothwatch.engine.slices import Reader, Steps
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Deployment, Span
from brothwatch_models.advice import UNIT, Advice, Advised, Advisor
from brothwatch_models.advice.advisor import MEMORY_H, OVERTAKEN
from brothwatch_models.advice.model import TARGET
from brothwatch_models.errors import InputError
from brothwatch_models.samples import UnitError
from brothwatch_models.trajectory import Row

OPTIONS = ("names", "sources")

# How many earlier measurements an advice that joins a running batch reads, at most.
_MOST_RECALLED = 200

blank = blank_values


def bind(turn: Turn, model: Advice, wish: Wish) -> Binding:
    reactor, _ = place(turn, wish, reads_spectra=False)
    for each in named_inputs(turn, reactor, dict.fromkeys(model.law.inputs), wish):
        if not each.unit:
            raise InputError(
                f"{each.instrument} serves {each.name} without a unit, and the advice needs g/L: "
                "state the unit in the calibration's recipe, or in the instrument's units"
            )
    inputs = named_inputs(turn, reactor, dict.fromkeys(model.law.inputs, "g/L"), wish)
    instruments = list(dict.fromkeys(each.instrument for each in inputs))
    if len(instruments) > 1:
        raise InputError(
            f"the advice would read {' and '.join(map(str, instruments))}: let one instrument "
            "serve all of its inputs"
        )
    settings = {
        "instruments": instruments,
        "inputs": [each._asdict() for each in inputs],
        "time_unit_s": HOUR / SECOND,
        "units": {TARGET: UNIT},
        "blank": {TARGET: {"uptake_g_h": None, "volume_l": None, "limited_by": ""}},
    }
    return Binding(reactor, wish.instrument, served_names([TARGET], wish), settings)


def apply(scene: Scene) -> Applied:
    applied = AdviceFollower.at_work(scene).take(scene)
    # The follower's finding is the advice's doubt of a probe whose values are `good`.
    source = deployment_source(scene, "withheld", "advice_withheld", "high", scene.names[TARGET])
    return Applied(
        applied.body, NORMAL, None, ((source._replace(in_a_row=2), applied.out_of_range),)
    )


def read_ahead(scene: Scene) -> None:
    AdviceFollower.at_work(scene).resume(scene)


def objection(turn: Turn, deployment: Deployment, batch: Batch) -> str | None:
    turn.finish()
    if (saved := read_checkpoint(turn.store, deployment, batch)) is None:
        return None
    model = turn.state.library.model_of(turn.store, deployment.model, Advice)
    ledger = _ledger_of(turn.store, turn.state.ledgers, batch)
    try:
        feeds, samples = ledger.feeds(model.law.feed_density), ledger.samples(model.law.inputs)
    except UnitError as error:
        return str(error)
    return Advisor(model, saved["state"]).objection(feeds, samples, ledger.volume())


def _ledger_of(store: Snapshot, ledgers: dict[str, Ledger], batch: Batch) -> Ledger:
    # A batch's conditions change without a rebuild.
    if batch.reactor not in ledgers or ledgers[batch.reactor].batch != batch:
        ledgers[batch.reactor] = Ledger(batch, [*notes_of(store, batch), *samples_of(store, batch)])
    return ledgers[batch.reactor]


class AdviceFollower(Follower):
    _model: Advice

    def _begin(self, scene: Scene, reader: Reader) -> Steps[Advisor]:
        """Uptake, and any doubt of the probe, rest also on what came before the deployment."""
        header, handed, ledger = scene.stored.header, self._handed_over(scene), self._ledger(scene)
        advisor = Advisor(self._model, handed["state"])
        start = max(handed["time"] + 1, header.time - round(MEMORY_H * HOUR))
        span = Span(header.reactor, header.instrument, start, header.time)
        first = min((e.time for e in scene.store.last_few(span, _MOST_RECALLED)), default=start)
        for page in reader.pages(replace(span, start=first)):
            earlier = [each for each in page if not each.late]
            for row in self._inputs.stored_rows(reader.store, self._library, self._batch, earlier):
                if not self._unusable(row):
                    self._advise(ledger, advisor, row)
            yield
        return advisor

    def _basis(self, scene: Scene) -> Hashable:
        ledger = self._ledger(scene)
        return ledger, ledger.changes

    def _handed_over(self, scene: Scene) -> Mapping[str, Any]:
        """The checkpoint of the last advice that read the same values in this batch, if any."""
        header = scene.stored.header
        if scene.turn:
            scene.turn.finish()  # it may have moved in this very transaction
        saved = [
            read_checkpoint(scene.store, each, self._batch)
            for each in scene.store.records(Deployment, reactor=header.reactor, kind="advice")
            if each.settings["inputs"] == self._deployment.settings["inputs"]
            and each.id != self._deployment.id
            and not each.was_in_force_for(max(header.id, self._batch.scored_as_of))
        ]
        earlier = [each for each in saved if each and each["time"] < header.time]
        none = {"time": self._batch.started_at - 1, "state": None}
        return max(earlier, key=lambda each: each["time"], default=none)

    def _restore(self, scene: Scene, state: Mapping[str, Any]) -> Advisor:
        return Advisor(self._model, state)

    def _step(self, scene: Scene, row: Row) -> Applied:
        names = scene.names
        if reasons := self._unusable(row):
            return Applied({"advice": blank(self._deployment, names, reasons)}, None)
        advised = self._advise(self._ledger(scene), self._worker, row)
        values = blank(self._deployment, names, [advised.reason] if advised.reason else [])
        if advised.rate is None:
            message = f"{names[TARGET]} is withheld: {advised.reason}"
            return Applied({"advice": values}, Finding(True, message))
        values[names[TARGET]] |= {
            "value": advised.rate,
            "low": 0.0,
            "high": self._model.law.max_rate,
            "uptake_g_h": advised.uptake,
            "volume_l": advised.volume,
            "limited_by": advised.limit,
            "quality": "good",
        }
        return Applied({"advice": values}, NORMAL)

    def _look_back(self, scene: Scene, row: Row) -> dict[str, Any]:
        return {"advice": blank(self._deployment, scene.names, [OVERTAKEN])}

    def _unusable(self, row: Row) -> list[str]:
        flags = {"bad": row.bad, "uncertain": row.uncertain, "missing": np.isnan(row.values)}
        reasons: dict[str, str] = {}
        for word, mask in flags.items():
            for at in np.flatnonzero(False if mask is None else mask):
                reasons.setdefault(self._model.law.inputs[at], word)
        return [f"{name} is {word}" for name, word in reasons.items()]

    def _ledger(self, scene: Scene) -> Ledger:
        assert scene.batch
        return _ledger_of(scene.store, scene.turn.state.ledgers if scene.turn else {}, scene.batch)

    def _advise(self, ledger: Ledger, advisor: Advisor, row: Row) -> Advised:
        law = self._model.law
        try:
            feeds, samples = ledger.feeds(law.feed_density), ledger.samples(law.inputs)
        except UnitError as error:
            return Advised(None, str(error))
        volume = ledger.volume()
        if volume is not None and volume <= 0:
            return Advised(None, f"the batch's volume is {volume:g} L: correct that condition")
        return advisor.step(row.time, row.values.tolist(), feeds, samples, volume)

"""The process that fits a model on stored batches.

It reads one JSON object from standard input, and writes JSON lines: `progress` with `stage`, or
`details`, any number of times; then `error`, or `size` followed by that many bytes of model file.
"""

import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

import orjson

from brothwatch.engine.binding import unit_seconds
from brothwatch.engine.clock import SECOND
from brothwatch.engine.references import Gatherer, choose_batches, fit_outcome_on
from brothwatch.engine.workbench import adapting, calibrating, decomposing, forecasting, refitting
from brothwatch.engine.workbench.order import Order
from brothwatch.store import Database
from brothwatch_models.errors import AxisMismatchError, InputError
from brothwatch_models.model_file import Model, dump_model
from brothwatch_models.recipe import parse_recipe
from brothwatch_models.trajectory import Trajectory, fit_trajectory


def _tell(**message: Any) -> None:
    sys.stdout.buffer.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def _trajectory(order: Order) -> Callable[[], Model]:
    store, wish = order.store, order.wish
    where = (wish["batches"], wish["reactor"], wish["product"])
    batches = choose_batches(store, *where, lambda batch: batch.good is True)
    if not batches:
        raise InputError("no finished batch is marked good: mark some, or name them in batches")
    unit = unit_seconds(wish["time_unit"], None) * SECOND
    gatherer = Gatherer(store, wish["instruments"], unit, order.reading)
    if wish["spectra"]:
        axis, data = gatherer.spectra(batches)
    else:
        axis, data = gatherer.named(batches, wish["variables"])
    options = {
        key: wish[key]
        for key in ("time_unit", "components", "align", "max_age", "false_alarm_rate")
    }
    recipe = None if wish["recipe"] is None else parse_recipe(wish["recipe"])
    return lambda: fit_trajectory(axis, data, **options, recipe=recipe, progress=order.fitting)


def _outcome(order: Order) -> Callable[[], Model]:
    store, wish = order.store, order.wish
    trajectory = order.library.model_of(store, wish["trajectory"], Trajectory)
    where, targets = (wish["batches"], wish["reactor"], wish["product"]), wish["targets"]
    batches = choose_batches(store, *where, lambda b: any(name in b.outcome for name in targets))
    if not batches:
        raise InputError(f"no finished batch has an outcome for {', '.join(targets)}: enter some")
    unit = unit_seconds(trajectory.time_unit, wish["interval_s"]) * SECOND
    gatherer = Gatherer(store, wish["instruments"], unit, order.reading)
    names = trajectory.axis.names
    axis, data = gatherer.named(batches, names) if names else gatherer.spectra(batches)
    units_differ = any(
        a and b and a != b for a, b in zip(axis.units, trajectory.axis.units, strict=False)
    )
    if units_differ or (not names and axis.labels != trajectory.axis.labels):
        raise AxisMismatchError(
            f"the batches have {axis}, in other units or at other points than the trajectory's "
            f"{trajectory.axis}: fit the trajectory on these batches"
        )
    units = {name: wish["units"].get(name) for name in targets}
    return lambda: fit_outcome_on(
        trajectory, batches, data, units, wish["conditions"], order.fitting
    )


# Each reads what it needs, and gives the fit, which runs once the database is let go.
_KINDS: dict[str, Callable[[Order], Callable[[], Model]]] = {
    "trajectory": _trajectory,
    "outcome": _outcome,
    "forecast": forecasting.forecast,
    "calibration": calibrating.calibration,
    "decomposition": decomposing.decomposition,
    "correction": adapting.correction,
    "transfer": adapting.transfer,
    "rebuild": refitting.rebuild,
}


def main() -> None:
    order = orjson.loads(sys.stdin.buffer.read())
    try:
        with closing(Database(order["database"])) as database, database.read() as store:
            fit = _KINDS[order["kind"]](Order(store, order["wish"], _tell))
        content = dump_model(fit())
    except InputError as error:
        _tell(error=str(error))
    else:
        _tell(size=len(content))
        sys.stdout.buffer.write(content)

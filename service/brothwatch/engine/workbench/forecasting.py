"""Fitting a nutrient forecast on stored batches."""

import base64
import binascii
from collections.abc import Callable, Mapping
from typing import Any

from brothwatch.engine import deleted
from brothwatch.engine.batches import span_of
from brothwatch.engine.cultures import composition_of, live_values, run_of
from brothwatch.engine.references import choose_batches
from brothwatch.engine.workbench.order import Order
from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.networks import read_network
from brothwatch_models.errors import InputError
from brothwatch_models.model_file import Model
from brothwatch_models.process.nutrients import Network, fit_forecast, parse_roles, prepare


def forecast(order: Order) -> Callable[[], Model]:
    store, wish = order.store, order.wish
    where = (wish["batches"], wish["reactor"], wish["product"])
    batches = choose_batches(store, *where, lambda batch: batch.good is not False)
    runs = []
    for done, batch in enumerate(batches):
        order.reading(done / len(batches))
        for page in store.pages(span_of(batch)) if wish["instruments"] else ():
            deleted.require(page, "results")
        live = live_values(store, order.library, batch, wish["instruments"] or [], lambda _: True)
        runs.append(run_of(store, batch, live))
    return lambda: fit_forecast(
        runs,
        network=wish["network"] and _network(wish["network"]),
        medium=composition_of(wish["medium"]),
        depleted=wish["depleted"],
        warn_h=wish["warn_h"],
        progress=order.fitting,
    )


def _network(wish: Mapping[str, Any]) -> Network:
    roles = parse_roles(wish["roles"])
    try:
        content = base64.b64decode("".join(wish["file"].split()), validate=True)
    except (binascii.Error, ValueError):
        raise InputError("network.file is not base64: encode the file's bytes") from None
    return prepare(read_network(Content.of(wish["name"], content)), roles, wish["method"])

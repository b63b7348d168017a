"""One input of a trajectory along a batch, beside the band of the good batches."""

from collections.abc import Iterator, Sequence
from typing import Any

from brothwatch.engine import results
from brothwatch.engine.batches import span_of
from brothwatch.engine.clock import to_text
from brothwatch.engine.engine import Engine
from brothwatch.engine.errors import NotFoundError
from brothwatch.engine.explaining import explain_trajectory, judged_by
from brothwatch.engine.inputs import Inputs
from brothwatch.engine.results import Stored
from brothwatch.engine.series import DOUBT, RESULT, TIME, VALUE
from brothwatch.engine.trends import downsample
from brothwatch.store import Snapshot
from brothwatch.store.records import Batch, Header
from brothwatch_models.trajectory import Trajectory

_FIGURES = ("value", "mean", "low", "high")
_BLANK = (None,) * len(_FIGURES)
_MOST_LISTED = 30


def input_in_band(
    store: Snapshot, engine: Engine, stored: Stored, variable: str | None, points: int
) -> dict[str, Any]:
    """The thinning keeps the given measurement, the input's peaks and those of the deviation."""
    library = engine.library
    deployment, batch = judged_by(store, stored.header, None)
    model, k = library.model_of(store, deployment.model, Trajectory), deployment.settings["k"]
    spectral = model.parts.spectral
    names = [band.name for band in spectral.bands] if spectral else list(model.axis.names)
    if variable is None:
        ranked = explain_trajectory(store, library, engine.plant, stored, None, None)
        variable = next((each["variable"] for each in ranked["contributions"]), names[0])
    if variable not in names:
        raise NotFoundError(
            f"model {deployment.model} has no input {variable!r}: use one of "
            + ", ".join(names[:_MOST_LISTED])
        )
    index, inputs = names.index(variable), Inputs(deployment, engine.plant)
    kept = {stored.header.id, *_peaks(store, engine, batch, variable, points // 2)}
    headers = sorted(store.headers_of(kept), key=lambda each: (each.time, each.id))
    headers = [each for each in headers if not spectral or each.instrument in inputs.instruments]
    rows: list[tuple[Header, str, Sequence[float | None]]] = []
    if spectral:
        spectra = inputs.stored_rows(store, library, batch, headers)
        for header, spectrum in zip(headers, spectra, strict=True):
            monitor = model.monitor(k=k)
            quality = monitor.step(spectrum).output["quality"]
            rows.append((header, quality, monitor.band(index) or _BLANK))
    else:
        for header, result in zip(
            headers, results.read_results(store, library, headers), strict=True
        ):
            served = result["trajectory"]
            if served and variable in served["inputs"]["names"]:
                rows.append((header, *_as_served(result, variable)))
    return {
        "variable": variable,
        "unit": None if spectral else model.axis.units[index],
        "batch": batch.id,
        "k": k,
        "time": [to_text(header.time) for header, _, _ in rows],
        "result": [header.id for header, _, _ in rows],
        "quality": [quality for _, quality, _ in rows],
        **{key: [row[2][at] for row in rows] for at, key in enumerate(_FIGURES)},
    }


def _peaks(
    store: Snapshot, engine: Engine, batch: Batch, variable: str, points: int
) -> Iterator[int]:
    (series,) = engine.columns.read(store, [span_of(batch)])
    for name, each in series.items():
        if name.name == ("deviation" if name.part == "trajectory" else variable):
            kept = downsample(each[TIME], each[VALUE], each[DOUBT], points)
            yield from map(int, each[RESULT][kept])


def _as_served(result: results.Result, variable: str) -> tuple[str, list[float | None]]:
    """The input's own quality where this result has it: another's doubt is not its own."""
    served = result["trajectory"]
    at = served["inputs"]["names"].index(variable)
    figures = [served["inputs"][key][at] for key in _FIGURES]
    own = result["predictions"].get(variable) or result["variables"].get(variable) or served
    if figures[0] is None:
        return "bad", figures
    return (served if own["quality"] == "bad" else own)["quality"], figures

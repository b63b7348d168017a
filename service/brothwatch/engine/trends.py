"""Long runs of results, cut down to what a chart can show."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np
import orjson

from brothwatch.engine.series import (
    DOUBT,
    HIGH,
    LOW,
    QUALITIES,
    RESULT,
    TIME,
    VALUE,
    Series,
    SeriesName,
)
from brothwatch.store.records import Part
from brothwatch_models.arrays import FloatArray, IntArray

_PARTS = get_args(Part)
_KEPT_PER_INTERVAL = 3
_QUALITIES = np.array(QUALITIES, object)
# As `to_text` writes them.
_TIMES = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z


def downsample(times: FloatArray, values: FloatArray, doubt: FloatArray, points: int) -> IntArray:
    """At most `points` indices that hide no peak and no doubtful stretch.

    Each equal interval of time keeps its lowest value, its highest, and its worst quality. From
    five points on, both ends are kept too.
    """
    size = len(times)
    if size <= points:
        return np.arange(size)
    ends = [0, size - 1] if points >= _KEPT_PER_INTERVAL + 2 else []
    count = (points - len(ends)) // _KEPT_PER_INTERVAL
    interval = ((times - times[0]) * (count / (times[-1] - times[0] + 1))).astype(np.intp)
    firsts = interval.searchsorted(np.arange(count))
    firsts = firsts[firsts < size]
    kept = np.zeros(size + 1, bool)
    kept[ends] = True

    def keep_first(column: FloatArray, extreme: np.ufunc) -> None:
        matches = (column == extreme.reduceat(column, firsts).take(interval, mode="clip")).nonzero()
        kept[np.append(matches, size)[matches[0].searchsorted(firsts)]] = True

    keep_first(values, np.fmin)
    keep_first(values, np.fmax)
    if doubt.any():
        keep_first(np.where(doubt > 0, doubt, np.nan), np.fmax)
    return kept[:size].nonzero()[0]


def trends(series: Series, wanted: Callable[[SeriesName], bool], points: int) -> list[Any]:
    """The wanted series in the order of their first results, for `orjson` with NumPy."""

    def first(name: SeriesName) -> tuple[float, float, int]:
        return series[name][TIME, 0], series[name][RESULT, 0], _PARTS.index(name.part)

    return [
        name._asdict() | _thinned(series[name], points)
        for name in sorted(filter(wanted, series), key=first)
    ]


def _thinned(whole: FloatArray, points: int) -> dict[str, Any]:
    kept = whole.take(downsample(whole[TIME], whole[VALUE], whole[DOUBT], points), axis=1)
    exact = kept[:VALUE].astype(np.int64)
    return {
        "count": whole.shape[1],
        "time": orjson.Fragment(orjson.dumps(exact[TIME].view("M8[us]"), option=_TIMES)),
        "result": exact[RESULT],
        "value": kept[VALUE],
        "low": kept[LOW],
        "high": kept[HIGH],
        "quality": _QUALITIES[exact[DOUBT]].tolist(),
    }

"""Long runs of results, cut down to what a chart can show."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, get_args

import numpy as np
import orjson
from numpy.typing import NDArray

from brothwatch.engine.series import (
    DOUBT,
    HIGH,
    LOW,
    QUALITIES,
    RESULT,
    SHORT,
    TIME,
    VALUE,
    Rows,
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
    return np.flatnonzero(_kept(times, values[None], doubt[None], points))


def _kept(
    times: FloatArray, values: FloatArray, doubt: FloatArray, points: int
) -> NDArray[np.bool_]:
    """`downsample` as a mask, for series of shape (series, times) that share their times."""
    size = len(times)
    if size <= points:
        return np.ones(values.shape, bool)
    has_ends = points >= _KEPT_PER_INTERVAL + 2
    count = (points - 2 * has_ends) // _KEPT_PER_INTERVAL
    interval = ((times - times[0]) * (count / (times[-1] - times[0] + 1))).astype(np.intp)
    firsts = interval.searchsorted(np.arange(count))
    firsts = firsts[firsts < size]
    all_firsts = np.add.outer(np.arange(0, values.size, size), firsts).ravel()
    kept = np.zeros(values.size + 1, bool)

    def keep_first(rows: FloatArray, extreme: np.ufunc) -> None:
        extremes = extreme.reduceat(rows, firsts, axis=1).take(interval, axis=1, mode="clip")
        matches = np.flatnonzero(rows == extremes)
        kept[np.append(matches, values.size)[matches.searchsorted(all_firsts)]] = True

    keep_first(values, np.fmin)
    keep_first(values, np.fmax)
    if doubt.any():
        keep_first(np.where(doubt > 0, doubt, np.nan), np.fmax)
    mask = kept[:-1].reshape(values.shape)
    if has_ends:
        mask[:, 0] = mask[:, -1] = True
    return mask


def trends(series: Series, wanted: Callable[[SeriesName], bool], points: int) -> list[Any]:
    """The wanted series in the order of their first results, for `orjson` with NumPy."""

    def first(name: SeriesName) -> tuple[float, float, int]:
        return series[name][TIME][0], series[name][RESULT][0], _PARTS.index(name.part)

    names = sorted(filter(wanted, series), key=first)
    together = defaultdict(list)
    for name in names:
        times = series[name][TIME]
        together[times.tobytes() if len(times) <= SHORT else name].append(name)
    masks: dict[SeriesName, NDArray[np.bool_]] = {}
    for own in together.values():
        values, doubt = (np.array([series[name][row] for name in own]) for row in (VALUE, DOUBT))
        masks.update(zip(own, _kept(series[own[0]][TIME], values, doubt, points), strict=True))
    return [name._asdict() | _thinned(series[name], masks[name]) for name in names]


def _thinned(whole: Rows, mask: NDArray[np.bool_]) -> dict[str, Any]:
    at = mask.nonzero()[0]
    kept = np.array([row[at] for row in whole]) if isinstance(whole, tuple) else whole.take(at, 1)
    exact = kept[:VALUE].astype(np.int64)
    return {
        "count": len(mask),
        "time": orjson.Fragment(orjson.dumps(exact[TIME].view("M8[us]"), option=_TIMES)),
        "result": exact[RESULT],
        "value": kept[VALUE],
        "low": kept[LOW],
        "high": kept[HIGH],
        "quality": _QUALITIES[exact[DOUBT]].tolist(),
    }

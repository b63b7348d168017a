"""Long runs of results, cut down to what a chart can show."""

import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, get_args

import numpy as np

from brothwatch.engine.clock import to_text
from brothwatch.engine.results import Result
from brothwatch.engine.values import values_in
from brothwatch.store.records import Header, Part
from brothwatch_models.arrays import FloatArray, IntArray

_QUALITIES = ("good", "uncertain", "bad")
_NUMBERS = ("value", "low", "high")
_KEPT_PER_INTERVAL = 3


class _Series:
    def __init__(self) -> None:
        self.keys = array("q")  # time, result id, quality
        self.numbers = array("d")

    def add(self, header: Header, served: Mapping[str, Any]) -> None:
        self.keys.extend((header.time, header.id, _QUALITIES.index(served["quality"])))
        self.numbers.extend([math.nan if (n := served.get(k)) is None else n for k in _NUMBERS])

    def to_json(self, points: int) -> dict[str, Any]:
        keys = np.frombuffer(self.keys, np.int64).reshape(-1, 3)
        numbers = np.frombuffer(self.numbers).reshape(-1, 3)
        kept = downsample(keys[:, 0], numbers[:, 0], keys[:, 2], points)
        times, ids, qualities = keys[kept].T.tolist()
        return {
            "count": len(keys),
            "time": [to_text(time) for time in times],
            "result": ids,
            **dict(zip(_NUMBERS, numbers[kept].T.tolist(), strict=True)),
            "quality": [_QUALITIES[quality] for quality in qualities],
        }


def downsample(times: IntArray, values: FloatArray, doubt: IntArray, points: int) -> IntArray:
    """At most `points` indices that hide no peak and no doubtful stretch.

    Each equal interval of time keeps its lowest value, its highest, and its worst quality.
    """
    if len(times) <= points:
        return np.arange(len(times))
    count = points // _KEPT_PER_INTERVAL
    interval = ((times - times[0]) / (times[-1] - times[0] + 1) * count).astype(np.intp)
    firsts = np.flatnonzero(np.diff(interval, prepend=-1))
    lowest, highest, worst = (np.lexsort((k, interval))[firsts] for k in (values, -values, -doubt))
    return np.unique(np.concatenate([lowest, highest, worst[doubt[worst] > 0]]))


def trends(
    results: Iterable[tuple[Header, Result]], names: Collection[str], points: int
) -> list[dict[str, Any]]:
    """One series for each value of these names, or of any name if none is given."""
    series: dict[tuple[str, str, str | None, str | None], _Series] = defaultdict(_Series)
    parts = get_args(Part)
    for header, result in results:
        for part in parts:
            # A trajectory or a forecast is the reactor's, whichever instrument moved it on.
            instrument = header.instrument if part in ("predictions", "variables") else None
            for name, served in values_in(result, part).items():
                if not names or name in names:
                    series[name, part, instrument, served["unit"]].add(header, served)
    return [
        dict(zip(("name", "part", "instrument", "unit"), key, strict=True)) | each.to_json(points)
        for key, each in series.items()
    ]

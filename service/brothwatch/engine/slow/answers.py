"""What a worker makes of one entry of a backlog, and its form on the pipe."""

from typing import Any, NamedTuple

import orjson

from brothwatch.engine.alarms.conditions import Finding, Source
from brothwatch.engine.applied import Applied


class Answer(NamedTuple):
    """`applied` is why the model failed, if it did.

    `batch` is the key and the start of the batch as the worker saw it. `time` and `result` say,
    for a kind that judges the batch, what its output rests on and which result it joins. `saved`
    has a follower's checkpoints in the batch, by name. `seen` is what verification needs: the
    `Place` at which the worker read, and then the saturation that its order gave.
    """

    applied: Applied | str
    batch: list[int] | None = None
    time: int | None = None
    result: int | None = None
    saved: dict[str, Any] | None = None
    seen: list[Any] | None = None

    def to_line(self) -> bytes:
        applied: Any = self.applied
        if isinstance(applied, Applied):
            findings = [(list(source), _flat(each)) for source, each in applied.findings]
            applied = [applied.body, _flat(applied.out_of_range), applied.fault, findings]
        options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
        return orjson.dumps([applied, *self[1:]], option=options)

    @classmethod
    def from_line(cls, line: bytes) -> "Answer":
        applied, *rest = orjson.loads(line)
        if not isinstance(applied, str):
            body, out_of_range, fault, findings = applied
            found = tuple((Source._make(source), _finding(each)) for source, each in findings)
            applied = Applied(body, _finding(out_of_range), fault, found)
        return cls(applied, *rest)


def _flat(finding: Finding | None) -> list[Any] | None:
    return finding and finding.to_json()


def _finding(flat: list[Any] | None) -> Finding | None:
    return None if flat is None else Finding.from_json(flat)

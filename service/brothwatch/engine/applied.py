"""What applying one deployment to one measurement takes and gives."""

from typing import Any, Literal, NamedTuple

from brothwatch.engine.alarms.conditions import Finding, Source

# A measurement that arrives is `live`, or `waiting` if a rebuild of its batch has yet to reach it.
Lane = Literal["live", "waiting", "rebuild"]


class Applied(NamedTuple):
    """An output, with the three causes of trouble told apart.

    `out_of_range` is about the model, and None if that could not be judged. `fault` is about the
    probe, and `findings` are about the process.
    """

    body: dict[str, Any]
    out_of_range: Finding | None
    fault: str | None = None
    findings: tuple[tuple[Source, Finding | None], ...] = ()

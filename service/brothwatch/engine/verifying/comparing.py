"""Whether a stored output is the one that has been computed again."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from brothwatch.engine.applied import REBUILDING
from brothwatch.engine.slow.backlog import first_reason, is_pending

# Another processor, or another version of a library, rounds otherwise.
RELATIVE, ABSOLUTE = 1e-6, 1e-9


class Difference(NamedTuple):
    """`name` is a path in the output, such as `predictions.glucose.value`."""

    name: str
    stored: Any
    recomputed: Any


def difference(text: str, body: Mapping[str, Any], older: bool) -> Difference | None:
    """The one that says most, if any. An output of an `older` release may lack fields."""
    made = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    if made.decode() == text:
        return None
    found = list(_differences("", orjson.loads(text), orjson.loads(made), older))
    return min(found, key=lambda each: not each.name.endswith(".value"), default=None)


def _differences(name: str, stored: Any, made: Any, older: bool) -> Iterator[Difference]:
    if isinstance(stored, dict) and isinstance(made, dict):
        is_value = older and "quality" in stored
        for key in stored if is_value else made | stored:
            path = f"{name}.{key}".removeprefix(".")
            if key in stored and key in made:
                yield from _differences(path, stored[key], made[key], older)
            else:
                yield Difference(path, stored.get(key, "absent"), made.get(key, "absent"))
    elif isinstance(stored, list) and isinstance(made, list) and len(stored) == len(made):
        for index, pair in enumerate(zip(stored, made, strict=True)):
            yield from _differences(f"{name}.{index}", pair[0], pair[1], older)
    elif type(stored) in (int, float) and type(made) in (int, float):
        if not math.isclose(stored, made, rel_tol=RELATIVE, abs_tol=ABSOLUTE):
            yield Difference(name, stored, made)
    elif stored != made:
        yield Difference(name, stored, made)


def is_stand_in(body: Mapping[str, Any]) -> bool:
    """Whether an output only says that a worker or a rebuild has yet to come to it."""
    return is_pending(body) or first_reason(body) == REBUILDING


def parsed(text: str) -> Mapping[str, Any] | None:
    """A stored output, or None if the text is no such thing."""
    try:
        body: dict[str, Any] = orjson.loads(text)
        first_reason(body)
        return body if all(isinstance(part, dict) for part in body.values()) else None
    except (ValueError, TypeError, LookupError, AttributeError, StopIteration):
        return None

"""Pydantic's findings as one sentence that a user can act on."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_FINDINGS = 5


def explain(errors: Sequence[Mapping[str, Any]]) -> str:
    """Join the entries of `ValidationError.errors()`, each with its place and the value found."""
    findings = [_finding(error) for error in errors[:_MOST_FINDINGS]]
    if len(errors) > _MOST_FINDINGS:
        findings.append(f"and {len(errors) - _MOST_FINDINGS} more")
    return "; ".join(findings)


def _finding(error: Mapping[str, Any]) -> str:
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
    place = place.removeprefix(".")
    if error["type"] == "missing":
        return f"{place} is missing: add it"
    if error["type"] == "extra_forbidden":
        return f"{place} is not a known key: check its spelling or remove it"
    if error["type"] == "value_error":
        message = error["msg"].removeprefix("Value error, ")
    else:
        message = f"{error['msg']}, got {reprlib.repr(error['input'])}"
    return f"{place}: {message}" if place else str(message)

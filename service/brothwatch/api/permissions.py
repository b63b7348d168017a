"""The least role for each call. Unless listed, reading needs a viewer and changing a scientist."""

import re

from starlette.exceptions import HTTPException

from brothwatch.api.common import PREFIX
from brothwatch.engine.access import Caller
from brothwatch.store.records import Role

# `*` is one part of a path, and `**` any rest. The first role that lists a call has it.
_CALLS: dict[Role, tuple[str, ...]] = {
    "administrator": ("* /principals**", "* /tokens**", "* /retention**", "POST /plant/reload"),
    "scientist": ("GET /audit**",),
    "operator": (
        "POST /alarms/*/*",
        "POST /batches",
        "PATCH /batches/*",
        "POST /batches/*/end",
        "POST /batches/*/notes",
        "POST /batches/*/samples",
        "POST /samples",
        "POST /samples/file",
        "PATCH /samples/*",
        "PATCH /notes/*",
        "DELETE /notes/*",
        "POST /instruments/*/measurements",
        "* /instruments/*/spool",
        "POST /instruments/*/out-of-service",
        "POST /instruments/*/in-service",
        "POST /loop-tests/*/end",
    ),
    "viewer": ("GET /**", "HEAD /**", "* /session**", "POST /models/*/predict"),
}
_PATTERNS = {
    role: re.compile("|".join(calls).replace("**", ".{0,}").replace("*", "[^/]+"), re.DOTALL)
    for role, calls in _CALLS.items()
}


def require(caller: Caller, role: Role) -> None:
    if not caller.may(role):
        raise HTTPException(
            403, f"{caller.name!r} has the role {caller.role}, and this needs {role}: ask one"
        )


def require_push(caller: Caller, instrument: str | None) -> None:
    """Raise unless the caller may deliver for this instrument."""
    if caller.instrument is None:
        require(caller, "operator")
    elif caller.instrument != instrument or caller.role == "viewer":
        raise HTTPException(403, f"this token may only push for {caller.instrument!r}: use another")


def least_role(method: str, path: str) -> Role:
    call = f"{method} {path.removeprefix(PREFIX)}"
    return next((role for role, calls in _PATTERNS.items() if calls.fullmatch(call)), "scientist")

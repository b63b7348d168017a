"""Who may act, and the trail of what they changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Role = Literal["viewer", "operator", "scientist", "administrator"]
TokenKind = Literal["set_up", "token", "session"]


@dataclass(frozen=True)
class Principal:
    """A person or a program. `secret_hash` is of its password, and empty if it has none."""

    name: str
    role: Role
    secret_hash: str = ""
    disabled: bool = False


@dataclass(frozen=True)
class Token:
    """A secret that acts as a principal. A session's `parent` is the token that opened it."""

    id: int
    principal: str
    kind: TokenKind
    secret_hash: str
    created_at: int
    expires_at: int | None = None
    label: str | None = None
    instrument: str | None = None
    parent: int | None = None
    revoked: bool = False


@dataclass(frozen=True)
class Change:
    """One entry of the audit trail."""

    id: int
    at: int
    who: str
    action: str
    subject: str
    old: Mapping[str, Any] | None
    new: Mapping[str, Any]
    reason: str | None
    seal: str = ""

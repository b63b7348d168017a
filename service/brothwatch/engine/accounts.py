"""Changing principals, and their tokens and sessions."""

import hashlib
import logging
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from brothwatch.engine.clock import to_text
from brothwatch.engine.errors import AccessError, ConflictError, NotFoundError
from brothwatch.engine.state import Turn
from brothwatch.store import Snapshot
from brothwatch.store.records import Change, Principal, Token, TokenKind

log = logging.getLogger(__name__)

ADMINISTRATOR = "admin"
# The name under which the audit trail has what nobody asked for.
SERVICE = "service"


def hash_token(token: bytes) -> str:
    """Tokens are long and random, so a quick hash protects them; passwords get argon2."""
    return hashlib.sha256(token).hexdigest()


def new_token() -> str:
    return f"bw_{secrets.token_urlsafe(32)}"


def principal_json(principal: Principal) -> dict[str, Any]:
    shown = {key: getattr(principal, key) for key in ("name", "role", "disabled")}
    return shown | {"has_password": bool(principal.secret_hash)}


def token_json(token: Token) -> dict[str, Any]:
    keys = ("id", "principal", "kind", "label", "instrument", "revoked")
    times = {key: to_text(getattr(token, key)) for key in ("created_at", "expires_at")}
    return {key: getattr(token, key) for key in keys} | times


def find_principal(store: Snapshot, name: str) -> Principal:
    principal = store.record(Principal, name=name)
    if principal is None:
        raise NotFoundError(f"there is no principal {name!r}: use a name from their list")
    return principal


def set_up_administrator(turn: Turn, secret: str | None) -> str | None:
    """Give the administrator this token. At the first start without one, make one and return it."""
    is_first = turn.store.record(Principal, name=ADMINISTRATOR) is None
    if is_first:
        _save(turn, SERVICE, Principal(ADMINISTRATOR, "administrator"), "add")
    elif secret is None:
        return None
    chosen = secret or new_token()
    current = turn.store.record(Token, kind="set_up", revoked=False)
    if current is None or current.secret_hash != hash_token(chosen.encode()):
        if who := _revoked_by(turn.store, chosen):
            log.warning("BROTHWATCH_ADMIN_TOKEN was revoked by %r, and stays so: set another", who)
            return None
        if current is not None:
            log.warning("BROTHWATCH_ADMIN_TOKEN is new here, so the one before no longer works")
            revoke(turn, SERVICE, current.id)
        _issue(turn, SERVICE, ADMINISTRATOR, "set_up", chosen)
    return None if secret else chosen


def _revoked_by(store: Snapshot, secret: str) -> str | None:
    """Who has revoked a token with this secret. Being replaced at a start does not count."""
    for token in store.records(Token, secret_hash=hash_token(secret.encode()), revoked=True):
        for change in store.records(Change, subject=f"tokens/{token.id}", action="revoke"):
            if change.who != SERVICE:
                return change.who
    return None


def add_principal(turn: Turn, who: str, principal: Principal) -> Principal:
    """Names stay taken, so that the audit trail never means two people by one."""
    for name in (SERVICE, *(each.name for each in turn.store.records(Principal))):
        if name.casefold() == principal.name.casefold():
            raise ConflictError(f"the name {name!r} is taken: choose another")
    return _save(turn, who, principal, "add")


def amend_principal(
    turn: Turn,
    who: str,
    name: str,
    changes: Mapping[str, Any],
    reason: str | None = None,
    keeping: Token | None = None,
) -> Principal:
    """A new password or role, or disabling, ends the principal's sessions, all but `keeping`."""
    old = find_principal(turn.store, name)
    new = replace(old, **changes)
    if name == ADMINISTRATOR and (new.disabled or new.role != "administrator"):
        raise ConflictError(
            f"{name!r} is the way back in when all passwords are lost, and stays an "
            "administrator: revoke its token instead"
        )
    has_new_password = new.secret_hash != old.secret_hash
    if has_new_password or new.disabled or new.role != old.role:
        for session in turn.store.records(Token, principal=name, kind="session", revoked=False):
            if keeping is None or session.id != keeping.id:
                revoke(turn, who, session.id)
    if new == old:
        return old
    return _save(turn, who, new, "set password" if has_new_password else "amend", reason)


def add_token(turn: Turn, who: str, principal: str, **details: Any) -> tuple[Token, str]:
    """The token and its secret, which is not stored."""
    holder = find_principal(turn.store, principal)
    if instrument := details.get("instrument"):
        turn.state.plant.instrument(instrument)
        if holder.role == "viewer":
            raise ConflictError(f"{principal!r} is a viewer, and may not push: name an operator")
    secret = new_token()
    return _issue(turn, who, principal, "token", secret, **details), secret


def open_session(turn: Turn, principal: Principal, parent: Token | None, expires_at: int) -> str:
    """A session that was opened with a token ends when that does."""
    if turn.store.record(Principal, name=principal.name) != principal or (
        parent and turn.store.record(Token, id=parent.id) != parent
    ):
        raise AccessError("the account changed while signing in: try again")
    secret, name = new_token(), principal.name
    _issue(turn, name, name, "session", secret, expires_at=expires_at, parent=parent and parent.id)
    return secret


def renew_sessions(turn: Turn, sessions: Iterable[Token], now: int) -> None:
    for session in sessions:
        if (session.expires_at or 0) <= now:
            revoke(turn, SERVICE, session.id, "expire")
        else:
            turn.store.renew(session)


def revoke(turn: Turn, who: str, token_id: int, action: str = "revoke") -> Token:
    token = turn.store.record(Token, id=token_id)
    if token is None:
        raise NotFoundError(f"there is no token {token_id}: use an id from their list")
    for each in (token, *turn.store.records(Token, parent=token.id)):
        if not each.revoked:
            turn.store.change(replace(each, revoked=True), action=action, who=who, at=turn.now)
    return replace(token, revoked=True)


def _issue(
    turn: Turn, who: str, principal: str, kind: TokenKind, secret: str, **details: Any
) -> Token:
    number = turn.store.last_id("tokens") + 1
    token = Token(number, principal, kind, hash_token(secret.encode()), turn.now, **details)
    action = "sign in" if kind == "session" else "add"
    turn.store.change(token, action=action, who=who, at=turn.now)
    return token


def _save(
    turn: Turn, who: str, principal: Principal, action: str, reason: str | None = None
) -> Principal:
    turn.store.change(principal, action=action, who=who, at=turn.now, reason=reason)
    return principal

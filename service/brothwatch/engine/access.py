"""Who may use the service."""

import hashlib
import secrets

from brothwatch.engine.state import Turn
from brothwatch.store.records import Principal

ADMINISTRATOR = "admin"


def hash_token(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()


def new_token() -> str:
    return f"bw_{secrets.token_urlsafe(32)}"


def set_up_administrator(turn: Turn, token: str | None) -> str | None:
    """Give the administrator this token. With none given or stored, make one and return it."""
    current = turn.store.record(Principal, name=ADMINISTRATOR)
    if token is None and current is not None:
        return None
    secret = token or new_token()
    wanted = Principal(ADMINISTRATOR, "administrator", hash_token(secret.encode()))
    if wanted != current:
        turn.store.change(wanted, action="set token", who="service", at=turn.now)
    return None if token else secret

"""Who is calling: the one check of tokens, sessions and passwords that every face uses."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import TypeVar, get_args

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from brothwatch.engine import accounts
from brothwatch.engine.accounts import hash_token
from brothwatch.engine.clock import DAY, HOUR, Clock, system_clock
from brothwatch.engine.errors import AccessError, OverloadedError
from brothwatch.engine.state import Turn
from brothwatch.engine.throttle import Throttle
from brothwatch.engine.writer import Writer
from brothwatch.store import Snapshot
from brothwatch.store.records import Principal, Role, Token

log = logging.getLogger(__name__)

T = TypeVar("T")

ROLES = get_args(Role)
_RENEWAL = HOUR // 4
_CODE_LASTS = HOUR
_MOST_WAITING_CHECKS = 32


Accounts = tuple[list[Principal], list[Token]]


def accounts_in(store: Snapshot) -> Accounts:
    return store.records(Principal), store.records(Token, revoked=False)


def idle_limit(role: Role) -> int:
    """How long an unused session lasts. A wall display must outlast a shutdown of the plant."""
    return 30 * DAY if role == "viewer" else 12 * HOUR


@dataclass(frozen=True)
class Caller:
    """A principal as it was when it proved itself, by `token` or else by its password."""

    principal: Principal
    token: Token | None = None

    @property
    def name(self) -> str:
        return self.principal.name

    @property
    def role(self) -> Role:
        return self.principal.role

    @property
    def instrument(self) -> str | None:
        """The only instrument that it may push for, if that is all it may do."""
        return self.token.instrument if self.token else None

    def may(self, role: Role) -> bool:
        return self.instrument is None and ROLES.index(self.role) >= ROLES.index(role)


class Access:
    """Principals and live tokens, held in memory so that a check costs no query.

    Secrets expire by `clock`, which is real time also where the service's clock is simulated.
    """

    def __init__(self, writer: Writer) -> None:
        self.clock: Clock = system_clock
        self.changed = asyncio.Event()
        self._writer = writer
        self._principals: dict[str, Principal] = {}
        self._tokens: dict[str, Token] = {}
        self._used: dict[str, int] = {}
        self._codes: dict[str, tuple[str, int]] = {}
        self._throttle = Throttle()
        self._hasher, self._hashing, self._waiting = PasswordHasher(), asyncio.Lock(), 0

    async def change(self, command: Callable[[Turn], T]) -> T:
        """Run a command on accounts. It is in force on every face when this returns."""

        async def commit() -> T:
            answer, stored = await self._writer.run(lambda t: (command(t), accounts_in(t.store)))
            self.take(stored)
            return answer

        # A caller that hangs up must not leave a revoked token working until the next change.
        return await asyncio.shield(commit())

    def take(self, stored: Accounts) -> None:
        principals, tokens = stored
        self._principals = {each.name: each for each in principals}
        self._tokens = {each.secret_hash: each for each in tokens}
        self.changed.set()
        self.changed = asyncio.Event()

    def by_token(self, secret: bytes) -> Caller | None:
        caller = self._holder(hash_token(secret))
        return caller if caller and caller.token and caller.token.kind != "session" else None

    def by_session(self, secret: str) -> Caller | None:
        caller = self._holder(hash_token(secret.encode()))
        return caller if caller and caller.token and caller.token.kind == "session" else None

    def holds(self, caller: Caller) -> bool:
        """Whether a caller would still be let in as the same, which counts as a use."""
        if caller.token is None:
            return self._principals.get(caller.name) == caller.principal
        now = self._holder(caller.token.secret_hash)
        return now is not None and now.role == caller.role

    def _holder(self, digest: str) -> Caller | None:
        token = self._tokens.get(digest)
        if token is None or (principal := self._principals[token.principal]).disabled:
            return None
        if token.expires_at is not None:
            now = self.clock()
            if max(token.expires_at, self._used.get(digest, 0)) <= now:
                return None
            if token.kind == "session":
                self._used[digest] = now + idle_limit(principal.role)
        return Caller(principal, token)

    async def check_password(self, name: str, password: str, address: str) -> Caller:
        """One of the principal's tokens serves too, for programs that can only send a password."""
        secret = password.encode(errors="replace")
        holder = self.by_token(secret)
        if holder and holder.name == name and holder.instrument is None:
            return holder
        self._throttle.check(name, address, self.clock())
        # Counted in its turn, so that a control system may open many sessions at once.
        async with self._turn_to_hash():
            self._throttle.attempt(name, address, self.clock())
            principal = self._principals.get(name)
            stored = principal.secret_hash if principal and not principal.disabled else ""
            if await asyncio.to_thread(self._matches, stored, secret) and principal:
                self._throttle.succeed(name, address)
                return Caller(principal)
        # An unknown name is often a password typed into the wrong field.
        about = {"principal": principal and name, "address": address}
        whose = repr(name) if principal else "an unknown name"
        log.warning("Wrong password for %s from %s", whose, address, extra=about)
        raise AccessError("the name or the password is wrong: check both")

    async def hash_password(self, password: str) -> str:
        async with self._turn_to_hash():
            return await asyncio.to_thread(self._hasher.hash, password.encode(errors="replace"))

    def _matches(self, stored: str, secret: bytes) -> bool:
        with suppress(VerificationError):
            if stored:
                return self._hasher.verify(stored, secret)
            self._hasher.hash(secret)  # so that the time taken does not tell which names exist
        return False

    @asynccontextmanager
    async def _turn_to_hash(self) -> AsyncIterator[None]:
        """One hash at a time: each takes 64 MiB, and the processor is the measurements'."""
        if self._waiting >= _MOST_WAITING_CHECKS:
            raise OverloadedError(f"{self._waiting} passwords are waiting to be checked")
        self._waiting += 1
        try:
            async with self._hashing:
                yield
        finally:
            self._waiting -= 1

    def sign_in_code(self, name: str) -> str:
        """A code that signs in once, within an hour, for a link printed where the service runs."""
        code = secrets.token_urlsafe(24)
        self._codes[hash_token(code.encode())] = (name, self.clock() + _CODE_LASTS)
        return code

    def redeem(self, code: str) -> Caller:
        name, until = self._codes.pop(hash_token(code.encode(errors="replace")), ("", 0))
        if until <= self.clock():
            raise AccessError("this link has been used or has expired: sign in with the token")
        return Caller(self._principals[name])

    async def open_session(self, caller: Caller) -> str:
        """The secret for the cookie."""
        expires_at = self.clock() + idle_limit(caller.role)
        return await self.change(
            lambda turn: accounts.open_session(turn, caller.principal, caller.token, expires_at)
        )

    async def keep_sessions(self) -> None:
        """Store the renewal of sessions in use, and end those that have expired."""
        now, due = self.clock(), []
        for digest, token in self._tokens.items():
            if token.kind == "session" and token.expires_at is not None:
                until = max(token.expires_at, self._used.get(digest, 0))
                if until <= now or until > token.expires_at + _RENEWAL:
                    due.append(replace(token, expires_at=until))
        if due:
            await self.change(lambda turn: accounts.renew_sessions(turn, due, now))
            self._used = {key: until for key, until in self._used.items() if key in self._tokens}

"""Signing in, and managing principals and their tokens."""

from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any, Self

from fastapi import APIRouter, Request, Response
from pydantic import AfterValidator, BaseModel, Field, SecretStr, StrictBool, model_validator
from starlette.exceptions import HTTPException

from brothwatch.api import cookies
from brothwatch.api.bodies import Text, example
from brothwatch.api.common import (
    DEFAULT_LIMIT,
    After,
    Limit,
    Number,
    TheEngine,
    Time,
    Who,
    answer,
    micros,
    page,
)
from brothwatch.api.documents import Document, Page, shown
from brothwatch.engine import accounts
from brothwatch.engine.access import Caller
from brothwatch.engine.accounts import principal_json, token_json
from brothwatch.engine.engine import Engine
from brothwatch.engine.errors import AccessError
from brothwatch.engine.names import Id, Name
from brothwatch.store import records
from brothwatch.store.records import Role, TokenKind
from brothwatch_models.errors import InputError

router = APIRouter(tags=["accounts"])

SHORTEST_PASSWORD = 12


def _is_text(secret: SecretStr) -> SecretStr:
    """JSON can carry half of a surrogate pair, which is no character and cannot be hashed."""
    try:
        secret.get_secret_value().encode()
    except UnicodeEncodeError:
        raise ValueError("it holds a broken character: send valid Unicode") from None
    return secret


Secret = Annotated[SecretStr, AfterValidator(_is_text), Field(description="Never shown or logged.")]


class SignIn(BaseModel):
    model_config = example(name="night-shift", password="a long pass phrase")

    name: Text | None = None
    password: Secret | None = None
    token: Secret | None = Field(None, description="In place of a name and password.")
    code: Secret | None = Field(None, description="From the link that `brothwatch demo` prints.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        given = sorted(key for key, value in self if value is not None)
        if given not in (["name", "password"], ["token"], ["code"]):
            raise ValueError(f"got {' and '.join(given) or 'nothing'}: give name and password")
        return self


class NewPassword(BaseModel):
    model_config = example(old="a long pass phrase", new="a longer pass phrase")

    old: Secret
    new: Secret


class NewPrincipal(BaseModel):
    model_config = example(name="night-shift", role="operator", password="a long pass phrase")

    name: Id
    role: Role
    password: Secret | None = Field(None, description="Left out for a program with tokens.")


class PrincipalChanges(BaseModel):
    model_config = example(disabled=True, reason="Left the site.")

    role: Role | None = None
    password: Secret | None = None
    disabled: StrictBool | None = None
    reason: Text | None = None


class NewToken(BaseModel):
    model_config = example(principal="collector", label="Suite 2", instrument="raman-1")

    principal: Name
    label: Name | None = None
    instrument: Name | None = Field(None, description="All it may do is push for this one.")
    expires_at: Time | None = None


class Session(Document):
    name: str = shown("night-shift")
    role: Role


class Principal(Session):
    disabled: bool
    has_password: bool


class Token(Document):
    id: int = shown(4)
    principal: str = shown("collector")
    kind: TokenKind
    label: str | None = shown("Suite 2")
    instrument: str | None = shown("raman-1")
    revoked: bool
    created_at: datetime
    expires_at: datetime | None


class IssuedToken(Token):
    secret: str = shown("bw_...", about="Shown only now.")


@router.post("/session", response_model=Session, openapi_extra={"security": []})
async def sign_in(body: SignIn, request: Request, engine: TheEngine) -> Response:
    """Set the sign-in cookie. After five wrong passwords, further attempts must wait: 429."""
    caller = await _prove(body, request, engine)
    secret = await engine.access.open_session(caller)
    return cookies.set_session(_session(caller), request, secret)


@router.get("/session", response_model=Session | None)
async def get_session(request: Request, optional: bool = False) -> Response:
    """Who is calling. With `optional`, no one gets null: a browser logs each 401 as an error."""
    caller: Caller | None = request.user
    if caller is None:
        if optional:
            return answer(None)
        raise request.auth
    secret = cookies.session_secret(request) if _own_session(caller) else None
    # Set anew, since a browser drops a cookie after 400 days.
    return cookies.set_session(_session(caller), request, secret) if secret else _session(caller)


@router.delete("/session", response_model=Session)
async def sign_out(request: Request, engine: TheEngine, who: Who) -> Response:
    """End the cookie's session, and its streams."""
    if session := _own_session(request.user):
        await engine.access.change(lambda turn: accounts.revoke(turn, who, session.id, "sign out"))
    return cookies.set_session(_session(request.user), request, None)


@router.post("/session/password", response_model=Session)
async def change_password(
    body: NewPassword, request: Request, engine: TheEngine, who: Who
) -> Response:
    """Change one's own password. One's other sessions end."""
    try:
        proof = await engine.access.check_password(
            who, body.old.get_secret_value(), _address(request)
        )
    except AccessError:
        proof = None
    if proof is None or proof.token is not None:
        raise HTTPException(403, "the old password is wrong: check it, or ask an administrator")
    changes = {"secret_hash": await _hashed(engine, who, body.new)}
    keeping = _own_session(request.user)
    await engine.access.change(
        lambda turn: accounts.amend_principal(turn, who, who, changes, keeping=keeping)
    )
    return _session(request.user)


@router.get("/principals", response_model=Page[Principal])
async def list_principals(engine: TheEngine) -> Response:
    """Every person and program that may use the service, or once might."""
    found = await engine.read(lambda store: store.records(records.Principal))
    return answer({"items": [principal_json(each) for each in found], "next": None})


@router.post("/principals", status_code=201, response_model=Principal)
async def add_principal(body: NewPrincipal, engine: TheEngine, who: Who) -> Response:
    """Add a person or a program."""
    hashed = "" if body.password is None else await _hashed(engine, body.name, body.password)
    wished = records.Principal(body.name, body.role, hashed)
    added = await engine.access.change(lambda turn: accounts.add_principal(turn, who, wished))
    return answer(principal_json(added), 201)


@router.patch("/principals/{id}", response_model=Principal)
async def amend_principal(
    id: str, body: PrincipalChanges, request: Request, engine: TheEngine, who: Who
) -> Response:
    """Change a role or a password, or disable a principal. Its open streams end."""
    changes: dict[str, Any] = body.model_dump(include={"role", "disabled"}, exclude_none=True)
    if body.password is not None:
        changes["secret_hash"] = await _hashed(engine, id, body.password)
    keeping = None if body.disabled else _own_session(request.user)
    amended = await engine.access.change(
        lambda turn: accounts.amend_principal(turn, who, id, changes, body.reason, keeping)
    )
    return answer(principal_json(amended))


@router.get("/tokens", response_model=Page[Token])
async def list_tokens(
    engine: TheEngine,
    principal: str | None = None,
    revoked: bool = False,
    after: After = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """Tokens and browsers' sessions, oldest first."""
    wanted: dict[str, Any] = {"principal": principal, "revoked": revoked}
    found = await engine.read(
        lambda store: store.records(records.Token, after=after, limit=limit + 1, **wanted)
    )
    return page(found, limit, attrgetter("id"), token_json)


@router.post("/tokens", status_code=201, response_model=IssuedToken)
async def add_token(body: NewToken, engine: TheEngine, who: Who) -> Response:
    """Make a token that acts as a principal."""
    expires_at = micros(body.expires_at)
    if expires_at is not None and expires_at <= engine.access.clock():
        raise InputError(f"expires_at {body.expires_at} has passed: give a later time, or none")
    details: dict[str, Any] = body.model_dump() | {"expires_at": expires_at}
    token, secret = await engine.access.change(lambda t: accounts.add_token(t, who, **details))
    response = answer(token_json(token) | {"secret": secret}, 201)
    response.headers["Cache-Control"] = "no-store"
    return response


@router.delete("/tokens/{id}", response_model=Token)
async def revoke_token(id: Number, engine: TheEngine, who: Who) -> Response:
    """Revoke a token or a session. Its streams end, and so do sessions opened with it."""
    return answer(token_json(await engine.access.change(lambda t: accounts.revoke(t, who, id))))


async def _prove(body: SignIn, request: Request, engine: Engine) -> Caller:
    if body.code is not None:
        return engine.access.redeem(body.code.get_secret_value())
    if body.token is not None:
        caller = engine.access.by_token(body.token.get_secret_value().strip().encode())
    else:
        assert body.name is not None
        assert body.password is not None
        password = body.password.get_secret_value()
        caller = await engine.access.check_password(body.name.strip(), password, _address(request))
    if caller is None:
        raise AccessError("the token is not valid: check it, or ask for a new one")
    if caller.token and (caller.instrument or caller.token.expires_at):
        raise AccessError(
            "a token that expires or is for one instrument cannot sign in: use another"
        )
    return caller


async def _hashed(engine: Engine, name: str, password: SecretStr) -> str:
    text = password.get_secret_value()
    if not SHORTEST_PASSWORD <= len(text) <= 1000 or text.casefold() == name.casefold():
        raise InputError(
            f"the password has {len(text)} characters: give {SHORTEST_PASSWORD} to 1000, "
            "other than the name"
        )
    return await engine.access.hash_password(text)


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _own_session(caller: Caller) -> records.Token | None:
    return caller.token if caller.token and caller.token.kind == "session" else None


def _session(caller: Caller) -> Response:
    return answer({"name": caller.name, "role": caller.role})

"""The driver's keys in the plant file."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from asyncua import ua
from pydantic import AfterValidator, Field, field_validator, model_validator

from brothwatch_drivers.options import Keys, parse_keys
from brothwatch_models.errors import InputError

Role = Literal["spectrum", "axis", "counter", "time", "status", "health"]


def _check_address(address: str) -> str:
    try:
        if not address.startswith("/"):
            ua.NodeId.from_string(address)
    except ua.UaError:
        raise ValueError(
            f"the node {address!r} is not understood: write ns=2;s=NAME, nsu=URI;i=NUMBER, "
            "or a path from Objects such as /Analyser/Spectrum"
        ) from None
    return address


Address = Annotated[str, AfterValidator(_check_address)]


class ConnectionOptions(Keys):
    """How to reach a server. Instruments that agree on these share a session."""

    endpoint: str
    timeout: float = Field(10.0, gt=0, le=600)
    security: Literal["none", "Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = (
        "none"
    )
    certificate: str | None = None
    private_key: str | None = None
    server_certificate: str | None = None
    username: str | None = Field(None, min_length=1)
    password_env: str | None = None
    password_file: str | None = None
    allow_clear_password: bool = False

    @field_validator("endpoint")
    @classmethod
    def _check_endpoint(cls, endpoint: str) -> str:
        if "@" in endpoint:
            raise ValueError("it holds a user name or password: use username and password_env")
        try:
            url = urlsplit(endpoint)
            usable = bool(url.scheme == "opc.tcp" and url.hostname and url.port)
        except ValueError:
            usable = False
        if not usable:
            raise ValueError(f"{endpoint!r} is not an OPC UA address: write opc.tcp://HOST:PORT")
        return endpoint

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        for key in ("certificate", "private_key", "server_certificate"):
            if self.security == "none" and getattr(self, key):
                raise ValueError(
                    f'{key} is given without encryption: add security = "Basic256Sha256"'
                )
            if self.security != "none" and not getattr(self, key):
                raise ValueError(f"security {self.security!r} needs {key}: add that file's path")
        sources = bool(self.password_env) + bool(self.password_file)
        if sources != bool(self.username):
            raise ValueError("give username together with one of password_env and password_file")
        if self.username and self.security == "none" and not self.allow_clear_password:
            raise ValueError(
                "the password could be read on the network: set security, "
                "or accept that with allow_clear_password = true"
            )
        return self


class Options(ConnectionOptions):
    """One channel of an analyser."""

    preset: Literal["adi", "ic"] | None = None
    device: str | None = None
    channel: str | None = None
    stream: str | None = None
    nodes: dict[Role, Address] = Field(default_factory=dict)
    good_status: list[bool | int | str] | None = None
    bad_status: list[bool | int | str] | None = None
    interval: float = Field(0.25, ge=0.01, le=60)
    settle: float = Field(1.0, ge=0.01, le=600)

    @model_validator(mode="after")
    def _check_map(self) -> Self:
        if self.preset is None and "spectrum" not in self.nodes:
            raise ValueError(
                'nothing says where the spectrum is: add a preset ("adi" or "ic") or nodes.spectrum'
            )
        if self.preset != "adi" and (self.device or self.stream):
            raise ValueError('device and stream need preset = "adi": add it or remove them')
        if self.preset is None and self.channel:
            raise ValueError("channel needs a preset: add one or remove channel")
        if self.preset != "adi":
            if "status" in self.nodes and not self.good_status:
                raise ValueError("nodes.status needs good_status: list the values that mean good")
            if "status" not in self.nodes and (self.good_status or self.bad_status):
                raise ValueError("good_status and bad_status need nodes.status: add that node")
        return self


C = TypeVar("C", bound=ConnectionOptions)


def parse_options(model: type[C], options: Mapping[str, Any]) -> C:
    """Check the keys, without ever quoting a secret."""
    if "password" in options:
        raise InputError(
            "a password does not belong in the plant file: name an environment variable in "
            "password_env, or a file in password_file"
        )
    return parse_keys(model, options)

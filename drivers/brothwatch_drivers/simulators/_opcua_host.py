"""The OPC UA server behind each simulated instrument: read-only, and calling itself simulated."""

import hmac
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto import uacrypto
from asyncua.crypto.permission_rules import SimpleRoleRuleset, User, UserRole
from asyncua.server.user_managers import UserManager

from brothwatch_drivers.simulators._opcua_layouts import NAMESPACE
from brothwatch_drivers.sockets import url

APPLICATION_URI = f"{NAMESPACE}:server"


@dataclass(frozen=True)
class SimSecurity:
    """Encryption, and optionally a password and the one client certificate to trust."""

    certificate: Path
    private_key: Path
    username: str | None = None
    password: str = field(default="", repr=False)
    client_certificate: Path | None = None


class Host:
    """Enter it, add nodes to `server` in `namespace`, and `start`. `methods` lets clients call.

    Attributes
    ----------
    stopped_at : datetime or None
        What the server's clock shows while it stands still.
    """

    def __init__(
        self, what: str, security: SimSecurity | None = None, *, methods: bool = False
    ) -> None:
        self.server = Server(user_manager=_Users(security))
        self.stopped_at: datetime | None = None
        self._what, self._security, self._methods = what, security, methods

    async def __aenter__(self) -> Self:
        server = self.server
        server.set_server_name(f"Brothwatch simulated {self._what}")
        server.manufacturer_name, server.product_uri = "Brothwatch (simulated data)", NAMESPACE
        server.disable_clock()  # its task would hold up every stop by a second
        await server.init()
        await server.set_application_uri(APPLICATION_URI)
        server.set_attribute_value_callback(
            ua.NodeId(ua.Int32(ua.ObjectIds.Server_ServerStatus_CurrentTime)),
            lambda *_: ua.DataValue(ua.Variant(self.stopped_at or datetime.now(UTC))),
        )
        await self._secure()
        self.namespace = await server.register_namespace(NAMESPACE)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.server.stop()
        # asyncua keeps a session that has subscriptions, and its tasks, after the server stops.
        for session in list(self.server.iserver._external_sessions.values()):
            await session.close_session()

    async def start(self, host: str = "127.0.0.1", port: int = 0) -> int:
        """Listen, and return the port."""
        self.server.set_endpoint(url("opc.tcp", host, port))
        await self.server.start()
        return self.server.bserver.port if self.server.bserver else port

    async def write(
        self,
        node: ua.NodeId,
        value: object,
        kind: ua.VariantType,
        time: datetime,
        status_code: int = ua.StatusCodes.Good,
    ) -> None:
        """Set a variable, with `time` as its source timestamp."""
        stamps: dict[str, Any] = {"SourceTimestamp": time, "ServerTimestamp": datetime.now(UTC)}
        status = ua.StatusCode(ua.UInt32(status_code))
        await self.server.write_attribute_value(
            node, ua.DataValue(ua.Variant(value, kind), status, **stamps)
        )

    async def _secure(self) -> None:
        server, security, policy = self.server, self._security, ua.SecurityPolicyType
        server.allow_remote_admin(False)
        rules = _ReadOnly(self._methods)
        named = security is not None and security.username is not None
        server.set_identity_tokens(
            [ua.UserNameIdentityToken if named else ua.AnonymousIdentityToken]
        )
        if security is None:
            server.set_security_policy([policy.NoSecurity], rules)
            return
        encrypted = [
            policy.Basic256Sha256_SignAndEncrypt,
            policy.Aes128Sha256RsaOaep_SignAndEncrypt,
            policy.Aes256Sha256RsaPss_SignAndEncrypt,
        ]
        server.set_security_policy(encrypted, rules)
        await server.load_certificate(security.certificate)
        await server.load_private_key(security.private_key)
        if security.client_certificate:
            trusted = await uacrypto.load_certificate(security.client_certificate)

            async def validate(certificate: object, _: object) -> None:
                if certificate != trusted:
                    raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)

            server.set_certificate_validator(validate)


class _Users(UserManager):
    def __init__(self, security: SimSecurity | None) -> None:
        self._security = security

    def get_user(
        self,
        iserver: object,
        username: str | None = None,
        password: str | None = None,
        certificate: Any = None,
    ) -> User | None:
        security = self._security
        if security and not certificate:  # a plain channel, which is there only for discovery
            return None
        if security and security.username is not None:
            right = hmac.compare_digest((password or "").encode(), security.password.encode())
            if username != security.username or not right:
                return None
        return User(role=UserRole.User)


class _ReadOnly(SimpleRoleRuleset):
    def __init__(self, methods: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._refused = {ua.ObjectIds.WriteRequest_Encoding_DefaultBinary}
        if not methods:
            self._refused.add(ua.ObjectIds.CallRequest_Encoding_DefaultBinary)

    def check_validity(self, user: User, action_type_id: ua.NodeId, body: object) -> bool:
        allowed = super().check_validity(user, action_type_id, body)  # type: ignore[no-untyped-call]
        return bool(allowed) and action_type_id.Identifier not in self._refused

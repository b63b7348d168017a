"""A simulated analyser behind a real OPC UA server."""

import asyncio
import hmac
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from asyncua import Server, ua
from asyncua.common.callback import CallbackType, ServerItemCallback
from asyncua.common.utils import ServiceError
from asyncua.crypto import uacrypto
from asyncua.crypto.permission_rules import SimpleRoleRuleset, User, UserRole
from asyncua.server.user_managers import UserManager
from numpy.typing import ArrayLike

from brothwatch_drivers.driver import Health
from brothwatch_drivers.opcua import HEALTH_BY_CODE
from brothwatch_drivers.simulators._opcua_layouts import (
    NAMESPACE,
    ChannelNodes,
    build_adi,
    build_ic,
)
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

Layout = Literal["adi", "ic"]
Status = Literal["good", "bad", "unknown", "partial"]

APPLICATION_URI = f"{NAMESPACE}:server"

_RESULT_STATUSES: dict[Status, int] = {"good": 1, "bad": 2, "unknown": 3, "partial": 4}
_FIRST_CHANNELS: dict[Layout, str] = {"adi": "Channel1", "ic": "Probe1"}


@dataclass(frozen=True)
class SimSecurity:
    """Encryption, and optionally a password and the one client certificate to trust."""

    certificate: Path
    private_key: Path
    username: str | None = None
    password: str = field(default="", repr=False)
    client_certificate: Path | None = None


class SimAnalyser:
    """Serves what `publish` is given, read-only. Use it as an async context manager.

    Parameters
    ----------
    axes : Axis, or a mapping from channel name to Axis
        One axis alone makes one channel, `Channel1` or, in the `ic` layout, `Probe1`.
    port : int
        0 takes a free one; `port` and `endpoint` tell which, once started.
    """

    def __init__(
        self,
        axes: Axis | Mapping[str, Axis],
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        layout: Layout = "adi",
        security: SimSecurity | None = None,
    ) -> None:
        if layout not in _FIRST_CHANNELS:
            raise InputError(f"the layout {layout!r} is unknown: use adi or ic")
        self._axes = {_FIRST_CHANNELS[layout]: axes} if isinstance(axes, Axis) else dict(axes)
        if not self._axes:
            raise InputError("the simulated analyser has no channel: give at least one axis")
        for axis in self._axes.values():
            _require_line(axis)
        self.host, self.port, self.layout = host, port, layout
        self._security = security
        self._server = Server(user_manager=_Users(security))
        self._nodes: dict[str, ChannelNodes] = {}
        self._counters = dict.fromkeys(self._axes, 0)
        self._read = {channel: asyncio.Event() for channel in self._axes}

    @property
    def endpoint(self) -> str:
        """The URL to connect to."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"opc.tcp://{host}:{self.port}"

    def options(self, channel: str | None = None) -> dict[str, str]:
        """The `opcua` driver's keys for one channel, apart from those for security."""
        return {"endpoint": self.endpoint, "preset": self.layout, "channel": self._channel(channel)}

    async def __aenter__(self) -> Self:
        self._try_address()
        server = self._server
        server.set_server_name("Brothwatch simulated analyser")
        server.manufacturer_name, server.product_uri = "Brothwatch (simulated data)", NAMESPACE
        server.disable_clock()  # its task would hold up every stop by a second
        await server.init()
        await server.set_application_uri(APPLICATION_URI)
        server.set_attribute_value_callback(
            ua.NodeId(ua.Int32(ua.ObjectIds.Server_ServerStatus_CurrentTime)),
            lambda *_: ua.DataValue(ua.Variant(datetime.now(UTC))),
        )
        await self._secure()
        self._nodes = await (build_adi if self.layout == "adi" else build_ic)(server, self._axes)
        for channel, axis in self._axes.items():
            await self._write_axis(channel, axis, datetime.now(UTC))
        server.subscribe_server_callback(CallbackType.ItemSubscriptionCreated, self._note_reader)
        server.subscribe_server_callback(CallbackType.PostRead, self._note_reader)
        server.set_endpoint(self.endpoint)
        await server.start()
        if server.bserver:
            self.port = server.bserver.port
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._server.stop()
        # asyncua keeps a session that has subscriptions, and its tasks, after the server stops.
        for session in list(self._server.iserver._external_sessions.values()):
            await session.close_session()

    async def wait_for_reader(self, channel: str | None = None) -> None:
        """Return once a client has read the channel's spectrum or subscribed to it."""
        await self._read[self._channel(channel)].wait()

    async def publish(
        self,
        values: ArrayLike,
        time: datetime | None = None,
        *,
        channel: str | None = None,
        counter: int | None = None,
        status: Status = "good",
        status_code: int = ua.StatusCodes.Good,
        axis: Axis | None = None,
    ) -> int:
        """Publish one spectrum, and return its counter.

        Parameters
        ----------
        values : array of shape (n,)
            Sent as they are, also when they do not fit the axis.
        time : datetime with a zone
            By default, now. It is also the source timestamp of every node written.
        counter : int
            By default, one more than the last, starting at 1.
        status
            ADI's AcquisitionResultStatus. The `ic` layout has none, and marks the spectrum
            Uncertain or Bad instead.
        status_code : int
            The OPC UA status of the spectrum. A Bad one is sent without values.
        axis : Axis
            The channel's axis from this spectrum on.
        """
        channel = self._channel(channel)
        nodes = self._nodes[channel]
        time = time or datetime.now(UTC)
        if time.tzinfo is None:
            raise InputError(f"the time {time.isoformat()} has no zone: give it one")
        time = time.astimezone(UTC)
        spectrum = np.asarray(values, dtype=np.float64)
        if spectrum.ndim != 1:
            raise InputError(f"the values have shape {spectrum.shape}: give one spectrum")
        counter = (self._counters[channel] + 1 if counter is None else int(counter)) % 2**32
        self._counters[channel] = counter
        if nodes.status is None and status != "good":
            status_code = ua.StatusCodes.Bad if status == "bad" else ua.StatusCodes.Uncertain

        if axis is not None:
            await self._write_axis(channel, axis, time)
        kind = ua.VariantType
        await self._write(nodes.spectrum, spectrum.tolist(), kind.Double, time, status_code)
        if nodes.status is not None:
            await self._write(nodes.status, _RESULT_STATUSES[status], kind.Int32, time)
        await self._write(nodes.time, time, kind.DateTime, time)
        await self._write(nodes.counter, counter, kind.UInt32, time)
        return counter

    async def set_health(self, health: Health) -> None:
        """Set the whole device's DiagnosticStatus."""
        node = next(iter(self._nodes.values())).health
        if node is None:
            raise InputError("the ic layout has no health node: use the adi layout")
        code = HEALTH_BY_CODE.index(health)
        await self._write(node, code, ua.VariantType.Int32, datetime.now(UTC))

    def _channel(self, channel: str | None) -> str:
        if channel is None and len(self._axes) == 1:
            return next(iter(self._axes))
        if channel is None or channel not in self._axes:
            raise InputError(f"the channel is {channel!r}: use one of {', '.join(self._axes)}")
        return channel

    def _try_address(self) -> None:
        """Try the address first, because asyncua answers a taken one with a logged traceback."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            socket.create_server((self.host, self.port), family=family).close()
        except (OSError, OverflowError) as error:
            raise InputError(
                f"cannot listen on {self.host} port {self.port} ({error}): "
                "choose another port, or 0 for a free one"
            ) from None

    async def _secure(self) -> None:
        server, security, policy = self._server, self._security, ua.SecurityPolicyType
        server.allow_remote_admin(False)
        rules = _ReadOnly()  # type: ignore[no-untyped-call]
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

    def _note_reader(self, event: ServerItemCallback, _: object) -> None:
        if not event.is_external:
            return
        request: Any = event.request_params
        if isinstance(request, ua.ReadParameters):
            wanted = request.NodesToRead
        else:
            wanted = [item.ItemToMonitor for item in request.ItemsToCreate]
        read = {item.NodeId for item in wanted if item.AttributeId == ua.AttributeIds.Value}
        for channel, nodes in self._nodes.items():
            if nodes.spectrum in read:
                self._read[channel].set()

    async def _write_axis(self, channel: str, axis: Axis, time: datetime) -> None:
        _require_line(axis)
        points = axis.points.tolist()
        definition = ua.AxisInformation(
            EngineeringUnits=ua.EUInformation(DisplayName=ua.LocalizedText(axis.unit)),
            EURange=ua.Range(min(points), max(points)),
            AxisSteps=points,
        )
        await self._write(
            self._nodes[channel].axis, definition, ua.VariantType.ExtensionObject, time
        )

    async def _write(
        self,
        node: ua.NodeId,
        value: object,
        kind: ua.VariantType,
        time: datetime,
        status_code: int = ua.StatusCodes.Good,
    ) -> None:
        stamps: dict[str, Any] = {"SourceTimestamp": time, "ServerTimestamp": datetime.now(UTC)}
        status = ua.StatusCode(ua.UInt32(status_code))
        await self._server.write_attribute_value(
            node, ua.DataValue(ua.Variant(value, kind), status, **stamps)
        )


def _require_line(axis: Axis) -> None:
    if axis.kind != "line":
        raise InputError(f"the simulated analyser cannot serve {axis}: give it spectra on a line")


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
    _REFUSED = (
        ua.ObjectIds.WriteRequest_Encoding_DefaultBinary,
        ua.ObjectIds.CallRequest_Encoding_DefaultBinary,
    )

    def check_validity(self, user: User, action_type_id: ua.NodeId, body: object) -> bool:
        allowed = super().check_validity(user, action_type_id, body)  # type: ignore[no-untyped-call]
        return bool(allowed) and action_type_id.Identifier not in self._REFUSED

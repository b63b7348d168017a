"""The driver: connects, subscribes, and delivers until something fails."""

import asyncio
from contextlib import suppress

from asyncua import ua

from brothwatch_drivers.driver import Driver, DriverError, Health, InstrumentSetup, Sink
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.opcua._credentials import load_credentials
from brothwatch_drivers.opcua._nodes import find_nodes
from brothwatch_drivers.opcua._options import Options, parse_options
from brothwatch_drivers.opcua._reading import Reader
from brothwatch_drivers.opcua._session import Session
from brothwatch_drivers.opcua._subscription import Subscription
from brothwatch_models.errors import InputError

_UNSUBSCRIBE_S = 2.0


def create_driver(setup: InstrumentSetup) -> Driver:
    """Check the plant file's keys and the files that they name, without connecting."""
    options = parse_options(setup.options)
    if setup.axis is not None and setup.axis.kind != "line":
        raise InputError(
            f"the opcua driver reads spectra on a line, and not {setup.axis}: "
            "give axis points, or leave them to the server"
        )
    load_credentials(options, setup.folder)
    return OpcUaDriver(setup, options)


class OpcUaDriver:
    """Reads one channel of an analyser."""

    def __init__(self, setup: InstrumentSetup, options: Options) -> None:
        self._setup, self._options = setup, options
        self._delivered: Measurement | None = None

    async def run(self, sink: Sink) -> None:
        """Deliver until cancelled. Raise `DriverError` when the connection fails."""
        try:
            # Read each time, so that a new password or certificate needs no restart.
            credentials = await asyncio.to_thread(
                load_credentials, self._options, self._setup.folder
            )
        except InputError as error:
            raise DriverError(str(error)) from None
        wake = asyncio.Event()
        async with Session.join(self._options, credentials, wake.set) as session:
            subscription = None
            try:
                try:
                    nodes = await find_nodes(session.client, self._options)
                    reader = Reader(self._setup, self._options, self._delivered)
                    subscription = Subscription(nodes, self._options, reader, wake)
                    await subscription.start(session.client)
                except (OSError, ua.UaError) as error:
                    raise DriverError(_blame(session, error)) from None
                if self._delivered and "counter" not in nodes:
                    await sink.gap("the connection was lost, and the analyser has no counter")
                await self._listen(session, subscription, wake, sink)
            finally:
                await _unsubscribe(session, subscription)

    async def _listen(
        self, session: Session, subscription: Subscription, wake: asyncio.Event, sink: Sink
    ) -> None:
        reported: tuple[Health, str] | None = None
        while not (session.failure or subscription.failure):
            wake.clear()
            if (health := subscription.health) and health != reported:
                await sink.health(*health)
                reported = health
            if subscription.backlog:
                await self._deliver_one(subscription, sink)
            elif not await _woken(wake, subscription.keep_alive_s + self._options.timeout):
                session.fail(TimeoutError())
        subscription.finish()
        while subscription.backlog:
            await self._deliver_one(subscription, sink)
        if session.failure:
            raise DriverError(session.failure)
        if subscription.failure:
            raise subscription.failure

    async def _deliver_one(self, subscription: Subscription, sink: Sink) -> None:
        if subscription.missed:
            subscription.missed = False
            await sink.gap("spectra came faster than they could be stored")
        measurement = subscription.backlog.popleft()
        await sink.measurement(measurement)
        self._delivered = measurement


async def _woken(wake: asyncio.Event, seconds: float) -> bool:
    # In several waits, so that one long stall of this process is not blamed on the server.
    for _ in range(4):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds / 4):
                return await wake.wait()
    return False


def _blame(session: Session, error: Exception) -> str:
    """A refused request is this channel's problem, and leaves the others their session."""
    if isinstance(error, ua.UaStatusCodeError):
        name = type(error).__name__
        if "Session" not in name and "SecureChannel" not in name:
            return f"the server refused a request with {name}: check this user's rights and limits"
    return session.fail(error)


async def _unsubscribe(session: Session, subscription: Subscription | None) -> None:
    """Needed only where the session lives on: closing it deletes its subscriptions."""
    if subscription and subscription.id is not None and session.shared and not session.failure:
        with suppress(OSError, ua.UaError):
            async with asyncio.timeout(_UNSUBSCRIBE_S):
                await session.client.uaclient.delete_subscriptions([subscription.id])

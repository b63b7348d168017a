"""The driver for analysers: connects, subscribes, and delivers until something fails."""

import asyncio
from contextlib import suppress

from asyncua import ua

from brothwatch_drivers.driver import Driver, DriverError, Health, InstrumentSetup, Sink
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.opcua._credentials import parse_connection
from brothwatch_drivers.opcua._nodes import find_nodes
from brothwatch_drivers.opcua._options import Options
from brothwatch_drivers.opcua._reading import Reader
from brothwatch_drivers.opcua._session import Session
from brothwatch_drivers.opcua._subscription import Subscription
from brothwatch_drivers.waiting import patiently
from brothwatch_models.errors import InputError

_UNSUBSCRIBE_S = 2.0


def create_analyser(setup: InstrumentSetup) -> Driver:
    options = parse_connection(Options, setup)
    if setup.axis is not None and setup.axis.kind != "line":
        raise InputError(
            f"the opcua driver reads spectra on a line, and not {setup.axis}: "
            "give axis points, leave them to the server, or set kind to fluorometer or tags"
        )
    return OpcUaDriver(setup, options)


class OpcUaDriver:
    """Reads one channel of an analyser."""

    def __init__(self, setup: InstrumentSetup, options: Options) -> None:
        self._setup, self._options = setup, options
        self._delivered: Measurement | None = None

    async def run(self, sink: Sink) -> None:
        """Deliver until cancelled. Raise `DriverError` when the connection fails."""
        wake = asyncio.Event()
        async with Session.open(self._options, self._setup.folder, wake.set) as session:
            subscription = None
            try:
                with session.asking() as client:
                    nodes = await find_nodes(client, self._options)
                    reader = Reader(self._setup, self._options, self._delivered)
                    subscription = Subscription(nodes, self._options, reader, wake)
                    await subscription.start(client)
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
                continue
            try:
                await patiently(wake.wait, subscription.keep_alive_s + self._options.timeout)
            except TimeoutError as silence:
                session.fail(silence)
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


async def _unsubscribe(session: Session, subscription: Subscription | None) -> None:
    """Needed only where the session lives on: closing it deletes its subscriptions."""
    if subscription and subscription.id is not None and session.shared and not session.failure:
        with suppress(OSError, ua.UaError):
            async with asyncio.timeout(_UNSUBSCRIBE_S):
                await session.client.uaclient.delete_subscriptions([subscription.id])

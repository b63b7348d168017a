"""One channel's subscription: notifications in, a bounded backlog of measurements out."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Iterable

from asyncua import Client, ua

from brothwatch_drivers.driver import DriverError, Health
from brothwatch_drivers.measurement import Measurement
from brothwatch_drivers.opcua._grouping import Acquisition, Change, Grouper
from brothwatch_drivers.opcua._options import Options, Role
from brothwatch_drivers.opcua._reading import Reader, decode, is_set

BACKLOG = 1000  # measurements that wait for the sink
_SERVER_QUEUE = 500  # changes per node that the server is asked to keep until we fetch them
_OVERFLOW = 0x480  # the status bits with which a server admits that it dropped some
_STATUS_ALONE = 0xFFFF0000


class Subscription:
    """Listens to one channel, and sets `wake` whenever the server has spoken.

    The server queues changes, so none is missed while this process is busy. Nothing here waits
    for the sink, because the session's other channels share the task that calls `_receive`.

    Attributes
    ----------
    missed : bool
        Measurements were lost that no counter will reveal. The reader of the backlog resets it.
    failure : Exception or None
        Why the subscription cannot go on.
    """

    def __init__(
        self, nodes: dict[Role, ua.NodeId], options: Options, reader: Reader, wake: asyncio.Event
    ) -> None:
        self.backlog: deque[Measurement] = deque(maxlen=BACKLOG)
        self.missed = False
        self.failure: Exception | None = None
        self.id: int | None = None
        self.keep_alive_s = 0.0
        self._nodes, self._options, self._reader, self._wake = nodes, options, reader, wake
        self._roles = list(nodes)
        self._grouper = Grouper(nodes, options.settle)
        self._seen: set[Role] = set()
        self._changes: list[Change] = []
        self._next_sequence = 1

    @property
    def health(self) -> tuple[Health, str] | None:
        """None until the server has said what the spectrum node holds."""
        latest = self._grouper.latest
        return self._reader.health(latest) if "spectrum" in latest else None

    async def start(self, client: Client) -> None:
        """Subscribe. Keep-alives show that an acquisition is over, and that the server lives."""
        options = self._options
        keep_alive = math.ceil(min(options.settle, options.timeout) / 2 / options.interval)
        parameters = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=1000 * options.interval,
            RequestedLifetimeCount=max(3 * keep_alive, math.ceil(60 / options.interval)),
            RequestedMaxKeepAliveCount=keep_alive,
            MaxNotificationsPerPublish=100,
            PublishingEnabled=True,
        )
        granted = await client.uaclient.create_subscription(parameters, self._receive)
        self.id = granted.SubscriptionId
        self.keep_alive_s = (
            granted.RevisedPublishingInterval * granted.RevisedMaxKeepAliveCount / 1000
        )
        request = ua.CreateMonitoredItemsParameters(
            SubscriptionId=granted.SubscriptionId,
            TimestampsToReturn=ua.TimestampsToReturn.Both,
            ItemsToCreate=[self._item(role) for role in self._roles],
        )
        results = await client.uaclient.create_monitored_items(request)
        for role, result in zip(self._roles, results, strict=True):
            if not result.StatusCode.is_good():
                raise DriverError(
                    f"the {role} node {self._nodes[role].to_string()} cannot be watched "
                    f"({result.StatusCode.name}): check the node, and this user's rights"
                )

    def finish(self) -> None:
        """Move what was still being grouped into the backlog, and take no more."""
        self.failure = self.failure or DriverError("the subscription has ended")
        self._queue(self._grouper.flush())

    def _item(self, role: Role) -> ua.MonitoredItemCreateRequest:
        parameters = ua.MonitoringParameters(
            ClientHandle=self._roles.index(role) + 1,
            SamplingInterval=1000 * self._options.interval,
            QueueSize=_SERVER_QUEUE,
            DiscardOldest=True,
        )
        if role == "spectrum":
            trigger = ua.DataChangeTrigger.StatusValueTimestamp
            parameters.Filter = ua.DataChangeFilter(Trigger=trigger)
        return ua.MonitoredItemCreateRequest(
            ua.ReadValueId(self._nodes[role], ua.AttributeIds.Value),
            ua.MonitoringMode.Reporting,
            parameters,
        )

    def _receive(self, result: ua.PublishResult) -> None:
        if self.failure is None:
            try:
                self._take(result)
            except Exception as error:  # asyncua would only log it, and carry on
                self.failure = error
        self._wake.set()

    def _take(self, result: ua.PublishResult) -> None:
        message = result.NotificationMessage
        now = message.PublishTime.timestamp() if is_set(message.PublishTime) else time.time()
        if message.SequenceNumber > self._next_sequence:
            raise DriverError("a message from the server was lost or garbled: check the network")
        for notification in message.NotificationData or ():
            self._next_sequence = message.SequenceNumber % 0xFFFFFFFF + 1
            if isinstance(notification, ua.StatusChangeNotification):
                raise DriverError(f"the server ended the subscription ({notification.Status.name})")
            if isinstance(notification, ua.DataChangeNotification):
                self._changes += (self._change(item, now) for item in notification.MonitoredItems)
        # A long message comes in parts, node after node. Only the whole can be put in order.
        if not result.MoreNotifications or len(self._changes) > _SERVER_QUEUE * len(self._roles):
            changes, self._changes = self._changes, []
            self._queue(self._grouper.add(changes, now))

    def _change(self, item: ua.MonitoredItemNotification, now: float) -> Change:
        role, held = self._roles[item.ClientHandle - 1], item.Value
        code = held.StatusCode.value if held.StatusCode else 0
        if role == "spectrum" and code & _OVERFLOW == _OVERFLOW:
            self._note_loss()
        source, server = (
            stamp if stamp and is_set(stamp) else None
            for stamp in (held.SourceTimestamp, held.ServerTimestamp)
        )
        stamp = server or source
        initial = role not in self._seen
        self._seen.add(role)
        status = ua.StatusCode(ua.UInt32(code & _STATUS_ALONE))
        at = stamp.timestamp() if stamp else now
        return Change(role, decode(role, held.Value), status, source, at, initial)

    def _queue(self, acquisitions: Iterable[Acquisition]) -> None:
        for acquisition in acquisitions:
            if measurement := self._reader.measurement(acquisition):
                if len(self.backlog) == self.backlog.maxlen:
                    self._note_loss()
                self.backlog.append(measurement)

    def _note_loss(self) -> None:
        self.missed |= "counter" not in self._nodes

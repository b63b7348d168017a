"""The standard Server object: what this server is, can do, and how it fares."""

import time
from datetime import UTC, datetime
from typing import Any

from asyncua import ua

from brothwatch import __version__
from brothwatch.scada.opcua import browsing, history, items, methods, sessions, subscriptions
from brothwatch.scada.opcua.space import Space, computed, constant
from brothwatch.scada.opcua.wire import MOST_OPERATIONS, NAMESPACE, Ids, Type
from brothwatch.scada.table import TagTable

HEARTBEAT_PATIENCE_S = 5.0
# OPC 10000-4 calls these Healthy and NoData.
_HEALTHY, _NO_DATA = 255, 1
_KEPT = {
    getattr(Ids, f"Server_{name}")
    for name in (
        *("ServerArray", "NamespaceArray", "ServerStatus", "ServiceLevel", "Auditing"),
        *("ServerCapabilities", "ServerDiagnostics", "VendorServerInfo", "ServerRedundancy"),
    )
}
_OPERATIONS = {
    **dict.fromkeys(("Read", "Write", "Browse", "RegisterNodes"), MOST_OPERATIONS),
    "TranslateBrowsePathsToNodeIds": MOST_OPERATIONS,
    "HistoryReadData": history.MOST_NODES,
    "MethodCall": methods.MOST_CALLS,
}
_CAPABILITIES = {
    "ServerProfileArray": ua.Variant([], Type.String),
    "LocaleIdArray": ua.Variant(["en"]),
    "MinSupportedSampleRate": ua.Variant(0.0),
    "MaxBrowseContinuationPoints": ua.Variant(browsing.MOST_POINTS, Type.UInt16),
    "MaxQueryContinuationPoints": ua.Variant(0, Type.UInt16),
    "MaxHistoryContinuationPoints": ua.Variant(0, Type.UInt16),
    **{
        name: ua.Variant(number, Type.UInt32)
        for name, number in {
            **dict.fromkeys(("MaxArrayLength", "MaxStringLength", "MaxByteStringLength"), 65535),
            "MaxSessions": sessions.MOST_SESSIONS,
            "MaxSubscriptionsPerSession": subscriptions.MOST_SUBSCRIPTIONS,
            "MaxMonitoredItemsPerSubscription": subscriptions.MOST_ITEMS,
            "MaxMonitoredItemsQueueSize": items.LONGEST_QUEUE,
            "OperationLimits_MaxMonitoredItemsPerCall": MOST_OPERATIONS,
            **{f"OperationLimits_MaxNodesPer{name}": most for name, most in _OPERATIONS.items()},
        }.items()
    },
}


class Status:
    """The service level drops when the heartbeat stops, so that a client can fail over or alarm."""

    def __init__(self, space: Space, table: TagTable, uri: str) -> None:
        self._space, self._table = space, table
        self._beat, self._beat_at = table.heartbeat, time.monotonic()
        self._started = datetime.now(UTC)
        self._build = ua.BuildInfo(
            NAMESPACE, "Brothwatch", "Brothwatch", __version__, __version__, ua.get_win_epoch()
        )
        space.unlink(
            Ids.Server,
            lambda r: r.forward and r.kind != Ids.HasTypeDefinition and r.target not in _KEPT,
        )
        space.unlink(
            Ids.ObjectsFolder, lambda r: r[:2] == (Ids.Organizes, True) and r.target != Ids.Server
        )
        fixed: dict[str, Any] = {
            "Server_NamespaceArray": ["http://opcfoundation.org/UA/", uri, NAMESPACE],
            "Server_ServerArray": [uri],
            "Server_Auditing": False,
            "Server_ServerDiagnostics_EnabledFlag": False,
            "Server_ServerRedundancy_RedundancySupport": ua.Variant(0, Type.Int32),
            "Server_ServerStatus_State": ua.Variant(ua.ServerState.Running, Type.Int32),
            "Server_ServerStatus_StartTime": self._started,
            "Server_ServerStatus_SecondsTillShutdown": ua.Variant(0, Type.UInt32),
            "Server_ServerStatus_BuildInfo": self._build,
            "HistoryServerCapabilities_AccessHistoryDataCapability": True,
            "HistoryServerCapabilities_AccessHistoryEventsCapability": False,
            "HistoryServerCapabilities_MaxReturnDataValues": ua.Variant(
                history.MOST_VALUES, Type.UInt32
            ),
            **{f"Server_ServerCapabilities_{name}": v for name, v in _CAPABILITIES.items()},
            **{
                f"Server_ServerStatus_BuildInfo_{name}": getattr(self._build, name)
                for name in ("ProductUri", "ManufacturerName", "ProductName", "SoftwareVersion")
            },
        }
        for name, value in fixed.items():
            space.serve(getattr(Ids, name), constant(ua.Variant(value)))
        self._moving = {
            Ids.Server_ServerStatus: self._whole,
            Ids.Server_ServerStatus_CurrentTime: lambda: ua.Variant(datetime.now(UTC)),
            Ids.Server_ServiceLevel: self._level,
        }
        for key, make in self._moving.items():
            space.serve(key, computed(make))

    def review(self) -> None:
        if self._table.heartbeat != self._beat:
            self._beat, self._beat_at = self._table.heartbeat, time.monotonic()
        for key in self._moving:
            self._space.changed(key)

    def _level(self) -> ua.Variant:
        beating = time.monotonic() - self._beat_at < HEARTBEAT_PATIENCE_S
        return ua.Variant(_HEALTHY if beating and self._table.live else _NO_DATA, Type.Byte)

    def _whole(self) -> ua.Variant:
        state, now = ua.ServerState.Running, datetime.now(UTC)
        return ua.Variant(ua.ServerStatusDataType(self._started, now, state, self._build))

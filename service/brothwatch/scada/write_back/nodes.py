"""A control system's variables, each written in its own data type."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from asyncua import Client, ua
from asyncua.common.ua_utils import data_type_to_variant_type

from brothwatch.scada.tags import LARGEST_FLOAT32, Value
from brothwatch_drivers.driver import DriverError
from brothwatch_drivers.opcua import Session, find_node

_T = ua.VariantType
_WHOLE = {
    _T.SByte: range(-(2**7), 2**7),
    _T.Byte: range(2**8),
    _T.Int16: range(-(2**15), 2**15),
    _T.UInt16: range(2**16),
    _T.Int32: range(-(2**31), 2**31),
    _T.UInt32: range(2**32),
    _T.Int64: range(-(2**63), 2**63),
    _T.UInt64: range(2**64),
}
_REAL = (_T.Float, _T.Double)
_ATTRIBUTES = (
    ua.AttributeIds.DataType,
    ua.AttributeIds.UserAccessLevel,
    ua.AttributeIds.ValueRank,
    ua.AttributeIds.Value,
)
_ABSTRACT = (ua.ObjectIds.BaseDataType, ua.ObjectIds.Number, ua.ObjectIds.Integer)
_AT_ONCE = 100


class Node(NamedTuple):
    address: str
    id: ua.NodeId
    type: ua.VariantType

    def variant(self, value: Value) -> ua.Variant:
        """The value in the node's type. Nothing is rounded to a whole number, or cut off."""
        if isinstance(value, str):
            fits, remedy = self.type == _T.String, "String"
        elif self.type in _REAL:
            fits, remedy = self.type == _T.Double or abs(value) <= LARGEST_FLOAT32, "Double"
            value = float(value)
        elif isinstance(value, float):
            fits, remedy = False, "Float or Double"
        elif self.type == _T.Boolean:
            fits, remedy = isinstance(value, bool), "Int32"
        else:
            value = int(value)
            fits, remedy = value in _WHOLE.get(self.type, ()), "Int32"
        if not fits:
            raise DriverError(
                f"{self.address} has the type {self.type.name}, which cannot hold {value!r}: "
                f"use a node of type {remedy}"
            )
        return ua.Variant(value, self.type)

    def quality(self, code: int, good: bool) -> ua.Variant:
        return self.variant(good if self.type == _T.Boolean else code)

    def counter(self, count: int) -> ua.Variant:
        """A Boolean changes over, and a small integer wraps."""
        if self.type == _T.Boolean:
            return self.variant(bool(count % 2))
        return self.variant(count % _WHOLE[self.type].stop if self.type in _WHOLE else count)


class Nodes:
    """The nodes of one session. `problems` has, by address, why each that fails does so."""

    def __init__(self, session: Session, may_write: Callable[[], bool] = lambda: True) -> None:
        self.problems: dict[str, str] = {}
        self._session, self._may_write = session, may_write
        self._found: dict[str, Node] = {}

    async def find(self, address: str) -> Node | None:
        if address not in self._found:
            try:
                with self._session.asking() as client:
                    node = await _describe(client, address)
                if twin := next((n for n in self._found.values() if n.id == node.id), None):
                    raise DriverError(f"{address} and {twin.address} are one node: name two")
                self._found[address] = node
            except DriverError as error:
                self.blame(address, error)
        return self._found.get(address)

    def blame(self, address: str, error: DriverError) -> None:
        if self._session.failure:
            raise error
        self.problems[address] = str(error)

    async def write(self, values: Mapping[Node, ua.Variant]) -> set[Node]:
        """Returns the nodes that took their value. A server may write them in any order."""
        nodes, written = list(values), set()
        for start in range(0, len(nodes), _AT_ONCE):
            if not self._may_write():
                raise DriverError("this service does not hold the lease")
            part = nodes[start : start + _AT_ONCE]
            # Many servers refuse a write that carries a status or a time.
            request = [ua.DataValue(values[node], StatusCode=None) for node in part]
            try:
                with self._session.asking() as client:
                    codes = await client.uaclient.write_attributes([n.id for n in part], request)
                    outcomes = list(zip(part, codes, strict=True))
            except DriverError as error:
                for node in part:
                    self.blame(node.address, error)
                continue
            for node, code in outcomes:
                # Not `is_good`: GoodClamped, for one, says that another value was written.
                if code.value == ua.StatusCodes.Good:
                    written.add(node)
                else:
                    del self._found[node.address]
                    self.problems[node.address] = (
                        f"{node.address} answered a write with {code.name}: check its type, its "
                        "range and this user's rights"
                    )
        return written


async def _describe(client: Client, address: str) -> Node:
    node = client.get_node(await find_node(client, address))
    data_type, access, rank, held = [
        each.Value.Value if each.Value and index < 3 else each.Value
        for index, each in enumerate(await node.read_attributes(_ATTRIBUTES))
    ]
    if not isinstance(data_type, ua.NodeId):
        raise DriverError(f"the server has no variable {address}: check the address")
    if isinstance(access, int) and not access & ua.AccessLevel.CurrentWrite.mask:
        raise DriverError(f"{address} cannot be written by this user: grant that on the server")
    if isinstance(rank, int) and rank >= 0:
        raise DriverError(f"{address} is an array: name a single value")
    if data_type.NamespaceIndex == 0 and data_type.Identifier in _ABSTRACT:
        kind = held.VariantType if isinstance(held, ua.Variant) else _T.Null
    else:
        kind = await data_type_to_variant_type(client.get_node(data_type))
    if kind not in (*_WHOLE, *_REAL, _T.Boolean, _T.String):
        raise DriverError(f"{address} has the type {kind.name}: use a number, Boolean or String")
    return Node(address, node.nodeid, kind)

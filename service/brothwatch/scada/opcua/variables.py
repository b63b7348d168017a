"""The tag table as nodes. A node's id is its tag's name."""

from datetime import UTC, datetime
from functools import partial

from asyncua import ua

from brothwatch.engine.clock import to_datetime
from brothwatch.scada.opcua.batch_methods import add_batch_methods
from brothwatch.scada.opcua.space import Space, Standard, constant
from brothwatch.scada.opcua.wire import NULL, Codes, Ids, Type, data_value, failed
from brothwatch.scada.table import Changes, TagTable
from brothwatch.scada.tags import Reading, Tag, tag_name

# No reactor's id has a slash.
REACTORS = "Brothwatch/Reactors"

_TYPES = {
    "number": Type.Double,
    "integer": Type.Int32,
    "boolean": Type.Boolean,
    "text": Type.String,
}
_INT32 = 2**31 - 1
_UNECE = "http://www.opcfoundation.org/UA/units/un/cefact"
# The common codes of UNECE Recommendation 20.
_UNITS = {
    **dict.fromkeys(("g/L", "g/l"), "GL"),
    **dict.fromkeys(("mg/L", "mg/l"), "M1"),
    **dict.fromkeys(("mmol/L", "mmol/l", "mM"), "M33"),
    **dict.fromkeys(("degC", "°C"), "CEL"),
    "%": "P1",
    "s": "SEC",
    "min": "MIN",
    "h": "HUR",
    "d": "DAY",
}


def value_of(
    tag: Tag, reading: Reading, source_time: datetime, server_time: datetime
) -> ua.DataValue:
    code, value = Codes.Good, reading.value
    if reading.quality == "bad":
        code = Codes.BadNoCommunication if reading.stale else Codes.Bad
    elif reading.simulated:
        code = Codes.UncertainSimulatedValue
    elif reading.quality == "uncertain":
        code = Codes.UncertainLastUsableValue if reading.stale else Codes.Uncertain
    if tag.kind == "integer" and isinstance(value, int):
        value = max(-_INT32, min(value, _INT32))
    variant = NULL if value is None else ua.Variant(value, _TYPES[tag.kind])
    return data_value(variant, code, source_time, server_time)


def engineering_units(unit: str) -> ua.Variant:
    """A unit without a code keeps its name, under the id -1."""
    name = ua.LocalizedText(unit)
    number = int.from_bytes(_UNITS[unit].encode(), "big") if unit in _UNITS else -1
    return ua.Variant(ua.EUInformation(_UNECE, number, name, name))


class Variables:
    def __init__(self, space: Space, table: TagTable) -> None:
        self._space, self._table = space, table
        self._tags: dict[str, Tag] = {}
        self._changed_at: dict[str, datetime] = {}
        space.add_object(REACTORS, Ids.ObjectsFolder, "Reactors", Ids.FolderType)

    def take(self, changes: Changes) -> None:
        now = datetime.now(UTC)
        for tag, _ in changes:
            name, known = tag.name, self._tags.get(tag.name)
            self._tags[name], self._changed_at[name] = tag, now
            if known is None:
                self._add(tag)
            elif known is not tag:
                self._space.changed(f"{name}.EURange")
            self._space.changed(name)

    def _add(self, tag: Tag) -> None:
        path, definition = tag.path, Ids.BaseDataVariableType
        predicted = path[1] == "predictions" and tuple(path[3:]) in ((), ("low",), ("high",))
        if tag.kind == "number" and (predicted or tag.range):
            definition = Ids.AnalogItemType
        elif tag.unit:
            definition = Ids.BaseAnalogType
        parent, read = self.folder(tuple(path[:-1])), partial(self._read, tag.name)
        node = self._space.add_variable(
            tag.name,
            parent,
            path[-1],
            definition,
            _TYPES[tag.kind].value,
            read,
            history=tag.recorded,
        )
        node.description = tag.description
        if definition != Ids.BaseDataVariableType:
            node.unfold = partial(self._add_properties, tag, definition == Ids.AnalogItemType)

    def folder(self, path: tuple[str, ...]) -> str:
        """The node at a path, made if there is none."""
        key = tag_name(path)
        if key in self._space:
            return key
        if len(path) > 1:
            self._space.add_object(key, self.folder(path[:-1]), path[-1], Ids.FolderType)
        else:
            node = self._space.add_object(key, REACTORS, path[0], Ids.BaseObjectType, notifies=True)
            node.unfold = partial(add_batch_methods, self._space, key)
            self._space.link(Ids.Server, Ids.HasNotifier, key)
        return key

    def _add_properties(self, tag: Tag, ranged: bool) -> None:
        add = partial(self._space.add_property, tag.name)
        if ranged:
            add(Standard("EURange"), Ids.Range, partial(self._read_range, tag.name))
        if tag.unit:
            add(
                Standard("EngineeringUnits"),
                Ids.EUInformation,
                constant(engineering_units(tag.unit)),
            )

    def _read(self, name: str) -> ua.DataValue:
        reading = self._table.reading(name)
        measured = self._changed_at[name] if reading.time is None else to_datetime(reading.time)
        return value_of(self._tags[name], reading, measured, datetime.now(UTC))

    def _read_range(self, name: str) -> ua.DataValue:
        span = self._tags[name].range
        if span is None:
            return failed(Codes.BadWaitingForInitialData)
        return constant(ua.Variant(ua.Range(*map(float, span))))()

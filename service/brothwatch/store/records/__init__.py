"""Rows as the rest of the service sees them."""

from brothwatch.store.records._accounts import Change, Principal, Role, Token, TokenKind
from brothwatch.store.records._alarms import (
    Alarm,
    AlarmEntry,
    AlarmKind,
    AlarmSetting,
    AlarmState,
    Limit,
    Part,
    Priority,
)
from brothwatch.store.records._measurements import (
    Deletable,
    Gap,
    Header,
    Output,
    Revision,
    Span,
    Values,
)
from brothwatch.store.records._outbound import Event, LoopTest, StoredTag, TagKind
from brothwatch.store.records._plant import (
    Batch,
    Deployment,
    Mode,
    Note,
    NoteKind,
    Sample,
    StoredInstrument,
    StoredModel,
)

__all__ = [
    "Alarm",
    "AlarmEntry",
    "AlarmKind",
    "AlarmSetting",
    "AlarmState",
    "Batch",
    "Change",
    "Deletable",
    "Deployment",
    "Event",
    "Gap",
    "Header",
    "Limit",
    "LoopTest",
    "Mode",
    "Note",
    "NoteKind",
    "Output",
    "Part",
    "Principal",
    "Priority",
    "Revision",
    "Role",
    "Sample",
    "Span",
    "StoredInstrument",
    "StoredModel",
    "StoredTag",
    "TagKind",
    "Token",
    "TokenKind",
    "Values",
]

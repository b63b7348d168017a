"""A piece of a spool on its way to the database, and what can become of it."""

import struct
from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple, Protocol

import orjson
from pydantic import Field, ValidationError

from brothwatch.spool.items import FORMAT, Item, Stamp, Strict, Text
from brothwatch_models.errors import InputError
from brothwatch_models.validation import explain

MEDIA_TYPE = "application/octet-stream"
# One piece is one transaction, and other instruments' measurements wait for its end.
MOST_ITEMS = 100
MOST_BYTES = 4 * 2**20

_LENGTH = struct.Struct("<I")
_MOST_HEAD_BYTES = 2**20

_Count = Annotated[int, Field(ge=0, lt=2**53)]
_Micros = Annotated[int, Field(gt=-(2**58), lt=2**58)]


class Standing(Strict):
    """How an instrument stands in a spool.

    Attributes
    ----------
    waiting : int
        Measurements of a backlog, those in the piece included. Fresh ones on their way are none.
    refused : int
        Items that have been set aside.
    trouble : str or None
        Why the spool takes nothing more, or holds what can never leave.
    clock_error_s : int
        How far a collector's clock is ahead of the service's, if by more than a minute.
    """

    waiting: _Count = 0
    refused: _Count = 0
    trouble: Text | None = None
    clock_error_s: Annotated[int, Field(gt=-(2**40), lt=2**40)] = 0


class Timing(Strict):
    """Microseconds to add to a run's times to get the service's, and whether that is a guess."""

    offset: _Micros = 0
    guessed: bool = False


class Piece(NamedTuple):
    """Items of one run, in order, that are stored together or not at all.

    One without items is a greeting. `again` marks an item that was set aside, and is out of turn.
    """

    standings: Mapping[str, Standing]
    items: Sequence[Item] = ()
    timing: Timing = Timing()
    again: bool = False


class AwayError(Exception):
    """Nothing can be stored at present. The piece may have been, and is sent again."""


class BarredError(Exception):
    """The sender may not deliver for one of the piece's instruments, until somebody mends that."""


class RefusedError(Exception):
    """The service would not store the piece. Unless it is `final`, another attempt may do."""

    def __init__(self, message: str, final: bool) -> None:
        super().__init__(message)
        self.final = final


class Destination(Protocol):
    async def take(self, piece: Piece) -> None:
        """Return once the piece is in the database, or raise one of the three errors above."""


class Sender(Strict):
    """Who sends a piece over the API: a collector, or None for a service's own spool.

    `tokens` are those of instruments that the request's own token does not serve. `process` differs
    with each start, and tells two collectors of one name apart.
    """

    collector: str | None
    process: Annotated[Text, Field(max_length=100)] = ""
    tokens: dict[str, str] = Field(default_factory=dict)


class _Head(Strict):
    format: int
    sender: Sender
    standings: Annotated[dict[str, Standing], Field(min_length=1, max_length=1000)]
    timing: Timing
    again: bool
    run: Annotated[str, Field(pattern=r"^[0-9a-f]{0,32}$")]
    axes: Annotated[list[_Count], Field(max_length=MOST_ITEMS)]
    # Each one's instrument, number, time, position among the axes, and length.
    items: Annotated[
        list[Annotated[tuple[str, _Count, _Micros, _Count | None, _Count], Field(strict=False)]],
        Field(max_length=MOST_ITEMS),
    ]


def to_wire(sender: Sender, piece: Piece) -> bytes:
    """The length of a JSON head, the head, each axis once, and the items' bodies."""
    axes = list(dict.fromkeys(each.axis for each in piece.items if each.axis is not None))
    head = orjson.dumps(
        {
            "format": FORMAT,
            "sender": sender.model_dump(),
            "standings": {name: each.model_dump() for name, each in piece.standings.items()},
            "timing": piece.timing.model_dump(),
            "again": piece.again,
            "run": piece.items[0].stamp.run if piece.items else "",
            "axes": [len(each) for each in axes],
            "items": [
                (name, stamp.number, stamp.at, axis and axes.index(axis), len(body))
                for name, stamp, axis, body in piece.items
            ],
        }
    )
    return b"".join([_LENGTH.pack(len(head)), head, *axes, *(each.body for each in piece.items)])


def from_wire(content: bytes) -> tuple[Sender, Piece]:
    head, position = _head(content)
    stated = position + sum(head.axes) + sum(each[-1] for each in head.items)
    if stated != len(content):
        raise _not_a_piece(f"it has {len(content)} bytes, and its head says {stated}")
    axes, items = [], []
    for length in head.axes:
        axes.append(content[position : position + length])
        position += length
    for name, number, at, axis, length in head.items:
        if name not in head.standings or (axis is not None and axis >= len(axes)):
            raise _not_a_piece(f"item {number} names an instrument or axis that the head lacks")
        stamp, body = Stamp(head.run, number, at), content[position : position + length]
        items.append(Item(name, stamp, None if axis is None else axes[axis], body))
        position += length
    return head.sender, Piece(head.standings, items, head.timing, head.again)


def _head(content: bytes) -> tuple[_Head, int]:
    """The head, and where it ends."""
    length = _LENGTH.unpack_from(content)[0] if len(content) >= _LENGTH.size else 0
    end = _LENGTH.size + length
    if length > _MOST_HEAD_BYTES or end > len(content):
        raise _not_a_piece("it does not begin with the length of its head")
    try:
        document = orjson.loads(content[_LENGTH.size : end])
        match document:
            case {"format": int(newer)} if newer > FORMAT:
                raise InputError(
                    f"the piece has format {newer}, and this service reads {FORMAT}: upgrade the "
                    "service before its collectors"
                )
        return _Head.model_validate(document), end
    except orjson.JSONDecodeError as error:
        raise _not_a_piece(f"its head is not JSON ({error})") from None
    except ValidationError as error:
        raise _not_a_piece(explain(error.errors())) from None


def _not_a_piece(cause: str) -> InputError:
    return InputError(
        f"the body is not a piece of a spool: {cause}. This call is for `brothwatch collect`; "
        "other programs push to /measurements"
    )

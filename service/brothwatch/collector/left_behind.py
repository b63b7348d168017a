"""Emptying a spool whose process no longer reads its instruments."""

from collections.abc import Sequence
from pathlib import Path

from brothwatch.collector.uplink import Uplink
from brothwatch.engine.clock import system_clock
from brothwatch.spool.disk import Spool
from brothwatch.spool.forwarding import Forwarder
from brothwatch.spool.pieces import AwayError, Piece, Timing
from brothwatch_models.errors import InputError


class _AsItIs:
    """This computer's clock says nothing of the one that the items were told by."""

    def __init__(self, spool: Spool, uplink: Uplink) -> None:
        self._spool, self._uplink = spool, uplink

    async def take(self, piece: Piece) -> None:
        timings = self._spool.timings
        last = [Timing(), *timings.values()][-1]
        own = timings.get(piece.items[0].stamp.run, last) if piece.items else last
        await self._uplink.send(piece._replace(timing=own))


async def forward_all(spool: Spool, urls: Sequence[str], ca_file: Path | None, token: str) -> int:
    """Returns the number of measurements, or raises `InputError` if anything stays."""
    count = sum(each.measurements for each in spool.depths.values())
    uplink = Uplink(urls, ca_file, None, lambda _: token)
    forwarder = Forwarder(spool, _AsItIs(spool, uplink), system_clock)
    # As one reactor, since the file does not say which of them belong together.
    forwarder.reactors = dict.fromkeys(spool.depths, "all")
    try:
        while await forwarder.send_round():
            pass
    except AwayError as error:
        raise InputError(f"{error}. What was not sent stays in the spool") from None
    finally:
        await uplink.close()
    if forwarder.barred:
        causes = "; ".join(f"{name}: {cause}" for name, cause in forwarder.barred.items())
        raise InputError(f"some items stay in the spool. {causes}")
    if spool.refused:
        raise InputError("some items were refused and are set aside: `spool show` says why")
    return count

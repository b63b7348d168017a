"""Emptying a spool whose process no longer reads its instruments."""

from collections.abc import Sequence
from pathlib import Path

from brothwatch.collector.uplink import Uplink
from brothwatch.engine.clock import system_clock
from brothwatch.spool.disk import OF_COLLECTOR, Spool
from brothwatch.spool.forwarding import Forwarder
from brothwatch.spool.pieces import AwayError, Piece, Timing
from brothwatch_models.errors import InputError


class _AsItIs:
    """This computer's clock says nothing of the one that the items were told by."""

    def __init__(self, spool: Spool, uplink: Uplink, of_collector: bool) -> None:
        self._spool, self._uplink = spool, uplink
        # For a run that never compared its clock. A service's own spool has no need to.
        last = [Timing(), *spool.timings.values()][-1]
        self._unknown = Timing(offset=last.offset, guessed=of_collector)

    async def take(self, piece: Piece) -> None:
        known = self._spool.timings.get(piece.items[0].stamp.run) if piece.items else None
        await self._uplink.send(piece._replace(timing=known or self._unknown))


async def forward_all(spool: Spool, urls: Sequence[str], ca_file: Path | None, token: str) -> int:
    """Returns the number of measurements, or raises `InputError` if anything stays."""
    count = sum(each.measurements for each in spool.depths.values())
    uplink = Uplink(urls, ca_file, None, lambda _: token)
    of_collector = bool(spool.timings or await spool.notes(OF_COLLECTOR))
    forwarder = Forwarder(spool, _AsItIs(spool, uplink, of_collector), system_clock)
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

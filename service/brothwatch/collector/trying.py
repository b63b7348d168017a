"""Whether a collector would get through to the service. Nothing is stored."""

from functools import partial
from typing import Literal, NamedTuple

from brothwatch.collector.settings import CollectorSettings
from brothwatch.collector.uplink import NotNowError, Uplink
from brothwatch.spool.pieces import AwayError, BarredError, RefusedError


class Trial(NamedTuple):
    """What came of trying one address. A standby `waits`."""

    verdict: Literal["works", "waits", "fails"]
    findings: list[str]


async def try_address(settings: CollectorSettings, url: str, token: str | None) -> Trial:
    """Try the address, its certificate, and each instrument with its token."""
    token_of, found = partial(settings.token_of, fallback=token), []
    uplink = Uplink([url], settings.ca_file, settings.id, token_of)
    try:
        for name in settings.drivers:
            try:
                await uplink.ask_leave(name)
            except AwayError as error:
                return Trial("waits" if isinstance(error, NotNowError) else "fails", [str(error)])
            except (BarredError, RefusedError) as error:
                found.append(f"{name}: {error}")
    finally:
        await uplink.close()
    return Trial("fails" if found else "works", found)

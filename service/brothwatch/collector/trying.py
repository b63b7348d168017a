"""Whether a collector would get through to the service. Nothing is stored."""

from functools import partial

from brothwatch.collector.settings import CollectorSettings
from brothwatch.collector.uplink import Uplink
from brothwatch.spool.pieces import AwayError, BarredError, RefusedError


async def obstacles(settings: CollectorSettings, token: str | None) -> list[str]:
    """What is wrong with the addresses, the certificate or an instrument's token."""
    token_of, found = partial(settings.token_of, fallback=token), []
    uplink = Uplink(settings.urls, settings.ca_file, settings.id, token_of)
    try:
        for name in settings.drivers:
            try:
                await uplink.notes(name)
            except AwayError as error:
                return [str(error)]
            except (BarredError, RefusedError) as error:
                found.append(f"{name}: {error}")
    finally:
        await uplink.close()
    return found

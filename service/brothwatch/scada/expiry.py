"""The certificates that the service depends on, and which of them need renewing."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from cryptography import x509

from brothwatch.engine.plant import Plant
from brothwatch.scada.opcua.trust import TrustFolder
from brothwatch.scada.settings import ScadaSettings
from brothwatch_drivers.certificates import read_certificate, subject, thumbprint
from brothwatch_models.errors import InputError

log = logging.getLogger(__name__)

NOTICE = timedelta(days=30)
_REMIND_S = 24 * 3600
_KEYS = ("certificate", "server_certificate")


class InUse(NamedTuple):
    use: str
    certificate: x509.Certificate
    remedy: str

    @property
    def expires_at(self) -> datetime:
        return self.certificate.not_valid_after_utc

    @property
    def warning(self) -> str | None:
        left = self.expires_at - datetime.now(UTC)
        if left > NOTICE:
            return None
        verb = "expires" if left > timedelta() else "expired"
        return (
            f"{self.use} ({subject(self.certificate)}) {verb} on "
            f"{self.expires_at:%Y-%m-%d %H:%M} UTC: {self.remedy}"
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "use": self.use,
            "subject": subject(self.certificate),
            "thumbprint": thumbprint(self.certificate),
            "expires_at": f"{self.expires_at:%Y-%m-%dT%H:%M:%SZ}",
            "warning": self.warning,
        }


def certificates_in_use(
    plant: Plant,
    settings: ScadaSettings,
    https: Path | None,
    served: x509.Certificate | None = None,
) -> list[InUse]:
    """Soonest to expire first. `served` is the one that a running OPC UA server has loaded."""
    found = []
    for use, path in _named_files(plant, settings, https):
        with suppress(InputError):  # the driver that needs it says so
            found.append(InUse(use, read_certificate(use, path), f"replace {path}"))
    if settings.opcua:
        trust = TrustFolder(settings.opcua)
        if served is None and trust.certificate_path.exists():
            served = trust.identity().certificate
        if served:
            remedy = "run `brothwatch opcua renew`, restart, and have the clients trust the new one"
            found.append(InUse("the OPC UA server's certificate", served, remedy))
        for _, each in trust.trusted():
            remedy = f"trust its successor, then run `brothwatch opcua distrust {thumbprint(each)}`"
            found.append(InUse("a trusted client's certificate", each, remedy))
    return sorted(found, key=lambda each: each.expires_at)


def _named_files(
    plant: Plant, settings: ScadaSettings, https: Path | None
) -> Iterator[tuple[str, Path]]:
    if https:
        yield "the HTTPS certificate", https
    owners = {f"instrument {name}": each.definition for name, each in plant.instruments.items()}
    owners |= {f"write-back {each.id}": vars(each) for each in settings.write_back}
    for owner, keys in owners.items():
        for key in _KEYS:
            if isinstance(keys.get(key), str):
                yield f"the {key} of {owner}", settings.folder / keys[key]


async def warn_daily(look: Callable[[], list[InUse]]) -> None:
    """Log what needs renewing, now and every day."""
    while True:
        try:
            for each in await asyncio.to_thread(look):
                if each.warning:
                    log.warning("Certificate: %s", each.warning)
        except Exception:
            log.exception("The certificates could not be reviewed")
        await asyncio.sleep(_REMIND_S)

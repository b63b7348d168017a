"""What `brothwatch check` says of the faces for control systems, and of certificates."""

from brothwatch.cli.output import counted, printable
from brothwatch.cli.running import run_until_stopped
from brothwatch.config import Config
from brothwatch.scada.expiry import certificates_in_use
from brothwatch.scada.settings import ScadaSettings


def describe(scada: ScadaSettings) -> None:
    if opcua := scada.opcua:
        channels = "also unencrypted" if opcua.unencrypted else "encrypted"
        users = "anonymous readers too" if opcua.anonymous else "with a password"
        print(f"OPC UA on {opcua.host} port {opcua.port}: {channels}, {users}")
    if modbus := scada.modbus:
        order = modbus.word_order.replace("_", " word ")
        print(f"Modbus TCP on {modbus.host} port {modbus.port}: read-only, {order}")
    for hook in (each.table for each in scada.webhooks):
        print(f"Webhook {hook.id} to {hook.url.host}, from {hook.min_priority} priority up")
    for link in scada.write_back:
        print(f"Write-back {link.id} to {link.endpoint}, security {link.security}")
        for route in link.tags:
            print(printable(f"  {route.tag}: value to {route.value}, quality to {route.quality}"))
        print(printable(f"  watchdog to {link.watchdog}, every {link.interval:g} s"))


def warn_of_expiry(config: Config) -> None:
    for each in certificates_in_use(
        config.plant, config.scada, config.tls[0] if config.tls else None
    ):
        if each.warning:
            print(printable(f"Warning: {each.warning}"))


def try_write_back(scada: ScadaSettings) -> list[str]:
    """Look at each control system's nodes. Returns the ids of those that would fail."""
    working = set()

    async def try_all() -> None:
        from brothwatch.scada.write_back.running import try_out

        for link in scada.write_back:
            problems, found = await try_out(link, scada.folder)
            if not problems:
                working.add(link.id)
            print(f"Write-back {link.id}: {'FAILED' if problems else 'works'}")
            print(*(f"  {printable(line)}" for line in (*problems, *found)), sep="\n", flush=True)

    if scada.write_back:
        print(f"Trying {counted(len(scada.write_back), 'control system')}. Nothing is written.")
        run_until_stopped(try_all())
    return [link.id for link in scada.write_back if link.id not in working]

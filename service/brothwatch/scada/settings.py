"""The plant file's tables for the faces that a control system talks to."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from brothwatch.scada.modbus import ModbusSettings
from brothwatch.scada.opcua.settings import OpcUaSettings
from brothwatch.scada.webhooks.settings import Webhook

if TYPE_CHECKING:
    from brothwatch.scada.write_back.settings import WriteBackSettings


@dataclass(frozen=True)
class ScadaSettings:
    """A face whose table is absent is off. Files are found from `folder`."""

    opcua: OpcUaSettings | None = None
    modbus: ModbusSettings | None = None
    write_back: tuple["WriteBackSettings", ...] = ()
    folder: Path = Path()
    webhooks: tuple[Webhook, ...] = ()

    @property
    def any_face(self) -> bool:
        return bool(self.opcua or self.modbus or self.write_back)

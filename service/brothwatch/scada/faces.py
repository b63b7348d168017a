"""Starting and stopping the faces that a control system talks to."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from brothwatch.engine.alarms.write_back import withdraw_others
from brothwatch.engine.engine import Engine
from brothwatch.scada.modbus import serving_modbus
from brothwatch.scada.settings import ScadaSettings
from brothwatch.scada.table import TagTable, serving_tags
from brothwatch.scada.webhooks.sender import Sender, sending

if TYPE_CHECKING:
    from brothwatch.scada.opcua.server import Server
    from brothwatch.scada.write_back.running import WriteBack


@dataclass
class Faces:
    """`table` is None while no face is on. `urls` has the address of each server, by its name."""

    table: TagTable | None = None
    urls: dict[str, str] = field(default_factory=dict)
    write_back: list["WriteBack"] = field(default_factory=list)
    webhooks: list[Sender] = field(default_factory=list)
    opcua: "Server | None" = None


@asynccontextmanager
async def _reaching_out(
    engine: Engine, settings: ScadaSettings, faces: Faces, term: int | None
) -> AsyncIterator[None]:
    """Webhooks and write-back, which only the active service has."""
    async with AsyncExitStack() as stack:
        faces.webhooks, faces.write_back = [], []
        if term is not None:
            links = settings.write_back
            carried = {(link.id, name) for link in links for name in link.reactors(engine.plant)}
            await engine.writer.run(lambda turn: withdraw_others(turn, carried))
            faces.webhooks = await stack.enter_async_context(sending(engine, settings.webhooks))
            if faces.table and links:
                from brothwatch.scada.write_back.running import writing_back

                for link in links:
                    writing = writing_back(engine, faces.table, link, settings.folder)
                    faces.write_back.append(await stack.enter_async_context(writing))
        yield


@asynccontextmanager
async def serving_faces(engine: Engine, settings: ScadaSettings) -> AsyncIterator[Faces]:
    """The servers keep their clients whether or not the service is active."""
    faces = Faces()
    async with AsyncExitStack() as stack:
        if settings.any_face:
            faces.table = await stack.enter_async_context(serving_tags(engine))
        if faces.table and settings.opcua:
            from brothwatch.scada.opcua.server import serving_opcua

            opcua = serving_opcua(engine, faces.table, settings.opcua)
            faces.opcua = await stack.enter_async_context(opcua)
            faces.urls["OPC UA"] = faces.opcua.url
        if faces.table and settings.modbus:
            modbus = serving_modbus(faces.table, engine.clock, settings.modbus)
            faces.urls["Modbus TCP"] = await stack.enter_async_context(modbus)
        outbound = partial(_reaching_out, engine, settings, faces)
        await stack.enter_async_context(engine.duty.following(lambda: engine.duty.term, outbound))
        yield faces

"""Running the service: the store, the engine and the HTTP server, started and stopped together."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass

import uvicorn
from threadpoolctl import threadpool_limits
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from brothwatch.api import problems
from brothwatch.api.app import create_app
from brothwatch.config import Config, load_config
from brothwatch.dashboard import Dashboard
from brothwatch.engine.clock import Clock, system_clock
from brothwatch.engine.engine import Engine, running
from brothwatch.engine.polling import SpoolSettings
from brothwatch.scada.expiry import InUse, certificates_in_use, warn_daily
from brothwatch.scada.faces import Faces, serving_faces
from brothwatch.store import Store, StoreUnavailableError
from brothwatch_drivers.sockets import listen, url
from brothwatch_drivers.waiting import alongside
from brothwatch_models.errors import InputError

_SHUTDOWN_GRACE_S = 5
_STALLED_S = 3


@dataclass(frozen=True)
class Service:
    """A service that is accepting requests. `new_token` is set on the start that made one."""

    url: str
    engine: Engine
    new_token: str | None
    faces: Faces


class _Http(HttpToolsProtocol):
    def send_400_response(self, msg: str) -> None:
        """What the parser refuses never reaches the application, and is a problem all the same."""
        refusal = problems.problem(400, "this is no valid HTTP, or its URL is over 64 kB: mend it")
        head = [b"HTTP/1.1 400 Bad Request", *map(b": ".join, refusal.raw_headers)]
        self.transport.write(b"\r\n".join([*head, b"connection: close", b"", refusal.body]))
        self.transport.close()


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command, which must stop the engine too."""
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cut = asyncio.get_running_loop().call_later(_STALLED_S, self._cut_off_stalled)
        await super().shutdown(sockets)
        cut.cancel()

    def _cut_off_stalled(self) -> None:
        """A connection closes only once all is sent, which is never if its peer does not read."""
        for connection in list(self.server_state.connections):
            if connection.transport.get_write_buffer_size():
                connection.transport.abort()


@asynccontextmanager
async def serving(
    config: Config, admin_token: str | None, clock: Clock = system_clock, *, standby: bool = False
) -> AsyncIterator[Service]:
    """Serve until the block ends; then finish what has been accepted, and let go."""
    async with AsyncExitStack() as stack:
        store = stack.enter_context(closing(Store(config.database, standby=standby)))
        listener = stack.enter_context(listen(config.host, config.port))
        # Connections inherit this. asyncio sets it only on sockets that it made itself.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # One spectrum is too little work to share out, and idle BLAS threads spin.
        stack.enter_context(threadpool_limits(1))
        read_plant = (lambda: load_config(config.plant_file).plant) if config.plant_file else None
        spool = SpoolSettings(config.spool_path, config.spool_limit_mb)
        try:
            engine = await stack.enter_async_context(
                running(config.plant, store, spool, clock, read_plant, admin_token)
            )
            faces = await stack.enter_async_context(serving_faces(engine, config.scada))
        except StoreUnavailableError as error:
            raise InputError(
                f"cannot write to the database {store.name}: {error}. Check that it has room and "
                "that no other program holds it, then start again"
            ) from None
        certificate, private_key = config.tls or (None, None)
        served = faces.opcua.certificate if faces.opcua else None

        def certificates() -> list[InUse]:
            return certificates_in_use(engine.plant, config.scada, certificate, served)

        await stack.enter_async_context(alongside(warn_daily(certificates)))
        server = _HttpServer(
            uvicorn.Config(
                Dashboard(create_app(engine, faces, certificates)),
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                ssl_certfile=certificate,
                ssl_keyfile=private_key,
                http=_Http,
                ws="websockets-sansio",
                ws_per_message_deflate=False,
                ws_max_size=4096,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=_SHUTDOWN_GRACE_S,
            )
        )
        host, port = listener.getsockname()[:2]
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield Service(
                url("https" if config.tls else "http", host, port), engine, engine.new_token, faces
            )
        finally:
            server.should_exit = True
            await task

"""Starts the server, and stops it."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from activemem_schemas.errors import InputError
from activemem_server import app
from activemem_server.api import listening
from activemem_server.api.periodic import background_work
from activemem_server.api.services import Services
from activemem_server.index import ensure_jar
from activemem_server.roles import Roles
from activemem_server.settings import Settings
from activemem_server.standby.roster import Roster
from activemem_server.storage import folder

log = logging.getLogger(__name__)


def serve(
    settings: Settings,
    on_ready: Callable[[], None] | None = None,
    on_others: Callable[[list[str]], None] | None = None,
) -> None:
    """Blocks until SIGTERM or SIGINT. `on_ready` is called once the server takes writes, or stands by for another.

    `on_others` gets the URLs of the other servers that share the journal, on any thread, whenever they change.
    """
    if not settings.token.strip():
        raise InputError("the owner's token is empty; set ACTIVEMEM_TOKEN to a long random text, or unset it")
    listening.allow_many_connections()
    # The event loop waits this long for the GIL after each SQLite or lxml call, if another thread is computing.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(10_000)  # the objects of the writes that wait for a commit are no garbage, and go with it
    with (
        listening.listen(settings.host, settings.port) as listener,
        folder.claim(settings.data),
        asyncio.Runner(loop_factory=listening.new_loop) as runner,
    ):
        runner.run(ensure_jar())  # a server that could never answer a query says so now, and ends
        if settings.journal:
            runner.run(_serve_among_several(settings, listener, on_ready, on_others))
        else:
            runner.run(_serve_alone(settings, listener, on_ready))


async def _serve_alone(settings: Settings, listener: socket.socket, on_ready: Callable[[], None] | None) -> None:
    services = Services(settings)
    try:
        async with background_work(services):
            server = _Server(configure(services), on_ready, services.hub.stopping)
            await services.index.start()
            gc.freeze()  # what has been imported need not be searched for cycles between two writes
            log.info("Serving %s at revision %d", settings.data, services.journal.revision)
            await server.serve([listener])
    finally:
        await services.close()


async def _serve_among_several(
    settings: Settings,
    listener: socket.socket,
    on_ready: Callable[[], None] | None,
    on_others: Callable[[list[str]], None] | None,
) -> None:
    roles = Roles(settings, Roster(settings, on_others), on_ready)
    server = _Server(_configure(settings, roles.door), None, roles.stopping)
    gc.freeze()
    serving = asyncio.create_task(server.serve([listener]))
    serving.add_done_callback(lambda _: roles.stopping.set())
    try:
        await roles.run(server.config.ssl)
    finally:
        server.should_exit = True
        await serving


def configure(services: Services) -> uvicorn.Config:
    return _configure(services.settings, app.build(services))


def _configure(settings: Settings, application: ASGIApp) -> uvicorn.Config:
    certificate, key = settings.tls or (None, None)
    config = uvicorn.Config(
        application,
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,  # addresses may hold tickets and leases
        proxy_headers=False,
        server_header=False,
        ws="websockets-sansio",
        ws_max_size=settings.limits.request_bytes,
        ws_per_message_deflate=False,
        ws_ping_interval=10,
        ws_ping_timeout=60,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise InputError(f"cannot use the certificate {certificate} with the key {key}: {error}") from None
    return config


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_ready: Callable[[], None] | None, stopping: asyncio.Event) -> None:
        super().__init__(config)
        self._on_ready, self._stopping = on_ready, stopping

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._on_ready:
            self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()
        await super().shutdown(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own raises the signal again when it has stopped, before the journal and BaseX are closed."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self.handle_exit)
        yield

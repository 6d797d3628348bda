"""The server's port, and the event loop that serves it."""

import asyncio
import socket
import sys
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from activemem_schemas.errors import InputError

T = TypeVar("T")

_DEAF_PEER_S = 120
"""A connection whose peer takes no data for this long is dropped, with its buffers."""


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise InputError(f"cannot listen on port {port} of {host}: {cause}; choose another with --port") from None
    if sys.platform == "linux":
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _DEAF_PEER_S * 1000)
    return listener


async def next_connection(accept: Callable[[socket.socket], Awaitable[T]], listener: socket.socket) -> T:
    """Passes over the peers that hang up before they are accepted."""
    while True:
        try:
            return await accept(listener)
        except OSError:
            if listener.fileno() < 0:
                raise
            await asyncio.sleep(0.01)  # it may be out of sockets instead


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":

        class Proactor(asyncio.IocpProactor):
            """asyncio closes the port if an accept fails. Its other loop can start no process."""

            def accept(self, listener: socket.socket) -> asyncio.Future[Any]:
                return asyncio.ensure_future(next_connection(super().accept, listener))

        return asyncio.ProactorEventLoop(Proactor())
    import uvloop

    return uvloop.new_event_loop()


def allow_many_connections() -> None:
    """Shells start with a limit of 256 or 1,024 open files, which is below the limit on subscriptions."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 8192 if hard == resource.RLIM_INFINITY else min(8192, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

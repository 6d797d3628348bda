"""What a server that shares its journal answers with: the application while it holds the lock, and otherwise 503."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from activemem_schemas.problems import Refusal
from activemem_schemas.wire import SERVERS_HEADER
from activemem_server.api import problem_response

_TRY_AGAIN_LATER = 1013
_FAREWELL_S = 1.0


class _Active(NamedTuple):
    app: ASGIApp
    is_held: Callable[[], bool]


class Door:
    """The lock is looked at before each message goes out, and not only when a request comes in: the process may have
    been frozen in between. So nothing stale is told, and no write is acknowledged that only this server knows of.

    A write that was under way gets 503 or a closed socket, upon which clients send it again with its key.
    """

    def __init__(self, metrics: ASGIApp, servers: Callable[[], list[str]]) -> None:
        """`metrics` answers `/metrics` while this is a standby. `servers` gives the URLs of all."""
        self._metrics, self._servers = metrics, servers
        self._active: _Active | None = None
        self._calls: set[asyncio.Task[Any]] = set()
        self.reason = "it is starting"
        """Why this is a standby. Anybody may read it."""

    def open(self, app: ASGIApp, is_held: Callable[[], bool]) -> None:
        self._active = _Active(app, is_held)

    async def close(self) -> None:
        """Ends every request, websocket and stream."""
        self._active = None
        for _ in range(2):  # the second time cuts short the farewell to a client that does not read
            for call in self._calls:
                call.cancel()
            if self._calls:
                await asyncio.wait(self._calls, timeout=_FAREWELL_S)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (active := self._active) and active.is_held():
            await self._let_in(active, scope, receive, send)
        elif (scope.get("method"), scope["path"]) == ("GET", "/metrics"):
            await self._metrics(scope, receive, send)
        else:
            if scope["type"] == "websocket":
                await receive()
            refusal = problem_response(Refusal("unavailable", f"this server is a standby: {self.reason}"))
            refusal.headers[SERVERS_HEADER] = ",".join(self._servers())
            await refusal(scope, receive, send)

    async def _let_in(self, active: _Active, scope: Scope, receive: Receive, send: Send) -> None:
        first: Message | None = None
        withheld = False

        async def send_if_held(message: Message) -> None:
            nonlocal first, withheld
            if self._active is not active or not active.is_held():
                withheld = True
                if call and call is not asyncio.current_task():
                    call.cancel()
                raise asyncio.CancelledError
            first = first or message
            await send(message)

        call = asyncio.current_task()
        assert call
        self._calls.add(call)
        try:
            try:
                # A copy, as an idle connection keeps its last scope, to which the application adds itself.
                await active.app(dict(scope), receive, send_if_held)
            except asyncio.CancelledError:
                withheld = True
            if withheld:
                with suppress(OSError, RuntimeError, asyncio.CancelledError):  # the client has gone, or does not read
                    await _dismiss(scope, receive, send, first)
        finally:
            self._calls.remove(call)


async def _dismiss(scope: Scope, receive: Receive, send: Send, first: Message | None) -> None:
    """Any other answer that has begun is left unfinished, so that uvicorn breaks its connection."""
    if first is None:
        detail = "this server has just become a standby; a write may have been stored, so repeat it with the same key"
        await problem_response(Refusal("unavailable", detail))(scope, receive, send)
    elif scope["type"] == "websocket":
        await send({"type": "websocket.close", "code": _TRY_AGAIN_LATER, "reason": "unavailable"})
    elif Headers(raw=first["headers"]).get("content-type", "").startswith("text/event-stream"):
        await send({"type": "http.response.body"})

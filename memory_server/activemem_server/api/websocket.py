"""A websocket that speaks ASGI directly, as every write and every event passes through one."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from typing import Any

from starlette.requests import HTTPConnection
from starlette.types import Receive, Send

from activemem_schemas.problems import Refusal
from activemem_schemas.wire import SUBPROTOCOL
from activemem_server.api.services import Services
from activemem_server.auth.access import Client

_FAREWELL_S = 30


class Socket:
    def __init__(self, connection: HTTPConnection, receive: Receive, send: Send) -> None:
        self.connection, self._receive, self._send = connection, receive, send

    async def accept(self) -> None:
        await self._receive()
        offered = SUBPROTOCOL in self.connection.scope.get("subprotocols", ())
        await self._send({"type": "websocket.accept", "subprotocol": SUBPROTOCOL if offered else None})

    async def send(self, text: str) -> None:
        await self._send({"type": "websocket.send", "text": text})

    async def messages(self) -> AsyncIterator[str | bytes]:
        while (message := await self._receive())["type"] == "websocket.receive":
            yield message.get("text") or message.get("bytes") or ""

    async def refuse(self, refusal: Refusal) -> None:
        """A browser cannot read the body of a refused handshake, so the reason goes in a last message."""
        with suppress(OSError, RuntimeError):  # the client has gone, or does not read (TimeoutError is an OSError)
            async with asyncio.timeout(_FAREWELL_S):
                await self.send(refusal.to_json())
                await self._send({"type": "websocket.close", "code": 1008, "reason": refusal.code})


async def until_first_ends(services: Services, client: Client, *work: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(each) for each in work]
    with services.access.socket_of(client) as dismissal:
        try:
            endings: list[asyncio.Future[Any]] = [dismissal, *tasks]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    if dismissal.done():
        raise dismissal.result()
    for outcome in outcomes:
        # uvicorn raises these two for a send after the connection has closed.
        if isinstance(outcome, Exception) and not isinstance(outcome, OSError | RuntimeError):
            raise outcome

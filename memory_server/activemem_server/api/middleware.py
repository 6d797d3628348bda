"""What every request meets first: the token, the protocol version, and the limit on its size."""

import asyncio
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from activemem_schemas.problems import Refusal
from activemem_schemas.wire import PROTOCOL, PROTOCOL_HEADER
from activemem_server.api import problem_response
from activemem_server.api.events import SocketParameters, stream_events
from activemem_server.api.services import VERSION, Services
from activemem_server.api.strictness import check_parameters
from activemem_server.api.teaching import TAKES_PICTURE
from activemem_server.api.websocket import Socket
from activemem_server.api.writes import take_writes
from activemem_server.auth.access import Client
from activemem_server.storage.journal import DatabaseUnavailableError
from activemem_server.storage.parsing import check_json_size

SOCKETS = {"/v1/events": (stream_events, tuple(SocketParameters.model_fields)), "/v1/writes": (take_writes, ())}
"""What serves each, and its parameters."""

_OPEN_REQUEST_BYTES = 64 * 1024
"""For the paths that need no token."""


def needs_token(path: str) -> bool:
    return path.startswith(("/v1", "/metrics")) and path != "/v1/join"


class Middleware:
    def __init__(self, services: Services, routes: ASGIApp) -> None:
        self._services, self._routes = services, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        if scope["type"] == "websocket":
            await self._websocket(connection, receive, send)
            return
        limits = self._services.settings.limits
        binary = limits.blob_bytes if scope["path"] == "/v1/blobs" else None
        if scope["method"] == "POST" and TAKES_PICTURE.fullmatch(scope["path"]):
            binary = limits.picture_bytes
        try:
            limit = _OPEN_REQUEST_BYTES
            if needs_token(scope["path"]):
                self._admit(connection)
                limit = binary or limits.request_bytes
            if int(connection.headers.get("content-length", 0)) > limit:
                raise Refusal("too-large", _too_large(limit))
        except Refusal as refusal:
            self._services.metrics.refusals[refusal.code] += 1
            await problem_response(refusal)(scope, receive, send)
            return
        receive = _limited(receive, limit)
        if not binary and "json" in connection.headers.get("content-type", "").lower():
            receive = _limited_json(receive, self._services.settings.limits.operations)
        try:
            await self._routes(scope, receive, send)
        except asyncio.CancelledError:  # only a stopping server cancels a request, such as a long wait for `settled`
            with suppress(RuntimeError):  # its answer had begun
                stopping = Refusal("unavailable", "the server is stopping; try again soon")
                await problem_response(stopping)(scope, receive, send)

    def _admit(self, connection: HTTPConnection) -> Client:
        client = connection.state.client = self._services.access.admit(connection)
        if (theirs := connection.headers.get(PROTOCOL_HEADER, str(PROTOCOL))) != str(PROTOCOL):
            raise Refusal(
                "incompatible",
                f"this server (activemem {VERSION}) speaks protocol {PROTOCOL}, and the client {theirs}; "
                "upgrade the older one",
            )
        return client

    async def _websocket(self, connection: HTTPConnection, receive: Receive, send: Send) -> None:
        socket, path = Socket(connection, receive, send), connection.scope["path"]
        await socket.accept()
        try:
            client = self._admit(connection)
            if path not in SOCKETS:
                raise Refusal("not-found", f"there is no websocket at {path}; there are {' and '.join(SOCKETS)}")
            serve, parameters = SOCKETS[path]
            check_parameters(connection, parameters, f"the websocket {path}")
            await serve(self._services, client, socket)
        except (Refusal, DatabaseUnavailableError) as error:
            refusal = error if isinstance(error, Refusal) else Refusal("unavailable", str(error))
            self._services.metrics.refusals[refusal.code] += 1
            await socket.refuse(refusal)


def _too_large(limit: int) -> str:
    return f"the body of this request may have {limit:,} bytes at most; send less at once"


def _limited(receive: Receive, limit: int) -> Receive:
    """For bodies that do not announce their length."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise HTTPException(413, _too_large(limit))  # FastAPI turns any other error in a body into a 400
        return message

    return counted


def _limited_json(receive: Receive, operations: int) -> Receive:
    chunks: list[bytes] = []

    async def weighed() -> Message:
        message = await receive()
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            try:
                check_json_size(b"".join(chunks), operations)
            except Refusal as refusal:
                raise HTTPException(413, str(refusal)) from None
            chunks.clear()
        return message

    return weighed

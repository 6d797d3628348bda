"""Who is calling, and what they may do."""

import asyncio
import hashlib
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from starlette.requests import HTTPConnection

from activemem_schemas.invitation import Rights
from activemem_schemas.problems import Refusal

READING_POSTS = {
    "/v1/sign-in-links",
    "/v1/event-tickets",
    "/v1/events",
    "/v1/query",
    "/v1/policies/preview",
    "/v1/recognize",
    "/v1/search",
}
"""Paths that take a POST, but change nothing."""


@dataclass
class Client:
    """Its rights change in place, so that they hold at once on its open websockets."""

    name: str
    read_only: bool = False
    manage: bool = False
    sign_in: str | None = None
    """For a browser: which of the client's sign-ins it is."""

    def must_write(self) -> None:
        if self.read_only:
            raise Refusal("forbidden", f"{self.name} may only read this memory; ask its owner for more")

    def must_manage(self, deed: str) -> None:
        if not self.manage:
            raise Refusal(
                "forbidden",
                f"{self.name} may not {deed}: that needs the right to manage the memory, which its owner gives with "
                f"`activemem grant {shlex.quote(self.name)} manage`",
            )


OWNER = Client("owner", manage=True)


def digest(token: str) -> str:
    """Tokens are looked up by their hash, so the time that a look-up takes says nothing about them."""
    return hashlib.sha256(token.encode()).hexdigest()


class Access:
    def __init__(self, owner_token: str) -> None:
        self.clients = {digest(owner_token): OWNER}
        self.methods: list[Callable[[HTTPConnection], Client | None]] = []
        """Other ways to know a caller who sent no token, such as a cookie."""
        self._sockets: dict[asyncio.Future[Refusal], Client] = {}

    def client_of(self, token: str) -> Client | None:
        return self.clients.get(digest(token))

    def admit(self, connection: HTTPConnection) -> Client:
        """The caller of a request or websocket, if they may make it."""
        if (token := token_in(connection)) is not None:
            client = self.client_of(token)
        else:
            client = next(filter(None, (method(connection) for method in self.methods)), None)
        if client is None:
            raise Refusal(
                "unauthorized",
                "this memory needs a valid token: send `Authorization: Bearer TOKEN`, or set ACTIVEMEM_TOKEN",
            )
        if _writes(connection):
            client.must_write()
        return client

    @contextmanager
    def socket_of(self, client: Client) -> Iterator[asyncio.Future[Refusal]]:
        """Held by each open websocket and event stream, which ends when the future gives it a reason."""
        dismissal: asyncio.Future[Refusal] = asyncio.get_running_loop().create_future()
        self._sockets[dismissal] = client
        try:
            yield dismissal
        finally:
            del self._sockets[dismissal]

    def set_rights(self, name: str, rights: Rights) -> None:
        for client in (*self.clients.values(), *self._sockets.values()):
            if client.name == name:
                client.read_only, client.manage = rights.read_only, rights.manage

    def disconnect(self, name: str, sign_in: str | None = None) -> None:
        """Closes the open websockets of one client, or only those of one of its sign-ins."""
        reason = "this browser has been signed out" if sign_in else f"the access of {name} has been revoked"
        for dismissal, client in self._sockets.items():
            if client.name == name and sign_in in (None, client.sign_in) and not dismissal.done():
                dismissal.set_result(Refusal("unauthorized", reason))


def token_in(connection: HTTPConnection) -> str | None:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    offers: list[str] = connection.scope.get("subprotocols", [])
    return next((offer.removeprefix("bearer.") for offer in offers if offer.startswith("bearer.")), None)


def _writes(connection: HTTPConnection) -> bool:
    path = connection.scope["path"]
    if connection.scope["type"] == "websocket":
        return bool(path == "/v1/writes")
    method = connection.scope["method"]
    return not (method in ("GET", "HEAD") or (method == "POST" and path in READING_POSTS))

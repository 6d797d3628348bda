"""Tickets, with which a browser's `EventSource` reads events although it can set no header.

A ticket is signed with its client's token, so it is on no record, outlasts a restart, and ends when that token does.
"""

import hmac
import re
import time

from starlette.requests import HTTPConnection

from activemem_schemas.problems import Refusal
from activemem_server.auth.access import Access, Client, digest

_TICKET = re.compile(r"([0-9]{1,12})\.([0-9a-f]{64})")


def new_ticket(token: str, lifetime_s: float) -> str:
    lapses = str(round(time.time() + lifetime_s))
    return f"{lapses}.{_signature(digest(token), lapses)}"


def holder_of_ticket(access: Access, connection: HTTPConnection) -> Client | None:
    """One of `Access.methods`. A ticket opens nothing but the stream of server-sent events."""
    scope = connection.scope
    if (scope.get("method"), scope["path"]) != ("GET", "/v1/events") or "ticket" not in connection.query_params:
        return None
    if (parts := _TICKET.fullmatch(connection.query_params["ticket"])) and int(parts[1]) > time.time():
        for key, client in access.clients.items():
            if hmac.compare_digest(_signature(key, parts[1]), parts[2]):
                return client
    raise Refusal("unauthorized", "this ticket has expired or is not valid; POST /v1/event-tickets gives a new one")


def _signature(token_digest: str, lapses: str) -> str:
    return hmac.new(token_digest.encode(), f"events until {lapses}".encode(), "sha256").hexdigest()

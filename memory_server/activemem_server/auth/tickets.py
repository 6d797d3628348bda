"""Tickets, with which a browser's `EventSource` reads events although it can set no header.

A ticket is signed with its client's token, so it is on no record, outlasts a restart, and ends when that token does.
It is for one memory, as an owner's memories all have the same token, and for one XPath or else for any.
"""

import asyncio
import hmac
import re
import time

from starlette.requests import HTTPConnection

from activemem_schemas.problems import Refusal
from activemem_server.auth.access import Access, Client, digest

_TICKET = re.compile(r"([0-9]{1,12})\.([0-9a-f]{64})")
_LOOK_AT_THE_CLOCK_S = 5.0
"""A timer stands still while a laptop sleeps."""


def new_ticket(token: str, memory: str, xpath: str | None, lifetime_s: float) -> str:
    lapses = str(round(time.time() + lifetime_s))
    return f"{lapses}.{_signature(digest(token), memory, xpath, lapses)}"


def holder_of_ticket(access: Access, memory: str, connection: HTTPConnection) -> Client | None:
    """One of `Access.methods`. A ticket opens nothing but the stream of server-sent events."""
    scope, asked = connection.scope, connection.query_params
    if (scope.get("method"), scope["path"]) != ("GET", "/v1/events") or "ticket" not in asked:
        return None
    if _left_s(asked["ticket"]) > 0:
        lapses, _, signature = asked["ticket"].partition(".")
        for key, client in access.clients.items():
            for xpath in (asked.get("xpath"), None):
                if hmac.compare_digest(_signature(key, memory, xpath, lapses), signature):
                    return client
    raise _refusal("has expired, is for another xpath, or is not valid")


async def until_expired(ticket: str) -> None:
    while (left_s := _left_s(ticket)) > 0:
        await asyncio.sleep(min(left_s, _LOOK_AT_THE_CLOCK_S))
    raise _refusal("has expired")


def _left_s(ticket: str) -> float:
    return int(parts[1]) - time.time() if (parts := _TICKET.fullmatch(ticket)) else 0


def _refusal(cause: str) -> Refusal:
    return Refusal("unauthorized", f"this ticket {cause}; POST /v1/event-tickets gives a new one")


def _signature(token_digest: str, memory: str, xpath: str | None, lapses: str) -> str:
    return hmac.new(
        token_digest.encode(), f"events of {memory} until {lapses}: {xpath or ''}".encode(), "sha256"
    ).hexdigest()

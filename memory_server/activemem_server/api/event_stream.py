"""`/v1/events` over HTTP: the websocket's messages as server-sent events, for curl and a browser's `EventSource`."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Annotated

import orjson
from fastapi import APIRouter, Body, Header, Query, Request, Response
from fastapi.sse import format_sse_event
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from activemem_schemas.problems import Refusal
from activemem_server.api import INERT
from activemem_server.api.events import EventParameters, in_format, subscribe
from activemem_server.api.services import Services, Use
from activemem_server.api.websocket import until_first_ends
from activemem_server.auth.access import token_in
from activemem_server.auth.tickets import new_ticket, until_expired
from activemem_server.events.filters import Filter

router = APIRouter(prefix="/v1", tags=["events"])

KEEP_ALIVE_S = 15.0
_FAREWELL_S = 1.0
_RETRY_MS = 1000
_DAY_S = 24 * 3600
_MEDIA_TYPE = "text/event-stream"
_EVENT_ID = re.compile(
    r"(?:(?P<memory>[\w-]+)(?:\.(?P<term>\w+))?:)?(?P<revision>[0-9]{1,18})(?:\+(?P<snapshot>[0-9]{1,18}))?"
)
"""`MEMORY[.TERM]:REVISION`. Within that revision's snapshot, `+` and the revision of its last document follow."""


class StreamParameters(EventParameters):
    ticket: str | None = None


class Ticket(BaseModel):
    ticket: str


@router.post("/event-tickets", status_code=201)
async def create_event_ticket(
    services: Use,
    request: Request,
    response: Response,
    xpath: Annotated[str | None, Query(description="The only one that it may ask for. Without it, any.")] = None,
    lifetime_s: Annotated[int, Query(ge=1, le=90 * _DAY_S)] = _DAY_S,
) -> Ticket:
    """For that long, a page of any origin can open `GET /v1/events?ticket=` as the caller, and nothing else."""
    if (token := token_in(request)) is None:
        raise Refusal("forbidden", "a ticket is made with a token, and not with a browser's sign-in")
    Filter(xpath)  # refuses one that no stream would take
    response.headers["Cache-Control"] = "no-store"
    return Ticket(ticket=new_ticket(token, services.journal.memory, xpath, lifetime_s))


@router.get("/events", response_class=Response, responses={200: {"content": {_MEDIA_TYPE: {}}}})
async def follow_events(
    services: Use,
    request: Request,
    asked: Annotated[StreamParameters, Query()],
    last_event_id: Annotated[
        str | None, Header(alias="Last-Event-ID", description="Go on after this, whatever `after` or `snapshot` say.")
    ] = None,
) -> Response:
    """An endless stream. Each `data` is one JSON message, and the last may be an event of the type `problem`."""
    if asked.ticket and token_in(request) is not None:
        raise Refusal("bad-request", "give a token or a ticket, not both")
    snapshot_after = 0 if asked.snapshot else None
    if last_event_id is not None:
        if not (last := _EVENT_ID.fullmatch(last_event_id.strip())):
            raise Refusal("bad-request", "Last-Event-ID must be the `id` of an event from this call, or a revision")
        resumed = {"after": int(last["revision"]), "memory": last["memory"] or asked.memory, "snapshot": False}
        resumed["term"] = last["term"]
        asked, snapshot_after = asked.model_copy(update=resumed), int(last["snapshot"]) if last["snapshot"] else None
    return _ResumableStream(services, request, asked, snapshot_after)


@router.post("/events", response_class=Response, responses={200: {"content": {_MEDIA_TYPE: {}}}})
async def follow_several(
    services: Use, request: Request, asked: Annotated[list[EventParameters], Body(min_length=1, max_length=32)]
) -> Response:
    """Several subscriptions on one endless stream. An event's type is the place of its subscription, from 0."""
    return _SharedStream(services, request, asked)


class _EventStream(Response, ABC):
    """Sending waits while the reader's buffers are full, so a subscription bounds what a slow one costs."""

    def __init__(self, services: Services, request: Request, ticket: str | None = None) -> None:
        self._services, self._request, self._ticket = services, request, ticket
        self.status_code, self.media_type, self.background = 200, _MEDIA_TYPE, None
        # Any page may read what a ticket opens, as it is the page that must know the ticket.
        origins = {"Access-Control-Allow-Origin": "*"} if ticket else {}
        self.init_headers(INERT | origins | {"X-Accel-Buffering": "no"})

    @abstractmethod
    def _subscribe(self, stack: ExitStack) -> Callable[[], Awaitable[None]]:
        """Gives what sends the events. A refusal from here is the answer's status."""

    async def _write(self, data: bytes, *, more: bool = True) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": more})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        services, self._send = self._services, send

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(KEEP_ALIVE_S)
                await self._write(format_sse_event(comment="keep-alive"))

        async def until_hung_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        async def until_stopping() -> None:
            await services.hub.stopping.wait()
            raise Refusal("unavailable", "the server is stopping; try again soon")

        async def run() -> None:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await send_events()

        # From here to `until_first_ends` is one step of the event loop, in which no change or revocation can come.
        client, farewell = services.access.admit(self._request), b""
        with ExitStack() as stack:
            send_events = self._subscribe(stack)
            ends = [until_hung_up(), until_stopping(), *([until_expired(self._ticket)] if self._ticket else [])]
            try:
                await until_first_ends(services, client, run(), keep_alive(), *ends)
            except Refusal as refusal:
                farewell = self._problem("problem", refusal)
        with suppress(OSError, RuntimeError):  # the reader has gone, or does not read (TimeoutError is an OSError)
            async with asyncio.timeout(_FAREWELL_S):
                await self._write(farewell, more=False)

    def _problem(self, event: str, refusal: Refusal) -> bytes:
        self._services.metrics.refusals[refusal.code] += 1
        return format_sse_event(event=event, data_str=refusal.to_json())


class _SharedStream(_EventStream):
    """A subscription that is refused ends alone, with its problem as its last message."""

    def __init__(self, services: Services, request: Request, asked: list[EventParameters]) -> None:
        super().__init__(services, request)
        self._asked = asked

    def _subscribe(self, stack: ExitStack) -> Callable[[], Awaitable[None]]:
        return self._follow_all

    async def _follow_all(self) -> None:
        async with asyncio.TaskGroup() as group:
            for place, asked in enumerate(self._asked):
                group.create_task(self._follow(str(place), asked))

    async def _follow(self, event: str, asked: EventParameters) -> None:
        async def send(message: str) -> None:
            await self._write(format_sse_event(event=event, data_str=message))

        try:
            with self._services.hub.feeding(subscription := subscribe(self._services, asked)):
                await subscription.run(in_format(self._services, asked.format, send))
        except Refusal as refusal:
            await self._write(self._problem(event, refusal))


class _ResumableStream(_EventStream):
    def __init__(
        self, services: Services, request: Request, asked: StreamParameters, snapshot_after: int | None
    ) -> None:
        super().__init__(services, request, asked.ticket)
        self._asked, self._snapshot_after, self._snapshot_at = asked, snapshot_after, 0

    def _subscribe(self, stack: ExitStack) -> Callable[[], Awaitable[None]]:
        subscription = subscribe(self._services, self._asked, snapshot_after=self._snapshot_after)
        stack.enter_context(self._services.hub.feeding(subscription))
        send = in_format(self._services, self._asked.format, lambda message: self._write(self._framed(message)))
        return partial(subscription.run, send)

    def _framed(self, message: str) -> bytes:
        """A fleeting document has no id, so the reader keeps that of the event before."""
        fields = orjson.loads(message)
        action, revision = fields["action"], fields["revision"]
        if action == "ready":
            self._snapshot_at = revision
        elif action == "synced":
            self._snapshot_after = None
        elif self._snapshot_after is not None:
            self._snapshot_after = revision
        place = revision if self._snapshot_after is None else f"{self._snapshot_at}+{self._snapshot_after}"
        memory, term = self._services.journal.memory, self._services.terms.latest
        id = None if revision is None else f"{memory}.{term}:{place}" if term else f"{memory}:{place}"
        return format_sse_event(data_str=message, id=id, retry=_RETRY_MS if action == "ready" else None)

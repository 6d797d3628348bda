"""The two websockets. They speak ASGI directly: every write and every event passes through here."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Coroutine
from contextlib import ExitStack, suppress
from typing import Any, Literal, NamedTuple, get_args

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from starlette.requests import HTTPConnection
from starlette.types import Receive, Send

from activemem_schemas.names import Layer
from activemem_schemas.wire import AGENT_HEADER, BATCH_TRANSACTIONS, SUBPROTOCOL, Action, Transaction
from activemem_server.access import Client
from activemem_server.events.event import Interest
from activemem_server.events.subscription import LatestSubscription, Subscription
from activemem_server.filters import Filter
from activemem_server.journal.reader import check_cursor
from activemem_server.problems import Refusal, bad_request
from activemem_server.services import Services
from activemem_server.transactions import Author, Request

_WINDOW_BYTES = 2**20
"""Of one connection's unanswered writes. Beyond it the server stops reading, and TCP holds the client back."""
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


async def _until_first_ends(services: Services, client: Client, *work: Coroutine[Any, Any, None]) -> None:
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


class _Wish(BaseModel):
    """The parameters of `/v1/events`."""

    model_config = ConfigDict(extra="forbid")

    xpath: str | None = None
    layer: Layer | None = None
    actions: frozenset[Action] = frozenset(get_args(Action))
    after: int | None = Field(None, ge=0)
    memory: str | None = None
    snapshot: bool = False
    mode: Literal["all", "latest"] = "all"
    lease: str | None = None

    @field_validator("actions", mode="before")
    @classmethod
    def _split(cls, text: str) -> list[str]:
        return text.replace(",", " ").split()


def _subscription(services: Services, wish: _Wish) -> Subscription:
    journal = services.journal
    if wish.after is not None:
        if wish.snapshot or wish.mode == "latest":
            raise Refusal(
                "bad-request", "after= replays every change, so it goes with neither snapshot nor mode=latest"
            )
        if wish.memory not in (None, journal.memory) or wish.after > journal.head():
            raise Refusal(
                "cursor-lost",
                "this cursor is from another memory, or from before a restore; subscribe again with snapshot=true",
            )
        check_cursor(wish.after, journal.floor())
    kind = LatestSubscription if wish.mode == "latest" else Subscription
    interest = Interest(Filter(wish.xpath), wish.layer, wish.actions)
    return kind(interest, journal, services.settings.limits.queue_bytes, wish.after, wish.snapshot)


async def stream_events(services: Services, client: Client, socket: Socket) -> None:
    try:
        wish = _Wish.model_validate({name: text for name, text in socket.connection.query_params.items() if text})
    except ValidationError as error:
        raise bad_request(error.errors()) from None
    subscription = _subscription(services, wish)

    async def listen() -> None:
        async for message in socket.messages():
            subscription.hear(message if isinstance(message, str) else "")

    with ExitStack() as stack:
        stack.enter_context(services.hub.feeding(subscription))
        if wish.lease:
            stack.enter_context(services.agents.following(wish.lease, subscription))
        await _until_first_ends(services, client, subscription.run(socket.send), listen())


_Answer = str | asyncio.Future[str]


class _Awaited(NamedTuple):
    """What one message has asked for."""

    answers: list[_Answer]
    as_array: bool
    size: int


class _Pipeline:
    """One connection's writes, which are applied and answered in the order in which they came."""

    def __init__(self, services: Services, author: Author, socket: Socket) -> None:
        self._services, self._author, self._socket = services, author, socket
        self._unanswered: deque[_Awaited] = deque()
        self._size = 0
        self._asked, self._answered = asyncio.Event(), asyncio.Event()
        self._last: asyncio.Future[str] | None = None

    async def read(self) -> None:
        async for message in self._socket.messages():
            try:
                sent = _decoded(message)
            except Refusal as refusal:
                sent, answers = None, list[_Answer]([self._problem(refusal)])
            else:
                answers = [await self._submit(each) for each in (sent if isinstance(sent, list) else [sent])]
            size = len(message) + 500 * max(1, len(answers))
            self._unanswered.append(_Awaited(answers, isinstance(sent, list), size))
            self._size += size
            self._asked.set()
            while self._size > _WINDOW_BYTES:
                self._answered.clear()
                await self._answered.wait()

    async def _submit(self, sent: object) -> _Answer:
        services = self._services
        try:
            request = Request.of(
                self._author, Transaction.model_validate(sent), services.catalogue, services.settings.limits
            )
            if request.lasting:
                await services.index.throttle()
            answer = services.writer.submit(request, in_turn=self._last is not None and not self._last.done())
        except ValidationError as error:
            return self._problem(bad_request(error.errors()))
        except Refusal as refusal:
            return self._problem(refusal)
        if not isinstance(answer, str):
            self._last = answer
        return answer

    async def answer(self) -> None:
        while True:
            await self._asked.wait()
            self._asked.clear()
            while self._unanswered:
                answers, as_array, size = self._unanswered[0]
                texts = []
                for answer in answers:
                    try:
                        texts.append(answer if isinstance(answer, str) else await answer)
                    except Refusal as refusal:
                        texts.append(self._problem(refusal))
                await self._socket.send(f"[{','.join(texts)}]" if as_array else texts[0])
                self._unanswered.popleft()
                self._size -= size
                self._answered.set()

    def _problem(self, refusal: Refusal) -> str:
        self._services.metrics.refusals[refusal.code] += 1
        return refusal.to_json()

    def abandon(self) -> None:
        """The writes go on, but nobody will read their answers."""
        for answer in (answer for awaited in self._unanswered for answer in awaited.answers):
            if not isinstance(answer, str) and not answer.cancel() and not answer.cancelled():
                answer.exception()


def _decoded(message: str | bytes) -> object:
    try:
        sent = orjson.loads(message)
    except orjson.JSONDecodeError as error:
        raise Refusal("bad-request", f"a message is a transaction in JSON, or an array of them: {error}") from None
    if isinstance(sent, list) and len(sent) > BATCH_TRANSACTIONS:
        raise Refusal("too-large", f"an array has at most {BATCH_TRANSACTIONS} transactions; split this one")
    return sent


async def take_writes(services: Services, client: Client, socket: Socket) -> None:
    pipeline = _Pipeline(services, Author.named(client, socket.connection.headers.get(AGENT_HEADER)), socket)
    try:
        await _until_first_ends(services, client, pipeline.read(), pipeline.answer())
    finally:
        pipeline.abandon()


SOCKETS = {"/v1/events": stream_events, "/v1/writes": take_writes}

"""The websocket `/v1/writes`."""

import asyncio
from collections import deque
from typing import NamedTuple

import orjson
from pydantic import ValidationError

from activemem_schemas.problems import Refusal, bad_request
from activemem_schemas.wire import AGENT_HEADER, BATCH_TRANSACTIONS, BLOB_PREFIX, StoredBlob, Transaction
from activemem_server.api.services import Services
from activemem_server.api.websocket import Socket, until_first_ends
from activemem_server.auth.access import Client
from activemem_server.storage.parsing import check_json_size
from activemem_server.write.transactions import Author, Request

_WINDOW_BYTES = 2**20
"""Of one connection's unanswered writes. Beyond it the server stops reading, and TCP holds the client back."""


_Answer = str | asyncio.Future[str]


class _PendingReply(NamedTuple):
    """What one message has asked for."""

    answers: list[_Answer]
    as_array: bool
    size: int


class _Pipeline:
    """One connection's writes, which are applied and answered in the order in which they came."""

    def __init__(self, services: Services, author: Author, socket: Socket) -> None:
        self._services, self._author, self._socket = services, author, socket
        self._unanswered: deque[_PendingReply] = deque()
        self._size = 0
        self._asked, self._answered = asyncio.Event(), asyncio.Event()
        self._last: asyncio.Future[str] | None = None

    async def read(self) -> None:
        async for message in self._socket.messages():
            answers, as_array = await self._take(message)
            size = len(message) + 500 * max(1, len(answers))
            self._unanswered.append(_PendingReply(answers, as_array, size))
            self._size += size
            if self._last is None or self._last.done():
                self._asked.set()
            else:  # the commit wakes its subscribers first, so their events leave before this answer
                self._last.add_done_callback(self._wake)
            if len(answers) > 1:  # these are synced on a thread while the next message is parsed
                await asyncio.sleep(0)
            while self._size > _WINDOW_BYTES:
                self._answered.clear()
                await self._answered.wait()

    def _wake(self, _: object) -> None:
        self._asked.set()

    async def _take(self, message: str | bytes) -> tuple[list[_Answer], bool]:
        """Its answers, and whether they go in an array."""
        try:
            if isinstance(message, bytes) and message.startswith(BLOB_PREFIX):
                self._author.client.must_write()
                data = message.removeprefix(BLOB_PREFIX)
                return [
                    StoredBlob(sha256=self._services.fleeting.upload(data), size=len(data)).model_dump_json()
                ], False
            sent = _decoded(message, self._services.settings.limits.operations)
        except Refusal as refusal:
            return [self._problem(refusal)], False
        if isinstance(sent, list):
            return [await self._submit(each) for each in sent], True
        return [await self._submit(sent)], False

    async def _submit(self, sent: object) -> _Answer:
        services = self._services
        try:
            request = Request.of(
                self._author, Transaction.model_validate(sent), services.catalogue, services.settings.limits
            )
            await services.admit(request)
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


def _decoded(message: str | bytes, operations: int) -> object:
    check_json_size(message, operations)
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
        await until_first_ends(services, client, pipeline.read(), pipeline.answer())
    finally:
        pipeline.abandon()

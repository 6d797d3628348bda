"""Sends transactions down one websocket without waiting for earlier ones to be answered."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from typing import Any

import orjson
from websockets.asyncio.client import ClientConnection
from websockets.asyncio.connection import broadcast

from activemem._errors import Refused, Unreachable, refusal
from activemem._link import NETWORK_ERRORS, Link
from activemem_schemas.problems import BLOBS_UNAVAILABLE
from activemem_schemas.wire import BATCH_TRANSACTIONS, BLOB_PREFIX, REQUEST_BYTES, Problem, Written

INLINE_BLOB_BYTES = 2**20
"""A larger blob would hold up the other writes, and a request of its own costs little beside its size."""
_IN_FLIGHT_BYTES = 2**20
"""About what the server reads ahead. It bounds the socket's buffer, so that sending never has to wait."""
_BATCH_BYTES = 256 * 1024

_Pending = tuple[bytes, "asyncio.Future[list[Written]]"]


def _is_blob(message: bytes) -> bool:
    return message.startswith(BLOB_PREFIX)


class Writer:
    """Answers come in the order of sending. After a break, what is unanswered is sent again under the same keys."""

    def __init__(self, link: Link) -> None:
        self._link, self._loop = link, asyncio.get_running_loop()
        self._unsent: deque[_Pending] = deque()
        self._sent: deque[_Pending] = deque()
        self._sent_bytes = 0
        self._in_bursts = False
        """Whether the last write was one of several. If not, the next does not wait for others to join it."""
        self._socket: ClientConnection | None = None
        self._task: asyncio.Task[None] | None = None

    async def write(self, transaction: dict[str, Any], *blobs: bytes) -> list[Written]:
        """If cancelled, the transaction may still be applied.

        `blobs` go ahead of it, as fleeting ones. One that is lost or refused shows as its `missing-blob`.
        """
        message = orjson.dumps(transaction)
        if len(message) > REQUEST_BYTES:  # the server would break the connection, with others' writes on it
            detail = f"a transaction has {REQUEST_BYTES:,} bytes at most: put binary data in blobs, or split it"
            raise refusal(Problem(title="Too large", status=413, detail=detail, code="too-large"))
        answer: asyncio.Future[list[Written]] = self._loop.create_future()
        was_idle = not self._unsent
        for data in blobs:
            self._unsent.append((BLOB_PREFIX + data, answer))
        self._unsent.append((message, answer))
        if self._task is None:
            self._task = self._loop.create_task(self._run())
        elif len(self._unsent) >= BATCH_TRANSACTIONS or not (self._sent or self._in_bursts):
            self._send()
        elif was_idle:
            self._loop.call_soon(self._send)
        try:
            return await answer
        except Refused as error:
            if error.problem.type != BLOBS_UNAVAILABLE:
                raise
        # It waits for the store in a request of its own, so that the writes behind it need not.
        reply = await self._link.request("POST", "/v1/transactions", json=transaction)
        return [Written(**result) for result in reply.json()["results"]]

    async def close(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])
        self._fail_all(Unreachable("the connection to the memory was closed before it answered"))

    async def _run(self) -> None:
        try:
            answered_at = time.monotonic()
            while self._unsent:
                socket = await self._link.persist(self._open)
                oldest = self._unsent[0] if self._unsent else None
                async with socket:
                    farewell = await self._converse(socket)
                if not self._unsent or self._unsent[0] is not oldest:
                    answered_at = time.monotonic()
                elif time.monotonic() - answered_at > self._link.patience_s:
                    raise farewell or Unreachable(f"the memory at {self._link.url} keeps breaking the connection")
                else:
                    await asyncio.sleep(0.1)
        except Exception as error:  # whatever it is, no writer may be left waiting
            self._fail_all(error)
        finally:
            self._task = None

    async def _open(self) -> ClientConnection:
        self._drop_abandoned()
        socket = await self._link.open_socket("/v1/writes", {})
        self._drop_abandoned()
        return socket

    def _drop_abandoned(self) -> None:
        """Only between connections: on one, an answer is known by its place in the order."""
        self._unsent = deque(each for each in self._unsent if not each[1].done())

    async def _converse(self, socket: ClientConnection) -> Refused | None:
        """Until the connection breaks, or the server says that it is unavailable, as one that has stood down does."""
        self._socket = socket
        try:
            with suppress(*NETWORK_ERRORS):
                while True:
                    self._send()
                    answers = orjson.loads(await socket.recv(decode=False))
                    for answer in answers if isinstance(answers, list) else [answers]:
                        if farewell := self._take(answer):
                            return farewell
            return None
        finally:
            self._unsent.extendleft(reversed(self._sent))
            self._sent.clear()
            self._socket, self._sent_bytes = None, 0

    def _send(self) -> None:
        """Transactions that are waiting share a message, as one costs more than a small transaction."""
        unsent = self._unsent
        while unsent and self._socket and self._sent_bytes < _IN_FLIGHT_BYTES:
            batch, size = list[bytes](), 0
            while unsent and len(batch) < BATCH_TRANSACTIONS:
                message = unsent[0][0]
                if batch and (size + len(message) > _BATCH_BYTES or _is_blob(message) or _is_blob(batch[0])):
                    break
                self._sent.append(unsent.popleft())
                batch.append(message)
                size += len(message)
            self._sent_bytes += size
            self._in_bursts = self._sent[0][1] is not self._sent[-1][1]
            # websockets' one way to send that needs no task. It passes over a broken socket, which `_converse` sees.
            broadcast([self._socket], batch[0] if len(batch) == 1 else b"[%b]" % b",".join(batch))

    def _take(self, message: dict[str, Any]) -> Refused | None:
        """Gives the refusal that leaves its transaction to be sent again."""
        error = refusal(Problem.model_validate(message)) if "code" in message else None
        if error and error.problem.code in ("unauthorized", "incompatible"):
            raise error
        if error and error.problem.code == "unavailable" and error.problem.type != BLOBS_UNAVAILABLE:
            return error
        if not self._sent:
            return None
        sent, answer = self._sent.popleft()
        self._sent_bytes -= len(sent)
        if answer.done() or _is_blob(sent):
            return None
        if error:
            answer.set_exception(error)
        else:
            answer.set_result([Written(**result) for result in message["results"]])
        return None

    def _fail_all(self, error: Exception) -> None:
        while self._unsent:
            _, answer = self._unsent.popleft()
            if not answer.done():
                answer.set_exception(error)

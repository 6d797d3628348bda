"""Sends transactions down one websocket without waiting for earlier ones to be answered."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from typing import Any

import orjson
from websockets.asyncio.client import ClientConnection

from activemem._errors import Unreachable, refusal
from activemem._link import NETWORK_ERRORS, Link
from activemem_schemas.wire import BATCH_TRANSACTIONS, REQUEST_BYTES, Problem, Written

_IN_FLIGHT = 1024
_BATCH_BYTES = 256 * 1024


class Writer:
    """Answers come in the order of sending. After a break, what is unanswered is sent again under the same keys."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._unanswered: deque[tuple[bytes, asyncio.Future[list[Written]]]] = deque()
        self._room = asyncio.Semaphore(_IN_FLIGHT)
        self._unsent: deque[bytes] = deque()
        self._written = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def write(self, transaction: dict[str, Any]) -> list[Written]:
        """If cancelled, the transaction may still be applied."""
        message = orjson.dumps(transaction)
        if len(message) > REQUEST_BYTES:  # the server would break the connection, with others' writes on it
            detail = f"a transaction has {REQUEST_BYTES:,} bytes at most: put binary data in blobs, or split it"
            raise refusal(Problem(title="Too large", status=413, detail=detail, code="too-large"))
        async with self._room:
            answer: asyncio.Future[list[Written]] = asyncio.get_running_loop().create_future()
            self._unanswered.append((message, answer))
            self._unsent.append(message)
            self._written.set()
            self._task = self._task or asyncio.create_task(self._run())
            try:
                return await answer
            finally:
                answer.cancel()

    async def close(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])
        self._fail_all(Unreachable("the connection to the memory was closed before it answered"))

    async def _run(self) -> None:
        try:
            answered_at = time.monotonic()
            while self._unanswered:
                socket = await self._link.persist(self._open)
                self._drop_abandoned()
                oldest = self._unanswered[0] if self._unanswered else None
                async with socket:
                    await self._converse(socket)
                if not self._unanswered or self._unanswered[0] is not oldest:
                    answered_at = time.monotonic()
                elif time.monotonic() - answered_at > self._link.patience_s:
                    raise Unreachable(f"the memory at {self._link.url} keeps breaking the connection")
                else:
                    await asyncio.sleep(0.1)
        except Exception as error:  # whatever it is, no writer may be left waiting
            self._fail_all(error)
        finally:
            self._task = None

    async def _open(self) -> ClientConnection:
        self._drop_abandoned()
        return await self._link.open_socket("/v1/writes", {})

    def _drop_abandoned(self) -> None:
        """Only between connections: on one, an answer is known by its place in the order."""
        self._unanswered = deque(each for each in self._unanswered if not each[1].done())
        self._unsent = deque(message for message, _ in self._unanswered)

    async def _converse(self, socket: ClientConnection) -> None:
        sending = asyncio.create_task(self._send(socket))
        try:
            with suppress(*NETWORK_ERRORS):
                while True:
                    answers = orjson.loads(await socket.recv(decode=False))
                    for answer in answers if isinstance(answers, list) else [answers]:
                        self._answer(answer)
        finally:
            sending.cancel()

    async def _send(self, socket: ClientConnection) -> None:
        with suppress(*NETWORK_ERRORS):  # `_converse` sees the break too
            while True:
                while self._unsent:
                    await socket.send(self._next_message(), text=True)
                self._written.clear()
                await self._written.wait()

    def _next_message(self) -> bytes:
        """Transactions that are waiting share one, as a message costs more than a small transaction."""
        batch = [self._unsent.popleft()]
        size = len(batch[0])
        while self._unsent and len(batch) < BATCH_TRANSACTIONS and (size := size + len(self._unsent[0])) < _BATCH_BYTES:
            batch.append(self._unsent.popleft())
        return batch[0] if len(batch) == 1 else b"[%b]" % b",".join(batch)

    def _answer(self, message: dict[str, Any]) -> None:
        error = None if "results" in message else refusal(Problem.model_validate(message))
        if error and error.problem.code in ("unauthorized", "incompatible"):
            raise error
        if not self._unanswered:
            return
        _, answer = self._unanswered.popleft()
        if answer.done():
            return
        if error:
            answer.set_exception(error)
        else:
            answer.set_result([Written(**result) for result in message["results"]])

    def _fail_all(self, error: Exception) -> None:
        self._unsent.clear()
        while self._unanswered:
            _, answer = self._unanswered.popleft()
            if not answer.done():
                answer.set_exception(error)

"""Hands a request to the agent that provides the answer, and waits for that. Both are fleeting, and go at once."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Generic, TypeVar

from activemem_schemas.kinds.maps import ScaleAnswer, ScaleRequest
from activemem_schemas.kinds.recognition import RecognitionAnswer, RecognitionRequest
from activemem_schemas.kinds.search import SearchAnswer, SearchRequest
from activemem_schemas.problems import Refusal
from activemem_server.objects.providers import Provider, ProviderWait
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.write.transactions import RawOperation

A = TypeVar("A", RecognitionAnswer, ScaleAnswer, SearchAnswer)
Request = RecognitionRequest | ScaleRequest | SearchRequest
Insert = Callable[[RawOperation], Awaitable[object]]

_MOST_WAITING = 64
_ANSWER_S = 120


class Requests(Generic[A]):
    """One is with the agent at a time: whoever has the `turn` asks. So however many wait here, the agent's other work
    waits for one of them at most. `what` and `done` word the errors, as in "pictures" and "recognised"."""

    def __init__(self, fleeting: FleetingBuffer, provider: Provider, answer: type[A], what: str, done: str) -> None:
        self._fleeting, self._provider = fleeting, provider
        self._answer: type[A] = answer
        self._no_agent, self._too_many = f"{what} can be {done} only once", f"{what} wait to be {done}"
        self.turn = asyncio.Lock()
        self._waiting = 0

    @contextmanager
    def queued(self) -> Iterator[ProviderWait]:
        """Refuses at once if too many wait, or if no agent runs."""
        if self._waiting >= _MOST_WAITING:
            raise Refusal("limit", f"{_MOST_WAITING} {self._too_many}; send fewer at once", status=429)
        self._waiting += 1
        try:
            with self._provider.watch() as watch:
                watch.copies(self._no_agent)
                yield watch
        finally:
            self._waiting -= 1

    async def ask(self, insert: Insert, watch: ProviderWait, request: Request, image: bytes = b"") -> A:
        """If the copy that was asked ends or reconnects, the request may be lost, and is made again."""
        asked, sent, deadline_s = None, list[str](), monotonic() + _ANSWER_S
        try:
            while monotonic() < deadline_s:
                watch.copies(self._no_agent)
                listening = {(each.instance, connection): each for each, connection in self._provider.listening()}
                if listening and asked not in listening:
                    asked, agent = min(
                        listening.items(),
                        key=lambda each: (not each[1].writes(self._provider.kind, request.camera), each[1].lag),
                    )
                    id = secrets.token_hex(12)
                    sent.append(id)
                    for blob in request.blobs():
                        self._fleeting.add_blob(blob.sha256, image)
                    xml = request.changed(camera=next(iter(agent.cameras), None)).to_xml()
                    await insert(RawOperation("insert", id, xml))
                for stored in filter(None, map(self._fleeting.get, await watch.next())):
                    if (answer := self._answer.from_xml(stored.xml)).request in sent:
                        sent.append(stored.id)
                        if answer.error:
                            raise Refusal("agent-failed", answer.error)
                        return answer
        finally:
            self._fleeting.discard(sent)
        name = self._provider.name
        raise Refusal("agent-failed", f"the {name} agent has not answered in {_ANSWER_S} s; see `activemem status`")

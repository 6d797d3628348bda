"""Hands a picture to the agent that recognises, and waits for its answer."""

import asyncio
import secrets
from time import monotonic
from typing import BinaryIO

from activemem_schemas.element import Blob
from activemem_schemas.kinds.recognition import Found, RecognitionAnswer, RecognitionRequest
from activemem_schemas.problems import Refusal
from activemem_schemas.teaching import Detection, Recognized
from activemem_server.objects.learning import Learning
from activemem_server.objects.photos import as_query, in_turn
from activemem_server.objects.providers import Provider, ProviderWait
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.write.transactions import RawOperation, Write

_MOST_WAITING = 64
_ANSWER_S = 120
_NO_AGENT = "pictures can be recognised only once"


class Recognizing:
    """One request is with the agent at a time, and the agent takes it in turn with its cameras' frames. So however
    many wait here, a frame waits for one of them at most."""

    def __init__(self, fleeting: FleetingBuffer, provider: Provider, learning: Learning) -> None:
        self._fleeting, self._provider, self._learning = fleeting, provider, learning
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def recognize(self, write: Write, file: BinaryIO, *, whole: bool, wait_s: float) -> Recognized:
        if self._waiting >= _MOST_WAITING:
            raise Refusal("limit", f"{_MOST_WAITING} pictures wait to be recognised; send fewer at once", status=429)
        self._waiting += 1
        try:
            with self._provider.watch() as watch:
                watch.copies(_NO_AGENT)
                readiness = await self._learning.readiness(wait_s)
                async with self._turn:
                    picture = await in_turn(as_query, file)
                    request = RecognitionRequest(whole=whole, image=Blob.of(picture.data))
                    answer = await self._ask(write, request, picture.data, watch)
        finally:
            self._waiting -= 1
        if answer.error:
            raise Refusal("agent-failed", answer.error)
        objects = [_detection(each, picture.scale) for each in answer.found]
        return Recognized(objects=objects, not_learned=readiness.not_learned, unfinished=readiness.unfinished)

    async def _ask(
        self, write: Write, request: RecognitionRequest, data: bytes, watch: ProviderWait
    ) -> RecognitionAnswer:
        """If the copy that was asked ends, the one that takes its place is asked."""
        asked, sent, deadline_s = None, list[str](), monotonic() + _ANSWER_S
        try:
            while monotonic() < deadline_s:
                running = [each for each in watch.copies(_NO_AGENT) if each.state == "running"]
                if running and all(each.instance != asked for each in running):
                    agent = min(running, key=lambda each: each.lag)
                    asked, id = agent.instance, secrets.token_hex(12)
                    sent.append(id)
                    self._fleeting.add_blob(request.image.sha256, data)
                    xml = request.changed(camera=next(iter(agent.cameras), None)).to_xml()
                    await write(RawOperation("insert", id, xml))
                for stored in filter(None, map(self._fleeting.get, await watch.next())):
                    if (answer := RecognitionAnswer.from_xml(stored.xml)).request in sent:
                        sent.append(stored.id)
                        return answer
        finally:
            self._fleeting.discard(sent)
        name = self._provider.name
        raise Refusal("agent-failed", f"the {name} agent has not answered in {_ANSWER_S} s; see `activemem status`")


def _detection(found: Found, scale: float) -> Detection:
    x, y, w, h = (round(value / scale) for value in found.box)
    return Detection(label=found.label, score=round(found.score, 4), box=(x, y, w, h))

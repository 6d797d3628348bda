"""Hands a picture to the agent that recognises, and waits for its answer."""

from typing import BinaryIO

from activemem_schemas.element import Blob
from activemem_schemas.kinds.recognition import Found, RecognitionAnswer, RecognitionRequest
from activemem_schemas.teaching import Detection, Recognized
from activemem_server.objects.learning import Learning
from activemem_server.objects.photos import as_query, in_turn
from activemem_server.objects.providers import Provider
from activemem_server.objects.requests import Requests
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.write.transactions import Write


class Recognizing:
    def __init__(self, fleeting: FleetingBuffer, provider: Provider, learning: Learning) -> None:
        self._requests = Requests(fleeting, provider, RecognitionAnswer, "pictures", "recognised")
        self._learning = learning

    async def recognize(self, write: Write, file: BinaryIO, *, whole: bool, wait_s: float) -> Recognized:
        with self._requests.queued() as watch:
            readiness = await self._learning.readiness(wait_s)
            async with self._requests.turn:
                picture = await in_turn(as_query, file)
                request = RecognitionRequest(whole=whole, image=Blob.of(picture.data))
                answer = await self._requests.ask(write, watch, request, picture.data)
        objects = [_detection(each, picture.scale) for each in answer.found]
        return Recognized(objects=objects, not_learned=readiness.not_learned, unfinished=readiness.unfinished)


def _detection(found: Found, scale: float) -> Detection:
    x, y, w, h = (round(value / scale) for value in found.box)
    return Detection(label=found.label, score=round(found.score, 4), box=(x, y, w, h))

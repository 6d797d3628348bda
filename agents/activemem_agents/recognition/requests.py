"""Answers the server's requests to recognise a picture."""

import asyncio
from functools import partial

from activemem import ActiveMemError, Memory
from activemem.pictures import decode_image
from activemem_schemas.kinds.recognition import Found, RecognitionRequest
from activemem_vision.features.networks import Networks
from activemem_vision.geometry import Array
from activemem_vision.recognition.gallery import Gallery
from activemem_vision.recognition.known import KnownObjects
from activemem_vision.recognition.search import SearchSettings, rank_box, search
from activemem_vision.recognition.subject import subject_box

_RANKED = 5
_OTHER_WEIGHTS = (
    "the objects were learned with other weights. After an upgrade the learning agent rebuilds them: wait with "
    "`activemem status --wait 600`. Otherwise use its ACTIVEMEM_MODEL and ACTIVEMEM_PROPOSAL_MODEL"
)


async def find(
    memory: Memory, known: KnownObjects, request: RecognitionRequest, settings: SearchSettings
) -> list[Found]:
    networks, gallery = await known.ready()
    if not gallery.models:
        if known:
            raise ActiveMemError(_OTHER_WEIGHTS)
        return []
    image = await asyncio.to_thread(decode_image, await memory.read(request.image))
    return await asyncio.to_thread(_rank if request.whole else partial(_find, settings), networks, gallery, image)


def _find(settings: SearchSettings, networks: Networks, gallery: Gallery, image: Array) -> list[Found]:
    detections = search(networks, gallery, image, settings)
    return [Found(label=each.label, score=each.score, box=each.box) for each in detections]


def _rank(networks: Networks, gallery: Gallery, image: Array) -> list[Found]:
    box = subject_box(networks.proposer, image)
    ranked = rank_box(networks.embedding, gallery, image, box)[:_RANKED]
    return [Found(label=each.label, score=each.score, box=box) for each in ranked]

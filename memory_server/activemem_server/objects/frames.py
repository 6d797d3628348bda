"""Publishes a picture as a camera's frame."""

import asyncio
from datetime import datetime
from typing import BinaryIO

from activemem_schemas.element import Blob
from activemem_schemas.kinds.cameras import Camera, Frame
from activemem_schemas.names import stable_id
from activemem_schemas.problems import Refusal
from activemem_schemas.stillness import Stillness
from activemem_schemas.wire import Written
from activemem_server.objects.photos import as_frame
from activemem_server.objects.present import Present
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Journal
from activemem_server.write.transactions import RawOperation, Write

_MOST_CAMERAS = 32
"""Whose last scene is kept, at an eighth of its size."""
_KEPT_S = 10


class Publishing:
    def __init__(self, journal: Journal, fleeting: FleetingBuffer) -> None:
        self._journal, self._fleeting = journal, fleeting
        self._cameras: dict[str, tuple[Stillness, asyncio.TimerHandle]] = {}

    async def publish(self, write: Write, file: BinaryIO, name: str, time: datetime) -> Written:
        """Also keeps the camera's own document up to date."""
        picture, cells = await asyncio.to_thread(as_frame, file)
        width, height = picture.size
        frame = Frame(camera=name, time=time, width=width, height=height, image=Blob.of(picture.data))
        xml = self._stillness_of(name).marked(frame, cells).to_xml()
        known = next((each for each in Present(self._journal, ()).all(Camera) if each.name == name), None)
        if known is None or (known.width, known.height) != picture.size:
            camera = Camera(id=known.id if known else stable_id("camera", name), name=name, width=width, height=height)
            try:
                await write(RawOperation("replace" if known else "insert", camera.id, camera.to_xml()), keyed=False)
            except Refusal as refusal:
                if refusal.code != "exists":  # another of its first frames came at the same time
                    raise
        self._fleeting.add_blob(frame.image.sha256, picture.data)
        return (await write(RawOperation("insert", xml=xml)))[0]

    def _stillness_of(self, camera: str) -> Stillness:
        stillness, expiry = self._cameras.pop(camera, (Stillness(), None))
        if expiry:
            expiry.cancel()
        if len(self._cameras) < _MOST_CAMERAS:
            self._cameras[camera] = stillness, asyncio.get_running_loop().call_later(_KEPT_S, self._cameras.pop, camera)
        return stillness

"""The calls that teach, correct, recognise and publish."""

import asyncio
import re
from collections.abc import AsyncIterator
from datetime import datetime
from tempfile import SpooledTemporaryFile
from typing import Annotated, BinaryIO, cast
from zlib import crc32

from fastapi import APIRouter, Depends, Query, Request

from activemem_schemas.element import Blob
from activemem_schemas.fields import Box, Label
from activemem_schemas.kinds.objects import Correction
from activemem_schemas.names import parse_box
from activemem_schemas.problems import Refusal, storage_failure
from activemem_schemas.teaching import KeptPicture, NewViews, Readiness, Recognized, Taught, ViewRecord, Views
from activemem_schemas.wire import Receipt, Written
from activemem_server.api import takes
from activemem_server.api.questions import Queries
from activemem_server.api.services import Caller, Key, Services, Use, Writing
from activemem_server.api.times import At, FrameTime
from activemem_server.auth.access import Client
from activemem_server.objects.photos import as_view, in_turn
from activemem_server.objects.recalling import picture_of_result
from activemem_server.objects.teaching import correction_of_stay
from activemem_server.write import transactions
from activemem_server.write.pictures import LEAST_INSIDE
from activemem_server.write.transactions import Author, RawOperation

router = APIRouter(prefix="/v1", tags=["teaching"])

TAKES_PICTURE = re.compile("/v1/(pictures|frames|recognize|search|corrections|objects/.*/views)", re.DOTALL)
PICTURE = takes("application/octet-stream", format="binary")
_OPTIONAL_PICTURE = {"requestBody": PICTURE["requestBody"] | {"required": False}}
_IN_RAM_BYTES = 16 * 2**20


class _Write:
    """A `Write`. A retry is told by the call's address and body, as its transaction may differ from the first's."""

    def __init__(self, request: Request, services: Services, author: Author, key: str | None) -> None:
        self._services, self._author, self._key = services, author, key
        self._checksum = crc32(f"{request.method} {request.url.path}?{request.url.query}".encode())

    def read(self, body: bytes) -> None:
        self._checksum = crc32(body, self._checksum)

    def _request(self, *operations: RawOperation) -> transactions.Request:
        services = self._services
        request = transactions.Request(
            self._author, operations, services.catalogue, services.settings.limits, self._key
        )
        request.checksum = self._checksum
        return request

    async def __call__(self, *operations: RawOperation, keyed: bool = True) -> list[Written]:
        if not keyed:
            return await self._services.apply(self._author, operations)
        return Receipt.model_validate_json(await self._services.write(self._request(*operations))).results

    async def earlier(self) -> list[Written]:
        receipt = await self._services.writer.receipt(self._request())
        return Receipt.model_validate_json(receipt).results if receipt else []


async def _write(request: Request, services: Use, author: Writing, key: Key = None) -> _Write:
    return _Write(request, services, author, key)


_Writes = Annotated[_Write, Depends(_write)]


async def _body(request: Request, write: _Writes) -> AsyncIterator[BinaryIO | None]:
    is_form = request.headers.get("content-type", "").startswith("multipart/")
    with SpooledTemporaryFile(_IN_RAM_BYTES) as file:
        try:
            async for chunk in request.stream():
                if is_form and not file.tell() and chunk.startswith(b"--"):
                    advice = "send the picture itself as the body, not a form: `curl --data-binary @FILE`"
                    raise Refusal("bad-request", advice)
                write.read(chunk)
                file.write(chunk)
        except OSError as error:
            raise storage_failure(error) from None
        yield cast(BinaryIO, file) if file.tell() else None


_Body = Annotated[BinaryIO | None, Depends(_body)]


async def _picture(body: _Body) -> BinaryIO:
    if body is None:
        raise Refusal("bad-request", "this call takes a picture as its body, as in `curl --data-binary @photo.jpg`")
    return body


async def _box(box: Annotated[str | None, Query(description="`x,y,w,h` in the upright picture.")] = None) -> Box | None:
    return None if box is None else parse_box(box)


PictureBody = Annotated[BinaryIO, Depends(_picture)]
BoxInPicture = Annotated[Box | None, Depends(_box)]
_Wait = Annotated[bool, Query(description="Answer only once the models have followed.")]
_WaitS = Annotated[float, Query(ge=0, le=600, description="Seconds to wait for models that are nearly finished.")]
_Ids = Query(description="Ids of views and corrections, with commas between.")


async def _keep(services: Services, file: BinaryIO, box: Box | None, **options: float) -> KeptPicture:
    view = await in_turn(as_view, file, box, **options)
    sha256 = Blob.of(view.data).sha256
    try:
        await services.keeper.run(services.blobs.write, sha256, view.data)
    except OSError as error:
        raise storage_failure(error) from None
    return KeptPicture(sha256=sha256, box=view.box)


@router.post("/objects/{label:path}/views", openapi_extra=_OPTIONAL_PICTURE)
async def teach(
    services: Use,
    write: _Writes,
    label: Label,
    box: BoxInPicture,
    body: _Body,
    result: Annotated[str | None, Query(description="The id of a search result, in place of a picture.")] = None,
    wait: _Wait = True,
) -> Taught:
    """Teaches an object from one picture, or from a search result. Without a box, the object is what stands out."""
    if result is not None:
        if body or box:
            raise Refusal("bad-request", "name either a search result, or a picture with a box if need be")
        body, box = await services.keeper.run(picture_of_result, services.journal, services.blobs, result, label)
    views = NewViews(label=label, pictures=[await _keep(services, await _picture(body), box)])
    return await services.teaching.teach(write, views, wait=wait)


@router.post("/pictures", status_code=201, openapi_extra=PICTURE)
async def keep_picture(services: Use, box: BoxInPicture, picture: PictureBody) -> KeptPicture:
    """Checks a picture and its box, and keeps it for an hour, for `POST /v1/views`."""
    return await _keep(services, picture, box)


@router.post("/views")
async def teach_views(services: Use, write: _Writes, views: NewViews, wait: _Wait = True) -> Taught:
    """Teaches an object from several pictures."""
    write.read(views.model_dump_json().encode())
    return await services.teaching.teach(write, views, wait=wait)


@router.get("/views")
async def list_views(services: Use, label: Label, without: Annotated[str | None, _Ids] = None) -> Views:
    """An object's views and corrections. `without` shows what dropping some would do."""
    return await services.teaching.views(label, without.split(",") if without else ())


@router.delete("/views")
async def drop_views(
    services: Use, write: _Writes, label: Label, ids: Annotated[str, _Ids], wait: _Wait = True
) -> Views:
    """Drops views and undoes corrections, with what goes with them."""
    return await services.teaching.drop(write, label, ids.split(","), wait=wait)


@router.post("/corrections", openapi_extra=_OPTIONAL_PICTURE)
async def correct(
    services: Use,
    write: _Writes,
    queries: Queries,
    label: Label,
    box: BoxInPicture,
    picture: _Body,
    at: At,
    anchor: str | None = None,
    actual: Label | None = None,
    wait: _Wait = True,
) -> ViewRecord:
    """The thing in the picture is not `label`. Without a picture, it is the thing that `where` gives, now or `at`."""
    if (anchor or at) if picture else box:
        raise Refusal("bad-request", "name either a picture, with a box if need be, or an anchor and a time")
    if earlier := await write.earlier():  # by now `where` may give another stay
        return await services.teaching.noted(earlier[0].id, wait=wait)
    if picture:
        kept = await _keep(services, picture, box, least_inside=LEAST_INSIDE)
        correction = Correction(label=label, image=Blob(sha256=kept.sha256), box=kept.box)
    else:
        correction = correction_of_stay(await asyncio.to_thread(queries.where, label, at), anchor)
    return await services.teaching.correct(write, correction.changed(actual=actual), wait=wait)


@router.delete("/corrections/latest")
async def undo_correction(services: Use, write: _Writes, label: Label, wait: _Wait = True) -> Views:
    """Takes back an object's latest correction."""
    return await services.teaching.undo(write, label, wait=wait)


@router.post("/recognize", openapi_extra=PICTURE)
async def recognize(
    request: Request, services: Use, client: Caller, picture: PictureBody, whole: bool = False, wait: _WaitS = 20
) -> Recognized:
    """Finds the taught objects. With `whole` the picture shows one thing, and the five likeliest labels are ranked."""
    # Asking changes nothing that lasts, so a client that may only read may ask.
    write = _Write(request, services, Author(Client(client.name)), None)
    return await services.recognizing.recognize(write, picture, whole=whole, wait_s=wait)


@router.get("/readiness")
async def readiness(services: Use, wait: _WaitS = 0) -> Readiness:
    """Which taught objects cannot be recognised yet."""
    return await services.learning.readiness(wait)


@router.post("/frames", status_code=201, openapi_extra=PICTURE)
async def publish_frame(
    services: Use, write: _Writes, picture: PictureBody, time: FrameTime, camera: str = "camera"
) -> Written:
    """Publishes a picture as a camera's frame, taken now or at `time`."""
    return await services.publishing.publish(write, picture, camera, time)


@router.get("/time")
async def read_time(time: FrameTime) -> dict[str, datetime]:
    """The moment that a phrase names, from which to count a recording's frames."""
    return {"time": time}

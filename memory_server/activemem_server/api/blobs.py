"""Binary data."""

import hashlib
import io
import re
from collections.abc import AsyncIterable, Iterator
from contextlib import closing
from typing import Annotated, BinaryIO

from fastapi import APIRouter, HTTPException, Path, Request, Response
from fastapi.responses import StreamingResponse

from activemem_schemas.problems import Refusal, storage_failure
from activemem_schemas.wire import StoredBlob
from activemem_server.api import INERT, takes
from activemem_server.api.services import Use
from activemem_server.storage.blobs import CHUNK_BYTES, BlobStore, copy_hashing
from activemem_server.write.blob_keeper import BlobKeeper

router = APIRouter(prefix="/v1", tags=["blobs"])

_ANY = "application/octet-stream"
_PICTURES = {b"\xff\xd8\xff": "image/jpeg", b"\x89PNG\r\n\x1a\n": "image/png"}
_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))").fullmatch


@router.post("/blobs", status_code=201, openapi_extra=takes(_ANY, format="binary"))
async def upload_blob(services: Use, request: Request, fleeting: bool = False) -> StoredBlob:
    """Until a lasting document refers to it, a blob is kept for an hour, and a fleeting one for seconds, in RAM."""
    if not fleeting:
        try:
            sha256, size = await _receive(services.keeper, request.stream())
        except OSError as error:
            raise storage_failure(error) from None
        return StoredBlob(sha256=sha256, size=size)
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        services.fleeting.check_blob_size(size := size + len(chunk))
    return StoredBlob(sha256=services.fleeting.upload(b"".join(chunks)), size=size)


async def _receive(keeper: BlobKeeper, chunks: AsyncIterable[bytes]) -> tuple[str, int]:
    digest, size = hashlib.sha256(), 0
    with closing(await keeper.run(keeper.store.upload)) as upload:
        async for chunk in chunks:
            digest.update(chunk)
            size += len(chunk)
            if chunk:
                await keeper.run(upload.write, chunk)
        await keeper.run(upload.keep, digest.hexdigest())
    return digest.hexdigest(), size


@router.get(
    "/blobs/{sha256}",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in (*_PICTURES.values(), _ANY)}}},
)
async def get_blob(services: Use, request: Request, sha256: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]) -> Response:
    """It takes a `Range` of one part. A lasting blob is checked against its hash as a whole before any is sent."""
    asked = None if "if-range" in request.headers else _RANGE(request.headers.get("range", ""))
    if (data := services.fleeting.blob(sha256)) is None:
        file, size = await services.keeper.run(_open_intact, services.blobs, sha256)
    elif asked:
        file, size = io.BytesIO(data), len(data)
    else:
        return Response(data, headers=INERT, media_type=_media_type(data))
    media_type, part = _media_type(file.read(8)), _part(asked, size) if asked else range(size)
    if asked and not part:
        file.close()
        raise HTTPException(416, f"the blob has {size:,} bytes", {"Content-Range": f"bytes */{size}"})
    headers = INERT | {"Content-Length": str(len(part)), "Accept-Ranges": "bytes"}
    if asked:
        headers["Content-Range"] = f"bytes {part[0]}-{part[-1]}/{size}"
    status, chunks = 206 if asked else 200, _chunks(file, part)
    if len(part) <= CHUNK_BYTES:
        return Response(b"".join(chunks), status, headers, media_type)
    return StreamingResponse(chunks, status, headers, media_type)


def _part(asked: re.Match[str], size: int) -> range:
    first, last, suffix = asked.groups()
    if suffix:
        return range(max(0, size - int(suffix)), size)
    return range(int(first), min(size, int(last) + 1) if last else size)


def _open_intact(blobs: BlobStore, sha256: str) -> tuple[BinaryIO, int]:
    """The blob and its size, once it has been read through."""
    try:
        file = blobs.open(sha256)
    except FileNotFoundError:
        raise Refusal("not-found", f"there is no blob {sha256}: it has expired, or was never stored") from None
    if copy_hashing(file) != sha256:
        file.close()
        raise Refusal("not-found", f"the blob {sha256} is damaged; upload it again, or restore a backup")
    size = file.tell()
    file.seek(0)
    return file, size


def _media_type(start: bytes) -> str:
    return next((media_type for magic, media_type in _PICTURES.items() if start.startswith(magic)), _ANY)


def _chunks(file: BinaryIO, part: range) -> Iterator[bytes]:
    with file:
        file.seek(part.start)
        for start in part[::CHUNK_BYTES]:
            yield file.read(min(CHUNK_BYTES, part.stop - start))

"""Binary data."""

import hashlib
from collections.abc import AsyncIterable, Iterator
from contextlib import closing
from typing import Annotated, BinaryIO

from fastapi import APIRouter, Path, Request, Response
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
async def get_blob(services: Use, sha256: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]) -> Response:
    if (data := services.fleeting.blob(sha256)) is not None:
        return Response(data, headers=INERT, media_type=_media_type(data))
    file, size = await services.keeper.run(_open_intact, services.blobs, sha256)
    start = file.read(CHUNK_BYTES)
    if size == len(start):
        file.close()
        return Response(start, headers=INERT, media_type=_media_type(start))
    headers = INERT | {"Content-Length": str(size)}
    return StreamingResponse(_chunks(start, file), headers=headers, media_type=_media_type(start))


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


def _chunks(chunk: bytes, file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk:
            yield chunk
            chunk = file.read(CHUNK_BYTES)

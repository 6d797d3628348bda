"""Lasting binary data: files named by their SHA-256."""

import asyncio
import hashlib
import os
import re
import secrets
import shutil
import threading
from collections.abc import AsyncIterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from activemem_schemas.problems import Refusal
from activemem_server.storage.folder import sync_folder

SHARDS = tuple(f"{number:02x}" for number in range(256))
_PICTURE = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|BM|II\*\0|MM\0\*|RIFF....WEBP", re.DOTALL)


class BlobStore:
    """A file's modification time says when it was last uploaded or let go of, which starts its time of grace."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._incoming = folder / "incoming"
        self._naming = threading.Lock()  # keeps collection from deleting a blob that has just been uploaded again
        shutil.rmtree(self._incoming, ignore_errors=True)
        self._incoming.mkdir(parents=True, exist_ok=True)
        sync_folder(folder.parent)

    def path(self, sha256: str) -> Path:
        return self._folder / sha256[:2] / sha256

    def size(self, sha256: str) -> int | None:
        try:
            return self.path(sha256).stat().st_size
        except FileNotFoundError:
            return None

    def write(self, sha256: str, data: bytes) -> None:
        """Blocks until the blob is durable."""
        partial = self._incoming / secrets.token_hex(16)
        try:
            with partial.open("wb") as file:
                file.write(data)
                self._keep(file, partial, sha256)
        finally:
            partial.unlink(missing_ok=True)

    async def receive(self, chunks: AsyncIterable[bytes]) -> tuple[str, int]:
        """Streams an upload to the disk, and returns its hash and size once it is durable."""
        partial, digest = self._incoming / secrets.token_hex(16), hashlib.sha256()
        try:
            with partial.open("wb") as file:
                async for chunk in chunks:
                    digest.update(chunk)
                    await asyncio.to_thread(file.write, chunk)
                size = file.tell()
                await asyncio.to_thread(self._keep, file, partial, digest.hexdigest())
        finally:
            partial.unlink(missing_ok=True)
        return digest.hexdigest(), size

    def _keep(self, file: BinaryIO, partial: Path, sha256: str) -> None:
        file.flush()
        os.fsync(file.fileno())
        file.close()
        path = self.path(sha256)
        with self._naming:
            if not path.parent.exists():
                path.parent.mkdir()
                sync_folder(self._folder)
            partial.replace(path)  # also over a copy that is there already, which may be damaged
        sync_folder(path.parent)

    def open(self, sha256: str) -> BinaryIO:
        """The blob, once it has been read through and found intact."""
        try:
            file = self.path(sha256).open("rb")
        except FileNotFoundError:
            raise Refusal("not-found", f"there is no blob {sha256}: it has expired, or was never stored") from None
        if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            file.close()
            raise Refusal("not-found", f"the blob {sha256} is damaged; upload it again, or restore a backup")
        file.seek(0)
        return file

    def touch(self, sha256: str) -> None:
        with suppress(FileNotFoundError):
            os.utime(self.path(sha256))

    def shards(self) -> list[str]:
        return [path.name for path in self._folder.glob("??")]

    def is_picture(self, sha256: str) -> bool:
        with suppress(OSError), self.path(sha256).open("rb") as file:
            return _PICTURE.match(file.read(12)) is not None
        return False

    def older_than(self, shard: str, before_s: float) -> list[str]:
        found = []
        for path in (self._folder / shard).glob("?" * 64):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < before_s:
                    found.append(path.name)
        return found

    def _delete(self, sha256: str, if_before_s: float) -> bool:
        path = self.path(sha256)
        with self._naming, suppress(FileNotFoundError):
            if path.stat().st_mtime < if_before_s:
                path.unlink()
                return True
        return False

    def destroy(self, hashes: list[str], if_before_s: float = float("inf")) -> int:
        """Deletes blobs so that a power cut does not bring them back, and counts them."""
        deleted = [sha256 for sha256 in hashes if self._delete(sha256, if_before_s)]
        for shard in {sha256[:2] for sha256 in deleted}:
            sync_folder(self._folder / shard)
        return len(deleted)

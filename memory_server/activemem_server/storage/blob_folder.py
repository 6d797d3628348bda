"""Blobs as files in a folder."""

import asyncio
import hashlib
import os
import secrets
import shutil
import threading
from collections.abc import AsyncIterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from activemem_server.storage import disk
from activemem_server.storage.disk import sync_folder
from activemem_server.storage.files import fault_of


class BlobFolder:
    """A `BlobStore`. A blob's time is its file's modification time."""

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
        partial = self._incoming / secrets.token_hex(16)
        try:
            with partial.open("wb") as file:
                file.write(data)
                self._keep(file, partial, sha256)
        finally:
            partial.unlink(missing_ok=True)

    async def receive(self, chunks: AsyncIterable[bytes]) -> tuple[str, int]:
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
        """An intact copy is renewed rather than replaced, which Windows refuses while somebody reads it."""
        path = self.path(sha256)
        if fault_of(path, sha256) or not self._renew(path):
            file.flush()
            disk.sync(file.fileno())
            file.close()
            with self._naming:
                if not path.parent.exists():
                    path.parent.mkdir()
                    sync_folder(self._folder)
                disk.replace(partial, path)
        sync_folder(path.parent)

    def _renew(self, path: Path) -> bool:
        with self._naming, suppress(FileNotFoundError):
            os.utime(path)
            return True
        return False

    def open(self, sha256: str) -> BinaryIO:
        return disk.open_deletable(self.path(sha256))

    def touch(self, sha256: str) -> None:
        with suppress(FileNotFoundError):
            os.utime(self.path(sha256))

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
                # On Windows a deleted file may keep its name for as long as somebody reads it.
                disk.replace(path, aside := self._incoming / secrets.token_hex(16))
                aside.unlink()
                return True
        return False

    def destroy(self, hashes: list[str], if_before_s: float = float("inf")) -> int:
        deleted = [sha256 for sha256 in hashes if self._delete(sha256, if_before_s)]
        for shard in {sha256[:2] for sha256 in deleted}:
            sync_folder(self._folder / shard)
        return len(deleted)

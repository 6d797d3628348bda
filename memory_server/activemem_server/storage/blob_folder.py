"""Blobs as files in a folder, which two servers may share."""

import os
import secrets
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from math import inf
from pathlib import Path
from typing import BinaryIO

from activemem_server.storage import disk
from activemem_server.storage.blobs import MARKER, SHARDS, BlobsUnavailable, Upload
from activemem_server.storage.disk import sync_folder
from activemem_server.storage.files import IGNORED, fault_of

_ASIDE = ".aside"
"""A blob has this ending between the two steps of its deletion, and is still read."""


class _PartialFile:
    def __init__(self, path: Path, keep: Callable[[BinaryIO, Path, str], None]) -> None:
        self._path, self._file, self._keep = path, path.open("wb"), keep

    def write(self, data: bytes, /) -> None:
        self._file.write(data)

    def keep(self, sha256: str) -> None:
        self._keep(self._file, self._path, sha256)

    def close(self) -> None:
        with suppress(OSError):  # a full disk refuses what was still buffered
            self._file.close()
        self._path.unlink(missing_ok=True)


class BlobFolder:
    """A `BlobStore`. A blob's time is its file's modification time."""

    shards_per_sweep = 16

    def __init__(self, folder: Path) -> None:
        self.place, self._folder, self._incoming = str(folder), folder, folder / "incoming"
        self._naming = threading.Lock()  # keeps collection from deleting a blob that has just been uploaded again
        self.marked: bytes | None = None

    def path(self, sha256: str) -> Path:
        return self._folder / sha256[:2] / sha256

    def _aside(self, sha256: str) -> Path:
        return self.path(sha256).with_suffix(_ASIDE)

    @contextmanager
    def _mounted(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            if self.marked and not (self._folder / MARKER).exists():
                raise BlobsUnavailable(self.place, f"its {MARKER} has gone; is the folder still mounted?") from None
            raise

    def size(self, sha256: str) -> int | None:
        path = self.path(sha256)
        with suppress(FileNotFoundError):
            return path.stat().st_size
        with suppress(FileNotFoundError), self._mounted():
            if (aside := self._aside(sha256)).exists():
                with self._naming, suppress(FileNotFoundError):
                    disk.replace(aside, path)
                sync_folder(path.parent)
            return path.stat().st_size
        return None

    def upload(self) -> Upload:
        with self._mounted():
            return _PartialFile(self._incoming / secrets.token_hex(16), self._keep)

    def write(self, sha256: str, data: bytes) -> None:
        with closing(self.upload()) as upload:
            upload.write(data)
            upload.keep(sha256)

    def _keep(self, file: BinaryIO, partial: Path, sha256: str) -> None:
        """An intact copy is renewed rather than replaced, which Windows refuses while somebody reads it."""
        path = self.path(sha256)
        if fault_of(path, sha256) or not self._renew(path):
            file.flush()
            disk.sync(file.fileno())
            file.close()
            with self._naming, self._mounted():
                if not path.parent.exists():
                    path.parent.mkdir(exist_ok=True)
                    sync_folder(self._folder)
                disk.replace(partial, path)
        sync_folder(path.parent)

    def _renew(self, path: Path) -> bool:
        with self._naming, suppress(FileNotFoundError):
            os.utime(path)
            return True
        return False

    def open(self, sha256: str) -> BinaryIO:
        for path in (self.path(sha256), self._aside(sha256)):
            with suppress(FileNotFoundError):
                return disk.open_deletable(path)
        with self._mounted():  # it may have been put back between the two
            return disk.open_deletable(self.path(sha256))

    def read_start(self, sha256: str, size: int) -> bytes:
        with self.open(sha256) as file:
            return file.read(size)

    def touch(self, sha256: str) -> None:
        if self.size(sha256) is not None:
            self._renew(self.path(sha256))

    def older_than(self, shard: str | None, before_s: float) -> Iterator[str]:
        self.size("0" * 64)  # a folder that is not mounted would seem empty
        for each in [shard] if shard else SHARDS:
            names = (path.name.removesuffix(_ASIDE) for path in (self._folder / each).glob("*"))
            for sha256 in {name for name in names if len(name) == 64}:
                with suppress(FileNotFoundError):
                    if self._modified_s(sha256) < before_s:
                        yield sha256

    def _modified_s(self, sha256: str) -> float:
        try:
            return self.path(sha256).stat().st_mtime
        except FileNotFoundError:
            return self._aside(sha256).stat().st_mtime

    def destroy(self, sha256: str, if_before_s: float = inf, is_held: Callable[[], bool] = lambda: True) -> bool:
        """What is aside goes only if the lock was still held once it was there. A later server puts it back first."""
        path, aside = self.path(sha256), self._aside(sha256)
        try:
            with self._naming, self._mounted():
                if self._modified_s(sha256) >= if_before_s or not is_held():
                    return False
                with suppress(FileNotFoundError):
                    disk.replace(path, aside)
                if not is_held():
                    return False
                # On Windows a deleted file may keep its name for as long as somebody reads it.
                disk.replace(aside, gone := self._incoming / secrets.token_hex(16))
        except FileNotFoundError:
            return False
        gone.unlink(missing_ok=True)
        sync_folder(path.parent)
        return True

    def destroy_all(self, hashes: Collection[str]) -> None:
        for sha256 in hashes:
            self.path(sha256).unlink(missing_ok=True)
            self._aside(sha256).unlink(missing_ok=True)
        for shard in {sha256[:2] for sha256 in hashes}:
            with suppress(FileNotFoundError):
                sync_folder(self._folder / shard)

    def marker(self) -> bytes | None:
        try:
            marker = (self._folder / MARKER).read_bytes()
        except FileNotFoundError:
            return None
        self.marked = marker
        return marker

    def mark(self, marker: bytes) -> bytes:
        if self.marker() is None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = self._folder / f"{MARKER}.{secrets.token_hex(8)}"
            with draft.open("wb") as file:
                file.write(marker)
                file.flush()
                disk.sync(file.fileno())
            try:
                os.link(draft, self._folder / MARKER)  # unlike a rename, it leaves another server's marker alone
            except FileExistsError:
                pass
            except OSError:  # this file system has no links
                disk.replace(draft, self._folder / MARKER)
            draft.unlink(missing_ok=True)
            sync_folder(self._folder)
            sync_folder(self._folder.parent)
        self._incoming.mkdir(exist_ok=True)
        return self.marker() or b""

    def is_empty(self) -> bool:
        def holds_nothing(path: Path) -> bool:
            if path.name in IGNORED or path.name.startswith(MARKER):
                return True
            return path.name in (*SHARDS, self._incoming.name) and path.is_dir() and not any(path.iterdir())

        return not self._folder.exists() or all(map(holds_nothing, self._folder.iterdir()))

    def take_over(self) -> None:
        for path in self._incoming.glob("*"):
            with suppress(OSError):
                path.unlink()

"""Blobs in an S3 bucket. Only `blob_stores` imports this, as obstore is an extra."""

import hashlib
import logging
import math
import os
import re
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from obstore.exceptions import AlreadyExistsError, BaseError

from activemem_server.storage.blobs import CHUNK_BYTES, MARKER, BlobsUnavailable, Upload
from activemem_server.storage.s3 import S3Settings, cause_of, connect

log = logging.getLogger(__name__)

_TOUCHED = ".touched"
"""S3 cannot change an object's time, so an empty object beside the blob carries the new one."""
_SPARE = "spare"
"""S3 cannot rename, so a deletion is announced under this prefix, by an empty object that is removed afterwards. If
one stays, the deletion may yet arrive at any time: from then on, that object holds a second copy of its blob."""
_CLOCK = f"{MARKER}.clock"
_is_blob = re.compile(r"([0-9a-f]{2})/\1[0-9a-f]{62}").fullmatch
_EMPTY = hashlib.sha256().hexdigest()
_MOST_RECENT = 10_000
_DELETED_AT_ONCE = 250
"""S3 takes 1,000, but a request has its time limit."""


def _key(sha256: str) -> str:
    return f"{sha256[:2]}/{sha256}"


def _spare(sha256: str) -> str:
    return f"{_SPARE}/{sha256}"


class _SpooledUpload:
    """The key is the hash, so nothing can be sent before the end has come."""

    def __init__(self, file: BinaryIO, put: Callable[[str, BinaryIO], None]) -> None:
        self._file, self._put = file, put

    def write(self, data: bytes, /) -> None:
        self._file.write(data)

    def keep(self, sha256: str) -> None:
        self._put(sha256, self._file)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


class BlobBucket:
    """A `BlobStore`. The times of what this process has not just written may be two seconds early."""

    shards_per_sweep = 1

    def __init__(self, url: str, scratch: Path | None, settings: S3Settings | None = None) -> None:
        """Large blobs pass through unnamed files in `scratch`, as the system's temporary folder may be in RAM."""
        self.place, self._scratch, self._settings = url, scratch, settings or S3Settings()
        self._store = connect(url, self._settings)
        self.marked: bytes | None = None
        self._failure: tuple[float, str] | None = None
        self._clock: tuple[float, float] | None = None
        self._changing, self._changed = set[str](), threading.Condition()
        self._recent = OrderedDict[str, float]()
        """When the latest blobs were stored or touched: S3 tells it only to the second."""
        self._announced: dict[str, set[str]] = {}
        """Listed at first need. A listing that began before a takeover goes into the dict that was dropped then."""

    @contextmanager
    def _asking(self, *, may_lack: bool = False) -> Iterator[None]:
        """After a failure the next calls fail at once, or they would pile up behind their time limits."""
        if (failure := self._failure) and time.monotonic() < failure[0]:
            raise BlobsUnavailable(self.place, failure[1])
        try:
            yield
        except AlreadyExistsError:
            raise
        except (BaseError, FileNotFoundError) as error:
            if may_lack and isinstance(error, FileNotFoundError):
                if self.marked:  # the answer to a HEAD is the same if the whole bucket has gone
                    with self._asking():
                        self._store.head(MARKER)
                raise FileNotFoundError(f"{self.place} has no such object") from None
            cause = cause_of(error)
            if self.marked and not self._failure:
                log.warning("Blobs cannot be read or written in %s: %s", self.place, cause)
            self._failure = time.monotonic() + self._settings.rest_s, cause
            raise BlobsUnavailable(self.place, cause) from None
        self._failure = None

    @contextmanager
    def _alone_with(self, sha256: str) -> Iterator[None]:
        """Keeps collection from deleting a blob that has just been uploaded again."""
        with self._changed:
            self._changed.wait_for(lambda: sha256 not in self._changing)
            self._changing.add(sha256)
        try:
            yield
        finally:
            with self._changed:
                self._changing.remove(sha256)
                self._changed.notify_all()

    def _threatened(self) -> set[str]:
        """The blobs whose deletion was announced, and is not known to be over."""
        if _SPARE not in (announced := self._announced):
            announced.setdefault(_SPARE, {key.removeprefix(f"{_SPARE}/") for key, _ in self._objects(_SPARE)})
        return announced[_SPARE]

    def _send(self, data: bytes | BinaryIO, *keys: str) -> None:
        for key in keys:
            if not isinstance(data, bytes):
                data.seek(0)
            with self._asking():
                self._store.put(key, data, chunk_size=self._settings.part_bytes, max_concurrency=2)

    def _put(self, sha256: str, data: bytes | BinaryIO, suffix: str = "") -> None:
        with self._alone_with(sha256):
            spares = [_spare(sha256)] if not suffix and sha256 in self._threatened() else []
            self._send(data, *spares, _key(sha256) + suffix)
            with self._changed:
                self._recent.pop(sha256, None)
                self._recent[sha256] = time.time()
                if len(self._recent) > _MOST_RECENT:
                    self._recent.popitem(last=False)

    def _spool(self) -> BinaryIO:
        return cast(BinaryIO, SpooledTemporaryFile(CHUNK_BYTES, dir=str(self._scratch) if self._scratch else None))

    def upload(self) -> Upload:
        return _SpooledUpload(self._spool(), self._put)

    def write(self, sha256: str, data: bytes) -> None:
        self._put(sha256, data)

    def touch(self, sha256: str) -> None:
        if self.size(sha256) is not None:
            self._put(sha256, b"", _TOUCHED)

    def _read(self, sha256: str, start: int, size: int) -> tuple[bytes, int]:
        """A range, and the size of the whole. An empty object has no ranges, so the first is asked without."""

        def read(key: str) -> tuple[bytes, int]:
            with self._asking(may_lack=True):
                answer = self._store.get(key, options={"range": (start, start + size)} if start else None)
                whole = answer.meta["size"]
                return bytes(next(answer.stream(size), b"") if whole > size else answer.bytes())[:size], whole

        try:
            return read(_key(sha256))
        except FileNotFoundError:
            if (found := read(_spare(sha256)))[1] or sha256 == _EMPTY:
                return found
            raise

    def open(self, sha256: str) -> BinaryIO:
        """Fetched in ranges, each of which has the time limit of a request."""
        with ExitStack() as failed:
            file, whole = failed.enter_context(self._spool()), 1
            while file.tell() < whole:
                data, whole = self._read(sha256, file.tell(), self._settings.part_bytes)
                file.write(data)
            file.seek(0)
            failed.pop_all()
        return file

    def read_start(self, sha256: str, size: int) -> bytes:
        return self._read(sha256, 0, size)[0]

    def _head(self, key: str) -> tuple[int, float] | None:
        with suppress(FileNotFoundError), self._asking(may_lack=True):
            found = self._store.head(key)
            return found["size"], found["last_modified"].timestamp()
        return None

    def size(self, sha256: str) -> int | None:
        if sha256 in self._threatened():
            with self._alone_with(sha256), suppress(FileNotFoundError), self.open(sha256) as file:
                size = file.seek(0, os.SEEK_END)
                self._send(file, *(key for key in (_spare(sha256), _key(sha256)) if self._size(key) != size))
                return size
        return self._size(_key(sha256))

    def _size(self, key: str) -> int | None:
        return found[0] if (found := self._head(key)) else None

    def _lead_s(self) -> float:
        """The most by which S3's clock can be ahead of this machine's."""
        if self._clock is None or abs(time.time() - self._clock[0]) > self._settings.clock_s:
            now_s = time.time()
            with self._asking():
                self._store.put(_CLOCK, b"")
                self._clock = now_s, self._store.head(_CLOCK)["last_modified"].timestamp() + 1 - now_s
        return self._clock[1]

    def _is_older(self, sha256: str, modified_s: float, before_s: float) -> bool:
        return before_s == math.inf or max(self._recent.get(sha256, 0), modified_s - self._lead_s()) < before_s

    def _objects(self, prefix: str | None) -> Iterator[tuple[str, float]]:
        pages = self._store.list(prefix, chunk_size=1000)
        while True:
            with self._asking():
                page = next(pages, None)
            if not page:
                return
            yield from ((each["path"], each["last_modified"].timestamp()) for each in page)

    def older_than(self, shard: str | None, before_s: float) -> Iterator[str]:
        blob, latest_s = "", 0.0
        for key, modified_s in self._objects(shard):  # in the order of their keys, so a touch follows its blob
            if key != blob + _TOUCHED:
                if _is_blob(blob) and self._is_older(blob[3:], latest_s, before_s):
                    yield blob[3:]
                blob, latest_s = key, 0
            latest_s = max(latest_s, modified_s)
        if _is_blob(blob) and self._is_older(blob[3:], latest_s, before_s):
            yield blob[3:]
        for sha256 in [each for each in self._threatened().copy() if each.startswith(shard or "")]:
            times = self._times(sha256)
            if _key(sha256) not in times and times and self._is_older(sha256, max(times.values()), before_s):
                yield sha256

    def _times(self, sha256: str) -> dict[str, float]:
        """Of the objects that make up a blob."""
        times = {key: found[1] for key in (_key(sha256) + _TOUCHED, _key(sha256)) if (found := self._head(key))}
        if sha256 in self._threatened() and (found := self._head(_spare(sha256))) and found[0]:
            times[_spare(sha256)] = found[1]
        return times

    def destroy(self, sha256: str, if_before_s: float = math.inf, is_held: Callable[[], bool] = lambda: True) -> bool:
        """If the lock is still held once the deletion has been announced, every later server will know of it."""
        with self._alone_with(sha256):
            threatened, times, spare = self._threatened(), self._times(sha256), _spare(sha256)
            if not times or not self._is_older(sha256, max(times.values()), if_before_s) or not is_held():
                return False
            if is_first := sha256 not in threatened:
                threatened.add(sha256)  # it stays if a request fails, as that may still be carried out
                self._send(b"", spare)
            if not is_held():
                return False
            for key in [key for key in times if key != spare]:
                self._delete(key)
            if not is_held():
                return False
            if is_first:
                self._delete(spare)
                threatened.remove(sha256)
            elif spare in times:
                self._send(b"", spare)
            return _key(sha256) in times or spare in times

    def _delete(self, key: str) -> None:
        with suppress(FileNotFoundError), self._asking(may_lack=True):
            self._store.delete(key)

    def destroy_all(self, hashes: Collection[str]) -> None:
        blobs = {*map(_key, hashes), *map(_spare, hashes)}
        keys = [key for key, _ in self._objects(None) if key.removesuffix(_TOUCHED) in blobs] if blobs else []
        for start in range(0, len(keys), _DELETED_AT_ONCE):
            with self._asking():
                self._store.delete(keys[start : start + _DELETED_AT_ONCE])

    def marker(self) -> bytes | None:
        with suppress(FileNotFoundError), self._asking(may_lack=True):
            marker = bytes(self._store.get(MARKER).bytes())
            self.marked = marker
            return marker
        return None

    def mark(self, marker: bytes) -> bytes:
        if self.marker() is None:
            with suppress(AlreadyExistsError), self._asking():
                self._store.put(MARKER, marker, mode="create")
        return self.marker() or b""

    def is_empty(self) -> bool:
        return all(key.startswith(MARKER) for key, _ in self._objects(None))

    def take_over(self) -> None:
        """An upload is an unnamed local file until it is whole, so none is left."""
        self._announced = {}

"""Copying and verifying many blobs, several at once."""

import os
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from activemem_server.storage.blobs import BlobStore, copy_hashing
from activemem_server.storage.files import Progress, blob_path

_THREADS = 16
"""They hide S3's round trips, and share the disk's syncs."""


def faults_in(
    work: Callable[[str], str | None], hashes: Collection[str], progress: Progress, description: str
) -> dict[str, str]:
    """Does the work for each blob, and gathers the faults that it returns."""
    faults, running = dict[str, str](), deque[tuple[str, Future[str | None]]]()

    def finish(leaving: int) -> None:
        while len(running) > leaving:
            sha256, future = running.popleft()
            if fault := future.result():
                faults[sha256] = fault

    threads = ThreadPoolExecutor(_THREADS)
    try:
        for sha256 in progress(hashes, description):
            running.append((sha256, threads.submit(work, sha256)))
            finish(4 * _THREADS)
        finish(0)
    finally:
        threads.shutdown(cancel_futures=True)
    return faults


def fault_in(store: BlobStore, sha256: str) -> str | None:
    try:
        with store.open(sha256) as file:
            return None if copy_hashing(file) == sha256 else "damaged"
    except FileNotFoundError:
        return "missing"
    except OSError as error:  # one bad sector must not hide the state of all the other files
        return f"unreadable ({error.strerror})"


def _blaming(source: BlobStore, sha256: str, copy: Callable[[], str]) -> str | None:
    """A fault of the source is returned, and one of the target raised."""
    try:
        return None if copy() == sha256 else "damaged"
    except OSError:
        if fault := fault_in(source, sha256):
            return fault
        raise


def copy_to_folder(source: BlobStore, scratch: Path, sha256: str) -> str | None:
    """Within `filling`, which syncs the folders once for all."""

    def copy() -> str:
        with source.open(sha256) as original:
            (path := blob_path(scratch, sha256)).parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                found = copy_hashing(original, file)
                file.flush()
                os.fsync(file.fileno())
        return found

    return _blaming(source, sha256, copy)


def copy_to_store(source: BlobStore, target: BlobStore, sha256: str) -> str | None:
    """What is damaged is left out."""

    def copy() -> str:
        with source.open(sha256) as original, closing(target.upload()) as upload:
            if (found := copy_hashing(original, upload)) == sha256:
                upload.keep(sha256)
        return found

    return _blaming(source, sha256, copy)

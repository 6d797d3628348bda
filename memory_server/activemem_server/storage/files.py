"""Copying and hashing files, and filling a folder so that an unfinished one cannot pass for a whole one."""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from activemem_schemas.errors import InputError
from activemem_server.storage.disk import sync_folder
from activemem_server.storage.folder import BLOBS

UNFINISHED = "unfinished"
IGNORED = ("lost+found", ".DS_Store")
"""A folder that holds only these counts as empty."""

Progress = Callable[[Collection[str], str], Iterable[str]]
"""Takes things to work through and a description of the work, and hands them back one by one."""


def quietly(items: Collection[str], _: str) -> Iterable[str]:
    return items


def blob_path(folder: Path, sha256: str) -> Path:
    return folder / BLOBS / sha256[:2] / sha256


def hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fault_of(path: Path, sha256: str) -> str | None:
    if not path.is_file():
        return "missing"
    try:
        return None if hash_of(path) == sha256 else "damaged"
    except OSError as error:  # one bad sector must not hide the state of all the other files
        return f"unreadable ({error.strerror})"


def copy_checked(source: Path, target: Path, sha256: str) -> str | None:
    """Copies durably, and says what is wrong with the copy, if anything."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copyfile(source, target)
    except OSError:
        if fault := fault_of(source, sha256):
            return fault
        raise
    sync_file(target)
    return fault_of(target, sha256)


def sync_file(path: Path) -> None:
    """For a file within `filling`, whose syncs of the folders then empty the drive's cache for all at once."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def filling(folder: Path, *, last: str, may_hold: Collection[str] = ()) -> Iterator[Path]:
    """Yields a scratch folder whose contents move into `folder` at the end, with the one named `last` last."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a new or empty folder")
    is_new = not folder.exists()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if present := sorted({path.name for path in folder.iterdir()} - {*IGNORED, *may_hold}):
        raise InputError(f"{folder} is not empty (it holds {present[0]}); name a new folder, or move this one away")
    scratch = folder / UNFINISHED
    scratch.mkdir()
    try:
        yield scratch
        for inner, _, _ in os.walk(scratch):
            sync_folder(Path(inner))
        for path in sorted(scratch.iterdir(), key=lambda path: path.name == last):
            path.rename(folder / path.name)
            sync_folder(folder)
        sync_folder(folder.resolve().parent)
    finally:
        shutil.rmtree(scratch)
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # only if it is still empty

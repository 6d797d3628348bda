"""The data folder: its layout, and the lock that gives it to one process."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from activemem_schemas.errors import InputError
from activemem_server.storage.disk import write_private

JOURNAL = "journal.sqlite"
SHARED = "journal.postgresql"
"""Stands in the journal's place, and holds the id of the memory in PostgreSQL that this folder serves."""
MOVING = "moving.json"
"""Is there while the journal is on its way to or from PostgreSQL."""
RESTORING = "restoring.json"
BLOBS = "blobs"
INDEX = "index"
LOCK = "lock"
CLIENTS = "clients.json"


@contextmanager
def claim(data: Path) -> Iterator[None]:
    """Creates the folder if need be, and holds it until the block ends or the process dies."""
    if re.search("[\udc80-\udcff]", str(data.resolve())):  # Java garbles such a path, even behind a link
        raise InputError(f"cannot use {data.resolve()} as the data folder: BaseX needs a path that is UTF-8")
    lock = FileLock(data / LOCK, blocking=False)
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"the data folder {data} is in use by another server; stop that, or choose another") from None
    except OSError as error:
        raise InputError(f"cannot use {data} as the data folder: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def refuse_if_unfinished(data: Path) -> None:
    if (data / MOVING).exists():
        raise InputError(f"the memory of {data} is being moved; if that was interrupted, run `activemem move` again")
    if (data / RESTORING).exists():
        raise InputError(f"{data} is being restored; if that was interrupted, run `activemem restore` again")


def refuse_if_journal_is_missing(data: Path) -> None:
    """With a new, empty journal every blob would look unreferenced, and be collected."""
    if (data / SHARED).exists():
        raise InputError(
            f"the memory of {data} has its journal in PostgreSQL; name that with --journal or ACTIVEMEM_JOURNAL, "
            "bring it here with `activemem move`, or choose another data folder"
        )
    if not _has_journal(data):
        _refuse_remains(data, (BLOBS, INDEX))


def shared_memory(data: Path) -> str | None:
    """The id of the memory in PostgreSQL that it has served, if any. It refuses the folder of an embedded memory."""
    if _has_journal(data):
        raise InputError(
            f"{data} holds a memory with an embedded journal; take it to PostgreSQL with `activemem move`, "
            "leave out --journal and ACTIVEMEM_JOURNAL, or choose another data folder"
        )
    if (data / SHARED).exists():
        return (data / SHARED).read_text("ascii", "replace").strip()
    _refuse_remains(data, (BLOBS,) if any((data / BLOBS).glob("*/*")) else ())
    return None


def note_shared(data: Path, memory: str) -> None:
    write_private(data / SHARED, f"{memory}\n".encode())


def _has_journal(data: Path) -> bool:
    journal = data / JOURNAL
    return journal.is_file() and journal.stat().st_size > 0


def _refuse_remains(data: Path, names: tuple[str, ...]) -> None:
    if remains := [name for name in names if (data / name).exists()]:
        raise InputError(
            f"{data} holds a memory's {' and '.join(remains)}, but its {JOURNAL} is missing or empty; "
            "put that file back, restore a backup, or choose another data folder"
        )

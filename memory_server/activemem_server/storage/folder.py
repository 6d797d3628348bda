"""The data folder: its layout, and the lock that gives it to one process."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from activemem_schemas.errors import InputError

JOURNAL = "journal.sqlite"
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


def refuse_if_journal_is_missing(data: Path) -> None:
    """With a new, empty journal every blob would look unreferenced, and be collected."""
    journal = data / JOURNAL
    if journal.is_file() and journal.stat().st_size:
        return
    if remains := [name for name in (BLOBS, INDEX) if (data / name).exists()]:
        raise InputError(
            f"{data} holds a memory's {' and '.join(remains)}, but its {JOURNAL} is missing or empty; "
            "put that file back, restore a backup, or choose another data folder"
        )

"""Overwrites the copies of deleted rows that SQLite leaves in the journal's file, a stretch at a time.

`secure_delete` zeroes a deleted row and a freed page. But when rows move between pages, their old bytes stay in the
unallocated region of the page that they left. Only VACUUM clears that, and it holds up writes while it copies the whole
file. So those regions are zeroed here, by the layout in https://sqlite.org/fileformat2.html. SQLite never reads them,
so neither a reader nor a power cut part-way can notice.
"""

from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from struct import Struct
from typing import Protocol

from activemem_server.storage import disk
from activemem_server.storage.sqlite.connection import Connection

_STEP_BYTES = 16 * 2**20
_PATIENCE_MS = 200
_FILE_HEADER, _LOG_HEADER, _FRAME_HEADER = 100, 32, 24
_PAGE_HEADER = Struct(">BHHH")  # type, first freeblock, number of cells, start of their content
_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}
"""Of the four types of b-tree page."""
_MOST_PAGES = 2**25
"""Other pages begin with a page's number, whose first byte is no b-tree's type while there are fewer than this."""
_LOCK_BYTE = 2**30


class _Editor(Protocol):
    database: Connection

    def reconnect(self) -> None: ...


class Wipe:
    """Invariant: each page before `_next` is clean, unless it is in `_rewritten` or in the write-ahead log.

    SQLite may move an unwiped page's bytes to a page that has been wiped. So nothing but `step` empties the log
    meanwhile, and it wipes again whatever was in there.
    """

    def __init__(self, file: FileIO) -> None:
        self._file, self._log = file, Path(f"{file.name!s}-wal")
        self._next = 1
        self._rewritten: set[int] = set()
        self.done = False

    def step(self, editor: _Editor) -> bool:
        """False if a reader, such as a backup, was in the way."""
        size, pages, auto_vacuum = (
            editor.database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_size", "page_count", "auto_vacuum")
        )
        editor.database.execute("PRAGMA wal_autocheckpoint = 0")
        self._rewritten.update(self._logged(size))
        if not _empty_log(editor.database):
            return False
        if auto_vacuum or pages >= _MOST_PAGES:  # a page's first byte no longer tells its type
            editor.database.execute("VACUUM")
            self.done = _empty_log(editor.database)
            return self.done
        stretch = range(self._next, min(self._next + _STEP_BYTES // size, pages + 1))
        editor.database.execute("BEGIN IMMEDIATE")  # with the lock and an empty log, no process can change the file
        try:
            if self._log.stat().st_size:
                return False
            if sum(self._wipe(number, size) for number in sorted(self._rewritten.union(stretch)) if number <= pages):
                disk.sync(self._file.fileno())
        finally:
            editor.reconnect()  # or its cache would write the old bytes back
            editor.database.execute("PRAGMA wal_autocheckpoint = 0")
        self._next, self.done = stretch.stop, stretch.stop > pages
        self._rewritten.clear()
        return True

    def _logged(self, size: int) -> Iterator[int]:
        with self._log.open("rb", buffering=0) as log:  # SQLite holds no lock on this file
            for offset in range(_LOG_HEADER, self._log.stat().st_size, _FRAME_HEADER + size):
                log.seek(offset)
                if number := int.from_bytes(log.read(4)):
                    yield number

    def _wipe(self, number: int, size: int) -> bool:
        offset, header = (number - 1) * size, _FILE_HEADER if number == 1 else 0
        if offset == _LOCK_BYTE:
            return False
        self._file.seek(offset)
        page = self._file.read(size)
        kind, _, cells, content = _PAGE_HEADER.unpack_from(page, header)
        if kind not in _HEADER_SIZES:
            return False
        start, end = header + _HEADER_SIZES[kind] + 2 * cells, content or 65536
        if not start < end <= size or page.count(0, start, end) == end - start:
            return False
        self._file.seek(offset + start)
        self._file.write(bytes(end - start))
        return True


def _empty_log(database: Connection) -> bool:
    """Writes wait while this waits for readers, so it gives up soon."""
    (usual_ms,) = database.execute("PRAGMA busy_timeout").fetchone()
    database.execute(f"PRAGMA busy_timeout = {_PATIENCE_MS}")
    try:
        return not database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        database.execute(f"PRAGMA busy_timeout = {usual_ms}")

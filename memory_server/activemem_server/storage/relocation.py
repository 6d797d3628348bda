"""Moves a memory between its data folder, PostgreSQL and the stores of blobs.

The blobs go first and the journal second. Each is copied, verified, switched to in one step, and only then deleted
where it was, so that at any moment exactly one whole memory can be served.
"""

import hashlib
import math
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel

from activemem_schemas.errors import ActiveMemError, InputError
from activemem_server.storage import disk, folder
from activemem_server.storage.backends import open_journal
from activemem_server.storage.blob_stores import RECORD, Marker, open_blobs, store_at
from activemem_server.storage.blobs import BlobStore
from activemem_server.storage.files import Progress, quietly
from activemem_server.storage.journal import Journal
from activemem_server.storage.location import Location, database_name, memory_in, postgresql
from activemem_server.storage.private import PrivateFiles
from activemem_server.storage.sql.database import Database
from activemem_server.storage.sql.inspection import Inspection
from activemem_server.storage.sqlite.inspection import inspect
from activemem_server.storage.transfer import copy_to_store, fault_in, faults_in

_CERTIFICATE = "certificate.pem"
"""It stays in the data folder too, as clients may name it there."""
_PRIVATE = (folder.CLIENTS, "sign-outs.json", _CERTIFICATE, "key.pem", RECORD)
"""Those that belong to the memory. The others describe the servers that shared a database."""
_ARRIVING = "arriving.sqlite"


@dataclass(frozen=True)
class Moved:
    memory: str
    revision: int
    documents: int
    blobs: int
    faulty_blobs: dict[str, str]
    """In use, and missing or damaged before the move. What there is of them stays where it was."""


class _Crossing(BaseModel):
    """While this note is in the data folder, the journal is in that database if it is there at all, else here."""

    memory: str
    database: str


def move(
    source: Location, target: Location, progress: Progress = quietly, starting: Callable[[], object] = lambda: None
) -> Moved:
    """Both have the same data folder. It does only what is left to do, so it can be run again."""
    data = source.data
    if not source.journal and not any((data / name).exists() for name in (folder.JOURNAL, folder.SHARED)):
        raise InputError(f"{data} holds no memory; name its folder with --data, or its database with --journal")
    with folder.claim(data):
        _settle(data, filter(None, (source.journal, target.journal)))
        now = replace(source, journal=_journal_now(source, target))
        with now.inspect() as view:
            memory, faults = view.memory, view.faults()
        if faults:
            raise InputError(f"the journal is damaged ({faults[0]}); run `activemem check`")
        if target.journal and (found := memory_in(target.journal)):
            if not now.journal or found != memory:
                raise InputError(f"{database_name(target.journal)} holds a memory already; name an empty database")
            if database_name(now.journal) != database_name(target.journal):
                raise InputError("both databases hold this memory, or they are one; name an empty database")
            now = replace(now, journal=target.journal)
        faulty = _move_blobs(now, target, progress, starting)
        if now.journal != target.journal:
            if now.journal:
                _take_out(data, now.journal)
            if target.journal:
                _put_in(data, target.journal)
        with target.inspect() as view:
            return Moved(memory, view.revision, view.documents, len(view.blobs()), faulty)


def _journal_now(source: Location, target: Location) -> str | None:
    """An earlier attempt may have brought it part of the way, or all of it."""
    data = source.data
    if source.journal and memory_in(source.journal):
        return source.journal
    if (data / folder.JOURNAL).exists() and source.journal != target.journal:
        return None
    if target.journal and (served := folder.shared_memory(data)) and served == memory_in(target.journal):
        return target.journal
    return source.journal


def _move_blobs(source: Location, to: Location, progress: Progress, starting: Callable[[], object]) -> dict[str, str]:
    with closing(open_journal(source.data, source.journal)) as journal:
        if not (editor := journal.editor()):
            raise InputError("a server is running on this memory; stop it and its standbys first")
        with closing(editor):
            starting()
            old, new, faulty = store_at(source.data, source.blobs), store_at(to.data, to.blobs), dict[str, str]()
            if not journal.private.read(RECORD):  # from here on, no server takes a half-filled store for its own
                journal.private.write(RECORD, open_blobs(source.data, source.blobs, journal).marker() or b"")
            if Marker.of(new) != Marker.parse(journal.private.read(RECORD), RECORD):
                faulty = _copy_blobs(journal, open_blobs(source.data, source.blobs, journal), new, progress)
                journal.private.write(RECORD, new.marker() or b"")
            elif old.place != new.place and Marker.of(old) == Marker.of(new) and not _are_one(old, new):
                raise InputError(f"{new.place} is a copy of {old.place}; name a new folder or prefix")
            if (marker := Marker.of(old)) and marker.memory == journal.memory and marker != Marker.of(new):
                old.take_over()
                old.destroy_all(_listed(old) - (set(journal.blobs_since(0)) - _listed(new)))
            return faulty


def _are_one(store: BlobStore, other: BlobStore) -> bool:
    """Two paths may lead to one store, and a copy has the same marker."""
    probe = secrets.token_bytes()
    store.write(sha256 := hashlib.sha256(probe).hexdigest(), probe)
    try:
        return other.size(sha256) is not None
    finally:
        store.destroy(sha256)


def _copy_blobs(journal: Journal, old: BlobStore, new: BlobStore, progress: Progress) -> dict[str, str]:
    """Also those that no document names now: they have their time of grace, or an erasure is not yet through."""
    if (marker.memory != journal.memory) if (marker := Marker.of(new)) else not new.is_empty():
        raise InputError(f"{new.place} is not empty, or is another memory's; name a new folder or prefix")
    new.mark(Marker.new(journal.memory, new).to_bytes())
    new.take_over()
    wanted, there = _listed(old), _listed(new)
    new.destroy_all(there - wanted)  # an earlier attempt copied them, and they may have been erased since

    def copy(sha256: str) -> str | None:
        if sha256 in there and not fault_in(new, sha256):
            return None
        if fault := copy_to_store(old, new, sha256):
            return fault
        if fault := fault_in(new, sha256):
            raise ActiveMemError(f"the copy of the blob {sha256} in {new.place} is {fault}; nothing has been moved")
        return None

    faults = faults_in(copy, wanted, progress, "Copying blobs")
    used = journal.blobs_since(0)
    return {sha256: faults.get(sha256, "missing") for sha256 in used if sha256 in faults or sha256 not in wanted}


def _listed(store: BlobStore) -> set[str]:
    return set(store.older_than(None, math.inf))


@contextmanager
def _crossing(data: Path, url: str, *, into_database: bool) -> Iterator[None]:
    """An error that came after the commit, such as a lost answer, does not make it a failure."""
    try:
        yield
    except ActiveMemError:
        with suppress(ActiveMemError):
            _settle(data, [url])
            if (data / folder.SHARED).exists() == into_database:
                return
        raise
    _settle(data, [url])


def _put_in(data: Path, url: str) -> None:
    files = PrivateFiles(data)
    private = {name: value for name in _PRIVATE if (value := files.read(name)) is not None}
    with inspect(data / folder.JOURNAL) as view:
        _begin(data, view.memory, url)
    with _crossing(data, url, into_database=True):
        postgresql().load(data / folder.JOURNAL, url, private)


def _take_out(data: Path, url: str) -> None:
    arriving = data / _ARRIVING
    with _crossing(data, url, into_database=False), postgresql().emptying(url), postgresql().inspect(url) as original:
        _begin(data, original.memory, url)
        original.copy_to(arriving)
        with inspect(arriving, live=False) as copy:
            if _digest(copy) != _digest(original):
                raise ActiveMemError(f"the copy of the journal in {data} differs; it stays in PostgreSQL")
        private = original.private()
        for name in _PRIVATE:
            (data / name).unlink(missing_ok=True)
            if name in private:
                disk.write_private(data / name, private[name])
        disk.replace(arriving, data / folder.JOURNAL)
        disk.sync_folder(data)


def _begin(data: Path, memory: str, url: str) -> None:
    disk.write_private(
        data / folder.MOVING, _Crossing(memory=memory, database=database_name(url)).model_dump_json().encode()
    )


def _settle(data: Path, urls: Iterable[str]) -> None:
    """Ends a crossing, whether it was completed or interrupted, by deleting what is left on the other side."""
    if not (data / folder.MOVING).exists():
        return
    crossing = _Crossing.model_validate_json((data / folder.MOVING).read_bytes())
    if not (url := next((each for each in urls if database_name(each) == crossing.database), None)):
        raise InputError(f"a move to or from {crossing.database} was interrupted; run that command again")
    if memory_in(url) == crossing.memory:
        _verify(data, url)
        folder.note_shared(data, crossing.memory)
        stale = [name + end for name in (folder.JOURNAL, _ARRIVING) for end in ("", "-wal", "-shm", "-journal")]
        stale += [name for name in _PRIVATE if name != _CERTIFICATE]
    elif (data / folder.JOURNAL).exists():
        stale = [folder.SHARED]
    else:
        raise InputError(f"the memory is neither in {crossing.database} nor in {data}; restore a backup")
    for name in stale:
        (data / name).unlink(missing_ok=True)
    if (data / folder.INDEX).exists():  # a copy of the documents, which no erasure would reach if this folder is left
        shutil.rmtree(data / folder.INDEX)
    disk.sync_folder(data)
    (data / folder.MOVING).unlink()
    disk.sync_folder(data)


def _verify(data: Path, url: str) -> None:
    if not (data / folder.JOURNAL).exists():
        return
    with inspect(data / folder.JOURNAL) as file, postgresql().inspect(url) as database:
        served_since = database.revision >= file.revision and not database.private().keys() <= set(_PRIVATE)
        if not served_since and _digest(file) != _digest(database):
            raise ActiveMemError(
                f"the journal in {database_name(url)} differs from that in {data}, which is kept; "
                "empty the database, and run this again"
            )


def _digest(view: Inspection) -> int:
    digest = _Digest()
    view.copy_rows(cast(Database, digest))
    return digest.total


class _Digest:
    """Takes a database's place in a copy, and sums the hashes of the rows, whose order differs between engines."""

    total = 0

    def insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        self.total += sum(int.from_bytes(hashlib.sha256(repr((table, *row)).encode()).digest()) for row in rows)

    def run(self, statement: str, *values: object) -> None:
        self.insert(statement, [values])

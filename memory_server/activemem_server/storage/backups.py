"""Backs up a memory while its server runs, and restores one. A backup is the same wherever the memory is kept."""

import secrets
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ValidationError

from activemem_schemas.errors import ActiveMemError, InputError
from activemem_server.storage import folder
from activemem_server.storage.blob_stores import RECORD, Marker, store_at
from activemem_server.storage.blobs import BlobStore
from activemem_server.storage.disk import sync_folder, write_private
from activemem_server.storage.files import UNFINISHED, Progress, copy_checked, filling, hash_of, quietly, sync_file
from activemem_server.storage.location import Location, database_name, memory_in, postgresql
from activemem_server.storage.private import PrivateFiles
from activemem_server.storage.sqlite.inspection import inspect, renew
from activemem_server.storage.sqlite.upgrading import upgrade
from activemem_server.storage.transfer import copy_to_folder, copy_to_store, fault_in, faults_in

RECEIPT = "backup.json"
SNAPSHOT = "snapshot.sqlite"
"""Not named like a journal, so that no server can be started on a backup and carry on under the original's id."""
_ATTEMPTS = 5
_COPYING = "Copying blobs"


class Backup(BaseModel):
    made: datetime
    revision: int
    documents: int
    blobs: int
    snapshot_sha256: str
    faulty_blobs: list[str]
    """Missing or damaged in the memory already."""
    faulty_documents: list[str] = []
    """What was damaged in the journal already. The rest is worth having, so this stops no backup."""


def back_up(
    data: Path, target: Path, progress: Progress = quietly, *, journal: str | None = None, blobs: str | None = None
) -> Backup:
    """Holds the memory as it was at one revision, with everything acknowledged before this call."""
    source = Location(data, journal, blobs)
    store = source.blob_store()
    for name, inner in [("the data folder", data), ("the blobs' folder", Path(store.place))]:
        if target.resolve().is_relative_to(inner.resolve()):
            raise InputError(f"a backup cannot lie inside {name} {inner}; name a folder outside it")
    with filling(target, last=RECEIPT) as scratch:
        snapshot, copied = scratch / SNAPSHOT, set[str]()
        for _ in range(_ATTEMPTS):
            snapshot.unlink(missing_ok=True)
            with source.inspect() as original:
                original.copy_to(snapshot)
            with inspect(snapshot, live=False) as copy:
                revision, documents, used, faults = copy.revision, copy.documents, copy.blobs(), copy.faults()
                damage = [] if faults else [each.fault for each in copy.damage()]
            if faults:
                raise InputError(f"the journal in {source} is damaged ({faults[0]}); run `activemem check`")
            faulty = faults_in(partial(copy_to_folder, store, scratch), used.keys() - copied, progress, _COPYING).keys()
            if not faulty:
                break
            copied |= used.keys() - faulty
            with source.inspect() as now:
                if faulty <= now.blobs().keys():  # otherwise some were erased after the snapshot
                    break
        else:
            raise ActiveMemError("objects kept being erased during the backup; run it again")
        for path in list((scratch / folder.BLOBS).glob("*/*")):
            if path.name not in used:
                path.unlink()
        (scratch / folder.BLOBS).mkdir(exist_ok=True)
        backup = Backup(
            made=datetime.now(UTC),
            revision=revision,
            documents=documents,
            blobs=len(used),
            snapshot_sha256=hash_of(snapshot),
            faulty_blobs=sorted(faulty),
            faulty_documents=damage,
        )
        (scratch / RECEIPT).write_text(backup.model_dump_json(indent=2), "utf-8")
        sync_file(scratch / RECEIPT)
    return backup


def read_receipt(source: Path) -> Backup:
    try:
        return Backup.model_validate_json((source / RECEIPT).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{source} is not a finished backup: it has no {RECEIPT}") from None
    except ValidationError:
        raise InputError(f"{source / RECEIPT} is damaged; use another backup") from None


class _Restoring(BaseModel):
    """A note in the data folder, by which another attempt knows what it finds in the store and database for its own."""

    snapshot_sha256: str
    database: str | None
    marker: Marker


def restore(
    source: Path, data: Path, progress: Progress = quietly, *, journal: str | None = None, blobs: str | None = None
) -> tuple[Backup, list[str]]:
    """Makes a memory with a new id where there is none. Also returns the blobs that are missing or damaged.

    It can be run again after an interruption.
    """
    backup, originals, store = read_receipt(source), store_at(source, None), store_at(data, blobs)
    plan, note = _plan(backup, data, journal, store), data / folder.RESTORING
    marker = plan.marker
    if journal and (loaded := memory_in(journal)) not in (None, marker.memory):
        raise InputError(f"{database_name(journal)} holds a memory already; name an empty database")
    apart = Path(store.place).resolve() != (data / folder.BLOBS).resolve()
    if apart and ((found != marker.to_bytes()) if (found := store.marker()) else not store.is_empty()):
        raise InputError(f"{store.place} is in use, or is not empty; name a new folder or prefix")
    with folder.claim(data):
        if note.exists():
            _clear(data)
        last = folder.SHARED if journal else folder.JOURNAL
        with filling(data, last=last, may_hold=[folder.LOCK, note.name]) as scratch, ExitStack() as failed:
            if not note.exists():
                failed.callback(note.unlink, missing_ok=True)
                write_private(note, plan.model_dump_json().encode())
            file = scratch / folder.JOURNAL
            if fault := copy_checked(source / SNAPSHOT, file, backup.snapshot_sha256):
                raise InputError(f"{source / SNAPSHOT} is {fault}; use another backup")
            renew(file, marker.memory)
            with inspect(file, live=False) as view:
                used = view.blobs()
            private = {}
            if apart or journal:
                failed.pop_all()
                private[RECORD] = _mark(store if apart else store_at(scratch, None), marker)
            copy: Callable[[str], str | None] = partial(copy_to_folder, originals, scratch)
            if apart:  # once the journal is loaded, a server may have erased some
                copy = partial(fault_in, originals) if journal and loaded else partial(copy_to_store, originals, store)
            faulty = list(faults_in(copy, used, progress, _COPYING))
            if journal:
                if not loaded:
                    upgrade(file)
                    postgresql().load(file, journal, private)
                for path in scratch.glob(f"{folder.JOURNAL}*"):
                    path.unlink()
                folder.note_shared(scratch, marker.memory)
            elif private:
                PrivateFiles(scratch).write(RECORD, private[RECORD])
            failed.pop_all()
        note.unlink()
        sync_folder(data)
    return backup, faulty


def _plan(backup: Backup, data: Path, journal: str | None, store: BlobStore) -> _Restoring:
    """That of an interrupted attempt, if there was one."""
    database = database_name(journal) if journal else None
    if not (note := data / folder.RESTORING).exists():
        marker = Marker.new(secrets.token_hex(16), store)
        return _Restoring(snapshot_sha256=backup.snapshot_sha256, database=database, marker=marker)
    plan = _Restoring.model_validate_json(note.read_bytes())
    if (plan.snapshot_sha256, plan.database, plan.marker.place) != (backup.snapshot_sha256, database, store.place):
        raise InputError(
            f"another restore into {data} was interrupted; run that command again, or delete this folder and "
            f"empty {' and '.join(filter(None, (plan.database, plan.marker.place)))}"
        )
    return plan


def _clear(data: Path) -> None:
    """Of what an interrupted attempt has made. No server has started there, as its note keeps them out."""
    for name in (UNFINISHED, folder.BLOBS):
        if (data / name).exists():
            shutil.rmtree(data / name)
    for name in (folder.JOURNAL, folder.SHARED, RECORD):
        (data / name).unlink(missing_ok=True)


def _mark(store: BlobStore, marker: Marker) -> bytes:
    if store.mark(marker.to_bytes()) != marker.to_bytes():
        raise InputError(f"another memory has just taken {store.place}; name another")
    return marker.to_bytes()

"""Backs up a data folder while its server runs, and restores one."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from activemem_schemas.errors import ActiveMemError, InputError
from activemem_server.storage import folder
from activemem_server.storage.files import Progress, blob_path, copy_checked, filling, hash_of, quietly, sync_file
from activemem_server.storage.sqlite.inspection import inspect, renew

RECEIPT = "backup.json"
SNAPSHOT = "snapshot.sqlite"
"""Not named like a journal, so that no server can be started on a backup and carry on under the original's id."""
_ATTEMPTS = 5


class Backup(BaseModel):
    made: datetime
    revision: int
    documents: int
    blobs: int
    snapshot_sha256: str
    faulty_blobs: list[str]
    """Missing or damaged in the data folder already."""
    faulty_documents: list[str] = []
    """What was damaged in the journal already. The rest is worth having, so this stops no backup."""


def back_up(data: Path, target: Path, progress: Progress = quietly) -> Backup:
    """Holds the memory as it was at one revision, with everything acknowledged before this call."""
    journal = data / folder.JOURNAL
    if target.resolve().is_relative_to(data.resolve()):
        raise InputError(f"a backup cannot lie inside the data folder {data}; name a folder outside it")
    with filling(target, last=RECEIPT) as scratch:
        snapshot, copied = scratch / SNAPSHOT, set[str]()
        for _ in range(_ATTEMPTS):
            snapshot.unlink(missing_ok=True)
            with inspect(journal) as original:
                original.copy_to(snapshot)
            with inspect(snapshot, live=False) as copy:
                revision, documents, blobs, faults = copy.revision, copy.documents, copy.blobs(), copy.faults()
                damage = [] if faults else [each.fault for each in copy.damage()]
            if faults:
                raise InputError(f"the journal in {data} is damaged ({faults[0]}); run `activemem check`")
            for sha256 in progress(blobs.keys() - copied, "Copying blobs"):
                if not copy_checked(blob_path(data, sha256), blob_path(scratch, sha256), sha256):
                    copied.add(sha256)
            faulty = blobs.keys() - copied
            with inspect(journal) as now:
                if not faulty or faulty <= now.blobs().keys():  # otherwise some were erased after the snapshot
                    break
        else:
            raise ActiveMemError("objects kept being erased during the backup; run it again")
        for path in list((scratch / folder.BLOBS).glob("*/*")):
            if path.name not in blobs:
                path.unlink()
        (scratch / folder.BLOBS).mkdir(exist_ok=True)
        backup = Backup(
            made=datetime.now(UTC),
            revision=revision,
            documents=documents,
            blobs=len(blobs),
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


def restore(source: Path, data: Path, progress: Progress = quietly) -> tuple[Backup, list[str]]:
    """Makes a memory with a new id in an empty folder. Also returns the blobs that are missing or damaged."""
    backup = read_receipt(source)
    with folder.claim(data), filling(data, last=folder.JOURNAL, may_hold=[folder.LOCK]) as scratch:
        journal = scratch / folder.JOURNAL
        if fault := copy_checked(source / SNAPSHOT, journal, backup.snapshot_sha256):
            raise InputError(f"{source / SNAPSHOT} is {fault}; use another backup")
        with inspect(journal, live=False) as copy:
            blobs = copy.blobs()
        faulty = [
            sha256
            for sha256 in progress(blobs, "Copying blobs")
            if copy_checked(blob_path(source, sha256), blob_path(scratch, sha256), sha256)
        ]
        renew(journal)
    return backup, faulty

"""Chooses where the blobs are kept, and makes sure that they are this journal's.

Collection deletes what the journal does not name, so a store must never meet another journal. It has a marker with
the memory's id and an id of its own, and the journal keeps a copy of that.
"""

import os
import secrets
from pathlib import Path

from pydantic import BaseModel, ValidationError

from activemem_schemas.errors import InputError
from activemem_server.storage import folder
from activemem_server.storage.blob_folder import BlobFolder
from activemem_server.storage.blobs import MARKER, BlobStore
from activemem_server.storage.journal import Journal

RECORD = "blob-store.json"
"""In `Journal.private`. An embedded memory that keeps its blobs in its data folder has none."""


class Marker(BaseModel):
    memory: str
    store: str
    place: str
    """Where the store was when it was marked, for messages. Each server may reach it by another path."""

    @classmethod
    def new(cls, memory: str, store: BlobStore) -> "Marker":
        return cls(memory=memory, store=secrets.token_hex(16), place=store.place)

    @classmethod
    def parse(cls, data: bytes | None, name: str) -> "Marker | None":
        try:
            return None if data is None else cls.model_validate_json(data)
        except ValidationError:
            raise InputError(
                f"{name} is damaged; {MARKER} among the blobs and {RECORD} are copies of each other"
            ) from None

    @classmethod
    def of(cls, store: BlobStore) -> "Marker | None":
        return cls.parse(store.marker(), f"{MARKER} in {store.place}")

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=2).encode()


def store_at(data: Path, where: str | None) -> BlobStore:
    """Unchecked, and it changes nothing."""
    if not where or "://" not in where:
        return BlobFolder(Path(where).expanduser().absolute() if where else data.absolute() / folder.BLOBS)
    try:
        from activemem_server.storage.blob_bucket import BlobBucket
    except ModuleNotFoundError:
        raise InputError("blobs on S3 need an extra: in activemem's source folder, `pip install '.[s3]'`") from None
    return BlobBucket(where, data if os.access(data, os.W_OK) else None)


def is_built_in(data: Path, store: BlobStore) -> bool:
    """Whether it is an embedded memory's own folder."""
    return (data / folder.JOURNAL).exists() and Path(store.place).resolve() == (data / folder.BLOBS).resolve()


def check_store(store: BlobStore, memory: str, record: bytes | None) -> Marker | None:
    """Refuses a store that is another memory's, or not the one that the journal has recorded."""
    recorded, found = Marker.parse(record, RECORD), Marker.of(store)
    if found and found.memory != memory:
        raise InputError(
            f"{store.place} holds the blobs of another memory ({found.memory}, where this is {memory}); "
            "give this one its own --blobs, or give --journal and --data as for that one"
        )
    if recorded and not found and recorded.place == store.place:
        raise InputError(
            f"{store.place} has lost its {MARKER}; mount it, or put its contents back, or restore a backup"
        )
    if recorded and found != recorded:
        raise InputError(
            f"this memory's blobs are in {recorded.place}, and {store.place} does not hold them; give --blobs the "
            "same bucket or shared folder on every server, or change it with `activemem move`"
        )
    return found


def open_blobs(data: Path, where: str | None, journal: Journal) -> BlobStore:
    """It blocks, and deletes nothing. Servers that start at once may all call it."""
    store, record = store_at(data, where), journal.private.read(RECORD)
    built_in = is_built_in(data, store)
    empty = not (record or built_in) and store.is_empty()  # first, as another server marks it before it fills it
    if not check_store(store, journal.memory, record) and not built_in:
        if not empty:
            raise InputError(f"{store.place} is not empty, and is no memory's; give --blobs a new folder or prefix")
        if not journal.private.read(RECORD) and (journal.blobs_since(0) or not store_at(data, None).is_empty()):
            raise InputError(
                f"this memory's blobs are in {data / folder.BLOBS}; to have them in {store.place}, use `activemem move`"
            )
    marker = store.mark(Marker.new(journal.memory, store).to_bytes())
    check_store(store, journal.memory, record)
    if not built_in:
        check_store(store, journal.memory, journal.private.setdefault(RECORD, marker))
    return store


def refuse_if_moved(store: BlobStore, journal: Journal) -> None:
    """For a server that takes over: a move may have come since it opened the store. It does not ask the store."""
    if (recorded := Marker.parse(journal.private.read(RECORD), RECORD)) and recorded != Marker.parse(
        store.marked, MARKER
    ):
        raise InputError(f"this memory's blobs have been moved to {recorded.place}; start with that as --blobs")

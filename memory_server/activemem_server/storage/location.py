"""Where a memory is kept, for the commands that work on it without a server."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from activemem_schemas.errors import InputError
from activemem_server.storage import folder
from activemem_server.storage.backends import inspect_journal, require_postgresql
from activemem_server.storage.blob_stores import RECORD, check_store, is_built_in, store_at
from activemem_server.storage.blobs import BlobStore
from activemem_server.storage.private import PrivateFiles
from activemem_server.storage.sql.inspection import Inspection


@dataclass(frozen=True)
class Location:
    """As `--data`, `--journal` and `--blobs` name it."""

    data: Path
    journal: str | None = field(default=None, repr=False)
    blobs: str | None = None

    def __str__(self) -> str:
        journal = database_name(self.journal) if self.journal else str(self.data)
        blobs = self.blobs or (self.data / folder.BLOBS if self.journal else None)
        return f"{journal} and {blobs}" if blobs else journal

    def inspect(self) -> AbstractContextManager[Inspection]:
        folder.refuse_if_unfinished(self.data)
        if not self.journal and (self.data / folder.SHARED).exists():
            folder.refuse_if_journal_is_missing(self.data)
        return inspect_journal(self.data, self.journal)

    def blob_store(self) -> BlobStore:
        """For reading. It refuses a store that is not this memory's, where every blob would seem to be missing."""
        with self.inspect() as view:
            memory = view.memory
        if self.journal:
            with postgresql().inspect(self.journal) as shared:
                record = shared.private().get(RECORD)
        else:
            record = PrivateFiles(self.data).read(RECORD)
        store = store_at(self.data, self.blobs)
        if not check_store(store, memory, record) and not is_built_in(self.data, store):
            raise InputError(f"{store.place} does not hold this memory's blobs; give --blobs as for its server")
        return store


def database_name(url: str) -> str:
    """Without the password, which may also be among the parameters."""
    scheme, _, rest = url.partition("?")[0].partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}"


def memory_in(url: str) -> str | None:
    """The id of the one that a database holds."""
    if not postgresql().holds_memory(url):
        return None
    with postgresql().inspect(url) as view:
        return str(view.memory)


def postgresql() -> ModuleType:
    require_postgresql()
    from activemem_server.storage.postgresql import copying

    return copying

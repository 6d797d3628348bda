"""The one place that chooses where the journal is kept."""

import sqlite3
from contextlib import AbstractContextManager, ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

from activemem_schemas.errors import InputError
from activemem_server.storage import folder
from activemem_server.storage.journal import Journal
from activemem_server.storage.sql.inspection import Inspection
from activemem_server.storage.sqlite.inspection import inspect
from activemem_server.storage.sqlite.journal import SqliteJournal

STORAGE_ERRORS = (OSError, sqlite3.OperationalError)
"""What they raise when they cannot be read or written, as on a full disk. Any other error is a bug."""


def require_postgresql() -> None:
    """Call it before importing anything from `storage.postgresql`."""
    if not find_spec("asyncpg"):
        raise InputError("a journal in PostgreSQL needs asyncpg: install activemem with its extra, `.[postgresql]`")


def open_journal(data: Path, url: str | None) -> Journal:
    """In a data folder that has been claimed. It takes no lock. An earlier format is brought up to date."""
    folder.refuse_if_unfinished(data)
    if url is None:
        folder.refuse_if_journal_is_missing(data)
        return SqliteJournal(data / folder.JOURNAL)
    require_postgresql()
    from activemem_server.storage.postgresql.journal import PostgresJournal

    served = folder.shared_memory(data)
    with ExitStack() as failed:
        journal = failed.enter_context(closing(PostgresJournal(url, served)))
        if served is None:
            folder.note_shared(data, journal.memory)
        failed.pop_all()
    return journal


def inspect_journal(data: Path, url: str | None) -> AbstractContextManager[Inspection]:
    """Whether or not a server has it open."""
    if url is None:
        return inspect(data / folder.JOURNAL)
    require_postgresql()
    from activemem_server.storage.postgresql import copying

    return copying.inspect(url)

"""The one place that chooses where the journal is kept."""

import sqlite3
from pathlib import Path

from activemem_server.storage import folder
from activemem_server.storage.journal import Journal
from activemem_server.storage.sqlite.journal import SqliteJournal

STORAGE_ERRORS = (OSError, sqlite3.OperationalError)
"""What they raise when they cannot be read or written, as on a full disk. Any other error is a bug."""


def open_journal(data: Path, url: str | None) -> Journal:
    """In a data folder that has been claimed. It takes no lock. An earlier format is brought up to date."""
    folder.refuse_if_journal_is_missing(data)
    return SqliteJournal(data / folder.JOURNAL)

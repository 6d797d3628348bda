"""The journal's tables, and the steps that bring an older journal up to date."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from activemem_schemas.errors import InputError
from activemem_server.storage.sql.database import checksum
from activemem_server.storage.sqlite.connection import connect

_APPLICATION_ID = 0x414D454D  # "AMEM"

# As bytes, because damage may have left text that is not UTF-8.
_VERSION_SUM = "checksum(CAST(id AS BLOB), CAST(kind AS BLOB), CAST(label AS BLOB), CAST(xml AS BLOB))"
_SCHEMA_SUM = "checksum(CAST(kind AS BLOB), CAST(layer AS BLOB), CAST(xsd AS BLOB))"

MIGRATIONS: tuple[str, ...] = (
    f"""
    PRAGMA application_id = {_APPLICATION_ID};

    -- floor: every change after it is kept. erased: the latest erasure. scrubbed: the latest that has left the disk.
    CREATE TABLE meta (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
    INSERT INTO meta VALUES ('memory', lower(hex(randomblob(16)))), ('floor', 0), ('erased', 0), ('scrubbed', 0);

    -- The only copy of any XML. At or below the floor, only the versions that were current there remain.
    CREATE TABLE changes (
        revision INTEGER PRIMARY KEY, action TEXT NOT NULL, id TEXT NOT NULL, born INTEGER NOT NULL,
        previous INTEGER, stored REAL NOT NULL, layer TEXT NOT NULL, kind TEXT NOT NULL, label TEXT, xml TEXT
    );

    -- The current version of each document. born is the revision that inserted it.
    CREATE TABLE documents (
        born INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, revision INTEGER NOT NULL UNIQUE,
        layer TEXT NOT NULL, kind TEXT NOT NULL, label TEXT, camera TEXT, time TEXT NOT NULL, expires REAL
    );
    CREATE INDEX by_kind ON documents (kind);
    CREATE INDEX by_time ON documents (kind, time);
    CREATE INDEX by_label ON documents (label, kind) WHERE label IS NOT NULL;
    CREATE INDEX by_label_and_time ON documents (label, kind, time) WHERE label IS NOT NULL;
    CREATE INDEX by_camera ON documents (camera, kind) WHERE camera IS NOT NULL;
    CREATE INDEX by_expiry ON documents (expires) WHERE expires IS NOT NULL;

    -- m:from, of every version in changes.
    CREATE TABLE sources (revision INTEGER, source TEXT, PRIMARY KEY (revision, source)) WITHOUT ROWID;
    CREATE INDEX by_source ON sources (source);

    -- m:blob, of current versions only.
    CREATE TABLE blob_uses (born INTEGER, sha256 TEXT, PRIMARY KEY (born, sha256)) WITHOUT ROWID;
    CREATE INDEX by_blob ON blob_uses (sha256);

    -- The answers to writes with an idempotency key, under their last revision.
    CREATE TABLE receipts (
        revision INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, stored REAL NOT NULL, checksum INTEGER,
        answer TEXT NOT NULL
    );

    CREATE TABLE agents (
        name TEXT, cameras TEXT, instance TEXT, lease TEXT, cursor INTEGER, PRIMARY KEY (name, cameras)
    ) WITHOUT ROWID;
    CREATE TABLE schemas (kind TEXT PRIMARY KEY, layer TEXT NOT NULL, xsd TEXT NOT NULL);
    CREATE TABLE erased_labels (digest TEXT PRIMARY KEY, revision INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE erased_blobs (sha256 TEXT PRIMARY KEY) WITHOUT ROWID;
    """,
    f"""
    -- summed: the versions up to this revision got their checksums in this step, not when they were written.
    INSERT INTO meta SELECT 'summed', ifnull(max(revision), 0) FROM changes;
    ALTER TABLE changes ADD COLUMN checksum INTEGER;
    UPDATE changes SET checksum = {_VERSION_SUM} WHERE xml IS NOT NULL;
    ALTER TABLE schemas ADD COLUMN checksum INTEGER;
    UPDATE schemas SET checksum = {_SCHEMA_SUM};

    ALTER TABLE changes RENAME COLUMN born TO first_revision;
    ALTER TABLE documents RENAME COLUMN born TO first_revision;
    ALTER TABLE blob_uses RENAME COLUMN born TO first_revision;

    -- The erasures that are under way, and the revision at which each began.
    CREATE TABLE erasures (label TEXT PRIMARY KEY, revision INTEGER NOT NULL) WITHOUT ROWID;

    -- The blob that stands for each in which an object was blanked, while that object's label stays erased.
    CREATE TABLE blanked (original TEXT PRIMARY KEY, sha256 TEXT NOT NULL, digest TEXT NOT NULL) WITHOUT ROWID;
    CREATE INDEX by_blanked_blob ON blanked (sha256);
    CREATE INDEX by_blanked_label ON blanked (digest);

    -- Each object's id under the label that it has now, and the labels that have been given up for that one.
    CREATE TABLE objects (label TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE) WITHOUT ROWID;
    -- A former label lapses with its rename, the document's id.
    CREATE TABLE former_labels (label TEXT PRIMARY KEY, successor TEXT NOT NULL, rename TEXT NOT NULL) WITHOUT ROWID;
    -- upgrading.py fills both, and then deletes this row.
    INSERT INTO meta VALUES ('unfinished-renames', 1);
    """,
)
"""Step N takes a journal from format N to format N + 1. Add steps; never edit one that has been released."""

FORMAT = len(MIGRATIONS)


def format_of(path: Path, newest: int = FORMAT) -> int:
    """The format of a journal that this version can open, or 0 if there is none yet. Changes nothing."""
    if not path.is_file():
        return 0
    # Even a read-only connection creates the WAL files; `immutable` does not, and is right if there are none.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as database:
            found: int = database.execute("PRAGMA user_version").fetchone()[0]
            ours = database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
            empty = database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] == 0
    except sqlite3.Error as error:
        raise InputError(f"cannot read the journal {path}: {error}; restore a backup") from None
    if not ours and not empty:
        raise InputError(f"{path} is not an activemem journal; choose another data folder")
    if found > newest:
        raise InputError(f"{path} has format {found}, and this activemem reads up to {newest}; upgrade activemem")
    return found


def migrate(path: Path, migrations: Sequence[str] = MIGRATIONS) -> None:
    """Creates or upgrades a journal. Each step is one transaction, so an interrupted upgrade can be run again."""
    found = format_of(path, len(migrations))
    try:
        with closing(connect(path)) as database:
            database.execute("PRAGMA journal_mode = WAL")
            database.create_function("checksum", -1, checksum)
            for number, step in enumerate(migrations[found:], found + 1):
                database.executescript(f"BEGIN; {step}; PRAGMA user_version = {number}; COMMIT;")
    except sqlite3.Error as error:
        raise InputError(f"cannot bring the journal {path} up to format {len(migrations)}: {error}") from None

"""The journal's tables, and the steps that bring an older journal up to date. `sqlite/format.py` explains them."""

from collections.abc import Sequence

from activemem_schemas.errors import InputError
from activemem_server.storage.postgresql.connection import Connection
from activemem_server.storage.postgresql.server import SCHEMA

WRITING_LOCK, _FORMAT_LOCK = 0x414D454D_00000001, 0x414D454D_00000002  # "AMEM"

MIGRATIONS: tuple[str, ...] = (
    """
    CREATE SCHEMA IF NOT EXISTS activemem;

    CREATE TABLE identity (memory text PRIMARY KEY, format integer NOT NULL);
    INSERT INTO identity VALUES (replace(gen_random_uuid()::text, '-', ''), 0);
    CREATE TABLE meta (name text PRIMARY KEY, value bigint NOT NULL);
    INSERT INTO meta VALUES ('floor', 0), ('erased', 0), ('scrubbed', 0), ('summed', 0);
    CREATE TABLE private (name text PRIMARY KEY, data bytea NOT NULL);

    -- See lock.py. A crash empties it, and no heartbeat waits for a disk or a replica.
    CREATE UNLOGGED TABLE heartbeat (one boolean PRIMARY KEY CHECK (one), holder text UNIQUE, beat bigint NOT NULL);
    INSERT INTO heartbeat VALUES (TRUE, NULL, 0);

    -- Text is ordered by its bytes, whatever the database's locale.
    CREATE TABLE changes (
        revision bigint PRIMARY KEY, action text NOT NULL, id text COLLATE "C" NOT NULL, first_revision bigint NOT NULL,
        previous bigint, stored double precision NOT NULL, layer text NOT NULL, kind text COLLATE "C" NOT NULL,
        label text COLLATE "C", xml text, checksum bigint
    );
    CREATE TABLE documents (
        first_revision bigint NOT NULL, id text COLLATE "C" PRIMARY KEY, revision bigint NOT NULL UNIQUE,
        layer text NOT NULL, kind text COLLATE "C" NOT NULL, label text COLLATE "C", camera text COLLATE "C",
        time text COLLATE "C" NOT NULL, expires double precision
    );
    -- No layer has an index's name. So each holds every row, but serves only a query that repeats its condition.
    CREATE UNIQUE INDEX by_position ON documents (first_revision) WHERE layer <> 'by_position';
    CREATE INDEX by_kind ON documents (left(kind, 200), first_revision) WHERE layer <> 'by_kind';
    CREATE INDEX by_time ON documents (left(kind, 200), time, first_revision) WHERE layer <> 'by_time';
    CREATE INDEX by_label ON documents (left(label, 200), left(kind, 200), first_revision)
        WHERE layer <> 'by_label' AND label IS NOT NULL;
    CREATE INDEX by_label_and_time ON documents (left(label, 200), left(kind, 200), time, first_revision)
        WHERE layer <> 'by_label_and_time' AND label IS NOT NULL;
    CREATE INDEX by_camera ON documents (left(camera, 200), left(kind, 200), first_revision)
        WHERE layer <> 'by_camera' AND camera IS NOT NULL;
    CREATE INDEX by_expiry ON documents (expires) WHERE layer <> 'by_expiry' AND expires IS NOT NULL;

    -- An index of both columns could be chosen for a search by the second.
    CREATE TABLE sources (revision bigint NOT NULL, source text COLLATE "C" NOT NULL);
    CREATE INDEX ON sources (revision);
    CREATE INDEX ON sources (source);
    CREATE TABLE blob_uses (first_revision bigint NOT NULL, sha256 text COLLATE "C" NOT NULL);
    CREATE INDEX ON blob_uses (first_revision);
    CREATE INDEX ON blob_uses (sha256);

    CREATE TABLE receipts (
        revision bigint PRIMARY KEY, key text COLLATE "C" NOT NULL UNIQUE, stored double precision NOT NULL,
        checksum bigint, answer text NOT NULL
    );
    CREATE TABLE erased_labels (digest text COLLATE "C" PRIMARY KEY, revision bigint NOT NULL);
    CREATE TABLE erased_blobs (sha256 text COLLATE "C" PRIMARY KEY);
    CREATE TABLE blanked (
        original text COLLATE "C" PRIMARY KEY, sha256 text COLLATE "C" NOT NULL, digest text COLLATE "C" NOT NULL
    );
    CREATE INDEX ON blanked (sha256);
    CREATE INDEX ON blanked (digest);

    -- These keys may be too long for a b-tree.
    CREATE TABLE agents (
        name text COLLATE "C" NOT NULL, cameras text COLLATE "C" NOT NULL, instance text, lease text, cursor bigint,
        EXCLUDE USING hash ((name || ' ' || cameras) WITH =)
    );
    CREATE TABLE schemas (
        kind text COLLATE "C" NOT NULL, layer text NOT NULL, xsd text NOT NULL, checksum bigint,
        EXCLUDE USING hash (kind WITH =)
    );
    CREATE TABLE erasures (
        label text COLLATE "C" NOT NULL, revision bigint NOT NULL, EXCLUDE USING hash (label WITH =)
    );
    CREATE TABLE objects (
        label text COLLATE "C" NOT NULL, id text COLLATE "C" NOT NULL,
        EXCLUDE USING hash (label WITH =), EXCLUDE USING hash (id WITH =)
    );
    CREATE TABLE former_labels (
        label text COLLATE "C" NOT NULL, successor text COLLATE "C" NOT NULL, rename text COLLATE "C" NOT NULL,
        EXCLUDE USING hash (label WITH =)
    );

    -- Statistics would keep samples of what is later erased.
    ALTER TABLE changes ALTER label SET STATISTICS 0, ALTER xml SET STATISTICS 0;
    ALTER TABLE documents ALTER label SET STATISTICS 0, ALTER camera SET STATISTICS 0, ALTER time SET STATISTICS 0;
    ALTER INDEX by_label ALTER 1 SET STATISTICS 0;
    ALTER INDEX by_label_and_time ALTER 1 SET STATISTICS 0;
    ALTER INDEX by_camera ALTER 1 SET STATISTICS 0;
    ALTER TABLE blob_uses ALTER sha256 SET STATISTICS 0;
    ALTER TABLE receipts ALTER key SET STATISTICS 0;
    ALTER TABLE erasures ALTER label SET STATISTICS 0;
    ALTER TABLE objects ALTER label SET STATISTICS 0;
    ALTER TABLE former_labels ALTER label SET STATISTICS 0, ALTER successor SET STATISTICS 0;
    """,
)
"""Step N takes a journal from format N to format N + 1. Add steps; never edit one that has been released."""

_TABLES = """
    SELECT n.nspname || '.' || c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND n.nspname NOT LIKE 'pg\\_%' AND n.nspname <> 'information_schema'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
"""


def identity(database: Connection, name: str, newest: int = len(MIGRATIONS)) -> tuple[str | None, int]:
    """The id and format of a memory that this version can open, or None and 0 in an empty database."""
    tables = sorted(table for (table,) in database.rows(_TABLES))
    if not tables:
        return None, 0
    if f"{SCHEMA}.identity" not in tables:
        raise InputError(
            f"{name} holds other tables, such as {tables[0]}; give the memory an empty database of its own"
        )
    if not database.rows(f"SELECT has_schema_privilege('{SCHEMA}', 'USAGE')")[0][0]:
        raise InputError(f"the memory in {name} belongs to another role; connect as the one that created it")
    [(memory, found)] = database.rows("SELECT memory, format FROM identity")
    if found > newest:
        raise InputError(f"{name} has format {found}, and this activemem reads up to {newest}; upgrade activemem")
    return memory, found


def migrate(database: Connection, name: str, migrations: Sequence[str] = MIGRATIONS) -> tuple[str, bool]:
    """Creates or upgrades a journal, in a transaction that the caller commits. Returns its id, and whether it is new.

    Of two servers that start at once, the second waits, and finds the work done.
    """
    database.begin()
    database.script(f"SELECT pg_advisory_xact_lock({_FORMAT_LOCK})")
    _, found = identity(database, name, len(migrations))
    if not found and not database.rows("SELECT has_database_privilege(current_database(), 'CREATE')")[0][0]:
        raise InputError(f"this role may not create tables in {name}; make it the database's owner")
    if 0 < found < len(migrations) and not database.rows("SELECT pg_try_advisory_xact_lock(?)", WRITING_LOCK)[0][0]:
        raise InputError(f"{name} must be upgraded, but an older server is writing to it; stop that first")
    for number, step in enumerate(migrations[found:], found + 1):
        database.script(f"{step}; UPDATE identity SET format = {number}")
    return database.rows("SELECT memory FROM identity")[0][0], not found

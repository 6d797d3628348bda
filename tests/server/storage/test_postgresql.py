"""What only a journal in PostgreSQL can meet: its URL, its database, its planner and its round trips."""

from contextlib import closing
from functools import partial

import pytest

from activemem_schemas.errors import InputError
from activemem_server.storage import folder
from activemem_server.storage.backends import STORAGE_ERRORS, open_journal
from activemem_server.storage.postgresql import server
from activemem_server.storage.postgresql.connection import Connection
from activemem_server.storage.postgresql.format import MIGRATIONS, identity, migrate
from activemem_server.storage.postgresql.server import Server
from activemem_server.storage.records import Selection, Version
from tests.services import spare_ports

COUNT = 1500


def test_each_mistake_is_named_without_the_password(postgresql, url, tmp_path, monkeypatch):
    def refusal(url, kind=InputError):
        with pytest.raises(kind) as refused:
            open_journal(tmp_path, url)
        assert postgresql.password not in str(refused.value) and not list(tmp_path.iterdir())
        return str(refused.value)

    assert "there is no database" in refusal(postgresql.url("absent"))
    assert "password authentication failed" in refusal(url.replace("@", "x@"))
    assert "%40" in refusal(url.replace("@", "@x@")) and "%2F" in refusal(url.replace("@", "/@"))
    assert "%3F" in refusal(f"postgresql://localhost:{postgresql.port}/{postgresql.password}?x@127.0.0.1/memory")
    assert "sslmode" in refusal(f"{url}?sslmode=perhaps")
    assert "is missing" in refusal(f"{url}?sslmode=verify-full&sslrootcert={tmp_path}/absent.pem")
    assert "colour" in refusal(f"{url}?colour=red")
    assert "SSL" in refusal(f"{url}?sslmode=require", STORAGE_ERRORS)
    assert "encoding SQL_ASCII" in refusal(postgresql.new_database("ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0"))
    assert "cannot reach" in refusal(url.replace(f":{postgresql.port}/", f":{spare_ports(1)[0]}/"), STORAGE_ERRORS)
    assert "read-only" in refusal(f"{url}?default_transaction_read_only=on", STORAGE_ERRORS)
    postgresql.sql("CREATE TABLE invoices ()", foreign := postgresql.new_database())
    assert "public.invoices" in refusal(foreign)
    monkeypatch.setattr(server, "OLDEST", 99)
    assert "needs 99 or later" in refusal(url)


def test_it_goes_on_to_the_next_host_and_never_weakens_a_commit(postgresql, url):
    both = url.replace("@", f"@127.0.0.1:{spare_ports(1)[0]},")
    for site, ours in [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")]:
        with closing(Server(f"{both}?synchronous_commit={site}")) as database:
            assert database.connect().rows("SHOW synchronous_commit") == [(ours,)]


def test_a_data_folder_keeps_to_its_memory(postgresql, url, tmp_path):
    embedded, shared, bereft = (tmp_path / name for name in "abc")
    for data in (embedded, shared, bereft / folder.BLOBS / "ab" / "blob"):
        data.mkdir(parents=True)
    open_journal(embedded, None).close()
    open_journal(shared, url).close()
    empty = postgresql.new_database()
    for data, journal in [(embedded, url), (embedded, empty), (shared, None), (shared, empty)]:
        with pytest.raises(InputError, match="`activemem move`"):
            open_journal(data, journal)
    with pytest.raises(InputError, match="holds a memory's blobs"):
        open_journal(bereft, empty)
    assert postgresql.sql("SELECT to_regnamespace('activemem')", empty) == ""
    assert [path.name for path in shared.iterdir()] == [folder.SHARED]


def test_a_format_is_upgraded_whole_and_not_under_an_older_server(url, tmp_path):
    step = "ALTER TABLE documents ADD COLUMN pinned boolean"
    with closing(open_journal(tmp_path, url)) as journal, closing(Server(url)) as newer:
        database = newer.connect()
        with closing(journal.editor()), pytest.raises(InputError, match="older server is writing"):
            migrate(database, "it", [*MIGRATIONS, step])
        database.rollback()
        with pytest.raises(STORAGE_ERRORS, match="pinned"):
            migrate(database, "it", [*MIGRATIONS, step, step])
        database.rollback()
        assert identity(database, "it") == (journal.memory, len(MIGRATIONS))
        migrate(database, "it", [*MIGRATIONS, step])
        database.commit()
        for call in (journal.editor, lambda: open_journal(tmp_path, url)):
            with pytest.raises(InputError, match="upgrade activemem"):
                call()


def version(id, kind="view", label="cup", sources=()):
    xml = f'<{kind} xmlns:m="urn:activemem" label="{label}"/>'
    return Version(id, "episodic", kind, label, label, f"{id:>5}", 1e12, sources, frozenset({f"{id:0>64}"}), xml)


@pytest.fixture
def editor(url, tmp_path):
    with closing(open_journal(tmp_path, url)) as journal:
        yield journal.editor()


def test_no_bulk_change_makes_a_round_trip_for_each_row(editor, monkeypatch):
    trips, send = [], Connection._send
    monkeypatch.setattr(Connection, "_send", lambda *given, **named: trips.append(1) or send(*given, **named))
    ids = [str(number) for number in range(COUNT)]

    editor.look_ahead(ids, ids)
    for id in ids:
        assert (editor.receipt(id), editor.current(id)) == (None, None)
        editor.put(version(id, sources=("0",)), None, 0)
        editor.keep_receipt(id, 1, "{}", 0)
    editor.commit()
    assert len(trips) == 2

    editor.look_ahead(changing=ids)
    for old in map(editor.current, ids):
        editor.amend(old, editor.xml(old.revision), frozenset(), 0)
    editor.move_label("cup", "mug", "rename")
    editor.relabel("cup", "mug", (0, 0), 0)
    versions = editor.find_traces("mug", editor.revision).versions
    assert len(versions) == 3 * COUNT
    while versions:
        versions = versions[editor.erase(versions, 0)[0] :]
    while editor.trim(1, 0, 1):
        pass
    editor.commit()
    assert editor.documents == 0 and len(trips) < 100


@pytest.mark.parametrize("statistics", ["none", "of empty tables", "of a single kind and label"])
def test_a_small_read_visits_few_rows_whatever_the_planner_believes(postgresql, url, editor, statistics):
    rare = frozenset({"rare"})
    narrow = [{"kinds": rare}, {"kinds": rare | {"other"}}, {"label": "pen"}, {"camera": "pen"}, {"id": "1"}]
    reads = [
        partial(editor.select, Selection(**each, **order), 1, after)
        for each in [*narrow, {"blob": f"{'x':0>64}"}, {"since": "x"}, {"kinds": rare | {"view"}}, {}]
        for order in [{}, {"newest": True}, {"by_time": True}, {"by_time": True, "newest": True}]
        for after in (None, COUNT // 2)
        if not ("camera" in each and "by_time" in order)  # no index has that order
    ]
    reads += [partial(editor.look_ahead, ["1", "2"], ["key"], ["3"]), partial(editor.changes, COUNT // 2, 1)]
    reads += [partial(editor.derived_from, "x"), partial(editor.expired, 0, 1), partial(editor.unused_blobs, ["x"])]

    def visited_by(read):
        ours = "pg_class WHERE relnamespace = 'activemem'::regnamespace"
        query = f"SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM {ours}"
        [(before,)], _ = editor.database.rows(query), read()
        return editor.database.rows(query)[0][0] - before

    if statistics == "of empty tables":
        postgresql.sql("VACUUM ANALYZE", url)
    for read in reads:
        read()
    for number in range(COUNT):
        editor.put(version(str(number), sources=("0",)), None, 0)
    editor.commit()
    if statistics == "of a single kind and label":
        postgresql.sql("VACUUM ANALYZE", url)
    editor.put(version("x", "rare", "pen"), None, 0)
    assert editor.get("x")
    visited = {str(read.args): visited_by(read) for read in reads}
    assert any(visited.values()) and not [read for read, count in visited.items() if count > 20]


def test_an_erasure_waits_for_older_readers_and_leaves_no_row_and_no_sample(postgresql, url, editor):
    for id in "ab":
        editor.put(version(id, label="zebra"), None, 0)
        editor.keep_receipt(f"zebra {id}", 1, "{}", 0)
    editor.commit()
    postgresql.sql("ANALYZE", url)
    assert "zebra" not in postgresql.sql("SELECT pg_stats::text FROM pg_stats", url)
    with closing(Server(url)) as other:
        backup = other.connect()
        backup.begin("ISOLATION LEVEL REPEATABLE READ")
        backup.rows("SELECT 1 FROM changes")
        editor.erase([1, 2], 0)
        editor.end_erasure("zebra")
        editor.commit()
        steps = editor.wipe()
        assert [next(steps), next(steps)] == [False, False]
    list(steps)
    vacuumed = "SELECT vacuum_count FROM pg_stat_user_tables WHERE relname = 'changes'"
    assert postgresql.sql(vacuumed, url) == "1"

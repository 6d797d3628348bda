"""One server writes at a time, and the next begins only when the last no longer believes that it may."""

import asyncio
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import pytest

from activemem_schemas.errors import InputError
from activemem_server.storage.backends import STORAGE_ERRORS
from activemem_server.storage.postgresql import lock
from activemem_server.storage.postgresql.format import WRITING_LOCK
from activemem_server.storage.postgresql.journal import PostgresJournal
from activemem_server.storage.postgresql.server import Server
from activemem_server.storage.postgresql.settings import Timing
from activemem_server.storage.records import Version
from tests.client.relay import Relay
from tests.harness import until
from tests.services import PostgreSQL

TIMING = Timing(lease_s=3, beat_s=0.1)
HOLDER = "FROM pg_locks JOIN pg_database d ON d.oid = database WHERE objid = 1 AND datname = current_database()"


@pytest.fixture
def opening():
    with ExitStack() as opened:
        yield lambda url, timing=TIMING: opened.enter_context(closing(PostgresJournal(url, timing=timing)))


@pytest.fixture
def skipped_waits(monkeypatch):
    """A successor's waits move the leases' clock on, for all servers, and take no time."""
    skipped_s = []
    monkeypatch.setattr(lock, "time", SimpleNamespace(sleep=skipped_s.append))
    monkeypatch.setattr(lock, "_now_s", lambda: time.monotonic() + sum(skipped_s))


def put(editor, id):
    editor.put(Version(id, "episodic", "note", None, None, "1", None, (), frozenset(), "<note/>"), None, 0)


def write(editor, id):
    put(editor, id)
    editor.commit()


def history(journal):
    return "".join(change.id for change in journal.changes(0, 99))


async def succeed(journal, last):
    while not (editor := await asyncio.to_thread(journal.editor)):
        await asyncio.sleep(0.05)
    assert not last.is_held()
    return editor


def test_servers_that_start_at_once_make_one_memory_and_one_of_them_writes(url, opening):
    with ThreadPoolExecutor(3) as threads:
        journals = list(threads.map(opening, [url] * 3))
        keys = set(threads.map(lambda each: each.private.setdefault("key", b"%d" % id(each)), journals))
        editors = list(threads.map(PostgresJournal.editor, journals))
    assert (len({each.memory for each in journals}), len(keys), len(list(filter(None, editors)))) == (1, 1, 1)


def test_a_clean_close_hands_over_at_once_and_only_the_holder_writes(url, opening):
    patient = Timing(lease_s=1000)  # longer than the test may take
    first, second = opening(url, patient), opening(url, patient)
    editor = first.editor()
    write(editor, "a")
    first.private.write("clients", b"one")
    assert second.editor() is None
    with pytest.raises(STORAGE_ERRORS, match="does not hold"):
        second.private.write("clients", b"two")
    second.private.write("servers", b"two", locked=False)
    put(editor, "b")
    assert editor.get("b")
    editor.close()
    successor = second.editor()
    assert (editor.is_held(), successor.is_held(), second.revision, successor.documents) == (False, True, 1, 1)
    with pytest.raises(STORAGE_ERRORS, match="does not hold"):
        first.private.write("clients", b"late")
    assert [second.private.read(name) for name in ("clients", "servers", "other")] == [b"one", b"two", None]


async def test_a_terminated_session_cannot_commit_and_its_server_can_write_again(postgresql, url, opening):
    first, second = opening(url), opening(url)
    editor = first.editor()
    write(editor, "a")
    put(editor, "b")
    assert editor.get("b")
    postgresql.sql(f"SELECT pg_terminate_backend(pid) {HOLDER}", url)
    successor = await succeed(second, editor)
    write(successor, "c")
    with pytest.raises(STORAGE_ERRORS):
        editor.commit()
    editor.rollback()
    editor.close()
    assert successor.is_held() and first.editor() is None
    successor.close()
    write(first.editor(), "d")
    assert history(second) == "acd"


async def test_a_commit_without_an_answer_loses_the_editor_and_the_next_one_knows_of_it(postgresql, url, opening):
    async with Relay(SimpleNamespace(port=postgresql.port, token="unused")) as relay:
        relayed = url.replace(f":{postgresql.port}/", f":{relay.profile.url.rpartition(':')[2]}/")
        editor = await asyncio.to_thread(lambda: opening(relayed).editor())
        await asyncio.to_thread(write, editor, "a")
        second = opening(url)
        # It holds the commit back until the relay has stopped passing answers on.
        postgresql.sql(
            "CREATE FUNCTION activemem.slow() RETURNS trigger LANGUAGE plpgsql AS "
            "'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END'; "
            "CREATE TRIGGER slow AFTER INSERT ON activemem.changes EXECUTE FUNCTION activemem.slow()",
            url,
        )
        with second.reading() as blocker:
            blocker.rows("SELECT pg_advisory_xact_lock(1)::text")
            writing = asyncio.create_task(asyncio.to_thread(write, editor, "b"))
            await until(lambda: blocker.rows(f"SELECT 1 {HOLDER} AND NOT granted"))
            relay.deaf = True
        write(await succeed(second, editor), "c")
        with pytest.raises(STORAGE_ERRORS):
            await writing
        assert history(second) == "abc"


@pytest.mark.usefixtures("skipped_waits")
async def test_a_frozen_holder_is_succeeded_only_after_its_lease_and_wakes_without_the_lock(postgresql, url, opening):
    first, second, woken = opening(url), opening(url), threading.Event()
    editor = first.editor()
    write(editor, "a")
    put(editor, "b")
    frozen = threading.Event()
    first._server.thread.loop.call_soon_threadsafe(lambda: (frozen.set(), woken.wait()))
    try:
        frozen.wait()
        postgresql.sql(f"SELECT pg_terminate_backend(pid) {HOLDER}", url)  # which it cannot notice
        write(await succeed(second, editor), "c")
    finally:
        woken.set()
    with pytest.raises(STORAGE_ERRORS):
        editor.commit()
    assert (editor.is_held(), history(second)) == (False, "ac")


async def test_the_event_loop_stops_waiting_for_a_read_when_the_lock_is_lost(url, opening):
    journal = opening(url, Timing(lease_s=1000, beat_s=0.01, quick_call_s=1000))
    editor = journal.editor()
    with pytest.raises(STORAGE_ERRORS), journal.reading() as database:
        database.rows(f"SELECT pg_terminate_backend(pid), pg_sleep(60)::text {HOLDER}")
    assert not editor.is_held()


async def test_a_session_that_keeps_the_lock_without_a_heartbeat_is_ended(url, opening):
    journal = opening(url, Timing(lease_s=0.1, beat_s=0.01))
    with closing(Server(url)) as server:
        stuck = server.connect()
        assert stuck.rows("SELECT pg_try_advisory_lock(?)", WRITING_LOCK) == [(True,)]
        assert journal.editor() is None
        with suppress(*STORAGE_ERRORS):  # so short a lease may lapse before the editor has read its first rows
            await until(journal.editor)
        await until(lambda: not stuck.is_open)


@pytest.mark.usefixtures("skipped_waits")
async def test_what_was_committed_outlasts_a_crash_of_postgresql(opening):
    with PostgreSQL() as postgresql:
        url = postgresql.new_database()
        postgresql.sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
        journal = opening(url)
        editor = journal.editor()
        write(editor, "a")
        postgresql.stop(signal.SIGQUIT)
        await until(lambda: not editor.is_held())
        for call in (journal.marks, journal.editor):
            with pytest.raises(STORAGE_ERRORS):
                call()
        editor.close()
        postgresql.start()
        write(journal.editor(), "b")
        assert history(journal) == "ab"


def test_a_database_that_now_holds_another_memory_gives_no_editor(postgresql, url, opening):
    journal = opening(url)
    postgresql.sql("DROP SCHEMA activemem CASCADE", url)
    opening(url)
    with pytest.raises(InputError, match="no longer holds the memory"):
        journal.editor()

import asyncio
import socket
import sqlite3
from contextlib import closing

import pytest

from activemem_schemas.errors import InputError
from activemem_schemas.problems import Refusal
from activemem_server.auth.access import OWNER
from activemem_server.run import serve
from activemem_server.settings import Settings
from activemem_server.storage import folder
from activemem_server.storage.sqlite.format import FORMAT, MIGRATIONS, format_of, migrate
from activemem_server.write.transactions import Author, RawOperation, Request

pytestmark = pytest.mark.usefixtures("embedded")


def contents(data):
    return {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


async def test_a_migration_keeps_the_documents_and_a_failed_one_changes_nothing(site):
    id = await site.insert("<a/>")
    await site.running.aclose()
    path, step = site.data / folder.JOURNAL, "ALTER TABLE documents ADD COLUMN pinned DEFAULT 1"
    with pytest.raises(InputError, match="no such table"):
        migrate(path, [*MIGRATIONS, f"{step}; DROP TABLE absent"])
    assert format_of(path) == FORMAT
    migrate(path, [*MIGRATIONS, step])
    assert format_of(path, FORMAT + 1) == FORMAT + 1
    assert run_sql(path, "SELECT id, pinned FROM documents") == [(id, 1)]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: run_sql(path, f"PRAGMA user_version = {FORMAT + 1}"), "upgrade activemem"),
        (lambda path: path.unlink(), "missing"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(b"not a database" * 100), "restore a backup"),
    ],
)
async def test_a_folder_that_cannot_be_trusted_is_refused_untouched(site, damage, cause):
    await site.upload(b"months of work")
    await site.running.aclose()
    damage(site.data / folder.JOURNAL)
    before = contents(site.data)
    with pytest.raises(InputError, match=cause):
        await site.start()
    assert contents(site.data) == before


def test_a_port_or_folder_in_use_is_refused_before_anything_is_made(tmp_path):
    data = tmp_path / "memory"
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="port"):
        serve(Settings(data, "token", taken.getsockname()[1]))
    assert not data.exists()
    with folder.claim(data), pytest.raises(InputError, match="in use by another server"):
        serve(Settings(data, "token", 0))
    assert not (data / folder.JOURNAL).exists()


async def test_a_full_disk_refuses_lasting_writes_until_there_is_room(site):
    def allow_pages(count):
        statement = f"PRAGMA max_page_count = {count}"
        return site.services.committer.submit(lambda group: group.editor.database.execute(statement).fetchall())

    stream = await site.subscribe()
    await allow_pages(1)
    reply = await site.transact("<small/>", f"<big>{'x' * 100_000}</big>")
    assert (reply.status_code, reply.json()["code"]) == (507, "disk-full")
    await site.insert("<f @M m:fleeting='true'/>")
    await allow_pages(10**6)
    await site.insert("<later/>")
    assert [(event["kind"], event["revision"]) for event in await stream.take(2)] == [("f", None), ("later", 1)]


async def test_a_write_that_fails_does_not_take_the_rest_of_its_group_with_it(site):
    def fail(_):
        raise OSError("No space left on device")

    services = site.services
    request = Request(Author(OWNER), [RawOperation("insert", "a", "<a/>", "episodic")], {}, services.settings.limits)
    good, bad = services.writer.submit(request), services.committer.submit(fail)
    with pytest.raises(Refusal, match="No space"):
        await bad
    assert await good == '{"results":[{"id":"a","revision":1}]}'


async def test_a_failure_after_a_commit_leaves_no_write_unanswered(site, caplog):
    submit = site.services.committer.submit
    first = submit(lambda group: group.afterwards.append(lambda: 1 / 0) or "first", alone=True)
    assert await asyncio.wait_for(asyncio.gather(first, submit(lambda _: "second")), 60) == ["first", "second"]
    assert "ZeroDivisionError" in caplog.text


def test_a_folder_that_basex_could_not_name_is_refused(tmp_path):
    with pytest.raises(InputError, match="a path that is UTF-8"), folder.claim(tmp_path / "k\udcfcche"):
        pass
    assert not list(tmp_path.iterdir())

"""An erasure leaves no byte in the journal's files, and lets other writes through as it goes."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from activemem_server.storage.records import Version
from activemem_server.storage.sqlite import wiping
from activemem_server.storage.sqlite.journal import SqliteJournal
from activemem_server.storage.sqlite.wiping import Wipe


@pytest.mark.parametrize("seed", range(2))
def test_no_copy_of_a_deleted_row_outlasts_a_wipe_under_writes(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(wiping, "_STEP_BYTES", 16 * 4096)
    chance, path, kept = random.Random(seed), tmp_path / "journal.sqlite", {}

    def write(label):
        id, xml = f"{chance.random()}", label * chance.choice([1, 20, 20, 900])
        editor.put(Version(id, "episodic", "note", label, None, id, None, (), frozenset(), xml), None, 0)
        kept[id] = xml

    def on_disk():
        journal.file.seek(0)
        return journal.file.read() + path.with_name("journal.sqlite-wal").read_bytes()

    with closing(SqliteJournal(path)) as journal, closing(journal.editor()) as editor:
        for _ in range(2000):
            write(chance.choice("amz") + chance.choice(["SECRET", "plain"]))
        editor.commit()
        editor.database.execute("DELETE FROM documents WHERE label LIKE '%SECRET'")
        editor.database.execute("DELETE FROM changes WHERE label LIKE '%SECRET'")
        editor.commit()
        editor.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert b"SECRET" in on_disk(), "SQLite leaves copies, or no wipe would be needed"
        with monkeypatch.context() as patch:  # many more, so that some are in the pages that the writes will move
            patch.setattr(wiping, "bytes", lambda size: (b"SECRET" * size)[:size], raising=False)
            planting = Wipe(journal.file)
            while not planting.done:
                planting.step(editor)
        wipe = Wipe(journal.file)
        while wipe.step(editor) and not wipe.done:
            for _ in range(30):
                write(chance.choice("amz") + "plain")
            editor.commit()
        for _ in range(200):
            write(chance.choice("amz") + "plain")
        editor.commit()
        assert wipe.done and b"SECRET" not in on_disk()
        assert editor.database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        stored = dict(editor.database.execute("SELECT id, xml FROM changes"))
        assert stored == {id: xml for id, xml in kept.items() if "SECRET" not in xml}


@pytest.fixture
def forget(site, monkeypatch):
    async def no_index():
        pass

    monkeypatch.setattr(site.services.index, "purge", no_index)
    return lambda: asyncio.create_task(site.http.delete("/v1/objects/cup"))


@pytest.mark.usefixtures("embedded")
async def test_writes_go_on_while_a_backup_holds_up_an_erasure(site, forget):
    await site.insert("<a label='cup'/>")
    stream = await site.subscribe(xpath="/a")
    with closing(sqlite3.connect(site.data / "journal.sqlite", isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM changes").fetchall()
        erasing = forget()
        assert (await stream.next())["action"] == "remove"
        for _ in range(20):
            await site.insert("<b/>")
        assert not erasing.done()
    assert (await erasing).status_code == 200


async def test_writes_take_their_turn_between_the_documents_of_one_object(site, forget, monkeypatch):
    monkeypatch.setattr("activemem_server.storage.erasure.STEP", 1)
    await site.transact("<a @M m:id='first' label='cup'/>", *["<a label='cup'/>"] * 20)
    publish, writes = site.services.hub.publish, []

    def write_at_the_first_removal(event):
        publish(event)
        if not writes:
            version = Version("late", "episodic", "b", None, None, "", None, ("first",), frozenset(), "<b/>")
            writes.append(site.services.committer.submit(lambda group: put(group, version)))

    def put(group, version):
        group.editor.put(version, None, group.now)
        return group.editor.documents

    monkeypatch.setattr(site.services.hub, "publish", write_at_the_first_removal)
    answer = (await forget()).json()
    assert (answer["documents"], "PostgreSQL" in (answer["remains"] or "")) == ({"a": 21, "b": 1}, bool(site.journal))
    assert await writes[0] == 21

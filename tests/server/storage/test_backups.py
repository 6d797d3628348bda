"""Backups, checks, exports and imports, of a running server."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from lxml import etree

from activemem import CursorLost, InputError
from activemem_cli.exporting import export_memory
from activemem_cli.importing import import_files
from activemem_schemas.names import M
from activemem_server.storage.backups import back_up, restore
from activemem_server.storage.files import blob_path
from activemem_server.storage.integrity import check
from tests import harness

XSD = """<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:lab">
<xs:element name="count" type="xs:integer"/></xs:schema>"""


def note(id, content="", **metadata):
    attributes = "".join(f' m:{name.rstrip("_")}="{value}"' for name, value in metadata.items())
    return f'<!--c--><note xmlns:m="urn:activemem" m:id="{id}" m:layer="episodic"{attributes}>{content}</note>'


def store(server, xml, method="POST", path=""):
    return server.http.request(method, f"/v1/documents{path}", content=xml).raise_for_status().json()


def contents(server):
    found = {}
    for listed in server.http.get("/v1/documents", params={"limit": 1000}).json()["documents"]:
        root = etree.fromstring(listed["xml"])
        etree.strip_attributes(root, M + "revision", M + "stored")
        found[listed["id"]] = etree.tostring(root.getroottree(), method="c14n")
    return found


@pytest.fixture
def picture(server, memory):
    """Fills the memory, and gives the hash of its one blob."""
    sha256 = server.http.post("/v1/blobs", content=b"pixels").json()["sha256"]
    store(server, note("a", f' Zoë&#13;\n <image m:blob="{sha256}"/>', time="2020-01-01T00:00:00Z"))
    store(server, note("A", from_="a"))
    cycle = server.http.get("/v1/documents/a").text.replace("<note ", '<note m:from="A" ')
    store(server, cycle, "PUT", "/a")
    return sha256


async def test_a_backup_taken_under_writes_restores_as_another_memory(server, memory, picture, cli, tmp_path):
    before, original = contents(server), await memory.status()

    async def write_pairs():
        while True:
            async with memory.transaction() as transaction:
                transaction.insert("<half/>", layer="episodic")
                transaction.insert("<half/>", layer="episodic")
            await asyncio.sleep(0.01)

    writer = asyncio.create_task(write_pairs())
    await asyncio.to_thread(cli, "backup", tmp_path / "my backup", "--data", server.data)
    writer.cancel()
    restored = harness.Server(tmp_path)
    cli("restore", tmp_path / "my backup", "--data", restored.data)
    with restored:
        assert before.items() <= contents(restored).items()
        async with restored.connect(patience_s=180) as client:
            assert await client.read(picture) == b"pixels"
            assert await client.query("count($memory/half) mod 2, count($memory/note)") == ["0", "2"]
            with pytest.raises(CursorLost):
                await client.subscribe(after=original.revision, memory_id=original.memory).next()
    assert json.loads(cli("check", "--data", restored.data, "--json").stdout)["faults"] == []


def test_nothing_is_overwritten_and_nothing_half_made_is_left(server, picture, tmp_path):
    backup = tmp_path / "backup"
    with pytest.raises(InputError, match="holds no memory"):
        back_up(tmp_path / "nowhere", backup)
    assert not backup.exists()
    back_up(server.data, backup)
    restore(backup, tmp_path / "data")
    for attempt, words in [
        (lambda: back_up(server.data, backup), "not empty"),
        (lambda: back_up(server.data, server.data / "inside"), "inside the data folder"),
        (lambda: restore(backup, tmp_path / "data"), "not empty"),
        (lambda: restore(backup, server.data), "in use"),
        (lambda: restore(tmp_path, tmp_path / "other"), "not a finished backup"),
    ]:
        with pytest.raises(InputError, match=words):
            attempt()
    with (backup / "snapshot.sqlite").open("ab") as file:
        file.write(b"x")
    with pytest.raises(InputError, match="damaged"):
        restore(backup, tmp_path / "other")
    assert "snapshot.sqlite is damaged" in check(backup).faults


def test_an_erasure_during_a_backup_leaves_it_whole(server, memory, tmp_path):
    sha256 = server.http.post("/v1/blobs", content=b"private").json()["sha256"]
    store(server, note("photo", blob=sha256).replace("<note ", '<note label="diary" '))

    def erase_first(blobs, _):
        if sha256 in blobs:
            server.http.delete("/v1/objects/diary").raise_for_status()
        return blobs

    backup = back_up(server.data, tmp_path, erase_first)
    assert (backup.documents, backup.faulty_blobs, check(tmp_path).faults) == (0, [], [])


def test_an_unreadable_blob_stops_neither_a_backup_nor_a_check(server, picture, tmp_path):
    data = tmp_path / "data"
    back_up(server.data, tmp_path / "first")
    restore(tmp_path / "first", data)
    blob_path(data, picture).unlink()
    blob_path(data, picture).mkdir()
    assert back_up(data, tmp_path / "second").faulty_blobs == check(data).faults[0].split()[2:3] == [picture]


def test_check_finds_damage(server, picture, tmp_path):
    server.http.delete("/v1/documents/A").raise_for_status()
    report = check(server.data)
    assert (report.faults, report.lost_sources) == ([], [("a", "A")])
    back_up(server.data, tmp_path / "backup")
    data = tmp_path / "data"
    restore(tmp_path / "backup", data)
    blob_path(data, picture).write_bytes(b"pixelz")
    assert check(data).faults == [f"the blob {picture} of a is damaged"]
    shutil.rmtree(data / "blobs")
    with closing(sqlite3.connect(data / "journal.sqlite", isolation_level=None)) as database:
        database.execute("UPDATE changes SET xml = '<note' WHERE id = 'a'")
        database.execute("DELETE FROM changes WHERE revision = ?", (report.revision - 2,))
    done = harness.run("check", "--data", data, check=False)
    assert done.returncode == 1
    assert all(words in done.stdout for words in ("is missing", "document a (note) is damaged", "history lacks 1"))


async def test_an_export_imports_as_the_same_documents_and_only_once(server, memory, picture, cli, tmp_path):
    server.http.put("/v1/schemas", params={"layer": "feature"}, content=XSD).raise_for_status()
    store(server, '<count xmlns="urn:lab">3</count>')
    before = contents(server)
    cli("export", tmp_path)
    server.empty()
    server.http.delete("/v1/schemas", params={"kind": "{urn:lab}count"}).raise_for_status()
    blob_path(server.data, picture).unlink()
    assert "Imported 3 documents" in cli("import", tmp_path).stdout
    assert contents(server) == before
    assert await memory.read(picture) == b"pixels"
    assert server.http.post("/v1/documents", content='<count xmlns="urn:lab">x</count>').status_code == 422
    assert (await import_files(memory, tmp_path, "refuse")).written == 0

    store(server, note("A", "changed"), "PUT", "/A")
    with pytest.raises(InputError, match="--conflicts"):
        await import_files(memory, tmp_path, "refuse")
    assert (await import_files(memory, tmp_path, "keep")).written == 0
    assert (await import_files(memory, tmp_path, "replace")).written == 1
    assert contents(server) == before


async def test_an_import_harms_nothing_that_was_there(server, memory, tmp_path):
    def register(xsd):
        server.http.put("/v1/schemas", params={"layer": "feature"}, content=xsd).raise_for_status()

    def takes_fractions():
        return server.http.post("/v1/documents", content='<count xmlns="urn:lab">0.5</count>').is_success

    register(XSD)
    await memory.insert("<policy match='/note' keep-newest='1'/>")
    await export_memory(memory, tmp_path)
    server.empty()
    store(server, note("mine"))
    register(XSD.replace("integer", "decimal"))
    with pytest.raises(InputError, match="another schema"):
        await import_files(memory, tmp_path, "refuse")
    done = await import_files(memory, tmp_path, "keep")
    assert (done.written, len(done.skipped_policies), list(contents(server))) == (0, 1, ["mine"])
    assert takes_fractions()
    server.empty()
    assert (await import_files(memory, tmp_path, "replace")).written == 1
    assert not takes_fractions()


async def test_a_faulty_export_names_its_file(server, memory, picture, tmp_path):
    await export_memory(memory, tmp_path, "/note[image]")
    server.empty()
    extra = tmp_path / "documents" / "extra.xml"
    extra.write_text("<note>")
    with pytest.raises(InputError, match=r"extra\.xml: not well-formed"):
        await import_files(memory, tmp_path, "refuse")
    extra.write_text(note("b").replace("note", "anchor"), "utf-16")
    (tmp_path / "blobs" / picture).write_bytes(b"")
    with pytest.raises(InputError, match="is damaged; nothing was imported"):
        await import_files(memory, tmp_path, "refuse")
    assert not contents(server)
    (tmp_path / "blobs" / picture).write_bytes(b"pixels")
    with pytest.raises(InputError, match=r"extra\.xml: not a valid anchor"):
        await import_files(memory, tmp_path, "refuse")
    extra.write_text(note("b", from_="a gone"), "utf-16")
    done = await import_files(memory, tmp_path, "refuse")
    assert (done.written, done.present, done.dropped_sources) == (1, 1, 1)

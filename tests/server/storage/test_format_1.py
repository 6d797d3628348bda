"""A memory that the release with format 1 wrote opens whole. `write_format_1.py` has its story."""

import json
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from activemem_cli.exporting import export_memory
from activemem_cli.importing import import_files
from activemem_schemas.kinds.objects import Correction
from activemem_server.storage.backups import back_up, restore
from activemem_server.storage.integrity import check
from activemem_server.storage.sqlite.format import format_of
from activemem_server.storage.sqlite.upgrading import upgrade
from tests import harness

DYING = """
import importlib, itertools, os, sys
from activemem_cli.main import main
module = importlib.import_module(f"activemem_server.storage.{sys.argv.pop(1)}")
calls, real = itertools.count(), module.checksum
module.checksum = lambda *fields: real(*fields) if next(calls) < 8 else os._exit(9)
main()
"""
"""The command, but it dies while that module of the journal is at work on the fifth document or so."""
UNFINISHED = {"pen": "biro", "ball": "marble"}
AGENT = {"Activemem-Agent": "late"}


@pytest.fixture
def said(tmp_path):
    """What that release answered. The memory is in `tmp_path`."""
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    assert check(tmp_path / "backup").faults == []
    restore(tmp_path / "backup", tmp_path / "memory")
    return json.loads((tmp_path / "said.json").read_text())


def documents(data):
    query = "SELECT d.id, d.kind, d.label, c.xml FROM documents d JOIN changes c USING (revision)"
    with closing(sqlite3.connect(data / "journal.sqlite")) as database:
        return {id: rest for id, *rest in database.execute(query)}


async def ids(memory):
    return {each.label: each.object for each in await memory.objects()}


async def test_it_opens_whole_after_a_kill_in_each_step_of_the_upgrade(said, tmp_path):
    server = harness.Server(tmp_path)
    before = documents(server.data)
    for module, format in (("sqlite.format", 1), ("sql.labels", 2)):
        command = [sys.executable, "-c", DYING, module, "serve", "--data", server.data, "--port", str(server.port)]
        assert subprocess.run(command, env=server.env, timeout=harness.PATIENCE_S).returncode == 9
        assert (format_of(server.data / "journal.sqlite"), documents(server.data)) == (format, before)
    with server:
        after = documents(server.data)
        assert after.keys() == before.keys()
        for id, (kind, label, xml) in before.items():
            if label in UNFINISHED and kind != "note":
                assert after[id][:2] == [kind, UNFINISHED[label]]
            elif kind != "correction":
                assert after[id] == [kind, label, xml]
        async with server.connect() as memory:
            objects = [(each.label, each.views, each.ready, len(each.anchors)) for each in await memory.objects()]
            assert objects == [("biro", 1, True, 1), ("can", 1, True, 1), ("cup", 1, True, 1), ("marble", 1, True, 0)]
            assert len(set(filter(None, (await ids(memory)).values()))) == 4
            episodes = [
                (e["id"], e["type"], UNFINISHED.get(e["label"], e["label"])) for e in said["episodes"]["episodes"]
            ]
            assert sorted((each.id, each.type, each.label) for each in await memory.episodes()) == sorted(episodes)
            assert [(each.label, each.actual) for each in await memory.find(Correction)] == [("can", "marble")]

            late = server.http.post("/v1/documents?layer=episodic", content="<a label='hidden'/>", headers=AGENT)
            assert late.json()["code"] == "missing-source"
            await memory.forget("biro")
            assert not {"pen", "biro"} & {label for _, label, _ in documents(server.data).values()}
    assert check(server.data).faults == []


def test_renames_that_were_imported_behind_their_documents_are_not_carried_out_again(said, tmp_path):
    data = tmp_path / "memory"
    with closing(sqlite3.connect(data / "journal.sqlite")) as database, database:
        for table in ("changes", "documents"):
            database.execute(f"UPDATE {table} SET revision = revision + 1000 WHERE kind = 'rename'")
    before = documents(data)
    upgrade(data / "journal.sqlite")
    swapped = [id for id, (kind, label, _) in before.items() if label in ("cup", "can") and kind != "correction"]
    assert len(swapped) > 10 and all(documents(data)[id] == before[id] for id in swapped)


async def test_ids_survive_a_killed_rename_a_backup_and_an_export(said, tmp_path):
    server = harness.Server(tmp_path)
    with server:
        async with server.connect() as memory:
            known = await ids(memory)
            await export_memory(memory, tmp_path / "export")
    before = documents(server.data)
    dying = harness.Server(tmp_path)
    dying.command = [sys.executable, "-c", DYING, "sql.labels"]
    with dying, pytest.raises(httpx.TransportError):
        dying.http.patch("/v1/objects/can", json={"label": "tin"})
    assert documents(server.data) == before

    back_up(server.data, tmp_path / "second backup")
    restore(tmp_path / "second backup", tmp_path / "restored/memory")
    with harness.Server(tmp_path / "restored") as restored:
        async with restored.connect() as memory:
            assert await ids(memory) == known
            for label in known:
                await memory.forget(label)
            restored.empty()
            await import_files(memory, tmp_path / "export", "refuse")
            assert await ids(memory) == known
            cups = [each.id async for each in memory.find_xml("/*[@label='cup'][not(@old)]")]
            await memory.forget("can")  # which was once called cup, and was imported before its renames
            assert [each.id async for each in memory.find_xml("/*[@label='cup'][not(@old)]")] == cups

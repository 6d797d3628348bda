"""Damage to what the journal holds is noticed, also in a journal that was written without checksums."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from activemem_server.storage.backups import back_up, restore
from activemem_server.storage.integrity import check
from activemem_server.storage.sqlite.format import FORMAT, format_of, migrate
from tests import harness

KILLED_UPGRADE = """
import itertools, os, pathlib, sys
from activemem_server.storage.sqlite import format
calls, real = itertools.count(), format.checksum
format.checksum = lambda *fields: real(*fields) if next(calls) < 3 else os._exit(9)
format.migrate(pathlib.Path(sys.argv[1]))
"""


@pytest.fixture
def journal(tmp_path):
    """Of format 1."""
    (tmp_path / "memory").mkdir()
    with closing(sqlite3.connect(path := tmp_path / "memory/journal.sqlite")) as database:
        database.executescript(Path(__file__).with_name("format_1.sql").read_text("utf-8"))
    return path


def change(path, old, new):
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new))


def versions(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT revision, action, id, stored, label, xml FROM changes").fetchall()


def test_format_1_opens_whole_after_a_killed_upgrade_and_what_follows_is_summed(journal, tmp_path):
    before = versions(journal)
    back_up(journal.parent, tmp_path / "backup")
    assert (check(tmp_path / "backup").faults, check(journal.parent).unsummed) == ([], 8)
    assert subprocess.run([sys.executable, "-c", KILLED_UPGRADE, journal]).returncode == 9
    assert (format_of(journal), versions(journal)) == (1, before)
    with harness.Server(tmp_path) as server:
        assert "Zoë" in server.http.get("/v1/documents/kept").text
        assert server.http.post("/v1/documents", content="<count>x</count>").status_code == 422
        new = server.http.post("/v1/documents?layer=episodic", content="<note>written later</note>").json()
    assert (format_of(journal), versions(journal)[:-1]) == (FORMAT, before)
    assert (check(journal.parent).faults, check(journal.parent).unsummed) == ([], 8)
    change(journal, b"written later", b"written Later")
    (fault,) = check(journal.parent).faults
    assert f"the document {new['id']} (note) is damaged" in fault


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b"from the cup", b"from the cap", "the document derived (note) is damaged: replace it"),
        (b"from the cup", b"from the c\xffp", "the document derived (note) is damaged: replace it"),
        (b"first draft", b"first craft", "the old version of kept (note) at revision 1 is damaged"),
        (b"xs:integer", b"xs:decimal", "the schema of count is damaged: register it again"),
    ],
)
def test_a_changed_letter_is_named_by_a_check_and_by_a_backup(journal, tmp_path, old, new, words):
    migrate(journal)
    change(journal, old, new)
    (fault,) = check(journal.parent).faults
    assert words in fault
    assert back_up(journal.parent, tmp_path / "backup").faulty_documents == [fault]
    assert restore(tmp_path / "backup", tmp_path / "restored")[0].faulty_documents == [fault]


def test_a_backup_that_carries_damage_fails_aloud(journal, tmp_path):
    migrate(journal)
    change(journal, b"from the cup", b"from the cap")
    done = harness.run("backup", tmp_path / "backup", "--data", journal.parent, check=False)
    assert done.returncode == 1 and "the document derived" in done.stdout and "earlier backups" in done.stderr

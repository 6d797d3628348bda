"""A memory is moved, backed up, restored and checked, wherever it is kept."""

import hashlib
import json
import math
import shutil
import sqlite3
import tarfile
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from activemem import ActiveMemError, InputError
from activemem_server.storage import backups, folder, relocation
from activemem_server.storage.backends import open_journal
from activemem_server.storage.backups import back_up, restore
from activemem_server.storage.blob_stores import open_blobs, store_at
from activemem_server.storage.files import blob_path
from activemem_server.storage.integrity import check
from activemem_server.storage.location import Location
from activemem_server.storage.postgresql import copying
from activemem_server.storage.relocation import move
from activemem_server.storage.sql.database import TABLES
from tests import harness

PRIVATE = {"clients.json": b"[]", "certificate.pem": b"certificate", "key.pem": b"key"}


@pytest.fixture
def backup(tmp_path):
    """As the release with format 1 wrote it."""
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "backup"


@pytest.fixture
def home(backup, tmp_path):
    restore(backup, tmp_path / "memory")
    for name, value in PRIVATE.items():
        (tmp_path / "memory" / name).write_bytes(value)
    return Location(tmp_path / "memory")


@pytest.fixture
def shared(home, postgresql, tmp_path):
    return Location(home.data, postgresql.new_database(), str(tmp_path / "shared"))


@pytest.fixture
def bucket(s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    return s3.new_bucket()


@contextmanager
def served(place):
    """Opened as a server does it."""
    with folder.claim(place.data), closing(open_journal(place.data, place.journal)) as journal:
        yield journal, open_blobs(place.data, place.blobs, journal)


def contents(place, tmp_path):
    with served(place) as (journal, blobs), place.inspect() as view:
        (copy := tmp_path / "contents.sqlite").unlink(missing_ok=True)
        view.copy_to(copy)
        private = {name: journal.private.read(name) for name in PRIVATE}
        hashes = sorted(blobs.older_than(None, math.inf))
    with closing(sqlite3.connect(copy)) as database:
        rows = {name: set(database.execute(f"SELECT * FROM {name}")) for name in (*TABLES, "meta")}
    assert check(place.data, journal=place.journal, blobs=place.blobs).faults == []
    return rows, private, hashes


def can_be_served(place):
    try:
        with served(place):
            return True
    except InputError:
        return False


def test_the_command_takes_a_memory_of_format_1_there_and_back(home, shared, bucket, tmp_path):
    away, where = replace(shared, blobs=bucket), ("--journal", shared.journal, "--blobs", bucket)
    with home.inspect() as view:
        memory, documents, blobs = view.memory, view.documents, sorted(view.blobs())
    done = harness.run("move", "--data", home.data, "--to-journal", away.journal, "--to-blobs", bucket)
    assert memory in done.stdout and away.journal.split("@")[0] not in done.stdout + done.stderr
    rows, private, hashes = there = contents(away, tmp_path)
    assert (len(rows["documents"]), private, hashes) == (documents, PRIVATE, blobs)
    assert {path.name for path in home.data.rglob("*") if path.is_file()} <= {
        "lock",
        "memory.json",
        "certificate.pem",
        folder.SHARED,
    }
    assert json.loads(harness.run("check", "--data", tmp_path / "none", *where, "--json").stdout)["blobs"] == len(blobs)

    done = harness.run("move", "--data", home.data, *where, "--to-journal", "embedded", "--to-blobs", "embedded")
    assert "`forget` no longer reaches" in done.stdout
    assert contents(home, tmp_path) == there
    assert store_at(tmp_path, bucket).is_empty() and not copying.holds_memory(away.journal)


class Killed(BaseException):
    pass


STEPS = [
    ("copy_to_store", relocation),
    ("_copy_blobs", relocation),
    ("_begin", relocation),
    ("_digest", relocation),
    ("memory_in", relocation),
]


def dying_after(real, data):
    def step(*arguments):
        result = real(*arguments)
        if real.__name__ != "memory_in" or (data / folder.MOVING).exists():  # asked once the journal has crossed
            raise Killed
        return result

    return step


@pytest.mark.parametrize("outward", [True, False])
def test_after_a_kill_at_most_one_copy_is_served_and_the_move_can_be_finished(
    home, shared, tmp_path, monkeypatch, outward
):
    before = contents(home, tmp_path)
    source, target = (home, shared) if outward else (shared, home)
    if not outward:
        move(home, shared)
    for name, owner in STEPS:
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(owner, name, dying_after(getattr(owner, name), home.data))
            move(source, target)
        places = [
            Location(home.data, journal, blobs) for journal in (None, shared.journal) for blobs in (None, shared.blobs)
        ]
        usable = list(filter(can_be_served, places))
        assert len(usable) == (0 if (home.data / folder.MOVING).exists() else 1)
        assert all(contents(place, tmp_path) == before for place in usable)
    assert move(source, target) == move(source, target)
    assert contents(target, tmp_path) == before
    assert store_at(source.data, source.blobs).is_empty()


def test_an_answer_that_is_lost_after_the_commit_does_not_fail_a_move(home, shared, tmp_path, monkeypatch):
    real, before = copying.load, contents(home, tmp_path)

    def unanswered(*arguments):
        real(*arguments)
        raise InputError("the connection was closed")

    monkeypatch.setattr(copying, "load", unanswered)
    move(home, shared)
    assert contents(shared, tmp_path) == before


def test_a_move_refuses_a_running_server_and_a_target_in_use(home, shared, postgresql, tmp_path):
    other = Location(tmp_path / "other", postgresql.new_database(), str(tmp_path / "others"))
    with served(other) as (journal, _), closing(journal.editor()), pytest.raises(InputError, match="is running"):
        move(replace(other, data=tmp_path / "new"), Location(tmp_path / "new"))
    with served(home), pytest.raises(InputError, match="in use"):
        move(home, shared)
    for source, target, words in [
        (home, replace(shared, journal=other.journal), "holds a memory already"),
        (home, replace(shared, blobs=other.blobs), "another memory's"),
        (home, replace(shared, blobs=str(tmp_path / "backup" / "blobs")), "not empty"),
        (Location(tmp_path / "typo"), shared, "holds no memory"),
        (replace(home, journal=shared.journal), shared, "embedded journal"),
    ]:
        with pytest.raises(InputError, match=words):
            move(source, target)
    assert can_be_served(home) and not copying.holds_memory(shared.journal)


def test_a_store_is_not_emptied_by_a_move_onto_itself(home, tmp_path):
    before = contents(home, tmp_path)
    (tmp_path / "link").symlink_to(home.data / "blobs")
    move(home, replace(home, blobs=str(tmp_path / "link")))
    assert contents(home, tmp_path) == before
    with pytest.raises(InputError, match="is a copy"):  # it may be partial, and the original would stay
        move(home, replace(home, blobs=str(shutil.copytree(home.data / "blobs", tmp_path / "copy"))))


def test_a_damaged_blob_stays_behind_and_a_bad_copy_stops_the_move(home, shared, monkeypatch):
    with served(home) as (_, blobs):
        damaged = min(blobs.older_than(None, math.inf))
        blobs.write(hashlib.sha256(b"loose").hexdigest(), b"loose")
    blob_path(home.data, damaged).write_bytes(b"rot")
    with monkeypatch.context() as patch, pytest.raises(ActiveMemError, match="differs"):
        real = copying.load
        patch.setattr(copying, "load", lambda path, url, private: (real(path, url, private), lose_a_row(url)))
        move(home, replace(home, journal=shared.journal))
    assert (home.data / folder.JOURNAL).exists()
    with copying.emptying(shared.journal):
        pass
    assert move(home, shared).faulty_blobs == {damaged: "damaged"}
    assert [path.name for path in home.data.glob("blobs/*/*")] == [damaged]
    assert store_at(home.data, shared.blobs).size(hashlib.sha256(b"loose").hexdigest()) == 5


def lose_a_row(url):
    with copying._connected(url) as (_, database):
        database.run("DELETE FROM sources WHERE revision = (SELECT max(revision) FROM sources)")
        database.commit()


def test_a_backup_goes_from_either_kind_of_storage_to_the_other(backup, postgresql, bucket, tmp_path):
    away = Location(tmp_path / "server", postgresql.new_database(), bucket)
    where = {"journal": away.journal, "blobs": away.blobs}
    restore(backup, away.data, **where)
    back_up(away.data, tmp_path / "again", **where)
    restore(tmp_path / "again", tmp_path / "embedded")
    (there, _, hashes), (here, _, same) = contents(away, tmp_path), contents(Location(tmp_path / "embedded"), tmp_path)
    assert (there["changes"], there["documents"], hashes) == (here["changes"], here["documents"], same)
    assert hashes and there["meta"] != here["meta"]
    for attempt, words in [
        (lambda: check(away.data), "in PostgreSQL"),
        (lambda: back_up(away.data, tmp_path / "nothing"), "in PostgreSQL"),
        (lambda: check(away.data, journal=away.journal), f"blobs are in {bucket}"),
        (lambda: restore(backup, tmp_path / "new", **where), "holds a memory already"),
        (lambda: restore(backup, tmp_path / "new", blobs=bucket), "is in use"),
    ]:
        with pytest.raises(InputError, match=words):
            attempt()
    store_at(tmp_path, bucket).write(hashes[0], b"rot")
    store_at(tmp_path, bucket).destroy(hashes[1])
    assert sorted(fault.split()[-1] for fault in check(away.data, **where).faults) == ["damaged", "missing"]


def test_an_interrupted_restore_is_not_served_and_can_be_run_again(backup, postgresql, tmp_path, monkeypatch):
    place = Location(tmp_path / "server", postgresql.new_database(), str(tmp_path / "shared"))
    where = {"journal": place.journal, "blobs": place.blobs}
    for owner, name in [(backups, "copy_to_store"), (copying, "load")]:
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(owner, name, dying_after(getattr(owner, name), place.data))
            restore(backup, place.data, **where)
        (place.data / "unfinished").mkdir()  # as after a real kill
        assert not can_be_served(place)
        with pytest.raises(InputError, match="another restore"):
            restore(backup, place.data, blobs=place.blobs)
    made, faulty = restore(backup, place.data, **where)
    rows, _, hashes = contents(place, tmp_path)
    assert (len(rows["documents"]), len(hashes), faulty) == (made.documents, made.blobs, [])
    with pytest.raises(InputError, match="holds a memory already"):
        restore(backup, place.data, **where)

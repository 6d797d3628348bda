"""The index follows the journal through changes, restarts and damage."""

import asyncio
import random
import re
import shutil
from contextlib import suppress

import psutil
import pytest

from activemem_server.index import IndexUnavailableError, QueryLimitError
from tests.harness import until
from tests.server.index.journal_model import JournalModel, ask, running_index

EVERYTHING = "$memory/*/concat(@m:id, ' ', @m:time)"


async def assert_agrees(index, journal):
    times = {key: re.search('m:time="(.+?)"', entry.xml)[1] for key, entry in journal.live.items()}
    expected = sorted(f"{key} {time}" for key, time in times.items())
    assert sorted(await ask(index, EVERYTHING)) == expected


def files_with(folder, text):
    found = []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # the index renews its files as it goes
            if path.is_file() and text in path.read_bytes():
                found.append(path)
    return found


async def test_equal_sized_segments_and_random_changes_agree_with_the_journal(tmp_path):
    journal, chance = JournalModel(), random.Random(3)
    async with running_index(tmp_path, journal, segment_documents=20, batch_documents=30) as index:
        for n in range(120):
            journal.put(f"k{n}", label="cup" if n >= 100 else "pen")
            if n % 20 == 19:  # every segment has the same size and shape
                await assert_agrees(index, journal)
        assert await ask(index, "count($memory/note[@label = 'cup'])") == ["20"]
        for _ in range(25):
            for _ in range(chance.choice([1, 5, 80])):
                chance.choice([journal.put, journal.remove])(f"k{chance.randrange(200)}")
            if chance.random() < 0.2:
                journal.kept_after = journal.revision
            await assert_agrees(index, journal)
        for key in list(journal.live):
            journal.remove(key)
        await assert_agrees(index, journal)


async def test_a_restart_rebuilds_only_what_is_damaged_and_erased_text_leaves_the_files(tmp_path):
    journal = JournalModel()
    for n in range(300):
        journal.put(f"k{n}", content="SECRET#1" if n in (7, 150) else "")
    async with running_index(tmp_path, journal, segment_documents=100, idle_checkpoint_s=0) as index:
        await assert_agrees(index, journal)
        await until((tmp_path / "manifest").exists)
    table = tmp_path / "basex/data/segment3/tbl.basex"
    table.write_bytes(bytes(table.stat().st_size))
    journal.entries_read = 0
    async with running_index(tmp_path, journal, segment_documents=100) as index:
        await assert_agrees(index, journal)
        assert journal.entries_read == 100
        assert files_with(tmp_path, b"SECRET#1")
        journal.put("k7")  # its first version stays behind in the first segment's files
        await assert_agrees(index, journal)
        journal.erase("k7")
        journal.erase("k150")
        await index.purge()
        assert not files_with(tmp_path, b"SECRET#1")
        journal.put("early", content="SECRET#2")
        await assert_agrees(index, journal)
        await until(lambda: files_with(tmp_path / "basex/data", b"SECRET#2"))
        journal.remove("early")
        await assert_agrees(index, journal)
        journal.erased = journal.revision  # erasing what has been removed already takes no revision
        await index.purge()
        assert not files_with(tmp_path, b"SECRET#2")
        for key in list(journal.live)[:90]:
            journal.remove(key)
        await assert_agrees(index, journal)
        shutil.rmtree(tmp_path, ignore_errors=True)
        await assert_agrees(index, journal)
        journal.put("afterwards")
        await assert_agrees(index, journal)


async def test_more_namespaces_than_one_database_holds(tmp_path):
    journal = JournalModel()
    for n in range(300):
        journal.put(f"k{n}", content=f'<x xmlns="urn:{n}"/>')
    journal.put("unparsable", content="<open>")
    async with running_index(tmp_path, journal) as index:
        assert sorted(await ask(index, "$memory/*/*/namespace-uri()")) == sorted(f"urn:{n}" for n in range(300))


async def test_runaway_queries_cost_at_most_a_restart_of_basex(tmp_path):
    journal = JournalModel()
    journal.put("kept")
    async with running_index(tmp_path, journal, query_timeout_s=1, grace_s=1, heap_mb=48) as index:
        for runaway in [
            "count((1 to 100000000000)[string(.) = 'x'])",
            f"matches('{'a' * 60}!', '^(a+)+\\1$')",
            "string-length(fold-left(1 to 40, 'a', function($s, $_) { $s || $s }))",
        ]:
            with pytest.raises(QueryLimitError):
                await ask(index, runaway)
            async with asyncio.timeout(120):
                while True:  # on a slow machine even this query can pass so short a limit
                    try:
                        assert await ask(index, "count($memory)") == ["1"]
                        break
                    except QueryLimitError:
                        continue
    assert not [child for child in psutil.Process().children(recursive=True) if str(tmp_path) in str(child.cmdline())]


async def test_without_basex_queries_say_why(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTIVEMEM_BASEX_JAR", str(tmp_path / "missing.jar"))
    async with running_index(tmp_path, JournalModel(), wait_s=0.01) as index:
        with pytest.raises(IndexUnavailableError, match=r"down .*missing.jar"):
            await index.purge()
        with pytest.raises(IndexUnavailableError, match="ACTIVEMEM_BASEX_JAR"):
            await index.query("1")
        await index.throttle()


async def test_a_segment_fed_in_full_batches_has_a_right_time_index(tmp_path):
    """This many make BaseX 9.7 print the EOFException that must not be taken for a failing disk."""
    journal = JournalModel()
    for n in range(12_000):
        journal.put(f"k{n}")
    async with running_index(tmp_path, journal) as index:
        await assert_agrees(index, journal)

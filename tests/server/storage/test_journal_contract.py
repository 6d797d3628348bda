"""What every `Journal` and its `Editor` must do."""

import asyncio
import random
from contextlib import closing

import pytest

from activemem_schemas.errors import InputError
from activemem_schemas.problems import Refusal
from activemem_server.storage.backends import inspect_journal, open_journal
from activemem_server.storage.folder import JOURNAL
from activemem_server.storage.journal import scan
from activemem_server.storage.postgresql import copying
from activemem_server.storage.records import Selection, Version, hashed
from activemem_server.storage.sql.database import TABLES
from activemem_server.storage.sqlite.journal import SqliteJournal

A, B = "a" * 64, "b" * 64


@pytest.fixture
def opened(reopen):
    return reopen()


@pytest.fixture
def journal(opened):
    return opened[0]


@pytest.fixture
def editor(opened):
    return opened[1]


def put(editor, id, kind="note", label=None, *, camera=None, time="1", expires=None, sources=(), blobs=(), now=0):
    """Inserts or replaces, and returns the XML."""
    named = f' label="{label}"' if label else ""
    pictures = "".join(f'<image m:blob="{sha256}"/>' for sha256 in blobs)
    xml = f'<{kind} xmlns:m="urn:activemem"{named} m:revision="{editor.revision + 1}">{pictures}</{kind}>'
    version = Version(id, "episodic", kind, label, camera, time, expires, sources, frozenset(blobs), xml)
    editor.put(version, editor.current(id), now)
    return xml


def ids(documents):
    return "".join(each.id for each in documents)


async def test_a_batch_is_seen_by_its_editor_at_once_and_by_readers_once_committed(journal, editor):
    assert not editor.changed
    xml = put(editor, "a")
    put(editor, "b")
    assert (editor.changed, editor.revision, editor.documents, editor.xml(1)) == (True, 2, 2, xml)
    assert (await asyncio.to_thread(journal.get, "a"), journal.marks().head) == (None, 0)
    await asyncio.to_thread(editor.commit)
    assert (journal.get("a").xml, journal.marks().head, editor.changed) == (xml, 2, False)
    assert journal.revision == 0, "that is the committer's to advance"


def test_a_rollback_undoes_the_whole_batch_and_leaves_no_gap(journal, editor):
    put(editor, "a")
    editor.commit()
    put(editor, "b", blobs=[A])
    editor.keep_receipt("key", 1, "{}", 0)
    editor.set_lease("agent", (), "copy", "lease")
    editor.rollback()
    assert (editor.current("b"), editor.unused_blobs([A]), editor.receipt("key")) == (None, [A], None)
    put(editor, "c")
    editor.commit()
    assert [(each.revision, each.id) for each in journal.changes(0, 10)] == [(1, "a"), (2, "c")]
    assert (editor.documents, journal.agents()) == (2, [])


def test_all_that_was_committed_outlasts_the_server_and_nothing_else_does(journal, editor, reopen):
    put(editor, "a")
    editor.keep_receipt("key", 7, "{}", 0)
    editor.set_lease("agent", ("left",), "copy", "lease")
    for cursor in (1, 0):
        editor.advance_cursor("agent", ("left",), cursor)
    editor.put_schema(["kept", "dropped"], "feature", "<xsd/>")
    editor.drop_schema("dropped")
    editor.commit()
    put(editor, "b")
    again, editor = reopen()
    assert (again.memory, again.revision, editor.revision, editor.documents) == (journal.memory, 1, 1, 1)
    assert (ids(scan(again, Selection())), editor.receipt("key")) == ("a", (7, "{}"))
    assert again.agents() == [("agent", ("left",), "copy", "lease", 1)]
    assert again.schemas() == [("kept", "feature", "<xsd/>")]
    assert again.size() > 0


def test_the_tail_gives_each_change_in_order_with_the_version_that_it_ended(journal, editor):
    first, second = put(editor, "a"), put(editor, "a")
    editor.remove(editor.current("a"), 0)
    editor.commit()
    tail = [(each.revision, each.action, each.first_revision, each.xml, each.before) for each in journal.changes(0, 9)]
    assert tail == [(1, "insert", 1, first, None), (2, "replace", 1, second, first), (3, "remove", 1, None, second)]
    assert ([each.revision for each in journal.changes(1, 1)], journal.changes(3, 9)) == ([2], [])


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(), "abc"),
        (Selection(newest=True), "cba"),
        (Selection(by_time=True), "bca"),
        (Selection(by_time=True, newest=True), "acb"),
        (Selection(kinds=frozenset({"view"})), "ac"),
        (Selection(kinds=frozenset()), ""),
        (Selection(id="b"), "b"),
        (Selection(label=" Cup"), "ab"),
        (Selection(camera="left"), "c"),
        (Selection(blob=A), "bc"),
        (Selection(blob=A, kinds=frozenset({"view"})), "c"),
        (Selection(written_after=2), "ac"),
        (Selection(layer="feature"), ""),
        (Selection(since="2", until="3"), "ac"),
        (Selection(by_time=True, containing=(['label="cup"', "neither\\"], [], ["view", "nothing"])), "a"),
        (Selection(containing=(["nothing"],)), ""),
    ],
)
def test_a_selection_is_the_same_at_once_and_page_by_page(journal, editor, selection, expected):
    put(editor, "a", "view", "cup", time="3")
    put(editor, "b", "note", "cup", time="1", blobs=[A])
    put(editor, "c", "view", "pen", time="2", camera="left", blobs=[A, B])
    put(editor, "a", "view", "cup", time="3")  # a replace keeps its place
    editor.commit()
    paged = []
    while page := journal.select(selection, 1, paged[-1].first_revision if paged else None):
        paged += page
    assert journal.select(selection, 9) == editor.select(selection, 9) == paged
    assert journal.select(selection, 9, max_bytes=1) == paged[:1]
    assert ids(paged) == ids(scan(journal, selection)) == expected


def test_a_snapshot_stays_as_it_was_while_writes_go_on(journal, editor):
    before = [put(editor, "a"), put(editor, "b")]
    editor.commit()
    revision, versions = journal.snapshot(Selection())
    put(editor, "a")
    editor.remove(editor.current("b"), 0)
    editor.commit()
    assert (revision, [each.xml for each in journal.versions(versions)]) == (2, before)


def test_sources_blobs_and_expiry_follow_the_current_version(journal, editor):
    put(editor, "a", expires=20)
    put(editor, "b", sources=("a",), blobs=[A], expires=10)
    editor.commit()
    assert (journal.derived_from("a"), journal.unused_blobs([A, B])) == (["b"], [B])
    assert journal.derived_from_each(["b", "a", "a\0"]) == {"a": ["b"], "b": [], "a\0": []}
    assert [ids(journal.expired(now, 9)) for now in (9, 10, 20)] == ["", "b", "ba"]
    plain = Version("b", "episodic", "note", None, None, "1", None, (), frozenset({A, B}), "<note/>")
    assert editor.put(plain, editor.current("b"), 0) == set()
    assert editor.put(plain._replace(blobs=frozenset({B})), editor.current("b"), 0) == {A}
    editor.commit()
    assert (journal.derived_from("a"), journal.unused_blobs([A, B]), ids(journal.expired(20, 9))) == ([], [A], "a")
    assert editor.remove(editor.current("b"), 0) == {B}


def test_trimming_keeps_the_current_documents_and_refuses_a_cursor_below_the_floor(journal, editor):
    put(editor, "a", now=1)
    editor.keep_receipt("old", 1, "{}", 1)
    kept = put(editor, "a", now=2)
    put(editor, "b", now=9)
    editor.keep_receipt("new", 1, "{}", 9)
    while editor.trim(5, 100, 5):
        pass
    editor.commit()
    assert (journal.marks().floor, journal.get("a").xml, ids(journal.changes(2, 9))) == (2, kept, "b")
    assert (editor.receipt("old"), editor.receipt("new")) == (None, (1, "{}"))
    assert [each.revision for each in journal.changes(0, 9, whole=False)] == [2, 3]
    for read in (lambda: journal.changes(1, 9), lambda: journal.versions([1])):
        with pytest.raises(Refusal) as refused:
            read()
        assert refused.value.code == "cursor-lost"


def test_the_feed_gives_the_current_versions_and_those_that_they_retired(journal, editor):
    for id in "aba":
        put(editor, id)
    editor.commit()
    whole, cut_short = journal.batch(0, 9, 2**20), journal.batch(0, 1, 2**20)
    assert ([each.revision for each in whole.entries], whole.retired, whole.upto) == ([2, 3], [1], 3)
    assert (cut_short.head, cut_short.upto, cut_short.retired) == (3, 2, [])
    assert (journal.entries(2, 3, 9, 2**20), journal.count(0, 3)) == (whole.entries[1:], 2)


def test_an_object_keeps_its_id_and_its_sources_under_a_new_label(journal, editor):
    put(editor, "a", "view", "cup")
    put(editor, "b", "note", "cup", sources=("a",))
    editor.commit()
    id = journal.object_ids()["cup"]
    put(editor, "r", "rename", "mug")
    editor.move_label("cup", "mug", "r")
    assert editor.relabel("cup", "mug", (editor.revision, editor.revision), 0) == {"view", "note"}
    editor.commit()
    assert (journal.object_ids(), journal.successors(), journal.derived_from("a")) == (
        {"mug": id},
        {"cup": "mug"},
        ["b"],
    )
    assert [ids(scan(journal, Selection(label=label))) for label in ("cup", "mug")] == ["", "abr"]
    assert (journal.successors("cup"), journal.successors("mug")) == ({"cup": "mug"}, {})
    assert 'label="mug"' in journal.get("b").xml
    editor.release_label("cup")
    editor.adopt_ids({"mug": "other", "pen": id, "key": "free"})
    editor.commit()
    assert (journal.object_ids(), journal.successors()) == ({"mug": id, "key": "free"}, {})


def test_an_erasure_is_remembered_until_it_has_left_only_tombstones(journal, editor, reopen):
    put(editor, "a", "view", "cup", blobs=[A, B])
    put(editor, "b", sources=("a",))
    put(editor, "c", "view", "pen", blobs=[B])
    assert editor.begin_erasure("cup") == ["cup"]
    editor.commit()

    journal, editor = reopen()
    assert journal.erasures_under_way() == {"cup": 3}
    traces = journal.find_traces("cup", 3)
    assert traces.ids == {"a", "b"}
    left = traces.versions
    while left:
        left = left[editor.erase(left, 0)[0] :]
    editor.end_erasure("cup")
    editor.commit()
    assert not (journal.has_traces("cup") or journal.find_traces("cup", 3, traces).versions)
    assert [each.action for each in journal.changes(0, 9)] == ["erase", "erase", "insert", "erase", "erase"]
    assert (journal.erasures_under_way(), journal.erased_labels()) == ({}, {hashed("cup"): 3})

    assert journal.marks().erased == 5 != journal.marks().scrubbed
    assert editor.condemned_blobs(9) == [A, B]
    editor.drop_condemned([A, B])
    editor.commit()
    assert all(editor.wipe())
    editor.mark_scrubbed()
    editor.readmit_label("cup")
    editor.commit()
    assert (editor.condemned_blobs(9), journal.marks().scrubbed, journal.erased_labels()) == ([], 5, {})


def test_a_blanked_picture_stands_in_for_its_original(journal, editor):
    xml = put(editor, "a", "view", "pen", blobs=[A], expires=10)
    editor.commit()
    assert (journal.blobs_since(0), journal.blobs_since(1)) == ([A], [])
    editor.record_stand_ins("cup", {A: B})
    editor.amend(editor.current("a"), blanked := xml.replace(A, B), frozenset({B}), 0)
    editor.commit()
    assert (journal.stand_ins("cup"), editor.stand_in_for(A), journal.unused_blobs([A, B])) == ({A: B}, B, [A])
    assert (list(journal.version_texts([1, 2])), ids(journal.expired(10, 9))) == ([(xml, False), (blanked, True)], "a")


def test_long_and_odd_texts_stay_apart_and_come_back_whole(journal, editor, reopen):
    long = random.Random(0).randbytes(6000).hex()
    one, two, keys = long + "1", long + "2", ["k", "k\0", "k\0a", "k\1", "k\x010", "k'é?"]
    put(editor, "a", "view", one, camera=one)
    put(editor, "b", "view", two, camera=two)
    put(editor, "c", "k" + one)
    for number, key in enumerate(keys):
        put(editor, str(number))
        editor.keep_receipt(key, 2**32 - 1 - number, key, 0)
    editor.set_lease("agent", (one, "\0"), "copy", "lease")
    editor.advance_cursor("agent", (one, "\0"), 2**40)
    editor.put_schema(["k" + one], "feature", "<xsd/>")
    editor.commit()

    journal, editor = reopen()
    editor.look_ahead(["a", "a\0"], keys, ["b\0"])
    assert [editor.receipt(key) for key in keys] == [(2**32 - 1 - number, key) for number, key in enumerate(keys)]
    assert (editor.current("a\0"), editor.current("b\0"), journal.get("a\0")) == (None, None, None)
    found = {
        Selection(label=one): "a",
        Selection(camera=two, by_time=True): "b",
        Selection(frozenset({"k" + one, "view\0"})): "c",
        Selection(frozenset({"k" + two, "other"})): "",
        Selection(label=one + "\0"): "",
        Selection(written_after=2**40): "",
    }
    assert {each: ids(scan(journal, each)) for each in found} == found
    assert journal.agents() == [("agent", (one, "\0"), "copy", "lease", 2**40)]
    editor.move_label(one, two, "rename")
    editor.relabel(one, two, (0, 0), 0)
    assert editor.begin_erasure(two) == [two, one]
    editor.erase([5], 0)
    editor.commit()
    assert (ids(scan(journal, Selection(label=two))), editor.receipt("k\0")) == ("ab", (None, "k\0"))


def test_a_read_is_cut_short_by_its_bytes_and_the_feed_misses_nothing(journal, editor):
    for id in "abc":
        put(editor, id, label="é" * 100)
    editor.commit()
    size = len(journal.get("a").xml.encode())
    assert [ids(journal.select(Selection(), 9, max_bytes=each)) for each in (size - 1, size)] == ["a", "ab"]
    assert [journal.batch(0, 9, each).upto for each in (size - 1, size, 9 * size)] == [1, 2, 3]


def test_a_scan_goes_on_after_a_page_that_its_bytes_cut_short(journal, editor):
    for id in "abc":
        editor.put(Version(id, "episodic", "note", None, None, "1", None, (), frozenset(), "𝄞" * 600_000), None, 0)
    editor.commit()
    assert (ids(journal.select(Selection(), 9)), ids(scan(journal, Selection()))) == ("ab", "abc")


def test_changes_to_one_document_within_a_batch_leave_only_the_last(journal, editor):
    put(editor, "a", blobs=[A])
    put(editor, "b", blobs=[A])
    editor.commit()
    editor.look_ahead(["c", "d"], changing=["a"])
    for id in "acd":
        put(editor, id, blobs=[A])
        put(editor, id, blobs=[B])
    assert [editor.remove(editor.current(id), 0) for id in "bd"] == [{A}, {B}]
    assert (editor.current("b"), editor.current("d")) == (None, None)
    put(editor, "b")
    editor.commit()
    assert (ids(scan(journal, Selection())), ids(scan(journal, Selection(blob=B)))) == ("acb", "ac")
    assert (journal.unused_blobs([A, B]), editor.documents, journal.count(0, 99)) == ([A], 3, 3)


def test_a_merge_keeps_one_id_and_an_erasure_follows_former_names_and_what_is_derived(journal, editor):
    put(editor, "a", "view", "cup")
    put(editor, "a", "view", "cup")
    put(editor, "b", "view", "mug")
    put(editor, "p", "view", "pen")
    put(editor, "c", sources=("a", "b"))
    put(editor, "d", sources=("c",))
    put(editor, "e", sources=("a", "p"))
    kept = editor.object_ids()["mug"]
    rename = Version("r", "episodic", "rename", "mug", None, "1", None, (), frozenset(), '<rename old="cup"/>')
    editor.put(rename, None, 0)
    editor.move_label("cup", "mug", "r")
    editor.relabel("cup", "mug", (editor.revision, editor.revision), 0)
    editor.commit()
    assert (journal.object_ids("mug"), journal.object_ids("cup")) == ({"mug": kept}, {})
    traces = journal.find_traces("mug", editor.revision)
    assert (traces.ids, sorted(traces.versions)) == (set("abcdr"), [1, 2, 3, 5, 6, 8, 9])
    assert traces.versions[:2] == [6, 5], "what is derived goes before its sources"
    editor.erase(traces.versions, 0)
    assert editor.successors("cup") == {}
    while editor.trim(1, 0, 1):
        pass
    editor.commit()
    assert (ids(scan(journal, Selection())), ids(journal.changes(0, 99, whole=False))) == ("pe", "pe")


def test_an_object_loses_its_id_with_the_last_of_its_history(journal, editor):
    put(editor, "a", "view", "cup")
    put(editor, "b", "view", "pen")
    put(editor, "b", "view", "pen")
    editor.remove(editor.current("a"), 0)
    first = editor.object_ids()
    editor.trim(1, 0, 1)
    assert editor.object_ids() == {"pen": first["pen"]}
    put(editor, "c", "view", "cup")
    assert editor.object_ids()["cup"] != first["cup"]


def test_a_copy_holds_the_whole_journal_and_so_does_a_copy_of_that_in_postgresql(
    journal, editor, journal_url, postgresql, tmp_path
):
    def contents(journal):
        with closing(journal), closing(journal.editor()) as editor:
            tables = {table: sorted(editor.database.rows(f"SELECT * FROM {table}"), key=repr) for table in TABLES}
            return journal.memory, journal.marks(), tables

    for number in range(2100):
        put(editor, str(number), "view", "cup", sources=("0",), blobs=[A], expires=0.1, now=number)
    editor.keep_receipt("key\0", 7, "{}", 9)
    editor.set_lease("agent", (), "copy", "lease")
    editor.put_schema(["kind"], "feature", "<xsd/>")
    editor.move_label("pen", "biro", "rename")
    editor.begin_erasure("key")
    editor.record_stand_ins("key", {B: A})
    editor.mark_erased()
    editor.trim(2, 9999, 0)
    editor.commit()
    (data := tmp_path / "copy").mkdir()
    (standby := tmp_path / "standby").mkdir()
    with inspect_journal(tmp_path, journal_url) as view:
        assert (view.documents, len(list(view.versions())), view.blobs().keys()) == (2100, 2100, {A})
        assert (list(view.damage()), view.faults(), view.lost_sources()) == ([], [], [])
        view.copy_to(data / JOURNAL)
    editor.close()
    original = contents(open_journal(tmp_path, journal_url))
    assert all(original[2].values()) and contents(open_journal(data, None)) == original

    url = postgresql.new_database()
    assert not copying.holds_memory(url)
    copying.load(data / JOURNAL, url, {"clients.json": b"\0[]"})
    with pytest.raises(InputError, match="holds a memory already"):
        copying.load(data / JOURNAL, url, {})
    with closing(open_journal(standby, url)) as loaded, copying.emptying(url):
        assert (loaded.editor(), loaded.private.read("clients.json")) == (None, b"\0[]")
        with copying.inspect(url) as view:
            view.copy_to(again := standby / JOURNAL)
    assert contents(SqliteJournal(again)) == original and not copying.holds_memory(url)


def test_a_value_that_no_column_can_hold_does_not_cost_the_editor(editor):
    for selection in (Selection(written_after=2**70), Selection(id="\ud800")):
        with pytest.raises(Exception, match=r"too large|out of|surrogate"):
            editor.select(selection, 1)
    put(editor, "a")
    editor.commit()
    assert editor.is_held()

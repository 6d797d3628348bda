"""Finds the versions in the journal that belong to one object. It only reads, so writes go on meanwhile."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from lxml import etree

from activemem_schemas.document import DocumentError
from activemem_schemas.kinds.anchors import Sighting, Withdrawal
from activemem_schemas.kinds.dead_letters import DeadLetter
from activemem_schemas.kinds.objects import SECOND_LABEL, Correction, Rename
from activemem_schemas.kinds.withheld import WithheldView
from activemem_server.storage.erasure import Traces
from activemem_server.storage.parsing import parsed
from activemem_server.storage.records import label_key

_possible_names = etree.XPath("//@label | //text()", smart_strings=False)


class _Found(NamedTuple):
    revision: int
    id: str
    kind: str


class _Renaming(NamedTuple):
    revision: int
    old: str
    new: str


def exists(database: sqlite3.Connection, label: str) -> bool:
    current = database.execute("SELECT 1 FROM documents WHERE label = ?", (label,)).fetchone()
    return bool(current or any(_naming(database, "changes", label, 0, math.inf)))


def find(database: sqlite3.Connection, label: str, began: int) -> Traces:
    own = {each for each in _naming(database, "documents", label, 0, began + 1) if each.kind != Rename.KIND}
    for name, since, until in _spans(_renamings(database), label, began + 1):
        found = _naming(database, "changes", name, since, until)
        own.update(each for each in found if name == label or not _is_anothers(database, each, label))
    erased = dict(
        database.execute("SELECT revision, id FROM changes WHERE revision > ? AND action = 'erase'", (began,))
    )
    traces = follow(database, label, own, set(erased.values()))
    traces.resumed = min(erased, default=0)
    traces.own = sorted({*traces.own, *(each.revision for each in own)})
    return traces


def follow(database: sqlite3.Connection, label: str, found: set[_Found], gone: set[str]) -> Traces:
    """Adds what is derived only from the object, and what is derived partly from it and names it, such as a scene."""
    ids = {id for id in gone if _current(database, id) is None}
    versions, sources, withdrawals = dict[int, None](), set(ids), list[int]()
    while found or sources:
        current = []
        for revision, id, _ in sorted(found, key=_in_order):
            versions[revision] = None
            now = _current(database, id)
            if now in (None, revision):  # otherwise it has since become something else
                ids.add(id)
            if now == revision:
                current.append(revision)
        for revision in current:
            versions |= dict.fromkeys(_earlier(database, revision))
        query = "SELECT revision, id, kind, label FROM sources JOIN changes USING (revision) WHERE source = ?"
        rows = {row for id in sources | {each.id for each in found} for row in database.execute(query, (id,))}
        sources = set()
        withdrawals += [each.revision for each in found if each.kind == Withdrawal.KIND]
        mistaken = {each for cause in found for each in _mistaken(database, cause) if each.revision not in versions}
        found = mistaken | {
            _Found(revision, id, kind)
            for revision, id, kind, its_label in rows
            if revision not in versions
            and (
                kind == DeadLetter.KIND  # it holds a copy of its source
                or (its_label is None and _sources(database, revision) <= ids)
                or _names(database, revision, label)
            )
        }
    return Traces(ids, withdrawals, list(reversed(versions)))


def _mistaken(database: sqlite3.Connection, cause: _Found) -> Iterator[_Found]:
    """What shows the same thing as a correction or its withdrawal does, perhaps under a wrong label."""
    if cause.kind not in (Correction.KIND, Withdrawal.KIND) or _current(database, cause.id) != cause.revision:
        return
    if (root := _root(database, cause.revision)) is None:
        return
    if cause.kind == Correction.KIND:
        query = "SELECT revision, id, kind FROM documents WHERE label = ? AND kind IN (?, ?)"
        rows = database.execute(query, (label_key(root.get("label", "")), Withdrawal.KIND, WithheldView.KIND))
        for each in map(_Found._make, rows.fetchall()):
            its = _root(database, each.revision)
            if cause.id in _sources(database, each.revision) or (its is not None and its.get("correction") == cause.id):
                yield each
        return
    with suppress(DocumentError):
        stay, query = Withdrawal.from_xml(root), "SELECT revision, id, kind FROM documents WHERE id = ? AND kind = ?"
        for point in stay.waypoints:
            if stay.since <= point.time <= stay.until:
                yield from map(_Found._make, database.execute(query, (point.sighting, Sighting.KIND)))


def _in_order(found: _Found) -> tuple[bool, int]:
    """Renames lead to former names, and the newest to the others."""
    return (False, -found.revision) if found.kind == Rename.KIND else (True, found.revision)


def _current(database: sqlite3.Connection, id: str) -> int | None:
    row = database.execute("SELECT revision FROM documents WHERE id = ?", (id,)).fetchone()
    return row[0] if row else None


def _earlier(database: sqlite3.Connection, revision: int) -> Iterator[int]:
    while row := database.execute("SELECT previous FROM changes WHERE revision = ?", (revision,)).fetchone():
        yield revision
        revision = row[0]


def _sources(database: sqlite3.Connection, revision: int) -> set[str]:
    return {row[0] for row in database.execute("SELECT source FROM sources WHERE revision = ?", (revision,))}


def _root(database: sqlite3.Connection, revision: int) -> etree._Element | None:
    return parsed(database.execute("SELECT xml FROM changes WHERE revision = ?", (revision,)).fetchone()[0])


def _spans(renamings: list[_Renaming], label: str, until: int) -> Iterator[tuple[str, int, int]]:
    """The names of the object that had this label just before `until`, and between which revisions each was its own."""
    since = max((each.revision for each in renamings if each.old == label and each.revision < until), default=0)
    yield label, since, until
    for revision, old, new in renamings:
        if new == label and since < revision < until:
            yield from _spans(renamings, old, revision)


def _naming(database: sqlite3.Connection, table: str, label: str, since: int, until: float) -> Iterator[_Found]:
    query = (
        f"SELECT revision, id, kind, label FROM {table} WHERE revision > ? AND revision < ? "
        "AND (label = ? OR (kind IN (?, ?, ?) AND label IS NOT NULL))"
    )
    for revision, id, kind, first in database.execute(query, (since, until, label, *SECOND_LABEL)).fetchall():
        if first == label or second_label(database, revision, kind) == label:
            yield _Found(revision, id, kind)


def _is_anothers(database: sqlite3.Connection, found: _Found, label: str) -> bool:
    """An import stores documents under the labels that they have now, but ahead of the renames that gave them those."""
    query = "SELECT 1 FROM documents JOIN objects USING (label) WHERE documents.id = ? AND label != ?"
    return found.kind != Rename.KIND and database.execute(query, (found.id, label)).fetchone() is not None


def second_label(database: sqlite3.Connection, revision: int, kind: str) -> str:
    root = _root(database, revision)
    return "" if root is None else label_key(root.get(SECOND_LABEL[kind], ""))


def _renamings(database: sqlite3.Connection) -> list[_Renaming]:
    rows = database.execute("SELECT revision, label FROM documents WHERE kind = ?", (Rename.KIND,))
    return [_Renaming(revision, second_label(database, revision, Rename.KIND), new) for revision, new in rows]


def _names(database: sqlite3.Connection, revision: int, label: str) -> bool:
    root = _root(database, revision)
    return root is not None and label in map(label_key, _possible_names(root))  # type: ignore[arg-type]

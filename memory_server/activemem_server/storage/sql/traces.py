"""Finds the versions in the journal that belong to one object. It only reads, so writes go on meanwhile."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from lxml import etree

from activemem_schemas.document import DocumentError
from activemem_schemas.kinds.anchors import Sighting, Withdrawal
from activemem_schemas.kinds.dead_letters import DeadLetter
from activemem_schemas.kinds.objects import SECOND_LABEL, Correction, Rename
from activemem_schemas.kinds.withheld import WithheldView
from activemem_server.storage.erasure import Traces
from activemem_server.storage.records import label_key
from activemem_server.storage.sql.database import ENDLESS, Database, column
from activemem_server.storage.sql.versions import roots, second_labels

_possible_names = etree.XPath("//@label | //text()", smart_strings=False)


class _Found(NamedTuple):
    revision: int
    id: str
    kind: str


class Renaming(NamedTuple):
    revision: int
    id: str
    old: str
    new: str


def exists(database: Database, label: str) -> bool:
    current = database.rows("SELECT 1 FROM documents INDEXED BY by_label WHERE label == ? LIMIT 1", label)
    return bool(current or _naming(database, "changes", label, 0, ENDLESS))


def find(database: Database, label: str, began: int) -> Traces:
    own = {each for each in _naming(database, "documents", label, 0, began + 1) if each.kind != Rename.KIND}
    for name, since, until in _spans(renamings(database), label, began + 1):
        found = _naming(database, "changes", name, since, until)
        own.update(found if name == label else _without_others(database, found, label))
    erased = dict(database.rows("SELECT revision, id FROM changes WHERE revision > ? AND action = 'erase'", began))
    traces = follow(database, label, own, set(erased.values()))
    traces.resumed = min(erased, default=0)
    traces.own = sorted({*traces.own, *(each.revision for each in own)})
    return traces


def follow(database: Database, label: str, found: set[_Found], gone: set[str]) -> Traces:
    """Adds what is derived only from the object, and what is derived partly from it and names it, such as a scene."""
    ids = gone - _current(database, gone).keys()
    versions, sources, withdrawals = dict[int, None](), set(ids), list[int]()
    while found or sources:
        sources |= {each.id for each in found}
        now, current = _current(database, {each.id for each in found}), []
        for each in sorted(found, key=_in_order):
            versions[each.revision] = None
            if now.get(each.id) in (None, each.revision):  # otherwise it has since become something else
                ids.add(each.id)
            if now.get(each.id) == each.revision:
                current.append(each)
        versions |= dict.fromkeys(_earlier(database, [each.revision for each in current]))
        withdrawals += [each.revision for each in found if each.kind == Withdrawal.KIND]
        found = {each for each in _mistaken(database, current) if each.revision not in versions}
        found |= _derived(database, sources, versions, ids, label)
        sources = set()
    return Traces(ids, withdrawals, list(reversed(versions)))


def _derived(database: Database, sources: set[str], known: dict[int, None], ids: set[str], label: str) -> set[_Found]:
    rows = database.rows(
        "SELECT c.revision, c.id, c.kind, c.label IS NULL FROM sources s "
        "CROSS JOIN changes c ON c.revision = s.revision WHERE s.source IN ?",
        list(sources),
    )
    derived = {revision: _Found(revision, id, kind) for revision, id, kind, _ in rows if revision not in known}
    unlabelled = _sources(database, {row[0] for row in rows if row[3] and row[0] in derived})
    sure = {revision for revision, its_sources in unlabelled.items() if its_sources <= ids}
    sure |= {
        each.revision for each in derived.values() if each.kind == DeadLetter.KIND
    }  # it holds a copy of its source
    for row, root in roots(database, sorted(derived.keys() - sure)):
        if label in map(label_key, _possible_names(root)):  # type: ignore[arg-type]
            sure.add(row.revision)
    return {derived[revision] for revision in sure}


def _mistaken(database: Database, current: list[_Found]) -> Iterator[_Found]:
    """What shows the same thing as a correction or its withdrawal does, perhaps under a wrong label."""
    causes = [each.revision for each in current if each.kind in (Correction.KIND, Withdrawal.KIND)]
    corrections, sightings = defaultdict[str, set[str]](set), set[str | None]()
    for cause, root in roots(database, causes):
        if cause.kind == Correction.KIND:
            corrections[label_key(root.get("label", ""))].add(cause.id)
            continue
        with suppress(DocumentError):
            stay = Withdrawal.from_xml(root)
            sightings |= {point.sighting for point in stay.waypoints if stay.since <= point.time <= stay.until}
    if sightings:
        query = "SELECT revision, id, kind FROM documents WHERE id IN ? AND kind = ?"
        yield from map(_Found._make, database.rows(query, list(filter(None, sightings)), Sighting.KIND))
    for label, ids in corrections.items():
        query = "SELECT revision, id, kind FROM documents INDEXED BY by_label WHERE label == ? AND kind IN (?, ?)"
        found = {row[0]: _Found(*row) for row in database.rows(query, label, Withdrawal.KIND, WithheldView.KIND)}
        yield from (found[revision] for revision, sources in _sources(database, found).items() if sources & ids)
        yield from (found[row.revision] for row, root in roots(database, [*found]) if root.get("correction") in ids)


def _in_order(found: _Found) -> tuple[bool, int]:
    """Renames lead to former names, and the newest to the others."""
    return (False, -found.revision) if found.kind == Rename.KIND else (True, found.revision)


def _current(database: Database, ids: set[str]) -> dict[str, int]:
    return dict(database.rows("SELECT id, revision FROM documents WHERE id IN ?", list(ids)))


def _earlier(database: Database, revisions: list[int]) -> list[int]:
    """Each of these versions, followed by those that it has replaced, newest first."""
    rows = database.rows(
        "WITH RECURSIVE chain (latest, revision, previous) AS ("
        "SELECT revision, revision, previous FROM changes WHERE revision IN ? UNION ALL "
        "SELECT chain.latest, c.revision, c.previous FROM chain CROSS JOIN changes c ON c.revision = chain.previous"
        ") SELECT latest, revision FROM chain",
        revisions,
    )
    place = {revision: number for number, revision in enumerate(revisions)}
    return [revision for _, revision in sorted(rows, key=lambda row: (place[row[0]], -row[1]))]


def _sources(database: Database, revisions: Iterable[int]) -> dict[int, set[str]]:
    sources = defaultdict[int, set[str]](set)
    for revision, source in database.rows("SELECT revision, source FROM sources WHERE revision IN ?", list(revisions)):
        sources[revision].add(source)
    return sources


def _spans(renames: list[Renaming], label: str, until: int) -> Iterator[tuple[str, int, int]]:
    """The names of the object that had this label just before `until`, and between which revisions each was its own."""
    since = max((each.revision for each in renames if each.old == label and each.revision < until), default=0)
    yield label, since, until
    for revision, _, old, new in renames:
        if new == label and since < revision < until:
            yield from _spans(renames, old, revision)


def _naming(database: Database, table: str, label: str, since: int, until: int) -> list[_Found]:
    query = (
        f"SELECT revision, id, kind, label = ?3 FROM {table} WHERE revision > ?1 AND revision < ?2 "
        "AND (label = ?3 OR (kind IN ?4 AND label IS NOT NULL))"
    )
    rows = database.rows(query, since, until, label, list(SECOND_LABEL))
    second = second_labels(database, [row[0] for row in rows if not row[3]])
    return [_Found(revision, id, kind) for revision, id, kind, first in rows if first or second.get(revision) == label]


def _without_others(database: Database, found: list[_Found], label: str) -> list[_Found]:
    """An import stores documents under the labels that they have now, but ahead of the renames that gave them those."""
    query = "SELECT d.id FROM documents d CROSS JOIN objects o ON o.label = d.label WHERE d.id IN ? AND d.label <> ?"
    others = set(column(database, query, list({each.id for each in found}), label))
    return [each for each in found if each.kind == Rename.KIND or each.id not in others]


def renamings(database: Database) -> list[Renaming]:
    """Oldest first."""
    rows = database.rows("SELECT revision, id, label FROM documents INDEXED BY by_kind WHERE kind == ?", Rename.KIND)
    old = second_labels(database, [row[0] for row in rows])
    return sorted(Renaming(revision, id, old.get(revision, ""), new) for revision, id, new in rows)

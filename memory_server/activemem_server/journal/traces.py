"""Finds the versions in the journal that belong to one object."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lxml import etree

from activemem_schemas.kinds.objects import Correction, Rename
from activemem_server.journal.editor import Editor
from activemem_server.parsing import parse_stored
from activemem_server.records import label_key

_SECOND_LABEL = {Correction.KIND: "actual", Rename.KIND: "old"}
"""Kinds that are about two objects, and the attribute that names the other one."""

_possible_names = etree.XPath("//@label | //text()", smart_strings=False)


@dataclass
class Traces:
    """`ids` are the documents that go altogether, with those that had been removed before."""

    ids: set[str] = field(default_factory=set)
    versions: set[int] = field(default_factory=set)


class _Renaming(NamedTuple):
    revision: int
    old: str
    new: str


def find(editor: Editor, label: str) -> Traces:
    """What carries the label or a former name of it, what is derived only from that, and what is derived partly
    from it and names it, such as a scene."""
    traces = Traces()
    found = {*_about(editor, label), *_under_former_names(editor, _renamings(editor), label, math.inf)}
    while found:
        for revision, id in found:
            traces.versions.add(revision)
            current = editor.current(id)
            if current is None or current.revision == revision:  # otherwise it has since become something else
                traces.ids.add(id)
        query = "SELECT revision, id, label FROM sources JOIN changes USING (revision) WHERE source = ?"
        rows = {row for id in {id for _, id in found} for row in editor.database.execute(query, (id,))}
        found = {
            (revision, id)
            for revision, id, its_label in rows
            if revision not in traces.versions
            and ((its_label is None and editor.sources(revision) <= traces.ids) or _names(editor.xml(revision), label))
        }
    return traces


def _about(editor: Editor, label: str) -> Iterator[tuple[int, str]]:
    query = "SELECT revision, id, kind, label FROM changes WHERE label = ? OR (kind IN (?, ?) AND label IS NOT NULL)"
    for revision, id, kind, first in editor.database.execute(query, (label, *_SECOND_LABEL)).fetchall():
        if first == label or _second_label(editor, revision, kind) == label:
            yield revision, id


def _second_label(editor: Editor, revision: int, kind: str) -> str:
    return label_key(parse_stored(editor.xml(revision)).get(_SECOND_LABEL[kind], ""))


def _renamings(editor: Editor) -> list[_Renaming]:
    rows = editor.database.execute("SELECT revision, label FROM documents WHERE kind = ?", (Rename.KIND,))
    return [_Renaming(revision, _second_label(editor, revision, Rename.KIND), new) for revision, new in rows.fetchall()]


def _under_former_names(
    editor: Editor, renamings: list[_Renaming], label: str, until: float
) -> Iterator[tuple[int, str]]:
    """Of the object that had this label just before the revision `until`. A name may have passed through others."""

    def vacated(name: str, before: float) -> int:
        return max((each.revision for each in renamings if each.old == name and each.revision < before), default=0)

    for revision, old, new in renamings:
        if new == label and vacated(label, until) < revision < until:
            query = "SELECT revision, id FROM changes WHERE label = ? AND revision > ? AND revision < ?"
            yield from editor.database.execute(query, (old, vacated(old, revision), revision)).fetchall()
            yield from _under_former_names(editor, renamings, old, revision)


def _names(xml: str, label: str) -> bool:
    return label in map(label_key, _possible_names(parse_stored(xml)))  # type: ignore[arg-type]

"""Makes documents name a blanked picture in place of its original."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from time import perf_counter

from lxml import etree

from activemem_schemas.names import MOVED_FROM, M
from activemem_server.events.event import Event
from activemem_server.storage.erasure import STEP_S
from activemem_server.storage.journal import Editor
from activemem_server.storage.parsing import blobs_in, parsed
from activemem_server.write.committer import CommitGroup
from activemem_server.write.drafts import Draft, typed


def repoint_stored(ids: Sequence[str], stand_ins: Mapping[str, str], group: CommitGroup) -> int:
    """Of the first few of these documents. Returns how many."""
    group.editor.look_ahead(changing=ids)
    editor, deadline = group.editor, perf_counter() + STEP_S
    for count, id in enumerate(ids, 1):
        old = editor.current(id)
        if old and (root := parsed(before := editor.xml(old.revision))) is not None and _swap(root, stand_ins):
            root.attrib.pop(MOVED_FROM, "")
            root.set(M + "revision", str(editor.revision + 1))
            xml = etree.tostring(root.getroottree(), encoding="unicode")
            editor.amend(old, xml, blobs_in(root), group.now)
            group.events.append(Event("replace", editor.revision, id, old.layer, old.kind, xml, before=before))
        if perf_counter() > deadline:
            return count
    return len(ids)


def repoint_drafts(drafts: Iterable[Draft | None], editor: Editor) -> None:
    """For an agent that still had an original in its RAM, and may just have uploaded it again.

    If the blanked picture has been collected meanwhile, the original is stored, and is blanked as a late frame is.
    """
    for draft in filter(None, drafts):
        recorded = {each: sha256 for each in draft.blobs if (sha256 := editor.stand_in_for(each))}
        if not recorded or draft.fleeting:
            continue
        # One that was painted since the look ahead is known to be there only if a document names it.
        there = {*draft.found.stored, *set(recorded.values()).difference(editor.unused_blobs(recorded.values()))}
        if _swap(draft.root, {each: sha256 for each, sha256 in recorded.items() if sha256 in there}):
            draft.blobs, draft.document = blobs_in(draft.root), draft.document and typed(draft.root)
            draft.found = replace(draft.found, stored=there)


def _swap(root: etree._Element, stand_ins: Mapping[str, str]) -> bool:
    nodes = [node for node in root.iter(etree.Element) if node.get(M + "blob") in stand_ins]
    for node in nodes:
        node.set(M + "blob", stand_ins[node.get(M + "blob", "")])
    return bool(nodes)

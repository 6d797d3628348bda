"""Inserting an `adjustment` moves its world's positions, in the same commit. Writes that are under way follow it."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress

from lxml import etree

from activemem_schemas import moving
from activemem_schemas.document import DocumentError
from activemem_schemas.kinds.maps import WorldMap
from activemem_schemas.kinds.planes import Mosaic, Plane
from activemem_schemas.kinds.worlds import Adjustment, Link
from activemem_schemas.links import link_id
from activemem_schemas.names import MOVED_FROM, M
from activemem_schemas.problems import Refusal
from activemem_schemas.warps import Warp, later
from activemem_server.storage.journal import Editor, Reader, scan
from activemem_server.storage.parsing import blobs_in, parsed
from activemem_server.storage.records import CurrentVersion, Selection, Stored, label_key
from activemem_server.write.committer import CommitGroup
from activemem_server.write.drafts import Draft, Origin, typed
from activemem_server.write.transactions import Request, Step

log = logging.getLogger(__name__)

KINDS = {*moving.KINDS, Mosaic.KIND, Adjustment.KIND}
"""Those that adjustments bear on."""
KEPT = 20
KEPT_S = 86_400.0
"""Adjustments serve only those who have yet to hear of them, which takes seconds."""
_PAGE = 1000
_ADJUSTMENTS = Selection(frozenset({Adjustment.KIND}))


def adjustment_in(step: Step) -> Adjustment | None:
    document = step.draft.document if step.draft else None
    return document if isinstance(document, Adjustment) else None


class Adjustments:
    """Those that the memory holds, oldest first."""

    def __init__(self, reader: Reader) -> None:
        self.warps: list[Warp] = []
        self.read(reader)

    def read(self, reader: Reader) -> None:
        """Call when one has been stored or removed."""
        known = {warp.revision: warp for warp in self.warps}
        warps = []
        for revision in reader.snapshot(_ADJUSTMENTS)[1]:
            with suppress(DocumentError):  # as a damaged one is
                xml = "" if revision in known else reader.versions([revision])[0].xml
                warps.append(known.get(revision) or Warp.of(Adjustment.from_xml(xml or "")))
        self.warps = warps

    def forward(self, request: Request, editor: Editor) -> None:
        """Takes its lasting documents through the adjustments that their writer had not heard of."""
        known = request.map_revision
        missed = {warp.world for warp in later(self.warps, known)} if known is not None else set()
        if any(each.world in missed for each in filter(None, map(adjustment_in, request.steps))):
            raise Refusal("stale", "this world has been adjusted meanwhile; work the adjustment out again")
        drafts = [step.draft for step in request.steps if step.draft and step.draft.document]
        drafts = [draft for draft in drafts if not draft.fleeting]
        roots = [draft.root for draft in drafts if draft.kind in moving.KINDS and (missed or _stamps(draft))]
        stamps = [node for root in roots for node in moving.stamps_in(root)]
        if stamps or missed:
            mosaics = [draft.root for draft in drafts if draft.kind == Mosaic.KIND]
            changed = set[etree._Element]()
            for warp in self.warps:
                unheard = known is not None and warp.revision > known
                try:
                    moved = moving.move(roots, warp, only_stamped=not unheard)
                except ValueError as error:
                    raise Refusal("invalid", f"this cannot be moved with the world {warp.world!r}: {error}") from None
                changed |= moved.roots
                for mosaic in mosaics if unheard else ():
                    moving.scale_mosaic(mosaic, _scale_of_plane(mosaic.get("plane", ""), moved, warp, editor))
                    changed.add(mosaic)
            for node in stamps:  # what is stored always allows for every adjustment
                del node.attrib[moving.MAP_REVISION]
            for draft in drafts:
                draft.document = typed(draft.root) if draft.root in changed else draft.document
        if known is not None and self.warps:  # the transaction may be tried again after a rollback
            request.map_revision = max(known, self.warps[-1].revision)


def _stamps(draft: Draft) -> bool:
    return draft.mentions(moving.MAP_REVISION) and bool(moving.stamps_in(draft.root))


def _scale_of_plane(id: str, moved: moving.Moved, warp: Warp, editor: Editor) -> float:
    """One that is only stored has moved already, but not so far that another scale would apply."""
    if id in moved.plane_scales:
        return moved.plane_scales[id]
    stored = editor.get(id)
    root = parsed(stored.xml) if stored and stored.kind == Plane.KIND else None
    if root is None or root.get("world") != warp.new_world or not was_only_moved(root, warp.revision):
        return 1
    root.set("world", warp.world)
    return moving.move([root], warp).plane_scales.get(id, 1)


def was_only_moved(root: etree._Element, since: int) -> bool:
    """Whether nothing but adjustments has changed a stored document after that revision."""
    return int(root.get(MOVED_FROM, since + 1)) <= since < int(root.get(M + "revision", 0))


def carry_out(warp: Warp, source: str, group: CommitGroup) -> set[str]:
    """Returns the kinds that have changed. What was written after the adjustment is in the new coordinates."""
    editor = group.editor
    kinds, plane_scales = {Adjustment.KIND}, dict[str, float]()
    leaving = editor.erasures_under_way()  # one that was interrupted would not know a newer version for its own
    for kind in [*sorted(moving.KINDS), Mosaic.KIND]:
        after = None
        while (kind != Mosaic.KIND or plane_scales) and (
            page := editor.select(Selection(frozenset({kind})), _PAGE, after)
        ):
            after = page[-1].first_revision
            read = [(each, parsed(each.xml)) for each in page if (each.revision or 0) < warp.revision]
            by_root = {root: each for each, root in read if root is not None}
            moved = _move_mosaics(by_root, plane_scales) if kind == Mosaic.KIND else _move_sound(by_root, warp)
            plane_scales |= moved.plane_scales
            editor.look_ahead(changing=[stored.id for root, stored in by_root.items() if root in moved.roots])
            for root, stored in by_root.items():
                if root in moved.roots and label_key(root.get("label", "")) not in leaving:
                    _amend(stored, root, group)
                    kinds.add(kind)
    if warp.new_world != warp.world:
        _link_former_name(warp, source, group)
        kinds.add(Link.KIND)
    for stored in list(scan(editor, _ADJUSTMENTS))[:-KEPT]:
        editor.remove(_current(stored), group.now)
    return kinds


def _move_sound(by_root: dict[etree._Element, Stored], warp: Warp) -> moving.Moved:
    """One that its XSD lets through but that means nothing, as an import can bring, must not stop the others."""
    try:
        return moving.move(by_root, warp)
    except ValueError:
        documents, moved = list(by_root.values()), moving.Moved(set(), {})
        by_root.clear()
    for stored in documents:
        try:
            if (root := parsed(stored.xml)) is not None:
                one = moving.move([root], warp)
                by_root[root] = stored
                moved = moving.Moved(moved.roots | one.roots, moved.plane_scales | one.plane_scales)
        except ValueError as error:
            log.warning("The %s %s cannot be moved with its world: %s", stored.kind, stored.id, error)
    return moved


def _move_mosaics(roots: Iterable[etree._Element], plane_scales: dict[str, float]) -> moving.Moved:
    scaled = {root for root in roots if root.get("plane") in plane_scales}
    for root in scaled:
        moving.scale_mosaic(root, plane_scales[root.get("plane", "")])
    return moving.Moved(scaled, {})


def _current(stored: Stored) -> CurrentVersion:
    return CurrentVersion(stored.id, stored.first_revision, stored.revision or 0, stored.layer, stored.kind)


def _amend(stored: Stored, root: etree._Element, group: CommitGroup) -> None:
    root.set(MOVED_FROM, root.get(MOVED_FROM, str(stored.revision)))
    root.set(M + "revision", str(group.editor.revision + 1))
    xml = etree.tostring(root.getroottree(), encoding="unicode")
    group.editor.amend(_current(stored), xml, blobs_in(root), group.now)


def _link_former_name(warp: Warp, source: str, group: CommitGroup) -> None:
    """It takes the place of any link that the two had."""
    editor, id = group.editor, link_id(warp.new_world, warp.world)
    link = Link(world=warp.new_world, other=warp.world, world_from_other=warp.at((0, 0, 0)), basis="merge")
    xml, origin = link.to_xml(), Origin(source, source, group.stored, group.now)
    version = Draft(xml, None, {}, 2 * len(xml)).stamp(id, editor.revision + 1, Link.LAYER, origin)
    group.released_blobs |= editor.put(version, editor.current(id), group.now)


def check_map(steps: Sequence[Step], editor: Editor) -> None:
    """The mapper's map is one piece, so it could not follow a restart that moves only the past."""
    for each in filter(None, map(adjustment_in, steps)):
        stored = editor.get(WorldMap.id_for(each.world)) if each.cause == "restart" and len(each.moves) > 1 else None
        if stored and (root := parsed(stored.xml)) is not None and root.get("scale") != "poses":
            raise Refusal(
                "invalid",
                f"the world {each.world!r} has its frame from a map, which can only move as a whole: send a single "
                "move, or give the restarted camera another world and link the two",
            )


def check(steps: Sequence[Step]) -> None:
    """What can be judged without the journal. It gives an adjustment its time to live."""
    found = [(step, step.draft) for step in steps if step.draft and step.draft.kind == Adjustment.KIND]
    if len(found) > 1:
        raise Refusal("invalid", "a transaction holds one adjustment at most; split this one")
    for step, draft in found:
        if draft.document is None:
            raise Refusal("invalid", "an adjustment cannot be imported: exported positions have been through it")
        if step.action != "insert" or draft.fleeting:
            raise Refusal("invalid", "an adjustment can only be inserted, as a lasting document")
        if draft.ttl_s is None:
            draft.ttl_s = KEPT_S
            draft.root.set(M + "ttl", str(KEPT_S))

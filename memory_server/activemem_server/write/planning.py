"""Checks each step of a transaction against the memory, and changes nothing."""

import itertools
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from lxml import etree

from activemem_schemas.names import LAYERS, M
from activemem_schemas.problems import Refusal
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Editor, Journal
from activemem_server.storage.parsing import parse_stored
from activemem_server.storage.records import CurrentVersion, Version, hashed
from activemem_server.write.adjusting import was_only_moved
from activemem_server.write.catalogue import Schema
from activemem_server.write.committer import CommitGroup
from activemem_server.write.drafts import Draft, Origin, typed
from activemem_server.write.renaming import Move, PendingLabels
from activemem_server.write.rights import RightsGuard, creator_of, is_person
from activemem_server.write.transactions import Request, Step


@dataclass(slots=True)
class PlannedStep:
    """One checked step. `blobs` are those that are only in RAM."""

    id: str
    revision: int | None
    old: CurrentVersion | None
    draft: Draft | None = None
    version: Version | None = None
    blobs: dict[str, bytes] | None = None
    move: Move | None = None


class PendingState:
    """The documents as they will be once the steps that have been checked so far are applied."""

    def __init__(self, editor: Editor, guard: RightsGuard, labels: PendingLabels) -> None:
        self.editor, self.guard, self.labels = editor, guard, labels
        self.xml: dict[str, str] = {}
        self.revision = editor.revision
        self.changed: dict[str, CurrentVersion | None] = {}
        self.fleeting: set[str] = set()
        self.readmitted: set[str] = set()

    def current(self, id: str) -> CurrentVersion | None:
        return self.changed[id] if id in self.changed else self.editor.current(id)

    def root(self, current: CurrentVersion) -> etree._Element:
        return parse_stored(self.xml.get(current.id) or self.editor.xml(current.revision))


class Planner:
    def __init__(
        self,
        journal: Journal,
        fleeting: FleetingBuffer,
        catalogue: Mapping[str, Schema],
        erased_labels: Mapping[str, int],
    ) -> None:
        self._journal, self._fleeting = journal, fleeting
        self._catalogue, self._erased_labels = catalogue, erased_labels
        # Ids that sort by time keep inserts on the last page of the id index, however large it grows.
        prefix = f"{int(time.time()):08x}{secrets.token_hex(3)}"
        self._ids = (f"{prefix}{number:08x}" for number in itertools.count())

    def plan(self, request: Request, pending: PendingState, group: CommitGroup) -> list[PlannedStep]:
        plan, derived = [], False
        for step in request.steps:
            plan.append(self._step(step, request, pending, group))
            derived = derived or bool(step.draft and step.draft.sources)
        if derived and not request.imported:  # its sources may come in a later transaction
            self._check_sources(plan, pending)
        return plan

    def plan_fleeting(self, request: Request) -> list[PlannedStep]:
        """For a transaction with nothing lasting in it, which needs no turn at the journal."""
        now, stored = CommitGroup.clock()
        plan, taken = [], set[str]()
        for step in request.steps:
            if step.id and self._journal.get(step.id):
                raise _taken(step.id)
            plan.append(self._fleeting_step(step, request, taken, now, stored))
        return plan

    def _step(self, step: Step, request: Request, pending: PendingState, group: CommitGroup) -> PlannedStep:
        action, id, draft, if_revision = step.action, step.id, step.draft, step.if_revision
        move = pending.labels.check(step, request)
        old = pending.current(id) if id else None
        if (
            action == "insert"
            and id
            and (old or id in self._fleeting or id in pending.fleeting or id in group.fleeting_ids)
        ):
            raise _taken(id)
        if draft and draft.fleeting:
            return self._fleeting_step(step, request, pending.fleeting, group.now, group.stored)
        id = id or next(self._ids)
        if old and if_revision not in (None, old.revision) and request.map_revision is not None:
            if_revision = old.revision if was_only_moved(pending.root(old), if_revision or 0) else if_revision
        if action != "insert":
            self._check_target(id, old, if_revision)
        if old:
            pending.guard.check_change(old, partial(pending.root, old), draft)
        pending.revision = revision = pending.revision + 1
        if draft is None:
            pending.changed[id] = None
            return PlannedStep(id, revision, old)
        pending.guard.check_content(draft)
        schema = self._catalogue.get(draft.kind)
        if schema and schema is not draft.schema:  # registered while this waited its turn
            schema.check(draft.root)
        layer = draft.layer or (old.layer if old else None)
        if layer is None:
            raise _no_layer()
        if self._erased_labels and draft.label is not None:
            self._check_label(draft, draft.label, request, pending)
        earlier = pending.root(old) if old else None
        creator = pending.guard.creator_of_new(draft.kind) if earlier is None else creator_of(earlier)
        version = draft.stamp(id, revision, layer, Origin(request.author.source, creator, group.stored, group.now))
        pending.xml[id] = version.xml
        pending.changed[id] = CurrentVersion(id, old.first_revision if old else revision, revision, layer, draft.kind)
        return PlannedStep(id, revision, old, draft, version, _check_blobs(draft, earlier), move)

    def _fleeting_step(self, step: Step, request: Request, taken: set[str], now: float, stored: str) -> PlannedStep:
        id, draft = step.id or next(self._ids), step.draft
        assert draft is not None
        if id in self._fleeting or id in taken:
            raise _taken(id)
        if draft.layer is None:
            raise _no_layer()
        taken.add(id)
        author = request.author
        if (
            self._erased_labels
            and author.agent
            and draft.label is not None
            and hashed(draft.label) in self._erased_labels
        ):
            return PlannedStep(id, None, None)  # dropped, not refused: the rest of the frame's results still count
        version = draft.stamp(id, None, draft.layer, Origin(author.source, author.source, stored, now))
        return PlannedStep(id, None, None, draft, version, _check_blobs(draft, None))

    def _check_target(self, id: str, old: CurrentVersion | None, if_revision: int | None) -> None:
        if old is None:
            if id in self._fleeting:
                raise Refusal("invalid", f"{id} is fleeting: it cannot be changed, and goes by itself in seconds")
            raise Refusal("not-found", f"there is no document {id}: it has been removed, or never existed")
        if if_revision is not None and if_revision != old.revision:
            raise Refusal("stale", f"{id} is at revision {old.revision}, not {if_revision}; read it again, and retry")

    def _check_label(self, draft: Draft, label: str, request: Request, pending: PendingState) -> None:
        """An erased label comes back only through a person: directly, or through what they have written since."""
        erased_at = self._erased_labels.get(hashed(label))
        if erased_at is None or label in pending.readmitted:
            return
        if label in pending.editor.erasures_under_way():
            raise Refusal("missing-source", "this object is being forgotten; once that is done, it can be taught again")

        def is_new_and_by_a_person(id: str) -> bool:
            found = pending.editor.get(id)
            if found is None or found.first_revision <= erased_at:
                return False
            return is_person(parse_stored(found.xml).get(M + "source", ""))

        by_agent = request.fence or not is_person(request.author.source)
        if by_agent and not any(map(is_new_and_by_a_person, draft.sources)):
            raise Refusal("missing-source", "this object has been forgotten; agents cannot write it until it is taught")
        pending.readmitted.add(label)

    def _check_sources(self, plan: list[PlannedStep], pending: PendingState) -> None:
        written = {planned.id for planned in plan if planned.revision and planned.version}
        for planned in plan:
            if not planned.revision or not (draft := planned.draft):
                continue
            missing = [each for each in draft.sources if each not in written and not pending.editor.current(each)]
            # A replace may keep those that have gone.
            before = pending.editor.get(planned.id) if missing and planned.old else None
            had = set(parse_stored(before.xml).get(M + "from", "").split() if before else ())
            if source := next((each for each in missing if each not in had), None):
                state = "fleeting" if source in self._fleeting or source in pending.fleeting else "not in the memory"
                raise Refusal("missing-source", f"m:from names only lasting documents, and {source} is {state}")


def _check_blobs(draft: Draft, earlier: etree._Element | None) -> dict[str, bytes] | None:
    if not draft.blobs:
        return None
    before = typed(earlier) if earlier is not None and draft.found.picture_fault else None
    return draft.found.check(draft.blobs, draft.document, before)


def _taken(id: str) -> Refusal:
    return Refusal("exists", f"there is a document {id} already; replace it, or leave out the id to get a new one")


def _no_layer() -> Refusal:
    return Refusal("invalid", f"name the document's layer ({', '.join(LAYERS)}): m:layer on its root, or ?layer=")

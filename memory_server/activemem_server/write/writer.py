"""Applies transactions: every check first, then every change."""

import asyncio
from functools import partial

import orjson

from activemem_schemas.kinds.objects import Rename
from activemem_schemas.kinds.worlds import Adjustment
from activemem_schemas.problems import Refusal
from activemem_schemas.warps import Warp
from activemem_server.events.event import Event
from activemem_server.events.hub import Hub
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Journal, Reader
from activemem_server.storage.records import hashed
from activemem_server.write import adjusting
from activemem_server.write.agents import Agents
from activemem_server.write.catalogue import Schema
from activemem_server.write.committer import CommitGroup, Committer, Needs
from activemem_server.write.planning import PendingState, PlannedStep, Planner
from activemem_server.write.renaming import Move, PendingLabels, forward, rename_in
from activemem_server.write.repointing import repoint_drafts
from activemem_server.write.rights import RightsGuard
from activemem_server.write.transactions import Request

_IN_BULK = {Rename.KIND, Adjustment.KIND}
"""The kinds whose insert changes many other documents."""


class Writer:
    def __init__(
        self,
        journal: Journal,
        committer: Committer,
        fleeting: FleetingBuffer,
        agents: Agents,
        catalogue: dict[str, Schema],
        hub: Hub,
    ) -> None:
        self._committer, self._fleeting = committer, fleeting
        self._agents, self._hub, self._catalogue = agents, hub, catalogue
        self.erased_labels = journal.erased_labels()
        self.successors = journal.successors()
        """For each former label, the one that its object has now."""
        self.adjustments = adjusting.Adjustments(journal)
        self._planner = Planner(journal, fleeting, catalogue, self.erased_labels)

    def submit(self, request: Request, *, in_turn: bool = False) -> str | asyncio.Future[str]:
        """The receipt, as JSON. Fleeting documents do not wait for the disk, unless they must stay `in_turn`."""
        in_bulk = False
        if not _IN_BULK.isdisjoint(request.kinds):
            adjusting.check(request.steps)
            in_bulk = any(rename_in(step, request) or adjusting.adjustment_in(step) for step in request.steps)
        if request.lasting or in_turn:
            return self._committer.submit(partial(self._apply, request), alone=in_bulk, needs=_needs(request))
        return self._apply_at_once(request)

    async def receipt(self, request: Request) -> str | None:
        """That of an earlier request with its key."""
        return await self._committer.submit(partial(self._earlier, request)) if request.key else None

    def _earlier(self, request: Request, group: CommitGroup) -> str | None:
        key = request.key
        receipt = (group.editor.receipt(key) or self._fleeting.receipt(key)) if key else None
        return _same_answer(request, receipt) if receipt else None

    def _apply_at_once(self, request: Request) -> str:
        if request.key and (answer := _same_answer(request, self._fleeting.receipt(request.key))):
            return answer
        if request.fence:
            self._agents.holder(request.fence.lease)
        for step in request.steps if self.successors and not request.imported else ():
            if step.draft:
                forward(step.draft, lambda label: self.successors.get(label, label))
        plan = self._planner.plan_fleeting(request)
        for planned in plan:
            if event := self._keep_fleeting(planned):
                self._hub.publish(event)
        answer = _receipt(plan)
        if request.key:
            self._fleeting.keep_receipt(request.key, request.checksum, answer)
        return answer

    def _apply(self, request: Request, group: CommitGroup) -> str:
        editor, key, fence = group.editor, request.key, request.fence
        if answer := self._earlier(request, group):
            return answer
        holder = self._agents.holder(fence.lease) if fence else None
        if fence and fence.cursor is not None and not 0 <= fence.cursor <= editor.revision:
            raise Refusal("cursor-lost", f"the cursor {fence.cursor} is not a revision of this memory")
        if request.author.agent or fence:
            repoint_drafts((step.draft for step in request.steps), editor)
        if not adjusting.KINDS.isdisjoint(request.kinds):
            adjusting.check_map(request.steps, editor)
            self.adjustments.forward(request, editor)
        names = PendingLabels(editor, self._catalogue, any_former=bool(self.successors))
        client = request.author.client
        guard = RightsGuard(client, holder.post[0], self._agents.replaced_by(holder)) if holder else RightsGuard(client)
        pending = PendingState(editor, guard, names)
        plan = self._planner.plan(request, pending, group)

        lasting = pending.revision > editor.revision
        for planned in plan:
            if planned.move and planned.revision:
                self._move(planned.id, planned.move, (planned.revision, pending.revision), group)
            if planned.draft and type(adjustment := planned.draft.document) is Adjustment:
                warp = Warp(adjustment.changed(revision=planned.revision))
                group.bulk.append(partial(self._adjust, warp, request.author.source, group))
            self._carry_out(planned, group)
        for label in pending.readmitted:
            editor.readmit_label(label)
            group.afterwards.append(partial(self.erased_labels.pop, hashed(label), None))
        if holder and fence and fence.cursor is not None:
            self._agents.advance(group, holder, fence.cursor)
        answer = _receipt(plan)
        if key and lasting:
            editor.keep_receipt(key, request.checksum, answer, group.now)
        elif key:
            group.afterwards.append(partial(self._fleeting.keep_receipt, key, request.checksum, answer))
        return answer

    def _move(self, id: str, move: Move, revisions: tuple[int, int], group: CommitGroup) -> None:
        """`revisions` are those of the step that asks for it, and of its transaction's last."""
        editor, (old, new) = group.editor, move

        def relabel() -> None:
            after, kinds = editor.revision, editor.relabel(old, new, revisions, group.now)
            group.afterwards.append(partial(self._hub.publish_stored, editor, after, editor.revision, kinds))

        if old == new:
            editor.release_label(old)
            group.afterwards.append(partial(self.read_successors, editor))
        else:
            editor.move_label(old, new, id)
            group.bulk.append(relabel)

    def _adjust(self, warp: Warp, source: str, group: CommitGroup) -> None:
        after, kinds = group.editor.revision, adjusting.carry_out(warp, source, group)
        group.afterwards.append(partial(self._hub.publish_stored, group.editor, after, group.editor.revision, kinds))

    def read_successors(self, reader: Reader) -> None:
        """Call when a rename has been stored or removed."""
        self.successors = reader.successors()

    def _carry_out(self, planned: PlannedStep, group: CommitGroup) -> None:
        editor, revision, old, version = group.editor, planned.revision, planned.old, planned.version
        draft = planned.draft
        if revision is None:
            if draft and version:
                group.fleeting_ids.add(planned.id)
                group.events.append(Event.of(version, draft.attributes, None))
                group.afterwards.append(partial(self._keep_fleeting, planned))
        elif draft and version:
            before = editor.xml(old.revision) if old else None
            group.released_blobs |= editor.put(version, old, group.now)
            group.events.append(Event.of(version, draft.attributes, revision, before))
        elif old:
            group.remove(old)

    def _keep_fleeting(self, planned: PlannedStep) -> Event | None:
        draft, version = planned.draft, planned.version
        if not draft or not version or planned.id in self._fleeting:
            return None
        self._fleeting.add(version, planned.blobs or {}, draft.ttl_s)
        return Event.of(version, draft.attributes, None)


def _needs(request: Request) -> Needs:
    ids: list[str] = []
    changing: list[str] = []
    for step in request.steps:
        if step.id:
            (ids if step.action == "insert" else changing).append(step.id)
        if step.draft:
            ids += step.draft.sources
    return Needs(ids, (request.key,) if request.key else (), changing)


def _receipt(plan: list[PlannedStep]) -> str:
    return orjson.dumps({"results": [{"id": planned.id, "revision": planned.revision} for planned in plan]}).decode()


def _same_answer(request: Request, receipt: tuple[int | None, str] | None) -> str | None:
    if receipt is None:
        return None
    checksum, answer = receipt
    if checksum not in (None, request.checksum):
        raise Refusal("invalid", "this idempotency key was used for a different write; give each write its own")
    return answer

"""Applies transactions: every check first, then every change."""

import asyncio
from collections.abc import Callable
from functools import partial

import orjson

from activemem_schemas.problems import Refusal
from activemem_server.events.event import Event
from activemem_server.storage.blobs import BlobStore
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.sqlite import Journal, Version
from activemem_server.storage.sqlite.editor import hashed
from activemem_server.write.agents import Agents
from activemem_server.write.catalogue import Schema
from activemem_server.write.committer import Committer, Group
from activemem_server.write.drafts import Draft
from activemem_server.write.planning import PendingState, Planned, Planner
from activemem_server.write.repointing import repoint_drafts
from activemem_server.write.transactions import Request


class Writer:
    def __init__(
        self,
        journal: Journal,
        committer: Committer,
        blobs: BlobStore,
        fleeting: FleetingBuffer,
        agents: Agents,
        catalogue: dict[str, Schema],
        publish: Callable[[Event], None],
    ) -> None:
        self._committer, self._blobs, self._fleeting = committer, blobs, fleeting
        self._agents, self._publish = agents, publish
        self.erased_labels = journal.erased_labels()
        self._planner = Planner(journal, blobs, fleeting, catalogue, self.erased_labels)

    def submit(self, request: Request, *, in_turn: bool = False) -> str | asyncio.Future[str]:
        """The receipt, as JSON. Fleeting documents do not wait for the disk, unless they must stay `in_turn`."""
        if request.lasting or in_turn:
            return self._committer.submit(partial(self.apply, request))
        return self._apply_at_once(request)

    def _apply_at_once(self, request: Request) -> str:
        if request.key and (answer := _same_answer(request, self._fleeting.receipt(request.key))):
            return answer
        if request.fence:
            self._agents.holder(request.fence.lease)
        plan = self._planner.plan_fleeting(request)
        for planned in plan:
            if event := self._keep_fleeting(planned):
                self._publish(event)
        answer = _receipt(plan)
        if request.key:
            self._fleeting.keep_receipt(request.key, request.checksum, answer)
        return answer

    def apply(self, request: Request, group: Group) -> str:
        """For a job of the committer, which may read the editor before and after with no other write between."""
        editor, key, fence = group.editor, request.key, request.fence
        if key and (answer := _same_answer(request, editor.receipt(key) or self._fleeting.receipt(key))):
            return answer
        holder = self._agents.holder(fence.lease) if fence else None
        if fence and fence.cursor is not None and not 0 <= fence.cursor <= editor.revision:
            raise Refusal("cursor-lost", f"the cursor {fence.cursor} is not a revision of this memory")
        if request.author.agent or fence:
            repoint_drafts((step.draft for step in request.steps), editor, self._blobs)
        outlook = PendingState(editor, request.author.client, holder.post[0] if holder else None)
        plan = self._planner.plan(request, outlook, group)

        lasting = outlook.revision > editor.revision
        for planned in plan:
            self._carry_out(planned, group)
        for label in outlook.readmitted:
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

    def _carry_out(self, planned: Planned, group: Group) -> None:
        id, revision, old, draft, version, blobs = planned
        editor = group.editor
        if revision is None:
            if draft and version:
                group.fleeting_ids.add(id)
                group.events.append(_fleeting_event(draft, version))
                group.afterwards.append(partial(self._keep_fleeting, planned))
        elif draft and version:
            before = editor.xml(old.revision) if old else None
            if old:
                group.released_blobs.update(set(editor.blobs(old.first_revision)) - version.blobs)
            group.new_blobs.update(blobs or ())
            editor.put(version, old, group.now)
            layer, kind, xml = version.layer, version.kind, version.xml
            group.events.append(
                Event("replace" if old else "insert", revision, id, layer, kind, xml, draft.root, before)
            )
        elif old:
            group.remove(old)

    def _keep_fleeting(self, planned: Planned) -> Event | None:
        id, _, _, draft, version, blobs = planned
        if not draft or not version or id in self._fleeting:
            return None
        self._fleeting.add(version, blobs or {}, draft.ttl_s)
        return _fleeting_event(draft, version)


def _fleeting_event(draft: Draft, version: Version) -> Event:
    return Event("insert", None, version.id, version.layer, version.kind, version.xml, draft.root)


def _receipt(plan: list[Planned]) -> str:
    return orjson.dumps({"results": [{"id": planned.id, "revision": planned.revision} for planned in plan]}).decode()


def _same_answer(request: Request, receipt: tuple[int | None, str] | None) -> str | None:
    if receipt is None:
        return None
    checksum, answer = receipt
    if checksum not in (None, request.checksum):
        raise Refusal("invalid", "this idempotency key was used for a different write; give each write its own")
    return answer

"""A transaction as a client asked for it, checked as far as can be done without the journal."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from activemem_schemas.names import Layer
from activemem_schemas.problems import Refusal
from activemem_schemas.wire import Fence, Operation, Transaction, Written
from activemem_server.auth.access import Client
from activemem_server.settings import Limits
from activemem_server.write.catalogue import Schema
from activemem_server.write.drafts import Draft, is_id
from activemem_server.write.policies import check_policy
from activemem_server.write.rights import check_kind

_MAX_POLICIES = 50
"""In one transaction, as each one's filter takes up to some milliseconds to compile."""


class Author(NamedTuple):
    client: Client
    agent: str | None = None

    @classmethod
    def named(cls, client: Client, agent: str | None) -> "Author":
        if agent and not is_id(agent):
            raise Refusal("bad-request", f"{agent!r} cannot be an agent's name: use letters, digits and _.-")
        return cls(client, agent or None)

    @property
    def source(self) -> str:
        return f"{self.client.name}/{self.agent}" if self.agent else self.client.name


class RawOperation(NamedTuple):
    """Like `wire.Operation`, but its XML may still be bytes, in the encoding that it declares."""

    action: Literal["insert", "replace", "remove"]
    id: str | None = None
    xml: str | bytes | None = None
    layer: Layer | None = None
    if_revision: int | None = None


class Write(Protocol):
    """How a call writes on its client's behalf, within that client's rights."""

    async def __call__(self, *operations: RawOperation, keyed: bool = True) -> list[Written]:
        """The call's one `keyed` transaction is not applied again by a retry, which gets the first receipt."""

    async def earlier(self) -> list[Written]:
        """That receipt, if this is a retry: for a call that could not work out the same transaction again."""


@dataclass(slots=True)
class Step:
    """An insert has no `id` if the server is to choose it, and a remove has no draft."""

    action: Literal["insert", "replace", "remove"]
    id: str | None
    draft: Draft | None
    if_revision: int | None


class Request:
    __slots__ = (
        "author",
        "checksum",
        "fence",
        "imported",
        "key",
        "kinds",
        "lasting",
        "map_revision",
        "names_blobs",
        "steps",
    )

    def __init__(
        self,
        author: Author,
        operations: Sequence[RawOperation | Operation],
        catalogue: Mapping[str, Schema],
        limits: Limits,
        key: str | None = None,
        fence: Fence | None = None,
        imported: bool = False,
        map_revision: int | None = None,
    ) -> None:
        client = author.client
        client.must_write()
        if imported:
            client.must_manage("import documents with their sources and times")
        if len(operations) > limits.operations:
            raise Refusal("too-large", f"a transaction has at most {limits.operations:,} operations; split this one")
        self.author, self.fence, self.imported, self.map_revision = author, fence, imported, map_revision
        self.key = f"{client.name}:{key}" if key else None
        self.checksum = _checksum(operations) if key else 0
        self.steps: list[Step] = []
        self.kinds: set[str] = set()
        """Of its drafts. Most rules are about a few kinds, and the usual write is spared a look by each of them."""
        self.names_blobs = False
        self.lasting = fence is not None and fence.cursor is not None
        policies = 0
        for asked in operations:
            try:
                step = _step(asked, catalogue, limits, imported)
                if draft := step.draft:
                    check_kind(client, draft)
                    self.kinds.add(draft.kind)
                    self.names_blobs |= bool(draft.blobs)
                    policies += draft.kind == "policy"
            except Refusal as refusal:
                if len(operations) == 1:
                    raise
                raise Refusal(refusal.code, f"operation {len(self.steps) + 1}: {refusal}") from None
            if policies > _MAX_POLICIES:
                raise Refusal("too-large", f"a transaction stores at most {_MAX_POLICIES} policies; split this one")
            self.steps.append(step)
            if draft is None or not draft.fleeting:
                self.lasting = True

    @classmethod
    def of(
        cls, author: Author, sent: Transaction, catalogue: Mapping[str, Schema], limits: Limits, imported: bool = False
    ) -> "Request":
        return cls(author, sent.operations, catalogue, limits, sent.key, sent.fence, imported, sent.map_revision)


def _checksum(operations: Sequence[RawOperation | Operation]) -> int:
    """Tells a retry from another request with the same key."""
    checksum = 0
    for each in operations:
        checksum = zlib.crc32(f"{each.action} {each.id} {each.layer}".encode(), checksum)
        checksum = zlib.crc32(xml.encode() if isinstance(xml := each.xml, str) else xml or b"", checksum)
    return checksum


def _step(asked: RawOperation | Operation, catalogue: Mapping[str, Schema], limits: Limits, imported: bool) -> Step:
    action, id, xml, layer, if_revision = asked.action, asked.id, asked.xml, asked.layer, asked.if_revision
    if action != "insert" and id is None:
        raise Refusal("invalid", f"a {action} needs the id of a document")
    if action == "insert" and if_revision is not None:
        raise Refusal("invalid", "an insert has no use for if_revision; did you mean a replace?")
    if action == "remove":
        if xml is not None or layer is not None:
            raise Refusal("invalid", "a remove takes neither xml nor a layer; did you mean a replace?")
        return Step(action, id, None, if_revision)
    if xml is None:
        raise Refusal("invalid", f"to {action} a document, send its xml")
    # Another memory may hold documents that are past the limit as they are stored, and they too must come in.
    draft = Draft(xml, layer, catalogue, limits.request_bytes if imported else limits.document_bytes, imported=imported)
    if id and draft.id and id != draft.id:
        raise Refusal("invalid", f"this {action} is for {id}, but the document's m:id is {draft.id}; leave m:id out")
    if action == "replace" and draft.fleeting:
        raise Refusal("invalid", "a fleeting document cannot replace another; insert it")
    if draft.kind == "policy":
        check_policy(draft.root)
    return Step(action, id or draft.id, draft, if_revision)

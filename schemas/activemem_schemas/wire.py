"""The JSON messages of the HTTP API and its websockets."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from activemem_schemas.fields import Label
from activemem_schemas.model import Model
from activemem_schemas.names import ID_PATTERN, Layer

PROTOCOL = 1
"""Raised when a client and a server from either side of a change could no longer work together."""

PROTOCOL_HEADER = "Activemem-Protocol"
SERVERS_HEADER = "Activemem-Servers"
"""On a standby's refusal: what `Health.servers` would hold, with commas between them."""
AGENT_HEADER = "Activemem-Agent"
"""The writing agent's name. `m:source` is `CLIENT/AGENT` with it, and `CLIENT` without."""

REQUEST_BYTES = 16 * 2**20
"""The largest request, and the largest message on a websocket."""

SUBPROTOCOL = "activemem"
"""A websocket that cannot set headers offers this and `bearer.TOKEN` as its subprotocols."""

MOST_SHED = 20
BATCH_TRANSACTIONS = 64
"""The most that one message to `/v1/writes` may hold as an array."""

BLOB_PREFIX = b"blob\n"
"""Starts a binary message to `/v1/writes` whose rest is a fleeting blob. Its answer is a `StoredBlob`."""

VARIANT_PATTERN = r"^[^\x00-\x1f]{0,100}$"

ProblemCode = Literal[
    "bad-request",
    "malformed",
    "invalid",
    "unauthorized",
    "forbidden",
    "not-found",
    "stale",
    "exists",
    "missing-blob",
    "missing-source",
    "lease-lost",
    "cursor-lost",
    "incompatible",
    "too-large",
    "limit",
    "unavailable",
    "no-agent",
    "agent-failed",
    "disk-full",
    "internal",
]


class Problem(Model):
    """An RFC 9457 problem document. A websocket that is refused gets one as its last message."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: ProblemCode


class Health(Model):
    """`GET /health`."""

    version: str
    protocol: int
    time: datetime
    memory: str | None = None
    servers: list[str] = []
    """The URLs of all of the memory's servers. An embedded memory gives none."""


class Operation(Model, extra="forbid"):
    """One change. An insert may choose its `id`, so that others in the transaction can refer to it."""

    action: Literal["insert", "replace", "remove"]
    id: str | None = Field(None, pattern=ID_PATTERN)
    xml: str | None = None
    layer: Layer | None = None
    if_revision: int | None = None


class Fence(Model, extra="forbid"):
    """Makes a transaction fail unless `lease` is still held, and moves the agent's cursor with it."""

    lease: str
    cursor: int | None = None


class Transaction(Model, extra="forbid"):
    """`POST /v1/transactions`, and each message to `/v1/writes`, which answers in order."""

    operations: list[Operation]
    key: str | None = Field(None, max_length=200)
    fence: Fence | None = None
    map_revision: int | None = Field(None, ge=0)
    """Its positions allow for each `adjustment` up to this revision. The server moves them by the later ones."""


class Written(Model):
    """A fleeting document has no revision."""

    id: str
    revision: int | None


class Receipt(Model):
    results: list[Written]


class Listed(Model):
    id: str
    revision: int | None
    layer: Layer
    kind: str
    xml: str
    document: dict[str, Any] | None = None
    """Only with `format=json`: the fields of a typed kind, or else null."""


class Page(Model):
    """`GET /v1/documents`: lasting matches, oldest first, then fleeting ones. `order=newest` reverses that."""

    revision: int
    documents: list[Listed]
    next: str | None


class Query(Model, extra="forbid"):
    xquery: str
    variables: dict[str, str | bool | int | float] = {}


class QueryResult(Model):
    revision: int
    items: list[str]


class StoredBlob(Model):
    """`POST /v1/blobs`."""

    sha256: str
    size: int


Action = Literal["insert", "replace", "remove", "leave"]


class Gap(Model):
    """What a subscriber has missed: fleeting documents, as it fell `behind` or was `away`, or the lasting changes
    from `after` up to `until`, whose history was `trimmed`."""

    reason: Literal["behind", "away", "trimmed"]
    detail: str
    after: int | None = None
    until: int | None = None

    @classmethod
    def away(cls) -> "Gap":
        return cls(reason="away", detail="fleeting documents may have been missed while this was not connected")

    @classmethod
    def trimmed(cls, after: int, until: int) -> "Gap":
        detail = (
            f"the history of revisions {after + 1} to {until} has been trimmed: of the changes in it, removals and "
            "the versions that were replaced or removed are not known"
        )
        return cls(reason="trimmed", detail=detail, after=after, until=until)


def agent_title(name: str, variant: str | None) -> str:
    return f"{name}[{variant}]" if variant else name


class Heartbeat(Model):
    """`POST /v1/agents`, each second, from every copy of an agent. `DELETE /v1/agents/{instance}` ends one.

    Two copies with one name and variant compete for a lease if their cameras overlap; no cameras means all of them.
    """

    model_config = ConfigDict(str_max_length=2000, extra="forbid")

    name: str = Field(pattern=ID_PATTERN)
    variant: str = Field("", pattern=VARIANT_PATTERN)
    """Tells apart copies that were made with different arguments."""
    instance: str = Field(pattern=ID_PATTERN)
    host: str = ""
    cameras: list[str] = Field([], max_length=100)
    provides: list[str] = Field([], max_length=100)
    """The kinds of document that it writes."""
    only_for: dict[str, Annotated[list[str], Field(max_length=100)]] = Field({}, max_length=100)
    """Those of the kinds that it writes for only some of its cameras, with these cameras."""
    state: Literal["starting", "running", "blocked"] = "starting"
    """One that is `blocked` waits for something outside the memory, which `last_error` names."""
    handled: int = Field(0, ge=0, lt=2**53)
    last_error: str | None = None
    gaps: int = Field(0, ge=0, lt=2**53)
    shedding: list[str] = Field([], max_length=MOST_SHED)
    """What it has left out in the last few seconds, for lack of time."""
    quiet: bool = False
    """It has had nothing new to say for a while, and would follow a longer `beat_s`."""
    replayed: dict[str, int] = Field({}, max_length=1000)
    """Those of the last grant's dead letters that it has handled again, with or without success."""
    lease: str | None = None
    cursor: int | None = None
    subscriptions: int | None = None
    """How many it should have open with its lease. With fewer, it is reconnecting and not caught up."""

    @property
    def title(self) -> str:
        return agent_title(self.name, self.variant)


class Grant(Model):
    """The answer to a heartbeat. A standby has no lease; a lease outlasts a restart of the server."""

    lease: str | None
    cursor: int | None
    replay: dict[str, int] = {}
    """The dead letters that it is asked to handle again, with their revisions."""
    beat_s: float = 1
    """The time until its next heartbeat."""


class AgentStatus(Model):
    """`lag` counts the inputs that are queued or in progress for it."""

    name: str
    variant: str = ""
    instance: str | None = None
    host: str = ""
    cameras: list[str] = []
    provides: list[str] = []
    """Empty for an expected agent that has not been heard from yet."""
    only_for: dict[str, list[str]] = {}
    state: Literal["missing", "standby", "starting", "running", "blocked"]
    caught_up: bool = False
    lag: int = 0
    rate_hz: float = 0
    cursor: int | None = None
    last_error: str | None = None
    gaps: int = 0
    """How often this copy has been told that it missed events."""
    shedding: list[str] = []
    """What it has left out in the last few seconds, for lack of time: a kind of document, or its own word."""

    def writes(self, kind: str, camera: str | None = None) -> bool:
        """Whether it provides that kind: for this camera, if one is named."""
        served = camera is None or (
            camera in (self.cameras or [camera]) and camera in self.only_for.get(kind, [camera])
        )
        return kind in self.provides and served


class DeadLetterStatus(Model):
    """One that names no `document` stands for changes that cannot be known, and can only be discarded."""

    id: str
    agent: str
    variant: str = ""
    time: datetime
    error: str
    attempts: int = 0
    action: Action | None = None
    kind: str | None = None
    document: str | None = None
    replaying: bool = False


class IndexStatus(Model):
    state: Literal["starting", "rebuilding", "ready", "down"]
    revision: int
    lag: int
    detail: str = ""


class Status(Model):
    """`GET /v1/status[?wait=SECONDS]`, which waits for `settled`: all expected agents run, and are caught up unless
    they are blocked."""

    version: str
    memory: str
    revision: int
    documents: int
    index: IndexStatus
    agents: list[AgentStatus]
    settled: bool
    dead_letters: list[DeadLetterStatus] = []
    """The newest few. All are documents of the kind `dead-letter`."""
    dead_letter_count: int = 0
    warnings: list[str] = []
    servers: list[str] = []
    """As in `Health`. The active one's come first."""

    def providers(self, kind: str, camera: str | None = None) -> list[AgentStatus]:
        """The agents that write a kind, in whatever state."""
        return [agent for agent in self.agents if agent.writes(kind, camera)]


class SchemaEntry(Model):
    """One kind that is validated."""

    kind: str
    layer: Layer
    fleeting: bool
    built_in: bool
    xsd: str


class Schemas(Model):
    """`GET /v1/schemas` gives all; `PUT` and `DELETE` give those that they changed."""

    schemas: list[SchemaEntry]


class NewLabel(Model, extra="forbid"):
    """The body of `PATCH /v1/objects/{label}`."""

    label: Label
    merge: bool = False
    """If the label is another object's, make the two one, which keeps that object's id."""


class Renamed(Model):
    """`PATCH /v1/objects/{label}`. A label that has no view, model, anchor or episode has no `object` id."""

    object: str | None
    label: str
    old: str


class AdjustmentList(Model):
    """`GET /v1/adjustments`: their XML, up to `revision`."""

    revision: int
    adjustments: list[str]


class ObjectIds(Model, extra="forbid"):
    """`/v1/object-ids`, and `objects.json` in an export: each object's id, by its label."""

    ids: dict[Annotated[str, Field(min_length=0)], Annotated[str, Field(pattern=ID_PATTERN)]]


class Erased(Model):
    """`DELETE /v1/objects/{label}`: how many current documents went, of each kind, and how many blobs."""

    label: str
    documents: dict[str, int]
    blobs: int
    blanked: int = 0
    """How many pictures that stay have had the object painted out."""
    remains: str | None = None
    """What the server could not take off the disk, in words."""


class PolicyPreview(Model):
    """`POST /v1/policies/preview`: how many documents a policy would forget now, of each kind."""

    documents: dict[str, int]


class AgentList(Model):
    """`GET /v1/agents`."""

    agents: list[AgentStatus]

"""What a server is started with."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from activemem_schemas.wire import REQUEST_BYTES

MIB = 2**20
HOUR_S = 3600.0
DAY_S = 24 * HOUR_S


@dataclass(frozen=True)
class Limits:
    """Past one of these a request is refused, or a buffer sheds its oldest. Each costs the server's RAM."""

    document_bytes: PositiveInt = 4 * MIB
    """One document. It also bounds how long one parse or one filter holds up the other clients."""
    request_bytes: PositiveInt = REQUEST_BYTES
    """One transaction, or any other request or message. The Python client sends 16 MiB at most."""
    operations: PositiveInt = 10_000
    """In one transaction."""
    blob_bytes: PositiveInt = 1024 * MIB
    """One lasting blob, which is streamed."""
    picture_bytes: PositiveInt = 256 * MIB
    """Of a photo that is taught, recognised or published. Past 16 MiB it waits in a temporary file."""
    fleeting_blob_bytes: PositiveInt = 32 * MIB
    """One blob of a frame."""
    fleeting_bytes: PositiveInt = 256 * MIB
    """All frames: ten seconds of three VGA cameras with depth. Past it, the busiest camera's go sooner."""
    subscriptions: PositiveInt = 2000
    """Open at one time. Each agent has several."""
    queue_bytes: PositiveInt = 4 * MIB
    """Unsent events of one subscriber. Past it, it is fed from the journal and misses fleeting documents."""
    agents: PositiveInt = 1000
    """Running copies."""
    schemas: PositiveInt = 1000
    """Users' kinds that are validated."""


@dataclass(frozen=True)
class Retention:
    """How long things are kept. Longer costs disk or RAM; shorter strands slow clients sooner."""

    fleeting_s: PositiveFloat = 10.0
    """Frames, poses and hypotheses."""
    awaited_fleeting_s: PositiveFloat = 120.0
    """For the newest few documents of each camera, while an agent is still busy."""
    history_s: PositiveFloat = 7 * DAY_S
    """The changes from which subscribers resume, up to this age."""
    history_changes: PositiveInt = 1_000_000
    """And up to this number."""
    receipt_s: PositiveFloat = DAY_S
    """Idempotency keys. A write that is repeated later than this is applied twice."""
    loose_blob_s: PositiveFloat = HOUR_S
    """A blob that no current document names."""
    sweep_s: PositiveFloat = 30.0
    """Between passes of the policies, of history trimming and of blob collection."""


@dataclass(frozen=True)
class IndexSettings:
    query_timeout_s: PositiveInt = 10
    """A slow query holds up other queries, and the feeding of the index, for this long."""
    grace_s: PositiveFloat = 5
    """A query that ignores its time limit for this much longer costs a restart of BaseX."""
    update_timeout_s: PositiveFloat = 60
    """BaseX is taken to hang, and is restarted, if one batch takes longer."""
    max_items: PositiveInt = 1_000_000
    """In one query's result."""
    max_result_bytes: PositiveInt = 128 << 20
    """Of one query's result."""
    heap_mb: Annotated[int, Field(ge=64)] = 768
    """Shared by all running queries. Passing it costs a restart of BaseX."""
    parallel_queries: PositiveInt = 4
    """More wait their turn."""
    wait_s: NonNegativeFloat = 5
    """How long a query waits for an index that is starting or rebuilding."""
    max_lag: PositiveInt = 50_000
    """Changes. Past it writers are slowed; a higher one absorbs longer bursts, after which queries wait longer."""
    linger_s: NonNegativeFloat = 0.5
    """Writes gather for this long unless a query waits: a batch costs BaseX little more than one document."""
    batch_documents: Annotated[int, Field(gt=0, le=65_535)] = 4000
    """In one update of BaseX. More is cheaper, and holds up queries for longer."""
    batch_bytes: PositiveInt = 4 << 20
    """The same, by size."""
    segment_documents: PositiveInt = 25_000
    """Larger segments make updates, and the rebuild after a kill, slower; smaller ones make queries slower."""
    segment_bytes: PositiveInt = 32 << 20
    """The same, by size."""
    idle_checkpoint_s: PositiveFloat = 2
    """The pause in writing after which the index is saved."""
    busy_checkpoint_s: PositiveFloat = 30
    """A kill loses the segments that changed since the last checkpoint; each checkpoint reads them once."""


@dataclass(frozen=True)
class Settings:
    data: Path
    token: str = field(repr=False)
    port: int
    host: str = "127.0.0.1"
    expected_agents: tuple[str, ...] = ()
    """The memory is not settled until an agent of each of these names runs."""
    tls: tuple[Path, Path] | None = None
    """The certificate and its key."""
    journal: str | None = field(default=None, repr=False)
    """The URL of a PostgreSQL database. Otherwise the journal is a file in `data`."""
    blobs: str | None = None
    """An `s3://` URL, or a folder. Otherwise the blobs are in `data`."""
    address: str | None = None
    """`HOST:PORT`, at which clients reach this server among several, if that is not where it listens."""
    limits: Limits = field(default_factory=Limits)
    retention: Retention = field(default_factory=Retention)
    index: IndexSettings = field(default_factory=IndexSettings)
    lease_s: Annotated[float, Field(ge=2)] = 7.0
    """Silence after which a standby takes over. Shorter lets a busy agent lose its lease."""

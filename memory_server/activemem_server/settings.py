"""What a server is started with."""

from dataclasses import dataclass, field
from pathlib import Path

from activemem_schemas.wire import REQUEST_BYTES
from activemem_server.index import IndexSettings

MIB = 2**20
HOUR_S = 3600.0
DAY_S = 24 * HOUR_S


@dataclass(frozen=True)
class Limits:
    """Past one of these a request is refused, or a buffer sheds its oldest. Each costs the server's RAM."""

    document_bytes: int = 4 * MIB
    """Also bounds how long one parse or one filter holds up the other clients."""
    request_bytes: int = REQUEST_BYTES
    operations: int = 10_000
    blob_bytes: int = 1024 * MIB
    picture_bytes: int = 256 * MIB
    """Of a photo that is taught, recognised or published. Past 16 MiB it waits in a temporary file."""
    fleeting_blob_bytes: int = 32 * MIB
    fleeting_bytes: int = 256 * MIB
    """Ten seconds of three VGA cameras with depth. Past it, the busiest camera's frames go sooner."""
    subscriptions: int = 2000
    queue_bytes: int = 4 * MIB
    """Unsent events of one subscriber. Past it, it is fed from the journal and misses fleeting documents."""
    agents: int = 1000
    schemas: int = 1000


@dataclass(frozen=True)
class Retention:
    """How long things are kept. Longer costs disk or RAM; shorter strands slow clients sooner."""

    fleeting_s: float = 10.0
    awaited_fleeting_s: float = 120.0
    """For the newest few documents of each camera, while an agent is still busy."""
    history_s: float = 7 * DAY_S
    history_changes: int = 1_000_000
    receipt_s: float = DAY_S
    loose_blob_s: float = HOUR_S
    sweep_s: float = 30.0
    """Between passes of the policies, of history trimming and of blob collection."""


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
    limits: Limits = field(default_factory=Limits)
    retention: Retention = field(default_factory=Retention)
    index: IndexSettings = field(default_factory=IndexSettings)
    lease_s: float = 7.0
    """Silence after which a standby takes over. Shorter lets a busy agent lose its lease."""

"""The index's limits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class IndexSettings:
    query_timeout_s: int = 10
    """A slow query holds up other queries, and the feeding of the index, for this long."""
    grace_s: float = 5
    """A query that ignores its time limit for this much longer costs a restart of BaseX."""
    update_timeout_s: float = 60
    """BaseX is taken to hang, and is restarted, if one batch takes longer."""
    max_items: int = 1_000_000
    max_result_bytes: int = 128 << 20
    heap_mb: int = 768
    """Shared by all running queries. Passing it costs a restart of BaseX."""
    parallel_queries: int = 4
    wait_s: float = 5
    """How long a query waits for an index that is starting or rebuilding."""
    max_lag: int = 50_000
    """Changes. Past it writers are slowed; a higher one absorbs longer bursts, after which queries wait longer."""
    linger_s: float = 0.5
    """Writes gather for this long unless a query waits: a batch costs BaseX little more than one document."""
    batch_documents: int = 4000
    """65,535 at most."""
    batch_bytes: int = 4 << 20
    segment_documents: int = 25_000
    """Larger segments make updates, and the rebuild after a kill, slower; smaller ones make queries slower."""
    segment_bytes: int = 32 << 20
    idle_checkpoint_s: float = 2
    busy_checkpoint_s: float = 30
    """A kill loses the segments that changed since the last checkpoint; each checkpoint reads them once."""

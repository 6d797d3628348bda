"""The index's limits."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt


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

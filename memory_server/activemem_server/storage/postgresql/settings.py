"""How long the servers wait for PostgreSQL, and for each other."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """All in seconds. The servers of one memory must agree on `lease_s`."""

    lease_s: float = 4.0
    """How long a heartbeat lets the editor count as held. Longer rides out longer stalls, and delays a takeover."""
    beat_s: float = 0.5
    """Between heartbeats. Shorter leaves more of the lease for a stall, and costs more queries."""
    connect_s: float = 3.0
    """For each of the URL's hosts. Longer suits a slow link, and delays trying the next host."""
    quick_call_s: float = 10.0
    """For a call that reads a row or two, and for any on the event loop, which serves nobody meanwhile."""
    call_s: float = 120.0
    """For a call on a thread, such as one that searches the whole history."""
    vacuum_s: float = 1800.0
    """For an erasure's VACUUM, which reads every index. Writes go on meanwhile."""

    @property
    def silence_s(self) -> float:
        """After which PostgreSQL ends the session that holds the lock."""
        return self.lease_s + 2 * self.beat_s

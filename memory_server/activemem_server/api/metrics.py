"""The metrics that are counted as things happen."""

from collections import Counter

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector

_BUCKETS_S = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.refusals: Counter[str] = Counter()
        self.commits = self._histogram("commit", "Time to sync a group of writes to the disk")
        self.queries = self._histogram("query", "Time to answer an XQuery")
        ProcessCollector(registry=self.registry)

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(f"activemem_{name}_seconds", meaning, buckets=_BUCKETS_S, registry=self.registry)

"""Prometheus metrics. Most are read from the server's state when asked for, and cost writes nothing."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

if TYPE_CHECKING:
    from activemem_server.api.services import Services

_BUCKETS_S = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5)


class Metrics(Collector):
    def __init__(self, services: "Services") -> None:
        self._services = services
        self.registry = CollectorRegistry()
        self.refusals: Counter[str] = Counter()
        self.commits = self._histogram("commit", "Time to sync a group of writes to the disk")
        self.queries = self._histogram("query", "Time to answer an XQuery")
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(f"activemem_{name}_seconds", meaning, buckets=_BUCKETS_S, registry=self.registry)

    def collect(self) -> Iterator[Metric]:
        services = self._services
        status = services.status()
        for name, meaning, value in (
            ("revision", "The last lasting change", status.revision),
            ("history_floor", "The oldest revision that a subscriber can resume from", services.journal.floor()),
            ("documents", "Lasting documents", status.documents),
            ("journal_bytes", "Size of the journal's main file", services.journal.path.stat().st_size),
            ("fleeting_documents", "Documents in the fleeting buffer", len(services.fleeting)),
            ("fleeting_bytes", "Size of the fleeting buffer", services.fleeting.size),
            ("subscriptions", "Open subscriptions", len(services.hub.subscriptions)),
            ("dead_letters", "Events that agents could not deal with", status.dead_letter_count),
            ("index_ready", "1 while XQuery can be answered", status.index.state == "ready"),
            ("index_lag", "Changes that the XQuery index has yet to take in", status.index.lag),
            ("settled", "1 while all agents run and are caught up", status.settled),
        ):
            yield GaugeMetricFamily(f"activemem_{name}", meaning, value)
        lags = Counter[str]()
        running = Counter[str]()
        for agent in status.agents:
            lags[agent.name] += agent.lag
            running[agent.name] += agent.state == "running"
        for family, name, meaning, label, counts in (
            (GaugeMetricFamily, "agent_lag", "Inputs queued or in progress", "agent", lags),
            (GaugeMetricFamily, "agent_running", "Copies that are running", "agent", running),
            (CounterMetricFamily, "refusals", "Requests refused", "code", self.refusals),
            (CounterMetricFamily, "forgotten", "Documents and blobs forgotten", "cause", services.forgetter.forgotten),
        ):
            metric = family(f"activemem_{name}", meaning, labels=[label])
            for key, count in counts.items():
                metric.add_metric([key], count)
            yield metric

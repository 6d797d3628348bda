"""`/metrics`. Most are read from the server's state when asked for, and cost writes nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from activemem_schemas.wire import IndexStatus
from activemem_server.api.services import Services, Use

router = APIRouter(tags=["status"])


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(services: Use) -> Response:
    """For Prometheus."""
    return Response(generate_latest(_State(services)), media_type=CONTENT_TYPE_LATEST)


def of_standby(index: IndexStatus | None, *, reaches_storage: bool) -> Response:
    gauges = [
        *_role_and_index(index or IndexStatus(state="starting", revision=0, lag=0), is_active=False),
        ("standby_connected", "1 while a standby reaches the journal and could take over", reaches_storage),
    ]
    return Response(generate_latest(_Gauges(gauges)), media_type=CONTENT_TYPE_LATEST)


def _role_and_index(index: IndexStatus, *, is_active: bool) -> Iterator[tuple[str, str, float]]:
    yield "active", "1 on the active server, and 0 on a standby", is_active
    yield "index_ready", "1 while XQuery can be answered", index.state == "ready"
    yield "index_lag", "Changes that the XQuery index has yet to take in", index.lag


class _Gauges(Collector):
    def __init__(self, gauges: Iterable[tuple[str, str, float]]) -> None:
        self._gauges = gauges

    def collect(self) -> Iterator[Metric]:
        return (GaugeMetricFamily(f"activemem_{name}", meaning, value) for name, meaning, value in self._gauges)


class _State(Collector):
    def __init__(self, services: Services) -> None:
        self._services = services

    def collect(self) -> Iterator[Metric]:
        services = self._services
        yield from services.metrics.registry.collect()
        status = services.status()
        gauges = (
            ("revision", "The last lasting change", status.revision),
            ("history_floor", "The oldest revision that a subscriber can resume from", services.journal.marks().floor),
            ("documents", "Lasting documents", status.documents),
            ("journal_bytes", "Size of the journal's main file", services.journal.size()),
            ("fleeting_documents", "Documents in the fleeting buffer", len(services.fleeting)),
            ("fleeting_bytes", "Size of the fleeting buffer", services.fleeting.size),
            ("subscriptions", "Open subscriptions", len(services.hub.subscriptions)),
            ("dead_letters", "Events that agents could not deal with", status.dead_letter_count),
            *_role_and_index(status.index, is_active=True),
            ("settled", "1 while all agents run and are caught up", status.settled),
        )
        yield from _Gauges(gauges).collect()
        lags = Counter[str]()
        running = Counter[str]()
        for agent in status.agents:
            lags[agent.name] += agent.lag
            running[agent.name] += agent.state == "running"
        for family, name, meaning, label, counts in (
            (GaugeMetricFamily, "agent_lag", "Inputs queued or in progress", "agent", lags),
            (GaugeMetricFamily, "agent_running", "Copies that are running", "agent", running),
            (CounterMetricFamily, "refusals", "Requests refused", "code", services.metrics.refusals),
            (CounterMetricFamily, "forgotten", "Documents and blobs forgotten", "cause", services.forgetter.forgotten),
        ):
            metric = family(f"activemem_{name}", meaning, labels=[label])
            for key, count in counts.items():
                metric.add_metric([key], count)
            yield metric

"""Hands each change to the subscriptions that could want it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from activemem_server.events.event import Event
from activemem_server.events.subscription import Subscription
from activemem_server.problems import Refusal


class Hub:
    """Subscriptions are filed under the kinds that their filter names, so those for other kinds cost nothing."""

    def __init__(self, max_subscriptions: int) -> None:
        self._max_subscriptions = max_subscriptions
        self.subscriptions: set[Subscription] = set()
        self._by_kind: dict[str | None, set[Subscription]] = {}

    @contextmanager
    def feeding(self, subscription: Subscription) -> Iterator[None]:
        if len(self.subscriptions) >= self._max_subscriptions:
            detail = f"the server has its limit of {self._max_subscriptions:,} subscriptions; close some"
            raise Refusal("limit", detail, status=429)
        kinds: Iterable[str | None] = subscription.interest.filter.kinds or [None]
        self.subscriptions.add(subscription)
        for kind in kinds:
            self._by_kind.setdefault(kind, set()).add(subscription)
        try:
            yield
        finally:
            self.subscriptions.remove(subscription)
            for kind in kinds:
                self._by_kind[kind].remove(subscription)
                if not self._by_kind[kind]:
                    del self._by_kind[kind]

    def publish(self, event: Event) -> None:
        candidates: Iterable[Subscription] = self.subscriptions
        if event.action != "replace" or event.before_root is None or event.before_root.tag == event.kind:
            candidates = (*self._by_kind.get(event.kind, ()), *self._by_kind.get(None, ()))
        for subscription in candidates:
            subscription.offer(event)

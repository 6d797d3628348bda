"""Hands each change to the subscriptions that could want it."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from activemem_schemas.problems import Refusal, internal_error
from activemem_server.events.event import Event
from activemem_server.events.filters import Matcher
from activemem_server.events.filters.matcher import ON_THE_LOOP_S
from activemem_server.events.log import Log
from activemem_server.events.subscription import Subscription
from activemem_server.settings import Limits
from activemem_server.storage.journal import Journal, Reader

logger = logging.getLogger(__name__)

_AT_ONCE_S = 0.04
"""What all filters together may cost at worst in one pass of the event loop, while the writer waits. Usual filters
take a fifth of their worst. With less, ordinary bursts put subscribers behind, where documents are parsed again."""
_LOG_QUEUES = 16
"""The log holds as much as this many subscribers' queues."""
_MAX_KINDS = 1000
_MOST_PUBLISHED = 1000


class Hub:
    """A subscription is either live or behind. A live one is filed under the kinds that its filter names, so that
    other kinds cost it nothing, and is matched as the change is published. If that would take too long it falls
    behind: it costs the writer nothing more, and reads the log in a task of its own until it is live again."""

    def __init__(self, limits: Limits, journal: Journal, matcher: Matcher) -> None:
        self._limits, self._journal, self._matcher = limits, journal, matcher
        self.subscriptions: set[Subscription] = set()
        self.listeners: set[Callable[[Event], None]] = set()
        """The server's own. Each is called with every change, so it must be quick."""
        self._live: dict[str | None, set[Subscription]] = {}
        self._behind: dict[Subscription, asyncio.Task[None]] = {}
        self.stopping = asyncio.Event()
        """Ends the streams of server-sent events, which a stopping server would otherwise wait for."""
        self.log = Log()
        self._spent_s = 0.0
        self.first_revision = journal.revision
        self._fleeting_at: dict[str | None, int] = {}
        """The revision at which each kind last had a fleeting document. None stands for kinds past the limit."""

    @contextmanager
    def feeding(self, subscription: Subscription) -> Iterator[None]:
        if len(self.subscriptions) >= self._limits.subscriptions:
            detail = f"the server has its limit of {self._limits.subscriptions:,} subscriptions; close some"
            raise Refusal("limit", detail, status=429)
        self.subscriptions.add(subscription)
        self._file(subscription)
        try:
            yield
        finally:
            self.subscriptions.remove(subscription)
            self._unfile(subscription)
            if task := self._behind.get(subscription):
                task.cancel()
                self._no_longer_behind(subscription)

    def publish(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)
        if event.revision is None:
            known = event.kind in self._fleeting_at or len(self._fleeting_at) < _MAX_KINDS
            self._fleeting_at[event.kind if known else None] = self._journal.revision
        for subscription in self._candidates(event):
            cost_s = subscription.interest.cost_s(event)
            if cost_s <= ON_THE_LOOP_S and self._afford(cost_s):
                subscription.offer(event)
            else:
                self._unfile(subscription)
                subscription.place = self.log.end
                self._behind[subscription] = asyncio.create_task(self._catch_up(subscription))
        if self._behind:
            self.log.append(event)
            if self.log.size > _LOG_QUEUES * self._limits.queue_bytes:
                self._shrink_log(self.log.size // 2)

    def publish_stored(self, reader: Reader, after: int, until: int, kinds: set[str]) -> None:
        """The changes between two revisions, which are of these kinds. Subscribers read many from the journal."""
        changes = reader.changes(after, until - after) if until - after <= _MOST_PUBLISHED else []
        if len(changes) == until - after:
            for change in changes:
                self.publish(Event.replayed(change))
            return
        for subscription in self.subscriptions:
            if kinds.intersection(subscription.interest.filter.kinds or kinds):
                subscription.skip_log()
                subscription.read_journal_up_to(until)

    def had_fleeting(self, kinds: frozenset[str] | None, revision: int) -> bool:
        """Whether a fleeting document of one of those kinds may have come since that revision, in this run."""
        asked: Iterable[str | None] = self._fleeting_at if kinds is None else (*kinds, None)
        return any(self._fleeting_at.get(kind, -1) >= revision for kind in asked)

    def _candidates(self, event: Event) -> Iterable[Subscription]:
        live = self._live
        if live and event.action == "replace" and event.old and event.old.kind != event.kind:
            return {*live.get(event.kind, ()), *live.get(event.old.kind, ()), *live.get(None, ())}
        return (*live.get(event.kind, ()), *live.get(None, ()))

    def _afford(self, cost_s: float) -> bool:
        if not self._spent_s:
            asyncio.get_running_loop().call_soon(setattr, self, "_spent_s", 0.0)
        self._spent_s += cost_s
        return self._spent_s <= _AT_ONCE_S

    def _file(self, subscription: Subscription) -> None:
        for kind in subscription.interest.filter.kinds or [None]:
            self._live.setdefault(kind, set()).add(subscription)

    def _unfile(self, subscription: Subscription) -> None:
        for kind in subscription.interest.filter.kinds or [None]:
            if filed := self._live.get(kind):
                filed.discard(subscription)
                if not filed:
                    del self._live[kind]

    async def _catch_up(self, subscription: Subscription) -> None:
        try:
            while (place := subscription.place) is not None and place < self.log.end:
                event = self.log[place]
                action = await subscription.interest.action_for(event, self._matcher)
                self.log.keep_trees(event)
                if subscription.place == place:  # otherwise it has been made to skip this one
                    subscription.place += 1
                    subscription.accept(event, action)
            self._file(subscription)
        except Refusal as refusal:
            subscription.fail(refusal)
        except Exception:
            logger.exception("A filter failed")
            subscription.fail(internal_error())
        self._no_longer_behind(subscription)

    def _no_longer_behind(self, subscription: Subscription) -> None:
        self._behind.pop(subscription, None)
        subscription.place = None
        subscription.on_idle()
        if not self._behind:
            self._shrink_log(0)

    def _shrink_log(self, size: int) -> None:
        self.log.shrink_to(size)
        for subscription in self._behind:
            if subscription.place is not None and subscription.place < self.log.start:
                subscription.skip_log()
        self.log.forget_dropped()

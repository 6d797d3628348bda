"""The agents that a verb needs, and waiting for what they write."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from activemem_schemas.problems import Refusal
from activemem_schemas.wire import AgentStatus
from activemem_server.events.event import Event
from activemem_server.events.hub import Hub
from activemem_server.write.agents import Agents

_RESTART_S = 60
"""An agent that `up` expects is missing while it starts or restarts."""
_ROLL_CALL_S = 0.25


class Provider:
    """Whichever agent provides `kind`. One that has never run is unknown here, so `name` is the usual one."""

    def __init__(self, kind: str, name: str, agents: Agents, hub: Hub, expected: Collection[str]) -> None:
        self.kind, self.name = kind, name
        self._agents, self._hub, self._expected = agents, hub, expected

    def copies(self) -> list[AgentStatus]:
        """Those that run, or are about to."""
        return [agent for agent in self._agents.statuses() if agent.writes(self.kind) and agent.state != "missing"]

    def listening(self) -> list[tuple[AgentStatus, int]]:
        """Those that a request would reach now, each with a number that changes as it reconnects."""
        listeners = self._agents.listeners()
        return [(agent, listeners[agent.instance]) for agent in self.copies() if agent.instance in listeners]

    def is_expected(self) -> bool:
        known = {agent.name for agent in self._agents.statuses() if agent.writes(self.kind)}
        return self._agents.any_is_unheard or not {self.name, *known}.isdisjoint(self._expected)

    @contextmanager
    def watch(self) -> Iterator["ProviderWait"]:
        watch = ProviderWait(self)
        self._hub.listeners.add(watch.hear)
        try:
            yield watch
        finally:
            self._hub.listeners.remove(watch.hear)


class ProviderWait:
    """One call's wait for a provider."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._seen_s = monotonic()
        self._ids: list[str] = []
        self._written = asyncio.Event()

    def hear(self, event: Event) -> None:
        if event.kind == self._provider.kind:
            self._ids.append(event.id)
            self._written.set()

    def copies(self, consequence: str) -> list[AgentStatus]:
        """Refuses, with the `consequence`, if none runs and none is on its way."""
        name = self._provider.name
        if copies := self._provider.copies():
            self._seen_s = monotonic()
        elif not self._provider.is_expected():
            raise Refusal("no-agent", f"{consequence} the {name} agent runs: `activemem agent {name}`")
        elif monotonic() > self._seen_s + _RESTART_S:
            raise Refusal("no-agent", f"{consequence} the {name} agent runs again; `activemem status` says more")
        return copies

    async def next(self) -> list[str]:
        """The ids of the documents of its kind that have changed. With none, it is time to look at the agents again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_ROLL_CALL_S):
                await self._written.wait()
        ids, self._ids = self._ids, []
        self._written.clear()
        return ids

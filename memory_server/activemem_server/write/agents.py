"""Agents' heartbeats, leases and cursors, and whether they have caught up."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from time import monotonic

from activemem_schemas.problems import Refusal
from activemem_schemas.wire import AgentStatus, Grant, Heartbeat
from activemem_server.auth.access import Client
from activemem_server.events.subscription import Subscription
from activemem_server.settings import Settings
from activemem_server.storage.journal import Journal
from activemem_server.write.committer import CommitGroup, Committer

log = logging.getLogger(__name__)

_HUNG_UP_S = 2.5
"""Silence that is enough for a takeover once all of the holder's subscriptions have closed, as after a crash."""
_LONGEST_BEAT_S = 3.0
_SHOWN_MISSING_S = 600.0
_REPLAYS_PER_BEAT = 100
_SHOWN = {"name", "variant", "instance", "host", "cameras", "provides", "only_for", "last_error", "gaps", "shedding"}
_BUILT_IN = {
    "anchor": "anchoring",
    "candidate": "candidates",
    "hypothesis": "tracking",
    "object-model": "learning",
    "plane": "mosaicing",
    "pose": "pose",
    "scene": "context",
    "view-proposal": "teaching",
}
"""The agent that a provider of each kind can stand in for."""

Post = tuple[str, tuple[str, ...]]
"""An agent's `NAME` or `NAME/VARIANT`, and its cameras: what a lease and a cursor belong to."""


def post_of(name: str, variant: str | None, cameras: Iterable[str]) -> Post:
    return f"{name}/{variant}" if variant else name, tuple(sorted(set(cameras)))


def _compete(one: Post, other: Post) -> bool:
    return one[0] == other[0] and (not one[1] or not other[1] or not set(one[1]).isdisjoint(other[1]))


@dataclass
class AgentProcess:
    """One process of an agent."""

    beat: Heartbeat
    heard_s: float
    lease: str | None = None
    client: str = ""
    """Who runs it. The journal keeps this as `CLIENT/INSTANCE`; where it has no client, a heartbeat tells."""
    recalled: bool = False
    """Known only from the journal so far, which does not keep what it provides."""
    inherited: bool = False
    """Its lease is from before this server began."""
    rate_hz: float = 0.0
    subscriptions: set[Subscription] = field(default_factory=set)
    most_subscriptions: int = 0
    opened_subscriptions: int = 0
    replays: dict[str, int] = field(default_factory=dict)
    """The dead letters that it has been asked to handle again, with their revisions."""

    @property
    def post(self) -> Post:
        return post_of(self.beat.name, self.beat.variant, self.beat.cameras)

    @property
    def lag(self) -> int:
        return sum(subscription.lag for subscription in self.subscriptions) + len(self.replays)

    @property
    def may_have_lost_its_place(self) -> bool:
        """If the journal has gone back, its cursor may be from the lost part. Its subscriptions are then refused."""
        return self.inherited and self.most_subscriptions < (self.beat.subscriptions or 0)

    @property
    def is_listening(self) -> bool:
        wanted = self.most_subscriptions if self.beat.subscriptions is None else self.beat.subscriptions
        return self.beat.state == "running" and len(self.subscriptions) >= wanted

    @property
    def caught_up(self) -> bool:
        return self.is_listening and not self.lag


class Agents:
    """A lease does not run out: it ends when its holder leaves, or is silent while another copy asks for it."""

    def __init__(
        self, settings: Settings, journal: Journal, committer: Committer, clock: Callable[[], float] = monotonic
    ) -> None:
        self._settings, self._journal, self._committer, self._clock = settings, journal, committer, clock
        self._copies: dict[str, AgentProcess] = {}
        self._holders: dict[str, AgentProcess] = {}
        self._cursors: dict[Post, int] = {}
        self._granting = asyncio.Lock()
        self._waiters: set[asyncio.Event] = set()
        for name, cameras, instance, lease, cursor in journal.agents():
            if cursor is not None:
                self._cursors[name, cameras] = cursor
            if instance and lease:
                client, _, instance = instance.rpartition("/")
                agent, _, variant = name.partition("/")
                beat = Heartbeat(name=agent, variant=variant, instance=instance, cameras=list(cameras))
                self._copies[instance] = self._holders[lease] = AgentProcess(
                    beat, clock(), lease, client, recalled=True, inherited=True
                )

    def _check_client(self, instance: str, client: Client) -> None:
        """Instances are listed for all to see, and a heartbeat is answered with the lease."""
        if (copy := self._copies.get(instance)) and copy.client not in ("", client.name):
            client.must_manage(f"speak for the agent {copy.beat.name} that {copy.client} runs")

    async def hear(self, beat: Heartbeat, client: Client) -> Grant:
        self._check_client(beat.instance, client)
        copy = self._note(beat)
        copy.client = copy.client or client.name
        for id, _ in beat.replayed.items() & copy.replays.items():
            del copy.replays[id]
        if copy.lease is None:
            async with self._granting:
                await self._grant_if_free(copy)
        elif beat.lease == copy.lease and beat.cursor is not None and not copy.may_have_lost_its_place:
            lease, cursor = copy.lease, beat.cursor
            if self._cursors.get(copy.post, -1) < cursor <= self._journal.revision:
                # If the disk is full or busy the agent goes on, and a later heartbeat saves its cursor.
                with suppress(Refusal, TimeoutError):
                    async with asyncio.timeout(self._settings.lease_s / 2):
                        await self._committer.submit(lambda group: self.advance(group, self.holder(lease), cursor))
        replay = dict(islice(copy.replays.items(), _REPLAYS_PER_BEAT))
        self._stir()
        return Grant(lease=copy.lease, cursor=self._cursors.get(copy.post), replay=replay, beat_s=self._beat_s(copy))

    def _beat_s(self, copy: AgentProcess) -> float:
        """Silence decides a takeover, so it has to be short only while another copy stands by."""
        rivals = (each for each in self._copies.values() if each.beat.name == copy.beat.name and not each.lease)
        if not copy.beat.quiet or any(map(self.alive, rivals)):
            return 1
        return min(max(self._settings.lease_s / 2 - 0.5, 1), _LONGEST_BEAT_S)

    def _note(self, beat: Heartbeat) -> AgentProcess:
        now = self._clock()
        copy = self._copies.get(beat.instance)
        if copy is None:
            self._copies = {id: each for id, each in self._copies.items() if each.lease or self.alive(each)}
            if len(self._copies) >= self._settings.limits.agents:
                raise Refusal("limit", f"the server has its limit of {len(self._copies):,} agents", status=429)
            copy = self._copies[beat.instance] = AgentProcess(beat, now)
        elif AgentProcess(beat, now).post != copy.post:
            raise Refusal("exists", f"the instance {beat.instance} has another name, variant or cameras; choose anew")
        elif (elapsed_s := now - copy.heard_s) > 0:
            weight = min(1.0, elapsed_s / 3)
            copy.rate_hz += weight * (max(0, beat.handled - copy.beat.handled) / elapsed_s - copy.rate_hz)
        copy.beat, copy.heard_s, copy.recalled = beat, now, False
        return copy

    async def _grant_if_free(self, copy: AgentProcess) -> None:
        rivals = self.holders_of(copy.post)
        if copy.lease or not all(map(self._deposable, rivals)):
            return
        for rival in rivals:
            log.warning("Agent %s on %s is silent; another copy takes over", rival.beat.name, rival.beat.host or "?")
            self._depose(rival)
        lease = secrets.token_hex(16)

        def save(group: CommitGroup) -> None:
            for rival in rivals:
                group.editor.set_lease(*rival.post, None, None)
            group.editor.set_lease(*copy.post, f"{copy.client}/{copy.beat.instance}", lease)

        # This queues behind the old holder's last accepted transaction, so the cursor that is granted is final.
        await self._committer.submit(save)
        copy.lease, self._holders[lease] = lease, copy

    def holders_of(self, post: Post) -> list[AgentProcess]:
        return [holder for holder in self._holders.values() if _compete(holder.post, post)]

    def replaced_by(self, copy: AgentProcess) -> set[str]:
        """The agents that it stands in for. None of them runs for its cameras, so it could have had their leases."""
        names = (name for kind, name in _BUILT_IN.items() if copy.recalled or kind in copy.beat.provides)
        return {name for name in names if not any(map(self.alive, self.holders_of((name, copy.post[1]))))}

    def _deposable(self, holder: AgentProcess) -> bool:
        hung_up = holder.most_subscriptions and not holder.subscriptions
        return self._clock() - holder.heard_s > (_HUNG_UP_S if hung_up else self._settings.lease_s)

    def _depose(self, copy: AgentProcess) -> None:
        if copy.lease:
            del self._holders[copy.lease]
        copy.lease, copy.most_subscriptions, copy.replays = None, 0, {}
        for subscription in copy.subscriptions:
            subscription.fail(_lease_lost())

    async def dismiss(self, instance: str, client: Client) -> None:
        async with self._granting:
            self._check_client(instance, client)
            copy = self._copies.pop(instance, None)
            if copy and copy.lease:
                self._depose(copy)
                await self._committer.submit(lambda group: group.editor.set_lease(*copy.post, None, None))
        self._stir()

    def holder(self, lease: str) -> AgentProcess:
        if lease not in self._holders:
            raise _lease_lost()
        return self._holders[lease]

    def advance(self, group: CommitGroup, holder: AgentProcess, cursor: int) -> None:
        post = holder.post
        group.editor.advance_cursor(*post, cursor)
        group.afterwards.append(lambda: self._cursors.update({post: max(cursor, self._cursors.get(post, 0))}))

    @contextmanager
    def following(self, lease: str, subscription: Subscription) -> Iterator[None]:
        """Counts a subscription's events as the lag of the agent that holds `lease`."""
        copy = self.holder(lease)
        copy.subscriptions.add(subscription)
        copy.opened_subscriptions += 1
        copy.most_subscriptions = max(copy.most_subscriptions, len(copy.subscriptions))
        subscription.on_idle = self._stir
        try:
            yield
        finally:
            copy.subscriptions.remove(subscription)
            self._stir()

    def alive(self, copy: AgentProcess) -> bool:
        # One that is too busy to send heartbeats still has its connections.
        return bool(copy.subscriptions) or self._clock() - copy.heard_s <= self._settings.lease_s

    def listeners(self) -> dict[str, int]:
        """The instances that a fleeting document would reach now, each with a number that changes as it reconnects."""
        return {each.beat.instance: each.opened_subscriptions for each in self._holders.values() if each.is_listening}

    @property
    def any_is_unheard(self) -> bool:
        """Whether one from before a restart or a takeover may yet say what it provides."""
        return any(holder.recalled and self.alive(holder) for holder in self._holders.values())

    @property
    def busy(self) -> bool:
        return any(holder.lag and holder.beat.state != "blocked" for holder in self._holders.values())

    @property
    def settled(self) -> bool:
        alive = [copy for copy in self._copies.values() if self.alive(copy)]
        holders = [copy for copy in alive if copy.lease]
        wanted = {*self._settings.expected_agents, *(copy.post[0] for copy in alive)}
        held = {name for holder in holders for name in (holder.beat.name, holder.post[0])}
        return wanted <= held and all(holder.caught_up or holder.beat.state == "blocked" for holder in holders)

    async def wait_until_settled(self, timeout_s: float) -> None:
        stirred, deadline = asyncio.Event(), self._clock() + timeout_s
        self._waiters.add(stirred)
        try:
            while not self.settled and (left_s := deadline - self._clock()) > 0:
                stirred.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left_s, 1)):  # nothing stirs when an agent falls silent
                        await stirred.wait()
        finally:
            self._waiters.remove(stirred)

    def _stir(self) -> None:
        for waiter in self._waiters:
            waiter.set()

    def statuses(self) -> list[AgentStatus]:
        found = [
            self._status(copy)
            for copy in self._copies.values()
            if self.alive(copy) or (copy.lease and self._clock() - copy.heard_s < _SHOWN_MISSING_S)
        ]
        absent = set(self._settings.expected_agents) - {status.name for status in found}
        found += [AgentStatus(name=name, state="missing") for name in absent]
        return sorted(found, key=lambda status: (status.name, status.variant, status.state, status.instance or ""))

    def _status(self, copy: AgentProcess) -> AgentStatus:
        beat, alive = copy.beat, self.alive(copy)
        return AgentStatus(
            **beat.model_dump(include=_SHOWN),
            state="missing" if not alive else beat.state if copy.lease else "standby",
            caught_up=alive and copy.lease is not None and copy.caught_up,
            lag=copy.lag,
            rate_hz=round(copy.rate_hz, 2) if alive else 0,
            cursor=self._cursors.get(copy.post),
        )


def _lease_lost() -> Refusal:
    return Refusal(
        "lease-lost", "this lease has ended or passed to another copy; send a heartbeat to ask for a new one"
    )

"""Group commit: all the writes that arrive during one sync to the disk share the next."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Any, NamedTuple, TypeVar

from activemem_schemas.names import format_time
from activemem_schemas.problems import Refusal, internal_error, storage_failure
from activemem_server.events.event import Event
from activemem_server.storage.backends import STORAGE_ERRORS
from activemem_server.storage.journal import DatabaseUnavailableError, Editor
from activemem_server.storage.records import CurrentVersion

log = logging.getLogger(__name__)

T = TypeVar("T")

_GROUP_S = 0.005
"""The longest that a group's jobs keep the event loop. Longer groups sync less often, and delay frames more."""
_QUICK_SYNC_S = 0.001
"""While the disk syncs this fast, a lone write is synced on the event loop: waking a thread would take as long."""
_REACH = range(64, 1025)
"""The jobs that a group looks ahead for, and takes at most. It follows how many have fitted into `_GROUP_S`."""


class Needs(NamedTuple):
    """What a job will ask the editor, so that one query can answer for a whole group."""

    ids: Sequence[str] = ()
    keys: Sequence[str] = ()
    changing: Sequence[str] = ()


@dataclass
class CommitGroup:
    """What one commit will do. A job that raises a `Refusal` must have changed nothing, and any job must be
    able to run again after a rollback."""

    editor: Editor
    events: deque[Event] = field(default_factory=deque)
    released_blobs: set[str] = field(default_factory=set)
    fleeting_ids: set[str] = field(default_factory=set)
    bulk: list[Callable[[], object]] = field(default_factory=list)
    """Long changes of a job that is `alone`. They are made on the thread, after it and before the commit."""
    afterwards: list[Callable[[], object]] = field(default_factory=list)
    """Called on the event loop, if and when the group has been committed. They read through `editor`: one of the
    journal's readers may fail, as for want of a connection, while this server stays the active one."""

    def __post_init__(self) -> None:
        self.now, self.stored = self.clock()

    @staticmethod
    def clock() -> tuple[float, str]:
        """Now, in seconds and as `m:stored` spells it."""
        now = datetime.now(UTC)
        return now.timestamp(), format_time(now)

    def remove(self, old: CurrentVersion) -> None:
        before = self.editor.xml(old.revision)
        self.released_blobs |= self.editor.remove(old, self.now)
        self.events.append(Event("remove", self.editor.revision, old.id, old.layer, old.kind, before=before))


class _Job(NamedTuple):
    work: Callable[[CommitGroup], Any]
    future: asyncio.Future[Any]
    slow: bool
    alone: bool
    needs: Needs | None


class Committer:
    """Jobs run in order on the event loop, where they need no locks, and at most the commit runs on a thread:
    SQLite gives up the GIL at each statement, so a thread that ran them would queue for it each time."""

    def __init__(self, editor: Editor, publish: Callable[[CommitGroup, float], None]) -> None:
        """`publish` gets each group, and the seconds that its commit took, before any of its jobs is answered."""
        self._editor, self._publish = editor, publish
        self._jobs: deque[_Job] = deque()
        self._thread = ThreadPoolExecutor(1, "journal")
        self._loop = asyncio.get_running_loop()
        self._draining: asyncio.Task[None] | None = None
        self._failing = False
        self._sync_s = math.inf
        self._reach = _REACH[0]

    def submit(
        self, work: Callable[[CommitGroup], T], *, slow: bool = False, alone: bool = False, needs: Needs | None = None
    ) -> asyncio.Future[T]:
        """The future is done once the work is durable and published; cancelling it does not stop the work.

        A job that is `alone` has a group to itself. So has a `slow` one, which runs on the thread.
        """
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.append(_Job(work, future, slow, slow or alone, needs))
        if self._draining is None:
            self._draining = self._loop.create_task(self._drain())
        return future

    async def close(self) -> None:
        if self._draining:
            await self._draining
        self._thread.shutdown()
        self._editor.close()

    async def _drain(self) -> None:
        try:
            while self._jobs:
                await self._run_group()
        finally:
            self._draining = None

    async def _run_group(self) -> None:
        group, jobs = CommitGroup(self._editor), list[_Job]()
        try:
            outcomes = await self._work(group, jobs)
            for change in group.bulk:
                await self._loop.run_in_executor(self._thread, change)
            started = time.perf_counter()
            if self._editor.changed:
                lone = len(group.events) == 1 and not (self._jobs or group.bulk)
                if lone and self._sync_s < _QUICK_SYNC_S:
                    self._make_durable()
                else:
                    await self._loop.run_in_executor(self._thread, self._make_durable)
                self._failing = False
        except Exception as error:
            self._editor.rollback()
            if len(jobs) > 1:  # one may be to blame, and another a retry that needs no disk: each gets its own answer
                self._jobs.extendleft(job._replace(alone=True) for job in reversed(jobs))
                return
            outcomes = [self._failure(error)]
        else:
            try:
                self._publish(group, time.perf_counter() - started)
            except Exception:  # its jobs are durable all the same, and the next must not wait for ever
                if self._editor.is_held():  # otherwise the next active server reads all from the journal
                    log.exception("A commit could not be published")
        for job, outcome in zip(jobs, outcomes, strict=True):
            if job.future.cancelled():
                continue
            if isinstance(outcome, Refusal):
                job.future.set_exception(outcome)
            else:
                job.future.set_result(outcome)

    async def _work(self, group: CommitGroup, jobs: list[_Job]) -> list[object]:
        if self._jobs[0].slow:
            jobs.append(self._jobs.popleft())
            return [await self._loop.run_in_executor(self._thread, _attempt, jobs[0], group)]
        ahead = list(takewhile(lambda job: not job.alone, islice(self._jobs, self._reach))) or [self._jobs[0]]
        self._look_ahead(ahead)
        outcomes, deadline = [], time.perf_counter() + _GROUP_S
        for _ in ahead:
            jobs.append(self._jobs.popleft())
            outcomes.append(_attempt(jobs[-1], group))
            if time.perf_counter() > deadline:
                break
        if len(jobs) < len(ahead) or len(jobs) == self._reach:
            self._reach = min(max(len(jobs) * 5 // 4, _REACH[0]), _REACH[-1])
        return outcomes

    def _look_ahead(self, jobs: list[_Job]) -> None:
        ids, keys, changing = list[str](), list[str](), list[str]()
        for job in jobs:
            if job.needs:
                ids += job.needs.ids
                keys += job.needs.keys
                changing += job.needs.changing
        with suppress(Exception):  # as over a damaged document: the job that needs it will meet the same error
            self._editor.look_ahead(ids, keys, changing)

    def _make_durable(self) -> None:
        started = time.perf_counter()
        self._editor.commit()
        self._sync_s = time.perf_counter() - started

    def _failure(self, error: Exception) -> Refusal:
        if not self._editor.is_held():
            return Refusal(
                "unavailable",
                "this server has lost the journal's lock, and cannot tell whether the write was stored; "
                "send it again with the same idempotency key",
            )
        if not isinstance(error, STORAGE_ERRORS):
            log.error("A write failed", exc_info=error)
            return internal_error()
        if not self._failing:
            log.error("Lasting writes are refused until the journal can be written again: %s", error)
        self._failing = True
        if isinstance(error, DatabaseUnavailableError):
            return Refusal("unavailable", f"the journal refused the write, so nothing was stored ({error})")
        return storage_failure(error)


def _attempt(job: _Job, group: CommitGroup) -> object:
    try:
        return job.work(group)
    except Refusal as refusal:
        return refusal

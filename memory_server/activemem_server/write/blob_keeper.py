"""The active server's way to its blobs. No commit waits for the store, and nothing that is in use is deleted."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from math import inf
from typing import TypeVar, TypeVarTuple

from activemem_schemas.problems import Refusal
from activemem_server.storage.backends import STORAGE_ERRORS
from activemem_server.storage.blobs import BlobStore
from activemem_server.write.committer import Committer

log = logging.getLogger(__name__)

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_THREADS, _LANES = 32, 8
"""Calls to the store at once: in all, and for one task."""
_STEP = 64


class BlobKeeper:
    """A write holds its blobs from when it looks for them until it is queued, and a deletion asks the journal from
    behind it in that queue. A write that comes later waits until the deletion is over, and finds the blob gone."""

    def __init__(self, store: BlobStore, committer: Committer, is_held: Callable[[], bool]) -> None:
        self.store, self._committer, self._is_held = store, committer, is_held
        self._threads = ThreadPoolExecutor(_THREADS, "blobs")  # a dead store must not use up those that others need
        self._held, self._going = Counter[str](), set[str]()
        self._changed = asyncio.Event()
        self._released, self._touching = set[str](), asyncio.Lock()
        self._tentative: dict[str, float] = {}
        self._tidying: asyncio.Task[None] | None = None
        self._closed = False
        store.take_over()

    async def close(self) -> None:
        """Before the committer."""
        if self._tidying:
            await asyncio.wait([self._tidying], timeout=1)
        if self._tidying:
            self._tidying.cancel()
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def run(self, call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """For whatever uses `store`."""
        if self._closed:
            raise _not_active()
        return await asyncio.get_running_loop().run_in_executor(self._threads, call, *arguments)

    async def map(self, call: Callable[[str], T], hashes: Collection[str]) -> dict[str, T]:
        """Several at once. If one fails, it raises once none is under way any more."""
        waiting, results = list(hashes), dict[str, T]()

        def work() -> None:
            try:
                while not self._closed and (sha256 := _pop(waiting)):
                    results[sha256] = call(sha256)
            finally:
                waiting.clear()

        lanes = [self.run(work) for _ in range(min(_LANES, len(waiting)))]
        for outcome in await asyncio.gather(*lanes, return_exceptions=True):
            if outcome:
                raise outcome
        if self._closed:
            raise _not_active()
        return results

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    @asynccontextmanager
    async def holding(self, hashes: Collection[str]) -> AsyncIterator[None]:
        """None is deleted meanwhile, nor afterwards if a job that names it is submitted with no await between."""
        await self._until(lambda: self._going.isdisjoint(hashes))
        self._held.update(hashes)
        try:
            yield
        finally:
            self._held -= Counter(hashes)
            self._changed.set()

    def release(self, hashes: Iterable[str]) -> None:
        """Starts the time of grace of blobs that a document has ceased to name."""
        self._released.update(hashes)
        self._tidy_soon()

    def drop_unless_named(self, hashes: Iterable[str], stored_s: float) -> None:
        """For blobs that were stored for a write that is about to be submitted, and may yet be refused."""
        self._tentative |= dict.fromkeys(hashes, stored_s)
        self._tidy_soon()

    def _tidy_soon(self) -> None:
        if not (self._tidying or self._closed) and (self._released or self._tentative):
            self._tidying = asyncio.create_task(self._tidy())

    async def _tidy(self) -> None:
        try:
            while self._released or self._tentative:
                tentative, self._tentative = self._tentative, {}
                await self.touch_released()
                for sha256 in await self._unused(tentative):
                    await self.destroy([sha256], tentative[sha256])
        except (Refusal, *STORAGE_ERRORS) as error:
            log.debug("Unused blobs are left to collection: %s", error)
        finally:
            self._tidying = None

    async def touch_released(self) -> None:
        """Those that have been released so far have their new time when it returns."""

        def touch(sha256: str) -> None:
            with suppress(OSError):
                self.store.touch(sha256)

        async with self._touching:
            hashes, self._released = self._released, set()
            try:
                await self.map(touch, hashes)
            except BaseException:
                self._released |= hashes
                raise

    async def _unused(self, hashes: Collection[str]) -> list[str]:
        return await self._committer.submit(lambda group: group.editor.unused_blobs(hashes)) if hashes else []

    async def destroy(self, hashes: Collection[str], if_before_s: float = inf) -> int:
        """Those that no current document names. Counts them."""
        waiting, total = list(hashes), 0
        for start in range(0, len(waiting), _STEP):
            total += await asyncio.shield(self._destroy_step(waiting[start : start + _STEP], if_before_s))
        return total

    async def _destroy_step(self, hashes: list[str], if_before_s: float) -> int:
        await self._until(lambda: self._going.isdisjoint(hashes))
        self._going.update(hashes)
        try:
            await self._until(lambda: self._held.keys().isdisjoint(hashes))
            unused = await self._unused(hashes)
            await self.touch_released()
            return sum((await self.map(lambda sha256: self._delete(sha256, if_before_s), unused)).values())
        finally:
            self._going.difference_update(hashes)
            self._changed.set()

    def _delete(self, sha256: str, if_before_s: float) -> bool:
        deleted = self.store.destroy(sha256, if_before_s, self._is_held)
        if not self._is_held():
            raise _not_active()
        return deleted


def _pop(hashes: list[str]) -> str | None:
    with suppress(IndexError):
        return hashes.pop()
    return None


def _not_active() -> Refusal:
    return Refusal("unavailable", "this server is no longer the active one")

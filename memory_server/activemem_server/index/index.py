"""The XQuery index: starts and supervises BaseX, feeds it from the journal, and answers queries."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from activemem_schemas import wire
from activemem_server.index.errors import IndexUnavailableError, QueryError
from activemem_server.index.feeder import Feeder
from activemem_server.index.gate import Gate
from activemem_server.index.jar import Jar, JarError, find_jar
from activemem_server.index.jvm import Jvm
from activemem_server.index.readers import BaseXFaultError, Readers, check_query
from activemem_server.index.session import BaseXError, Value
from activemem_server.settings import IndexSettings
from activemem_server.storage.feed import Feed

log = logging.getLogger(__name__)

_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 30
_CLOSE_TIMEOUT_S = 5
_LONGEST_THROTTLE_S = 1


async def ensure_jar() -> Jar:
    """Raises an `ActiveMemError` if BaseX can be neither found nor fetched."""
    return await asyncio.to_thread(find_jar)


class Index:
    """Everything in `folder` is derived from `source`, and is rebuilt if it is lost."""

    def __init__(self, folder: Path, source: Feed, settings: IndexSettings | None = None) -> None:
        self._folder, self._source, self._settings = folder.resolve(), source, settings or IndexSettings()
        self._gate = Gate()
        self._slots = asyncio.Semaphore(self._settings.parallel_queries)
        self._written, self._awaited = asyncio.Event(), asyncio.Event()
        self._state: Literal["starting", "rebuilding", "ready", "down"] = "starting"
        self._trouble = ""
        self._closing = False
        self._feeder: Feeder | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._queries: set[asyncio.Task[wire.QueryResult]] = set()

    async def start(self) -> None:
        """Returns at once. Trouble shows in `status` and in the answers to queries."""
        self._supervisor = asyncio.create_task(self._supervise())

    async def close(self) -> None:
        self._closing = True
        self.hurry()
        if self._supervisor:
            if self._state == "ready":
                await asyncio.wait([self._supervisor], timeout=_CLOSE_TIMEOUT_S)
            self._supervisor.cancel()
            await asyncio.wait([self._supervisor, *self._queries])

    def notify(self) -> None:
        """Call after each commit."""
        self._written.set()

    def status(self) -> wire.IndexStatus:
        manifest = self._feeder.manifest if self._feeder else None
        revision, head = manifest.revision if manifest else 0, self._source.revision
        detail = self._trouble
        if manifest and self._state == "rebuilding":
            stale = sum(segment.stale for segment in manifest.segments)
            detail = f"at revision {revision:,} of {head:,}" + (f", {stale} segment(s) to rebuild" if stale else "")
        return wire.IndexStatus(state=self._state, revision=revision, lag=max(0, head - revision), detail=detail)

    async def throttle(self) -> None:
        """Call before a lasting write. It waits only while BaseX runs and is more than `max_lag` changes behind."""
        if self._lags():
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_THROTTLE_S):
                    await self._gate.until(lambda: not self._lags())

    async def make_room(self) -> None:
        """Call before each step of a bulk change, which then never brings the index to slow other writers."""
        await self._gate.until(lambda: not self._lags(share=0.5))

    async def purge(self) -> None:
        """Returns when no file of the index holds text that was erased before this call."""
        erased = self._source.marks().erased
        self.hurry()
        await self._gate.until(lambda: self._state == "down" or (self._feeder and self._feeder.purged >= erased))
        if self._state == "down":
            raise self._unavailable()

    async def query(self, xquery: str, variables: Mapping[str, Value] | None = None) -> wire.QueryResult:
        """Sees every write that was committed before the call."""
        check_query(xquery, variables or {})
        # BaseX goes on with a query whose caller has left, so it must keep its slot and its deadline.
        task = asyncio.create_task(self._query(xquery, variables or {}, self._source.revision))
        self._queries.add(task)
        task.add_done_callback(self._forget)
        return await asyncio.shield(task)

    def _forget(self, task: asyncio.Task[wire.QueryResult]) -> None:
        self._queries.discard(task)
        if not task.cancelled():
            task.exception()

    async def _query(self, xquery: str, variables: Mapping[str, Value], needed: int) -> wire.QueryResult:
        await self._admit(needed)
        try:
            async with self._gate.reading() as revision:
                return wire.QueryResult.model_construct(revision=revision, items=await self._run(xquery, variables))
        finally:
            self._slots.release()

    async def _admit(self, needed: int) -> None:
        """Takes a slot, and returns at a moment when the gate admits the query."""
        limits = self._settings
        patience_s = limits.wait_s + (limits.query_timeout_s + limits.grace_s if self._state == "ready" else 0)
        if not self._gate.admits(needed):
            self.hurry()
        try:
            async with asyncio.timeout(patience_s):
                await self._slots.acquire()
                try:
                    await self._gate.until(lambda: self._closing or self._gate.admits(needed))
                    if self._closing:
                        raise IndexUnavailableError("the server is stopping")
                except BaseException:
                    self._slots.release()
                    raise
        except TimeoutError:
            raise self._unavailable() from None

    async def _run(self, xquery: str, variables: Mapping[str, Value]) -> list[str]:
        assert self._feeder
        jvm, readers = self._jvm, self._readers
        segments, databases = self._feeder.manifest.segments, self._feeder.databases
        try:
            return await readers.run(xquery, variables, [segment.name for segment in segments])
        except QueryError as error:
            if await databases.damaged(thorough=isinstance(error, BaseXFaultError)):
                await jvm.stop()
                raise IndexUnavailableError("the index is damaged and is being rebuilt; try again") from None
            raise

    def hurry(self) -> None:
        """Cuts short the wait for more writes."""
        self._written.set()
        self._awaited.set()
        self._gate.announce()

    def _lags(self, share: float = 1) -> bool:
        if self._state != "ready" or not self._feeder:
            return False
        return self._source.revision - self._feeder.manifest.revision > share * self._settings.max_lag

    def _unavailable(self) -> IndexUnavailableError:
        status = self.status()
        state = f"busy, and {status.lag:,} changes behind" if status.state == "ready" else status.state
        detail = f" ({status.detail})" if status.detail else ""
        return IndexUnavailableError(f"the XQuery index is {state}{detail}; try again in a few seconds")

    async def _supervise(self) -> None:
        retry_s = _FIRST_RETRY_S
        while not self._closing:
            try:
                await self._run_basex()
            except (OSError, BaseXError, JarError) as error:
                self._trouble = " ".join(str(error).split())[:300] or type(error).__name__
                log.warning("the XQuery index stopped, and will restart: %s", self._trouble)
            except Exception as error:
                self._trouble = repr(error)
                log.exception("the XQuery index failed, and will restart")
            if self._closing:
                return
            was_ready = self._state == "ready"
            retry_s = _FIRST_RETRY_S if was_ready else min(2 * retry_s, _LAST_RETRY_S)
            self._state = "starting" if was_ready else "down"
            self._gate.announce()
            await asyncio.sleep(retry_s)

    async def _run_basex(self) -> None:
        jvm = Jvm(await ensure_jar(), self._folder / "basex", self._settings)
        feeder = await asyncio.to_thread(
            Feeder, self._folder / "manifest", jvm, self._source, self._gate, self._settings
        )
        self._jvm, self._feeder, self._readers = jvm, feeder, Readers(jvm, self._settings)
        try:
            await feeder.databases.sweep()
            await jvm.start()
            jvm.ended.add_done_callback(lambda _: self._basex_ended(jvm))
            await feeder.open()
            self._state = "rebuilding"
            await self._feed(feeder, jvm)
        except ConnectionError as error:
            await jvm.stop()
            cause = "BaseX ran out of memory" if jvm.ran_out_of_memory else jvm.disk_failure
            raise ConnectionError(cause or str(error)) from None
        finally:
            self._gate.revision = None
            await jvm.stop()

    def _basex_ended(self, jvm: Jvm) -> None:
        if jvm is self._jvm:
            self._gate.revision = None
            self.hurry()

    async def _feed(self, feeder: Feeder, jvm: Jvm) -> None:
        while not self._closing:
            self._written.clear()
            self._awaited.clear()
            if jvm.ended.done():
                raise ConnectionError("BaseX was stopped")
            started_s = time.monotonic()
            await feeder.step()
            if self._gate.revision is None:
                continue
            if self._state != "ready":
                self._state, self._trouble = "ready", ""
                log.info("the XQuery index is ready at revision %d", self._gate.revision)
            if await feeder.tidy():
                continue
            idle_s = self._settings.idle_checkpoint_s if feeder.unsaved else None
            if not await _happens(self._written, idle_s):
                await feeder.checkpoint()
            elif self._source.revision - feeder.manifest.revision < self._settings.batch_documents:
                await _happens(self._awaited, started_s + self._settings.linger_s - time.monotonic())
        if feeder.unsaved:
            await feeder.checkpoint()


async def _happens(event: asyncio.Event, timeout_s: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            await event.wait()
    return event.is_set()

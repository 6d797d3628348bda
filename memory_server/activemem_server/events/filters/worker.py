"""A process that evaluates filters, started when it is first needed."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

from activemem_schemas.names import NAMESPACE
from activemem_schemas.problems import Refusal
from activemem_server.events.filters import evaluator
from activemem_server.events.filters.candidate import ParsedDocument
from activemem_server.events.filters.fair_lock import FairLock
from activemem_server.events.filters.filter import Filter, not_evaluable


class TooCostly(Refusal):
    """One filter took more than it may on one document."""

    def __init__(self, candidate: ParsedDocument, limit: str) -> None:
        super().__init__(
            "limit",
            f"this filter took more than {limit} on a document of the kind {candidate.kind} with "
            f"{len(candidate.xml):,} characters; start it with the kind that you want, simplify it, or use XQuery",
        )


class Worker:
    """A thread would not do: libxml2 can be stopped only by ending its process, and takes memory without bound."""

    def __init__(self, limit_s: float, limit_bytes: int, niceness: int) -> None:
        self.limit_s, self.limit_bytes, self._niceness = limit_s, limit_bytes, niceness
        self._lock = FairLock()
        self._process: Process | None = None
        self._closed = False
        self.searches = 0
        """The listings and previews that wait for it."""

    async def matches(self, filter: Filter, candidate: ParsedDocument, cost_s: float) -> bool:
        async with self._lock.turn(min(cost_s, self.limit_s)):
            try:
                answer = await self._ask(filter.expression.encode(), candidate)
            except BaseException:  # also when cancelled: the next caller must not wait for this answer, nor get it
                await self._stop()
                raise
        if answer not in ("0", "1"):
            raise not_evaluable(candidate, answer)
        return answer == "1"

    async def _ask(self, xpath: bytes, candidate: ParsedDocument) -> str:
        if not self._closed and (self._process is None or self._process.returncode is not None):
            self._process = await self._start()
        if self._closed or self._process is None:
            raise Refusal("unavailable", "the server is stopping; try again soon")
        process, xml = self._process, candidate.xml.encode()
        assert process.stdin and process.stdout
        with suppress(OSError, RuntimeError):  # it has ended, and its status says why
            process.stdin.write(f"{self.limit_s} {self.limit_bytes} {len(xpath)} {len(xml)}\n".encode() + xpath + xml)
            if answer := await process.stdout.readline():
                return answer.decode().strip()
        status = await process.wait()
        if status == evaluator.OUT_OF_TIME:
            raise TooCostly(candidate, f"{self.limit_s:g} s")
        if status == evaluator.OUT_OF_MEMORY:
            raise TooCostly(candidate, f"{self.limit_bytes // 2**20} MiB of memory")
        raise Refusal("unavailable", f"the process that evaluates filters ended with status {status}; try again")

    async def _start(self) -> Process:
        command = sys.executable, "-P", evaluator.__file__, NAMESPACE, str(self._niceness)
        try:
            return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        except OSError as error:
            raise Refusal("unavailable", f"cannot start a process to evaluate filters ({error}); try again") from None

    async def close(self) -> None:
        self._closed = True
        await self._stop()
        async with self._lock.turn(0):  # one may have been starting
            await self._stop()

    async def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

"""Which of a memory's servers is the active one."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic import ValidationError

from activemem._asyncio import timeout
from activemem._errors import Refused, Unreachable, refusal
from activemem_schemas.wire import Health, Problem

log = logging.getLogger("activemem")


@dataclass(frozen=True)
class Timing:
    check_every_s: float = 2.0
    """How often the server in use is asked. Less finds a frozen one sooner, and costs it more calls."""
    head_start_s: float = 0.3
    """How long it may be silent before the others are asked. Less leaves a busy server for another of its addresses."""
    search_every_s: float = 0.25
    """How often each is asked while none is active. Less follows a takeover sooner, and costs more calls."""
    silence_s: float = 10.0
    """After this an address counts as not answering. Less fails to connect to a server that is only slow."""
    takeover_s: float = 15.0
    """How long connecting waits for a standby to take over. More delays the error if it never does."""


TIMING = Timing()


class Servers:
    """The server in use is left only for one that says it is active, so a slow one is waited for.

    Only `/health` is called here, with no token. With one address, nothing is called at all.
    """

    def __init__(self, urls: Sequence[str], tls: ssl.SSLContext, on_move: Callable[[], None]) -> None:
        self.url, self.urls = urls[0], tuple(urls)
        self.memory_id: str | None = None
        """None until a server has been greeted."""
        self._tls, self._on_move = tls, on_move
        self._failures: dict[str, Exception] = {}
        self._doubted, self._found = asyncio.Event(), asyncio.Event()
        self._watch: asyncio.Task[None] | None = None

    @property
    def several(self) -> bool:
        return len(self.urls) > 1

    def know(self, urls: Sequence[str]) -> None:
        self.urls = tuple(dict.fromkeys([self.url, *urls]))
        if self.several and not self._watch:
            self._watch = asyncio.create_task(self._follow())

    def use(self, url: str) -> None:
        if url != self.url:
            if self._found.is_set() or not self.several:  # choosing among the given addresses at first is no news
                log.info("the memory is now at %s", url)
            self.url = url
            self._on_move()

    def doubt(self) -> None:
        """Ask now, rather than at the next check."""
        self._doubted.set()

    async def find(self, patience_s: float) -> None:
        """Returns once one is active. Where a standby answers, a takeover may be under way, and is waited for."""
        self.know(self.urls)
        deadline = time.monotonic() + min(patience_s, TIMING.takeover_s)
        while self.several and not self._found.is_set():
            if self.is_lost or (self._all_failed and time.monotonic() >= deadline):
                raise Unreachable(self.explain())
            with suppress(TimeoutError):
                async with timeout(TIMING.search_every_s):
                    await self._found.wait()

    @property
    def any_answers(self) -> bool:
        return any(isinstance(failure, Refused) for failure in self._failures.values())

    @property
    def is_lost(self) -> bool:
        """Whether no takeover is in sight."""
        return not self.several or (self._all_failed and not self.any_answers)

    @property
    def _all_failed(self) -> bool:
        return all(url in self._failures for url in self.urls)

    def explain(self, error: Exception | None = None) -> str:
        """Each address, and why it is of no use. `error` is what a call to the one in use has just met."""
        failures = self._failures | ({self.url: error} if error else {})
        reasons = "; ".join(f"{url}: {_reason(failures.get(url))}" for url in self.urls)
        return f"found no active server of the memory ({reasons})"

    async def aclose(self) -> None:
        if self._watch:
            self._watch.cancel()
            await asyncio.wait([self._watch])

    async def _follow(self) -> None:
        # With connections of its own: a frozen server may hold all of those that calls use.
        limit = httpx.Timeout(TIMING.silence_s, connect=4)
        async with httpx.AsyncClient(verify=self._tls, trust_env=False, timeout=limit) as http:
            while True:
                if self.several:
                    self.use(await self._first_active(http))
                self._failures.clear()
                self._found.set()
                self._doubted.clear()
                with suppress(TimeoutError):
                    async with timeout(TIMING.check_every_s):
                        await self._doubted.wait()

    async def _first_active(self, http: httpx.AsyncClient) -> str:
        failed = asyncio.Event()
        asking = {self.url: asyncio.create_task(self._until_active(http, self.url, failed))}
        head_start = asyncio.create_task(failed.wait())
        try:
            waits: list[asyncio.Task[Any]] = [*asking.values(), head_start]
            while True:
                await asyncio.wait(waits, timeout=TIMING.head_start_s, return_when=asyncio.FIRST_COMPLETED)
                if active := [url for url, task in asking.items() if task.done()]:
                    return active[0]
                for url in self.urls:
                    if url not in asking:
                        asking[url] = asyncio.create_task(self._until_active(http, url, failed))
                waits = list(asking.values())
        finally:
            head_start.cancel()
            for task in asking.values():
                task.cancel()
            await asyncio.gather(*asking.values(), return_exceptions=True)

    async def _until_active(self, http: httpx.AsyncClient, url: str, failed: asyncio.Event) -> None:
        while True:
            try:
                memory_id = health_in(await http.get(f"{url}/health"), url).memory or ""
                if url == self.url or self.memory_id in (None, memory_id):
                    return
                self._failures[url] = Unreachable("it holds another memory")
            except Exception as error:  # whatever one address does, the others must still be asked
                self._failures[url] = error
            failed.set()
            await asyncio.sleep(TIMING.search_every_s)


class NotAServer(Unreachable):
    """Something else answers, such as a proxy whose server is down."""

    def __init__(self, url: str, status: int) -> None:
        super().__init__(f"what answers at {url} is not an activemem server (it said {status})")


def health_in(reply: httpx.Response, url: str) -> Health:
    if not reply.is_success:
        raise refusal_in(reply.content, reply.status_code, url)
    try:
        return Health.model_validate_json(reply.content)
    except ValidationError:
        raise NotAServer(url, reply.status_code) from None


def refusal_in(body: bytes, status: int, url: str) -> Exception:
    try:
        return refusal(Problem.model_validate_json(body))
    except ValidationError:
        return NotAServer(url, status)


def is_untrusted(error: Exception) -> bool:
    return "CERTIFICATE_VERIFY_FAILED" in str(error)


def _reason(error: Exception | None) -> str:
    if error is None or isinstance(error, httpx.TimeoutException | TimeoutError | asyncio.TimeoutError):
        return "it does not answer"
    if is_untrusted(error):
        return "its certificate is not trusted here"
    cause: BaseException = error
    while not isinstance(cause, Unreachable | Refused) and (deeper := cause.__cause__ or cause.__context__):
        cause = deeper
    return (
        "it refuses connections" if isinstance(cause, ConnectionRefusedError) else str(cause) or "the connection broke"
    )

"""A server whose journal others share: a standby until it gets the editor, and again once it has lost it."""

import asyncio
import gc
import logging
import ssl
from collections.abc import Callable
from contextlib import AsyncExitStack, closing, suppress
from time import monotonic
from typing import TypeVar

from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send

from activemem_schemas.errors import InputError
from activemem_schemas.problems import Refusal
from activemem_server import app
from activemem_server.api import problem_response, prometheus
from activemem_server.api.door import Door
from activemem_server.api.periodic import background_work
from activemem_server.api.services import Services, Takeover
from activemem_server.auth.access import Access
from activemem_server.auth.certificate import adopt_shared_certificate
from activemem_server.auth.members import Members
from activemem_server.index import Index
from activemem_server.settings import Settings
from activemem_server.standby.following import FollowedFeed
from activemem_server.standby.roster import Roster
from activemem_server.standby.terms import Credentials, Terms
from activemem_server.storage import folder
from activemem_server.storage.backends import STORAGE_ERRORS, open_journal
from activemem_server.storage.blob_stores import open_blobs, refuse_if_moved
from activemem_server.storage.journal import Editor, Journal

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOOK_S = 0.25
"""Between a standby's tries for the lock. It adds to a takeover's time, and costs the database three small reads."""
_WATCH_S = 0.1
"""Between the active server's looks at its lock. Answers stop at once; this only delays closing idle connections."""
_ROSTER_S = 1.0
_MISMATCH_S = 5.0
"""How long the active server's credentials may differ. A server that is just taking over has yet to record its own."""
_TROUBLES = (*STORAGE_ERRORS, Refusal)


class Roles:
    """`door` is what to serve. `on_ready` is called once this server has become either active or a fit standby."""

    def __init__(self, settings: Settings, roster: Roster, on_ready: Callable[[], None] | None) -> None:
        self._settings, self._roster, self._on_ready = settings, roster, on_ready
        self.door = Door(self._standby_metrics, lambda: roster.urls)
        self.stopping = asyncio.Event()
        self._journal: Journal | None = None
        self._index: Index | None = None
        self._indexed_memory = ""
        self._is_cut_off = True
        self._told: tuple[str, ...] = ()

    async def run(self, tls: ssl.SSLContext | None) -> None:
        """Returns once `stopping` is set, having given up the lock first."""
        settings = self._settings
        async with AsyncExitStack() as stack:
            with suppress(_Stopping):
                journal = await self._persist(lambda: open_journal(settings.data, settings.journal))
                self._journal = stack.enter_context(closing(journal))
                self._blobs = await self._persist(lambda: open_blobs(settings.data, settings.blobs, journal))
                is_adopted = await self._persist(lambda: adopt_shared_certificate(settings, journal.private))
                if tls and is_adopted:
                    tls.load_cert_chain(*settings.tls or ())
                self._credentials = Credentials.of(settings, journal.memory)
                self._feed = await self._persist(lambda: FollowedFeed(journal, settings.data / folder.INDEX))
                stack.push_async_callback(self._close_index)
                stack.callback(self._feed.close)
                while True:
                    await self._be_active(journal, await self._stand_by(journal))
                    gc.collect()  # or the services of past terms would pile up, as a standby makes little garbage

    async def _persist(self, call: Callable[[], T]) -> T:
        """Repeats it, on a thread, until the storage answers."""
        while not self.stopping.is_set():
            attempt = asyncio.get_running_loop().run_in_executor(None, call)
            while not attempt.done():
                await asyncio.wait([attempt], timeout=_WATCH_S)
                if self.stopping.is_set():  # closing the journal ends a call that hangs, and frees a lock just taken
                    attempt.cancel()
                    raise _Stopping
            try:
                return attempt.result()
            except _TROUBLES as error:
                self._cut_off(error)
                await self._pause(_LOOK_S)
        raise _Stopping

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.stopping.wait()

    def _cut_off(self, error: Exception) -> None:
        self._is_cut_off, self.door.reason = True, "it cannot reach the memory's storage, and keeps trying"
        self._tell(("cut off",), f"This server is a standby until it can reach the memory's storage: {error}")

    def _tell(self, state: tuple[str, ...], message: str, level: int = logging.WARNING) -> None:
        if state != self._told:
            log.log(level, "%s", message)
        self._told = state

    def _ready(self) -> None:
        on_ready, self._on_ready = self._on_ready, None
        if on_ready:
            on_ready()

    async def _stand_by(self, journal: Journal) -> Editor:
        agreed_s, unfit = monotonic(), None
        while (editor := await self._persist(journal.editor)) is None:
            terms, has_news = await self._look()
            if mismatch := terms.credentials and self._credentials.mismatch(terms.credentials):
                unfit = InputError(f"this server cannot stand by for the one at {terms.url}, which has {mismatch}")
                if monotonic() - agreed_s > _MISMATCH_S:
                    raise unfit
            else:
                agreed_s, unfit = monotonic(), None
                await self._follow(has_news=has_news)
                await self._persist(lambda: self._roster.renew(journal.private))
                if terms.latest:
                    is_other = terms.url not in self._roster.own
                    self.door.reason = f"the active one is at {terms.url}" if is_other else "it waits for the lock"
                    self._tell(("standby", terms.url), f"This server is a standby: {self.door.reason}")
                    self._ready()
            await self._pause(_LOOK_S)
        if unfit:
            editor.close()
            raise unfit
        return editor

    async def _look(self) -> tuple[Terms, bool]:
        """And whether the journal has changed since the last look."""
        before = self._feed.marks()
        marks, terms = await self._persist(self._feed.look)
        self._is_cut_off, self._feed.revision = False, marks.head
        return terms, marks != before

    async def _follow(self, *, has_news: bool) -> Index:
        """After a look, tells the index of it, or replaces the index if the journal has gone back."""
        if not self._index or self._indexed_memory != self._feed.memory:
            await self._close_index()
            self._indexed_memory = self._feed.memory
            self._index = Index(self._settings.data / folder.INDEX, self._feed, self._settings.index)
            await self._index.start()
        elif has_news or self._index.status().lag:
            self._index.notify()
        return self._index

    async def _close_index(self) -> None:
        index, self._index = self._index, None
        if index:
            await index.close()

    async def _be_active(self, journal: Journal, editor: Editor) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(editor.close)
            await self._look()
            index = await self._follow(has_news=True)
            try:
                url = next(iter(self._roster.own), "an unknown address")
                await asyncio.to_thread(refuse_if_moved, self._blobs, journal)
                terms = await asyncio.to_thread(Terms.begin, journal.private, editor.revision, url, self._credentials)
                await asyncio.to_thread(self._roster.renew, journal.private)
                takeover = Takeover(journal, self._blobs, index, editor, terms, self._roster)
                services = Services(self._settings, takeover)
                stack.pop_all()
                stack.push_async_callback(services.close)
                application = app.build(services)
            except _TROUBLES as error:
                self._cut_off(error)
                await self._pause(_LOOK_S)
                return
            self._feed.is_active = True
            stack.callback(setattr, self._feed, "is_active", False)
            await stack.enter_async_context(background_work(services))
            stack.callback(asyncio.create_task(self._renew_roster(journal)).cancel)
            self.door.reason = "it has lost the journal's lock"
            self.door.open(application, editor.is_held)
            stack.push_async_callback(self.door.close)
            message = f"This server is now the active one, at revision {editor.revision}"
            self._tell(("active",), message, logging.WARNING if self._told else logging.INFO)
            self._ready()
            while editor.is_held() and not self.stopping.is_set():
                await self._pause(_WATCH_S)
            if self.stopping.is_set():
                self.door.reason = "it is stopping"
            else:
                self._tell(("deposed",), "This server has lost the journal's lock, and is no longer the active one")

    async def _renew_roster(self, journal: Journal) -> None:
        while True:
            await asyncio.sleep(_ROSTER_S)
            with suppress(*_TROUBLES):
                await asyncio.to_thread(self._roster.renew, journal.private)

    async def _standby_metrics(self, scope: Scope, receive: Receive, send: Send) -> None:
        access = Access(self._settings.token)
        if self._journal and not self._is_cut_off:
            with suppress(*_TROUBLES):
                await asyncio.to_thread(Members, self._journal.private, access)
        try:
            access.admit(HTTPConnection(scope))
            index = self._index.status() if self._index else None
            response = prometheus.of_standby(index, reaches_storage=not self._is_cut_off)
        except Refusal as refusal:
            response = problem_response(refusal)
        await response(scope, receive, send)


class _Stopping(Exception):
    pass

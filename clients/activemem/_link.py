"""The one place that touches the network: it retries, and turns lower errors into ours."""

import asyncio
import math
import random
import secrets
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from datetime import datetime, timezone
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit
from weakref import WeakSet

import httpx
from typing_extensions import Self
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from activemem._asyncio import timeout
from activemem._discovery import announced
from activemem._errors import Refused, Unreachable
from activemem._profile import Profile, is_tls_url
from activemem._servers import NotAServer, Servers, health_in, is_untrusted, refusal_in
from activemem._servers import log as log
from activemem_schemas.invitation import fingerprint
from activemem_schemas.wire import AGENT_HEADER, PROTOCOL, PROTOCOL_HEADER, SERVERS_HEADER, Problem

T = TypeVar("T")

NETWORK_ERRORS = (OSError, asyncio.TimeoutError, httpx.TransportError, WebSocketException)
"""Before Python 3.11, asyncio's time-out is no `OSError`."""
_CLOCK_SAMPLES = 3
_SEARCH_EVERY_S = 5.0
_QUIET_S = 10.0


class Link:
    def __init__(self, profile: Profile, *, agent: str | None, patience_s: float) -> None:
        self.profile = profile
        self.patience_s = patience_s
        self._offset_s = 0.0
        self._searched_at = -math.inf
        self._has_warned = False
        """Of the present break, which all calls and subscriptions meet together."""
        self._tls = _tls_context(profile)
        self._servers = Servers(profile.urls, self._tls, self._leave_server)
        self._sockets: WeakSet[ClientConnection] = WeakSet()
        self._attempts: set[asyncio.Timeout] = set()
        self._headers = {"Authorization": f"Bearer {profile.token}", PROTOCOL_HEADER: str(PROTOCOL)}
        if agent:
            self._headers[AGENT_HEADER] = agent
        # No proxy from the environment: it would be handed the token.
        self._http = httpx.AsyncClient(
            headers=self._headers,
            verify=self._tls,
            trust_env=False,
            timeout=httpx.Timeout(60, connect=4),
            limits=httpx.Limits(max_connections=32, keepalive_expiry=4),
        )

    @classmethod
    async def open(cls, find: Callable[[], Profile], *, agent: str | None, patience_s: float, wait_s: float) -> Self:
        """While it waits, the profile is looked up again and again: a server that is starting has yet to save it."""
        deadline, warn_at = time.monotonic() + wait_s, time.monotonic() + _QUIET_S
        while True:
            try:
                async with AsyncExitStack() as unless_it_answers:
                    link = cls(find(), agent=agent, patience_s=patience_s)
                    unless_it_answers.push_async_callback(link.aclose)
                    await link.greet()
                    unless_it_answers.pop_all()
                    return link
            except Unreachable as error:
                if time.monotonic() >= deadline:
                    raise
                if time.monotonic() >= warn_at:
                    log.warning("still trying: %s", error)
                    warn_at = math.inf
            await asyncio.sleep(0.25 if warn_at < math.inf else 1)

    @property
    def url(self) -> str:
        return self._servers.url

    async def aclose(self) -> None:
        await self._servers.aclose()
        await self._http.aclose()

    def now(self) -> datetime:
        return datetime.fromtimestamp(time.time() + self._offset_s, timezone.utc)

    async def greet(self) -> None:
        """Check that the server speaks our protocol, and measure its clock against ours, and learn of the others."""
        knew_others = self._servers.several
        try:
            await self._greet()
        except Unreachable:
            if knew_others or not self._servers.several:
                raise
            await self._greet()  # its one server has become a standby, and has named the others

    async def _greet(self) -> None:
        try:
            await self._servers.find(self.patience_s)
        except Unreachable:
            if not await self._relocate():
                raise
        trip_s, offset_s = min([await self.persist(self._sample_clock, 0) for _ in range(_CLOCK_SAMPLES)])
        # A change within the measurement's own error would only make times jitter.
        if abs(offset_s - self._offset_s) > trip_s / 2:
            self._offset_s = offset_s

    async def _sample_clock(self) -> tuple[float, float]:
        url, sent = self.url, time.time()
        reply = await self._http.get(f"{url}/health", timeout=10)
        received = time.time()
        try:
            health = health_in(reply, url)
        except Refused as error:
            if error.problem.code != "unavailable":
                raise
            # A standby that cannot reach the journal may know of fewer than we do.
            self._learn(dict.fromkeys([*self.profile.learned, *reply.headers.get(SERVERS_HEADER, "").split(",")]))
            raise Unreachable(self._servers.explain(error)) from None
        if health.protocol != PROTOCOL:
            older = "this client" if health.protocol > PROTOCOL else "the server"
            detail = (
                f"the server (activemem {health.version}) speaks protocol {health.protocol}, "
                f"and this client protocol {PROTOCOL}: upgrade {older}"
            )
            raise Refused(Problem(title="Incompatible", status=400, detail=detail, code="incompatible"))
        self._servers.memory_id = health.memory or ""
        self._learn(health.servers)
        return received - sent, health.time.timestamp() - (sent + received) / 2

    def _learn(self, urls: Iterable[str]) -> None:
        """Only the pinned server may name further addresses, and each must show its certificate before the token."""
        if self.profile.certificate and self.url.startswith("https:"):
            self.profile = self.profile.updated(learned=tuple(filter(is_tls_url, urls)))
            self._servers.know(self.profile.urls)

    async def request(
        self, method: str, path: str, *, patience_s: float | None = None, **options: Any
    ) -> httpx.Response:
        """A write gets an idempotency key if it has none, as it is sent again when its answer is lost."""
        if method.upper() not in ("GET", "HEAD") and not _has_key_in_body(path, options):
            options["headers"] = httpx.Headers(options.get("headers"))
            options["headers"].setdefault("Idempotency-Key", secrets.token_hex(16))

        async def attempt() -> httpx.Response:
            url = self.url
            reply = await self._http.request(method, url + path, **options)
            if reply.is_success:
                return reply
            raise refusal_in(reply.content, reply.status_code, url)

        return await self.persist(attempt, patience_s)

    async def open_socket(self, path: str, parameters: Mapping[str, object]) -> ClientConnection:
        """One attempt, for use inside `persist`. The socket breaks when another server takes over."""
        url = self.url
        try:
            socket = await connect(
                f"ws{url.removeprefix('http')}{path}?{urlencode(parameters)}",
                additional_headers=self._headers,
                ssl=self._tls if url.startswith("https") else None,
                proxy=None,
                compression=None,
                max_size=None,
                max_queue=256,
                ping_interval=5,
                ping_timeout=20,
                close_timeout=1,
            )
        except InvalidStatus as error:
            if error.response.status_code >= 500:  # what a stopping server says in the middle of a handshake
                raise
            raise refusal_in(bytes(error.response.body), error.response.status_code, url) from None
        self._sockets.add(socket)
        if url != self.url:
            socket.transport.abort()
        return socket

    async def persist(self, attempt: Callable[[], Awaitable[T]], patience_s: float | None = None) -> T:
        """Repeat `attempt` while the server is out of reach or says that it will be ready soon."""
        deadline = time.monotonic() + (self.patience_s if patience_s is None else patience_s)
        pause_s = 0.05
        while True:
            url, several = self.url, self._servers.several
            try:
                async with self._until_takeover() if several else nullcontext():
                    result = await attempt()
                if pause_s >= 1:
                    self._has_warned = False
                return result
            except Refused as error:
                if error.problem.code != "unavailable":
                    raise
                is_standby = several and self._servers.any_answers
                failure: Exception = Unreachable(self._explain(error)) if is_standby else error
            except NotAServer as error:
                if not several:
                    raise
                failure = Unreachable(self._explain(error))
            except NETWORK_ERRORS as error:
                if url != self.url or await self._relocate():
                    continue
                failure = Unreachable(self._explain(error))
                failure.__cause__ = error
            self._servers.doubt()
            if time.monotonic() >= deadline:
                self._has_warned = False
                raise failure
            if pause_s >= 1 and not self._has_warned:
                log.warning("still trying: %s", failure)
                self._has_warned = True
            with suppress(TimeoutError):
                async with self._until_takeover():
                    await asyncio.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(2 * pause_s, 1)

    @asynccontextmanager
    async def _until_takeover(self) -> AsyncIterator[None]:
        async with timeout(None) as limit:
            self._attempts.add(limit)
            try:
                yield
            finally:
                self._attempts.discard(limit)

    def _leave_server(self) -> None:
        """A frozen server breaks no connection, so whatever waits for it would go on waiting."""
        while self._attempts:
            self._attempts.pop().reschedule(0)
        for socket in self._sockets:
            socket.transport.abort()
        self._sockets.clear()

    async def _relocate(self) -> bool:
        """A pinned server may have a new address. Whoever claims to be it must still show its certificate."""
        old, servers = self.url, self._servers
        if (
            not self.profile.certificate
            or not may_move(urlsplit(old).hostname or "")
            or not servers.is_lost
            or time.monotonic() < self._searched_at + _SEARCH_EVERY_S
        ):
            return False
        self._searched_at = math.inf  # one search at a time
        try:
            found = await announced(fingerprint(self.profile.certificate))
        finally:
            self._searched_at = time.monotonic()
        if found is None or found[0] in servers.urls:
            return old != self.url
        if servers.several:
            self.profile = self.profile.updated(learned=(*self.profile.learned, found[0]))
        else:
            self.profile = self.profile.updated(url=found[0], learned=())
        servers.use(found[0])
        servers.know(self.profile.urls)
        return True

    def _explain(self, error: Exception) -> str:
        if self._servers.several:
            return self._servers.explain(error)
        if is_untrusted(error):
            return f"the server at {self.url} has a certificate that is not trusted here: run `activemem join` anew"
        return f"no memory answers at {self.url}: start it with `activemem up`, or check the network"


def may_move(host: str) -> bool:
    try:
        return not ip_address(host).is_loopback
    except ValueError:  # a name, which follows its machine by itself
        return False


def _tls_context(profile: Profile) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if profile.certificate:
        # The certificate itself is the identity, whatever the address and whoever signed it.
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=profile.certificate)
    elif profile.urls[0].startswith("https"):
        context.load_default_certs()
    return context


def _has_key_in_body(path: str, options: Mapping[str, Any]) -> bool:
    """A transaction may hold its key, and is refused if the header gives another."""
    if urlsplit(path).path != "/v1/transactions":
        return False
    if isinstance(fields := options.get("json"), Mapping):
        return bool(fields.get("key"))
    body = options.get("content") or options.get("data") or b""
    if isinstance(body, str):
        return '"key"' in body
    return not isinstance(body, bytes) or b'"key"' in body

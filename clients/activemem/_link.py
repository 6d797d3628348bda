"""The one place that touches the network: it retries, and turns lower errors into ours."""

import asyncio
import logging
import math
import random
import ssl
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from datetime import datetime, timezone
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import httpx
from pydantic import ValidationError
from typing_extensions import Self
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from activemem._discovery import announced
from activemem._errors import Refused, Unreachable, refusal
from activemem._profile import Profile
from activemem_schemas.errors import InputError
from activemem_schemas.invitation import fingerprint
from activemem_schemas.wire import AGENT_HEADER, PROTOCOL, PROTOCOL_HEADER, Health, Problem

T = TypeVar("T")
log = logging.getLogger("activemem")

NETWORK_ERRORS = (OSError, asyncio.TimeoutError, httpx.TransportError, WebSocketException)
"""Before Python 3.11, asyncio's time-out is no `OSError`."""
_CLOCK_SAMPLES = 3
_SEARCH_EVERY_S = 5.0
_QUIET_S = 10.0


class Link:
    def __init__(self, profile: Profile, *, agent: str | None, patience_s: float) -> None:
        self.profile = profile
        self.url = profile.url
        self.patience_s = patience_s
        self._offset_s = 0.0
        self._searched_at = -math.inf
        self._tls = _tls_context(profile)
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

    async def aclose(self) -> None:
        await self._http.aclose()

    def now(self) -> datetime:
        return datetime.fromtimestamp(time.time() + self._offset_s, timezone.utc)

    async def greet(self) -> None:
        """Check that the server speaks our protocol, and measure its clock against ours."""
        trip_s, offset_s = min([await self.persist(self._sample_clock, 0) for _ in range(_CLOCK_SAMPLES)])
        # A change within the measurement's own error would only make times jitter.
        if abs(offset_s - self._offset_s) > trip_s / 2:
            self._offset_s = offset_s

    async def _sample_clock(self) -> tuple[float, float]:
        sent = time.time()
        reply = await self._http.get(f"{self.url}/health", timeout=10)
        received = time.time()
        try:
            health = Health.model_validate_json(_checked(reply).content)
        except ValidationError:
            raise Unreachable(f"what answers at {self.url} is not an activemem server") from None
        if health.protocol != PROTOCOL:
            older = "this client" if health.protocol > PROTOCOL else "the server"
            detail = (
                f"the server (activemem {health.version}) speaks protocol {health.protocol}, "
                f"and this client protocol {PROTOCOL}: upgrade {older}"
            )
            raise Refused(Problem(title="Incompatible", status=400, detail=detail, code="incompatible"))
        return received - sent, health.time.timestamp() - (sent + received) / 2

    async def request(
        self, method: str, path: str, *, patience_s: float | None = None, **options: Any
    ) -> httpx.Response:
        async def attempt() -> httpx.Response:
            return _checked(await self._http.request(method, self.url + path, **options))

        return await self.persist(attempt, patience_s)

    async def open_socket(self, path: str, parameters: Mapping[str, object]) -> ClientConnection:
        """One attempt, for use inside `persist`."""
        try:
            return await connect(
                f"ws{self.url.removeprefix('http')}{path}?{urlencode(parameters)}",
                additional_headers=self._headers,
                ssl=self._tls if self.url.startswith("https") else None,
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
            raise _refusal_in(bytes(error.response.body), error.response.status_code, self.url) from None

    async def persist(self, attempt: Callable[[], Awaitable[T]], patience_s: float | None = None) -> T:
        """Repeat `attempt` while the server is out of reach or says that it will be ready soon."""
        deadline = time.monotonic() + (self.patience_s if patience_s is None else patience_s)
        pause_s, warned = 0.05, False
        while True:
            try:
                return await attempt()
            except Refused as error:
                if error.problem.code != "unavailable" or time.monotonic() >= deadline:
                    raise
                reason = str(error)
            except NETWORK_ERRORS as error:
                if await self._relocate():
                    continue
                reason = self._explain(error)
                if time.monotonic() >= deadline:
                    raise Unreachable(reason) from error
            if pause_s >= 1 and not warned:
                log.warning("still trying: %s", reason)
                warned = True
            await asyncio.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(2 * pause_s, 1)

    async def _relocate(self) -> bool:
        """A pinned server may have a new address. Whoever claims to be it must still show its certificate."""
        if (
            not self.profile.certificate
            or not may_move(urlsplit(self.url).hostname or "")
            or time.monotonic() < self._searched_at + _SEARCH_EVERY_S
        ):
            return False
        self._searched_at = math.inf  # one search at a time
        try:
            found = await announced(fingerprint(self.profile.certificate))
        finally:
            self._searched_at = time.monotonic()
        if found is None or found[0] == self.url:
            return False
        url = found[0]
        log.info("the memory is now at %s", url)
        self.url = url
        with suppress(OSError, InputError):  # without that, the next run only has to search again
            if Profile.saved() == self.profile:
                self.profile = self.profile.model_copy(update={"url": url})
                self.profile.save()
        return True

    def _explain(self, error: Exception) -> str:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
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
    elif profile.url.startswith("https"):
        context.load_default_certs()
    return context


def _checked(reply: httpx.Response) -> httpx.Response:
    if reply.is_success:
        return reply
    raise _refusal_in(reply.content, reply.status_code, f"{reply.url.scheme}://{reply.url.netloc.decode()}")


def _refusal_in(body: bytes, status: int, url: str) -> Exception:
    try:
        return refusal(Problem.model_validate_json(body))
    except ValidationError:
        return Unreachable(f"what answers at {url} is not an activemem server (it said {status})")

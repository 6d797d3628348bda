"""A stream of matching changes that goes on, with no gap and no repeat, across broken connections."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

import orjson
from typing_extensions import Self
from websockets.asyncio.client import ClientConnection

from activemem._asyncio import timeout
from activemem._errors import refusal
from activemem._link import NETWORK_ERRORS, Link, log
from activemem_schemas.document import Document, DocumentError, parse, parse_xml
from activemem_schemas.errors import InputError
from activemem_schemas.names import MOVED_FROM, Layer
from activemem_schemas.wire import Action, Gap, Problem

D = TypeVar("D", bound=Document)
_RECONNECT_PAUSE_S = 0.05
"""Keeps a server that ends each stream at once from being asked in a tight loop."""


@dataclass
class Event:
    """A change. `synced` has no document: it ends a snapshot. An erased document's `remove` has no XML.

    A `gap` says what has been missed, and comes only to a subscription that has asked for `gaps`.
    """

    action: Action | Literal["synced", "gap"]
    revision: int | None = None
    id: str = ""
    layer: Layer | None = None
    kind: str | None = None
    xml: str | None = None
    gap: Gap | None = None
    _socket: ClientConnection | None = field(default=None, repr=False, compare=False)
    _cursor: Callable[[], int | None] | None = field(default=None, repr=False, compare=False)
    """In a resuming handler: where the agent's cursor may stand once this event is complete."""
    _letter: str | None = field(default=None, repr=False, compare=False)
    """In a replay: the dead letter that goes once this event is complete."""
    _completed: bool = field(default=False, repr=False, compare=False)

    @property
    def gone(self) -> bool:
        """Whether the document was removed, or no longer matches."""
        return self.action in ("remove", "leave")

    @property
    def moved_from(self) -> int | None:
        """If this version differs from the last that was written only by adjustments: the revision of that one."""
        text = parse_xml(self.xml).get(MOVED_FROM) if self.xml and "moved-from" in self.xml else None
        return None if text is None else int(text)

    @cached_property
    def document(self) -> Any:
        """The typed document, of whichever kind it is."""
        if self.xml is None:
            raise DocumentError(f"this {self.action} event carries no document: check `event.gone` first")
        return parse(self.xml)

    def read(self, kind: type[D]) -> D:
        """`document`, checked to be of that kind."""
        if not isinstance(self.document, kind):
            raise DocumentError(f"expected a document of the kind {kind.KIND}, but {self.id} is a {self.kind}")
        return self.document


class Subscription:
    """Use `async for`. To be sure that it is listening before you act, enter it with `async with` first."""

    def __init__(
        self,
        link: Link,
        xpath: str | None,
        *,
        layer: Layer | None = None,
        actions: Iterable[Action] = (),
        after: int | None = None,
        memory_id: str | None = None,
        snapshot: bool = False,
        latest: bool = False,
        catch_up: bool = False,
        gaps: bool = False,
        lease: str | None = None,
    ) -> None:
        if after is not None and (snapshot or latest):
            raise InputError("`after` replays every change, so it goes with neither `snapshot` nor `latest`")
        if memory_id and after is None:
            raise InputError("`memory_id` says which memory the revision `after` is from: give both, or neither")
        self._link = link
        self._latest, self._gaps = latest, gaps
        self._fixed = {
            "xpath": xpath,
            "layer": layer,
            "actions": actions if isinstance(actions, str) else ",".join(actions) or None,
            "mode": "latest" if latest else None,
            "catch_up": "true" if catch_up else None,
            "lease": lease,
        }
        self.cursor = after
        """The revision up to which events have been handed out; give it to `after=` to go on from there."""
        self.memory_id = memory_id
        self._term: str | None = None
        """With it, a server whose database has gone back in time knows a cursor from the part that was lost."""
        self._in_snapshot = snapshot
        # A snapshot that breaks off starts again. These tell what it repeats, and what has gone since.
        self._handed_out: dict[str, int | None] = {}
        self._unconfirmed: set[str] = set()
        self._waiting: deque[Event] = deque()
        self._socket: ClientConnection | None = None
        self._must_ask = False
        self._entered = False

    async def __aenter__(self) -> Self:
        await self._link.persist(self._open)
        self._entered = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._entered = False
        await self._hang_up()

    async def __aiter__(self) -> AsyncIterator[Event]:
        try:
            while True:
                yield await self.next()
        finally:
            if not self._entered:
                await self._hang_up()

    async def next(self, *, timeout_s: float | None = None) -> Event:
        """The next event, or `TimeoutError` after that long. Cancelling the wait loses none."""
        if timeout_s is not None:
            async with timeout(timeout_s):
                return await self.next()
        while not self._waiting:
            if (socket := self._socket) is None:
                await self._link.persist(self._open, math.inf)
                continue
            try:
                if self._must_ask:
                    self._must_ask = False
                    await socket.send("next")
                await self._take(orjson.loads(await socket.recv(decode=False)), socket)
            except NETWORK_ERRORS:
                await self._hang_up()
            if self._socket is None:
                await asyncio.sleep(_RECONNECT_PAUSE_S)
        event = self._waiting.popleft()
        if event.action == "synced":
            self._in_snapshot = False
            self._handed_out.clear()
        if not self._in_snapshot and event.revision is not None:
            self.cursor = event.revision
        return event

    async def done(self, event: Event) -> None:
        """Tell the server that an agent has dealt with `event`, so that it no longer counts as lag."""
        if self._fixed["lease"] and event._socket is not None:
            with suppress(*NETWORK_ERRORS):
                await event._socket.send("done")

    async def _open(self) -> ClientConnection:
        parameters: dict[str, object] = {name: value for name, value in self._fixed.items() if value is not None}
        if self._in_snapshot:
            parameters["snapshot"] = "true"
        elif self.cursor is not None and not self._latest:
            origin = {"memory": self.memory_id, "term": self._term}
            parameters |= {"after": self.cursor} | {name: value for name, value in origin.items() if value}
        socket = await self._link.open_socket("/v1/events", parameters)
        try:
            ready = orjson.loads(await socket.recv())
            if "action" not in ready:
                raise refusal(Problem.model_validate(ready))
        except BaseException:
            await socket.close()
            raise
        if "gap" in ready:
            self._tell_of(Gap.model_validate(ready["gap"]))
        elif self.memory_id and "after" not in parameters:  # with no cursor, the server cannot tell a reconnection
            self._tell_of(Gap.away())
        self.memory_id, self._term = ready["memory"], ready.get("term")
        self.cursor = None if self._in_snapshot else ready["revision"]
        self._unconfirmed = set(self._handed_out)
        self._socket, self._must_ask = socket, False
        return socket

    async def _take(self, message: dict[str, Any], socket: ClientConnection) -> None:
        action = message.get("action")
        if action is None:
            await self._hang_up()
            problem = Problem.model_validate(message)
            if problem.code != "unavailable":
                raise refusal(problem)
            return
        if action == "progress":
            if not self._in_snapshot:
                self.cursor = message["revision"]
            if "gap" in message:
                gap = Gap.model_validate(message["gap"])
                self._tell_of(gap, socket if gap.reason == "trimmed" else None)
            return
        get = message.get
        event = Event(action, get("revision"), get("id") or "", get("layer"), get("kind"), get("xml"), None, socket)
        if action == "synced":
            self._waiting.extend(Event("remove", id=id) for id in sorted(self._unconfirmed))
        else:
            self._must_ask = self._latest
            if self._in_snapshot:
                self._unconfirmed.discard(event.id)
                if self._handed_out.get(event.id, -1) == event.revision:
                    await self.done(event)
                    return
                self._handed_out[event.id] = event.revision
        self._waiting.append(event)

    def _tell_of(self, gap: Gap, awaiting_done: ClientConnection | None = None) -> None:
        if self._gaps:
            self._waiting.append(Event("gap", gap=gap, _socket=awaiting_done))
        else:
            log.warning("the subscription to %s has a gap: %s", self._fixed["xpath"] or "everything", gap.detail)

    async def _hang_up(self) -> None:
        socket, self._socket = self._socket, None
        if socket is not None:
            await socket.close()

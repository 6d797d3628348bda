"""The client."""

import asyncio
import time as clock
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, cast

import httpx
from pydantic import ValidationError
from typing_extensions import Self, TypeVar

from activemem._blobs import Blobs, StoredBlob
from activemem._calls import Time
from activemem._errors import Conflict, NotFound, NotSettled, Refused
from activemem._link import Link, log
from activemem._profile import Profile
from activemem._questions import Questions
from activemem._searching import Searching
from activemem._space import Space
from activemem._subscription import Event, Subscription
from activemem._transaction import Transaction, new_id
from activemem._worlds import Worlds
from activemem._writer import INLINE_BLOB_BYTES, Writer
from activemem_schemas.answers import Picture
from activemem_schemas.document import Document, describe, parse
from activemem_schemas.element import Blob
from activemem_schemas.errors import ActiveMemError, InputError
from activemem_schemas.kinds.cameras import Camera, Frame, Intrinsics
from activemem_schemas.kinds.dead_letters import DeadLetter
from activemem_schemas.kinds.inertial import Imu
from activemem_schemas.kinds.worlds import Adjustment
from activemem_schemas.names import Layer, document_path, stable_id
from activemem_schemas.wire import Action, Listed, Page, Query, QueryResult, Status, Written

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from activemem.pictures import Array
    from activemem_schemas.stillness import Stillness

D = TypeVar("D", bound=Document, default=Any)
_PAGE = 500
_CLOCK_EVERY_S = 30
_LONGEST_POLL_S = 20
_REPLAY_POLL_S = 0.1


class Memory(Questions, Space, Searching, Worlds):
    """A connection to the memory: `async with Memory.connect() as memory`."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._writer = Writer(link)
        self._blobs = Blobs(link)
        self._cameras: dict[str, Camera] = {}
        self._stillness: dict[str, Stillness] = {}
        self._felt_gravity: set[str] = set()
        self.lease: str | None = None
        """Set for an agent: its writes then fail once another copy has taken its place."""
        self.map_revision: int | None = None
        """Set by `Adjustments.take`: the server moves the positions that are written by any later adjustment."""

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        url: str | None = None,
        *,
        token: str | None = None,
        profile: Profile | None = None,
        agent: str | None = None,
        patience_s: float = 60,
        wait_s: float = 0,
    ) -> AsyncIterator[Self]:
        """Waits `wait_s` for the server to be there. Later, calls ride out a break of up to `patience_s`."""
        if profile and (url or token):
            raise InputError("a profile holds the address and the token: give either it, or `url` and `token`")
        link = await Link.open(
            lambda: profile or Profile.find(url, token), agent=agent, patience_s=patience_s, wait_s=wait_s
        )
        memory = cls(link)
        watch = asyncio.create_task(memory._follow_clock())
        try:
            yield memory
        finally:
            watch.cancel()
            await memory._writer.close()
            await link.aclose()

    async def _follow_clock(self) -> None:
        while True:
            await asyncio.sleep(_CLOCK_EVERY_S)
            with suppress(ActiveMemError):
                await self._link.greet()

    # Writing

    def transaction(self, *, completes: Event | None = None) -> Transaction:
        """In an agent's resuming handler, `completes=event` moves the cursor past it along with these changes."""
        return Transaction(self._commit, completes)

    async def insert(
        self,
        document: Document | str | bytes,
        *,
        layer: Layer | None = None,
        derived_from: Iterable[str] = (),
        time: Time | None = None,
        ttl_s: float | None = None,
    ) -> Written:
        """Store a typed document, or XML. `layer` is for XML that names none."""
        transaction, when = self.transaction(), None if time is None else await self.moment(time)
        transaction.insert(document, layer=layer, derived_from=derived_from, time=when, ttl_s=ttl_s)
        return (await transaction.commit())[0]

    async def replace(
        self, document: Document | str | bytes, *, id: str | None = None, if_revision: int | None = None
    ) -> Written:
        """A document that was read from the memory raises `Conflict` if it has changed since."""
        transaction = self.transaction()
        transaction.replace(document, id=id, if_revision=if_revision)
        return (await transaction.commit())[0]

    async def put(self, document: Document) -> Written:
        """Insert a document that has an id of your choosing, or replace whatever has that id."""
        try:
            return await self.insert(document)
        except Conflict as conflict:
            if conflict.problem.code != "exists":
                raise
        return await self.replace(document.changed(revision=None))

    async def remove(self, id: str, *, if_revision: int | None = None) -> Written:
        """Raises `NotFound`, or `Conflict` if the document is no longer at `if_revision`."""
        transaction = self.transaction()
        transaction.remove(id, if_revision=if_revision)
        return (await transaction.commit())[0]

    async def adjust(self, adjustment: Adjustment) -> Written:
        """Move every stored position of a world, in one commit. No episode arises from it."""
        return await self.insert(adjustment)

    async def _commit(self, transaction: Transaction, changes: list[dict[str, Any]]) -> list[Written]:
        event = transaction._completes
        letters = (
            [{"action": "remove", "id": event._letter}] if event and event._letter and not event._completed else []
        )
        results = await self._commit_patiently(transaction, {"operations": changes + letters, "key": new_id()})
        if event:
            event._completed = True
        return results[: len(changes)]

    async def _commit_patiently(self, transaction: Transaction, message: dict[str, Any]) -> list[Written]:
        if self.lease:
            message["fence"] = {"lease": self.lease, "cursor": transaction.cursor}
        if self.map_revision is not None:
            message["map_revision"] = self.map_revision
        warned = False
        while True:
            try:
                return await self._send(transaction, message)
            except Refused as error:
                # An agent that went on would leave a gap in its output, so it waits for room.
                if not self.lease or error.problem.code != "disk-full":
                    raise
                if not warned:
                    log.warning("still trying: %s", error)
                warned = True
            await asyncio.sleep(1)

    async def _send(self, transaction: Transaction, message: dict[str, Any]) -> list[Written]:
        inline = []
        for blob, fleeting in transaction.blobs.items():
            if blob.data is None or isinstance(blob, StoredBlob):
                continue
            if fleeting and len(blob.data) <= INLINE_BLOB_BYTES:
                inline.append(blob.data)
            else:
                await self._blobs.upload(blob.data, fleeting=fleeting)
        try:
            return await self._writer.write(message, *inline)
        except Conflict as conflict:
            if conflict.problem.code != "missing-blob":
                raise
        for blob, fleeting in transaction.blobs.items():
            if (data := self._blobs.copy_of(blob)) is not None:
                await self._blobs.upload(data, fleeting=fleeting)
        return await self._writer.write(message)

    async def register(self, kind: type[Document] | str) -> None:
        """Have the server validate a kind of your own, given its class or the text of its XSD."""
        from activemem_schemas.xsd_writer import schema_of

        xsd = kind if isinstance(kind, str) else schema_of(kind)
        await self.request("PUT", "/v1/schemas", content=xsd.encode(), headers={"Content-Type": "application/xml"})

    async def publish_frame(
        self,
        image: "Array",
        *,
        camera: str = "camera",
        depth: "Array | None" = None,
        intrinsics: "Intrinsics | ArrayLike | None" = None,
        world_from_camera: "ArrayLike | None" = None,
        world: str | None = None,
        time: Time | float | None = None,
        right: "Array | None" = None,
        baseline_m: float | None = None,
        last: bool = False,
        map_revision: int | None = None,
    ) -> Frame:
        """Publish a BGR image, and keep the camera's own document up to date.

        Depth is floats in metres or uint16 in millimetres. Cameras share positions only if they name one `world`.
        A number for `time` is in seconds since 1970. `last` marks the end of a recording.
        `map_revision` is for whoever calls `adjust`: the pose allows for each adjustment up to that revision.
        """
        from activemem import _frames
        from activemem_schemas.stillness import Stillness

        if world_from_camera is not None and intrinsics is None:
            raise InputError("a pose is of no use without the camera's `intrinsics=`")
        if map_revision is not None and world_from_camera is None:
            raise InputError("`map_revision` is about a pose: give `world_from_camera=` too")
        taken = _frames.time_of(time) if isinstance(time, Real | float) else await self.moment(time or self.now())
        pictures, cells = await asyncio.to_thread(_frames.encoded, image, depth, right)
        try:
            frame = Frame(
                id=new_id(),
                time=taken,
                camera=camera,
                baseline_m=baseline_m,
                last=last,
                intrinsics=None if intrinsics is None else _frames.intrinsics_of(intrinsics),
                placement=None
                if world_from_camera is None
                else _frames.placement_of(world_from_camera, world or camera, map_revision),
                **pictures,
            )
        except ValidationError as error:
            raise InputError(describe(error)) from None
        known = self._cameras.get(camera)
        described = Camera(
            id=stable_id("camera", camera),
            name=camera,
            width=frame.width,
            height=frame.height,
            world=frame.placement.world if frame.placement else known.world if known else None,
            intrinsics=frame.intrinsics,
        )
        if described != known:
            await self.put(described)
            self._cameras[camera] = described
        await self.insert(frame := self._stillness.setdefault(camera, Stillness()).marked(frame, cells))
        return frame

    async def publish_imu(
        self,
        samples: "ArrayLike",
        *,
        camera: str = "camera",
        camera_from_imu: "ArrayLike | None" = None,
        time: Time | None = None,
        noise: Mapping[str, float] | None = None,
    ) -> Imu:
        """Publish the samples of a camera's inertial sensor, before the frame that they lead to.

        A row is `t wx wy wz ax ay az`, in s, rad/s and m/s², with NaN for what is not measured. `t` is on the frames'
        clock: seconds since 1970, or after `time` if that is given. `noise` goes by Kalibr's names.
        """
        from activemem import _inertial

        imu = _inertial.imu_of(samples, camera, camera_from_imu, await self.moment(time) if time else None, noise)
        if imu.accelerometer and camera not in self._felt_gravity:
            _inertial.check_gravity(imu)
            self._felt_gravity.add(camera)
        await self.insert(imu)
        return imu

    # Reading

    async def get_xml(self, id: str) -> bytes:
        """One document, as it is stored."""
        return (await self.request("GET", document_path(id))).content

    async def get(self, id: str, kind: type[D] | None = None) -> D:
        """One typed document. Raises `NotFound`, or `DocumentError` if it is not of that `kind`."""
        xml = await self.get_xml(id)
        return kind.from_xml(xml) if kind else cast(D, parse(xml))

    async def find_xml(
        self,
        xpath: str | None = None,
        *,
        layer: Layer | None = None,
        since: Time | None = None,
        until: Time | None = None,
        fleeting: bool | None = None,
        order: Literal["oldest", "newest"] = "oldest",
        limit: int | None = None,
    ) -> AsyncIterator[Listed]:
        """Documents of any kind that match, fetched a page at a time."""
        wanted = {"xpath": xpath, "layer": layer, "fleeting": fleeting, "order": order}
        cursor, period = None, self._times(since=since, until=until)
        while limit != 0:
            page = await self._get(
                Page, "/v1/documents", limit=min(limit or _PAGE, _PAGE), cursor=cursor, **wanted, **period
            )
            for listed in page.documents:
                yield listed
            if not (cursor := page.next):
                return
            limit = limit and limit - len(page.documents)

    async def find(
        self,
        kind: type[D],
        where: str = "",
        *,
        layer: Layer | None = None,
        since: Time | None = None,
        until: Time | None = None,
        fleeting: bool | None = None,
        order: Literal["oldest", "newest"] = "oldest",
        limit: int | None = None,
    ) -> list[D]:
        """The documents of a kind for which an XPath predicate holds: `find(View, f"@label={literal(label)}")`."""
        xpath = kind.xpath() + (f"[{where}]" if where else "")
        found = self.find_xml(xpath, layer=layer, since=since, until=until, fleeting=fleeting, order=order, limit=limit)
        return [kind.from_xml(listed.xml) async for listed in found]

    async def query(self, xquery: str, /, **variables: str | bool | float) -> list[str]:
        """Run XQuery over `$memory`. Pass users' values as variables, never inside the text."""
        try:
            query = Query(xquery=xquery, variables=variables).model_dump()
        except ValidationError as error:
            name = ".".join(map(str, error.errors()[0]["loc"][:2]))
            raise InputError(f"{name}: a query is a string, and a variable a string, a number or a boolean") from None
        return (await self._call(QueryResult, "POST", "/v1/query", {}, json=query)).items

    async def read(self, blob: Blob | Picture | str) -> bytes:
        """The bytes of a document's blob, of an answer's picture, or of a hash."""
        if not isinstance(blob, Blob):
            try:
                blob = Blob(sha256=blob.sha256 if isinstance(blob, Picture) else blob)
            except ValidationError:
                hint = "; an answer that has no picture gives None" if blob is None else ""
                raise InputError(f"{blob!r:.80} is no blob, picture or hash{hint}") from None
        return await self._blobs.read(blob)

    async def read_image(self, blob: Blob | Picture | str) -> "Array":
        """BGR, upright. For an answer's picture that is the whole frame, which its `box` is in."""
        from activemem.pictures import decode_image

        return decode_image(await self.read(blob))

    async def read_depth(self, blob: Blob | str) -> "Array":
        """Metres, and 0 where unknown."""
        from activemem.pictures import decode_depth

        return decode_depth(await self.read(blob))

    async def read_array(self, blob: Blob | str) -> "Array":
        """The array that was given to `Blob.of`, with its shape and type."""
        from activemem_schemas.arrays import decode_array

        return decode_array(await self.read(blob))

    def subscribe(
        self,
        xpath: str | None = None,
        *,
        layer: Layer | None = None,
        actions: Iterable[Action] = (),
        after: int | None = None,
        memory_id: str | None = None,
        snapshot: bool = False,
        latest: bool = False,
        catch_up: bool = False,
        gaps: bool = False,
    ) -> Subscription:
        """Changes from now on, from the revision `after`, or following a `snapshot` of the current matches.

        `latest` is for frames: it gives only each camera's newest match, when you are ready for it.
        `catch_up` goes on with what is left where history has been trimmed, instead of raising `CursorLost`.
        `gaps` gives a `gap` event for what has been missed, instead of logging a warning.
        """
        return Subscription(
            self._link,
            xpath,
            layer=layer,
            actions=actions,
            after=after,
            memory_id=memory_id,
            snapshot=snapshot,
            latest=latest,
            catch_up=catch_up,
            gaps=gaps,
        )

    async def replay(self, id: str, *, timeout_s: float = 300) -> DeadLetter | None:
        """Have its agent handle a dead letter's event again. Gives the letter, with the new error, if that fails."""
        before = await self.get(id, DeadLetter)
        with suppress(NotFound):
            await self.request("POST", f"/v1/dead-letters/{before.id}/replay")
            deadline = clock.monotonic() + timeout_s
            while (letter := await self.get(id, DeadLetter)).revision == before.revision:
                if clock.monotonic() > deadline:
                    raise ActiveMemError(f"{letter.agent} has not replayed {id} after {timeout_s:g} s; see its status")
                await asyncio.sleep(_REPLAY_POLL_S)
            return letter
        return None

    async def status(self, *, wait_s: float = 0) -> Status:
        """Waits up to `wait_s` for all agents to be running and caught up."""
        deadline = clock.monotonic() + wait_s
        while True:
            wait = round(min(max(deadline - clock.monotonic(), 0), _LONGEST_POLL_S), 3)
            # A connection that died in silence is given up soon after the answer was due.
            timeout = httpx.Timeout(wait + 10, connect=4)
            status = await self._call(Status, "GET", "/v1/status", {"wait": wait}, timeout=timeout)
            if status.settled or clock.monotonic() >= deadline:
                return status

    async def settled(self, timeout_s: float = 300) -> None:
        """Return once every agent has dealt with all that was written, and with all that followed from it."""
        status = await self.status(wait_s=timeout_s)
        if not status.settled:
            raise NotSettled(status, timeout_s)

"""The client's calls that teach, recognise, correct, rename, forget and play."""

import asyncio
import pkgutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypedDict

import httpx
from pydantic import ValidationError

from activemem._calls import A, Calls, Time, segment
from activemem._errors import Refused
from activemem._link import log
from activemem._transaction import new_id
from activemem.picture_files import is_footage, pictures_in
from activemem_schemas.document import describe
from activemem_schemas.errors import ActiveMemError, InputError
from activemem_schemas.kinds.landmarks import Board
from activemem_schemas.names import normal_label, parse_box
from activemem_schemas.scaling import KnownLength, Scaled
from activemem_schemas.searching import SearchResult
from activemem_schemas.teaching import (
    MOST_PICTURES,
    KeptPicture,
    NewViews,
    Readiness,
    Recognized,
    Taught,
    ViewRecord,
    Views,
)
from activemem_schemas.wire import Erased, Renamed

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from activemem_schemas.arrays import Array

File: TypeAlias = str | PathLike[str]
Photo: TypeAlias = "str | PathLike[str] | bytes | Array"
"""A picture's file, that file's bytes, or a BGR array."""

_QUIET_S = 2
_MANY_PICTURES = 20
_UNHURRIED = httpx.Timeout(60, connect=4, read=None)
"""The server bounds its own waits, and a first one includes the download of the networks."""


class Reading(TypedDict, total=False):
    """How a source is read: the options of `activemem camera` that have these names."""

    calibration: File | None
    right: File | None
    poses: File | None
    quaternion: Literal["xyzw", "wxyz"] | None
    pose_direction: Literal["camera-to-world", "world-to-camera"] | None
    time_offset: float | None
    depth_scale: float | None
    fps: float | None
    topic: str | Sequence[str] | None
    fixed_frame: str | None
    pose_frame: str | None
    camera_axes: Literal["optical", "body", "opengl"] | None


class Played(NamedTuple):
    """The camera's name, and how many frames it published."""

    camera: str
    frames: int


class Teaching(Calls):
    """The part of `Memory` that changes objects. A box is `x, y, w, h` in the upright picture's pixels.

    With `wait`, a call returns once the models have followed it. Without, it needs no learning agent.
    """

    async def _verb(self, answer: type[A], method: str, path: str, parameters: dict[str, Any], **options: Any) -> A:
        headers = {"Idempotency-Key": new_id()}  # as it is repeated after a break
        return await self._call(answer, method, path, parameters, headers=headers, timeout=_UNHURRIED, **options)

    async def _send_photo(self, answer: type[A], path: str, photo: Photo, parameters: dict[str, Any]) -> A:
        content = await asyncio.to_thread(_bytes_of, photo)
        try:
            if not content:
                raise InputError("this picture is empty")
            return await self._verb(answer, "POST", path, parameters, content=content)
        except (InputError, Refused) as error:
            if isinstance(error, Refused) and error.problem.code not in ("bad-request", "too-large"):
                raise
            raise InputError(f"{photo}: {error}" if isinstance(photo, str | PathLike) else str(error)) from None

    async def teach(
        self,
        label: str,
        picture: "Photo | Iterable[Photo] | None" = None,
        *,
        result: "SearchResult | str | None" = None,
        box: "Sequence[float] | Array | None" = None,
        frame: int | None = None,
        turntable: float | None = None,
        topic: str | Sequence[str] | None = None,
        fps: float | None = None,
        wait: bool = True,
    ) -> Taught:
        """Teach an object from a picture, several, a folder, or footage from its `frame` on. All are stored, or none.

        Footage is whatever `play` takes, and `topic` and `fps` are as there.
        One `box` serves for every picture; without one, the object is what stands out.
        `turntable` says that the pictures go once round the object, the camera moving right, that many degrees above.
        In place of all these, give a `result` of `search`, or its id. What was seen of it earlier becomes its past.
        """
        label, spelt = normal_label(label), _spelt(box)
        if result is not None:
            if any(each is not None for each in (picture, box, frame, turntable, topic, fps)):
                raise InputError("a search result is taught by itself: give no picture or footage, nor their options")
            asked = {"result": result if isinstance(result, str) else result.id, "wait": wait}
            with _saying_if_slow(label):
                return await self._verb(Taught, "POST", f"/v1/objects/{segment(label)}/views", asked)
        one = isinstance(picture, str | PathLike | bytes | bytearray | memoryview) or hasattr(picture, "shape")
        given: list[Any] = [picture] if one or not isinstance(picture, Iterable) else list(picture)
        files = [str(each) for each in given if isinstance(each, str | PathLike)]
        if frame is not None or topic or fps is not None or any(map(is_footage, files)):
            if len(given) != 1 or not files or turntable is not None:
                raise InputError("teach from one video without a turntable, or from pictures without a frame")
            found = await asyncio.to_thread(_lesson, files[0], frame or 0, spelt, topic=topic, fps=fps)
            photos = [(view.image, _spelt(view.box)) for view in found]
        else:
            lists = (pictures_in([each]) if isinstance(each, str | PathLike) else [each] for each in given)
            photos = [(photo, spelt) for photos in lists for photo in photos]
        if not 0 < len(photos) <= MOST_PICTURES:
            raise InputError(f"these are {len(photos)} pictures; give 1 to {MOST_PICTURES}, and a handful is enough")
        kept = []
        for number, (photo, inside) in enumerate(photos, 1):
            kept.append(await self._send_photo(KeptPicture, "/v1/pictures", photo, {"box": inside}))
            if number % _MANY_PICTURES == 0:
                log.info("Read %d of %d pictures.", number, len(photos))
        try:
            views = NewViews(label=label, pictures=kept, turntable=turntable).model_dump()
        except ValidationError as error:
            raise InputError(describe(error)) from None
        with _saying_if_slow(label):
            return await self._verb(Taught, "POST", "/v1/views", {"wait": wait}, json=views)

    async def recognize(self, picture: Photo, *, whole: bool = False, wait_s: float | None = None) -> Recognized:
        """Find the taught objects, best first. With `whole` the picture shows one thing, and five labels are ranked.

        It first waits for models that are nearly finished: up to `wait_s`, which is 20 by default.
        """
        return await self._send_photo(Recognized, "/v1/recognize", picture, {"whole": whole, "wait": wait_s})

    async def readiness(self, *, wait_s: float = 0) -> Readiness:
        """Which taught objects cannot be recognised yet, after up to `wait_s` for those that are nearly finished."""
        return await self._verb(Readiness, "GET", "/v1/readiness", {"wait": wait_s})

    async def correct(
        self,
        label: str,
        picture: "Photo | None" = None,
        *,
        box: "Sequence[float] | Array | None" = None,
        anchor: str | None = None,
        at: Time | None = None,
        actual: str | None = None,
        wait: bool = True,
    ) -> ViewRecord:
        """Say that the thing in a picture is not `label`, and perhaps what it `actual`ly is.

        Without a picture, it is the thing that `where(label, at=at)` gives; among several, name the `anchor`.
        """
        label = normal_label(label)
        said = {"label": label, "box": _spelt(box), "anchor": anchor, "actual": actual, "wait": wait}
        said |= self._times(at=at)
        with _saying_if_slow(label):
            if picture is not None:
                return await self._send_photo(ViewRecord, "/v1/corrections", picture, said)
            return await self._verb(ViewRecord, "POST", "/v1/corrections", said)

    async def undo_correction(self, label: str, *, wait: bool = True) -> Views:
        """Take back an object's latest correction, which is the first of `dropped`."""
        with _saying_if_slow(label := normal_label(label)):
            return await self._verb(Views, "DELETE", "/v1/corrections/latest", {"label": label, "wait": wait})

    async def views(self, label: str) -> Views:
        """The views and corrections that an object is learned from."""
        return await self._verb(Views, "GET", "/v1/views", {"label": normal_label(label)})

    async def drop_views(
        self, label: str, ids: str | Iterable[str], *, dry_run: bool = False, wait: bool = True
    ) -> Views:
        """Drop views and undo corrections. `dropped` also has what goes with them; `dry_run` only says so."""
        label, listed = normal_label(label), ids if isinstance(ids, str) else ",".join(ids)
        if dry_run:
            return await self._verb(Views, "GET", "/v1/views", {"label": label, "without": listed})
        with _saying_if_slow(label):
            return await self._verb(Views, "DELETE", "/v1/views", {"label": label, "ids": listed, "wait": wait})

    async def rename(self, old: str, new: str, *, merge: bool = False) -> Renamed:
        """Gives an object another label, in its history too. Its id, and the ids of its documents, stay.

        Raises `NotFound` if no object is called `old`, and `Conflict` if one is called `new`. With `merge`, the two
        become one instead, for good.
        """
        path, body = f"/v1/objects/{segment(normal_label(old))}", {"label": normal_label(new), "merge": merge}
        return await self._verb(Renamed, "PATCH", path, {}, json=body)

    async def forget(self, label: str) -> Erased:
        """Erases an object, also from the history, and blanks it in the pictures that stay."""
        return await self._verb(Erased, "POST", "/v1/erasures", {}, json={"label": label})

    async def forget_candidates(self) -> Erased:
        """Erases all that is kept of untaught things, also from the history."""
        return await self._verb(Erased, "DELETE", "/v1/candidates", {})

    async def forget_candidate(self, id: str) -> Erased:
        """Erases one, by the id that `search` gives, and keeps it from coming back."""
        return await self._verb(Erased, "DELETE", f"/v1/candidates/{segment(id)}", {})

    async def forget_exclusions(self) -> Erased:
        """Erases the places and signatures that keep forgotten things from becoming candidates again."""
        return await self._verb(Erased, "DELETE", "/v1/exclusions", {})

    async def forget_trajectories(self) -> Erased:
        """Erases the paths of all cameras, also from the history."""
        return await self._verb(Erased, "DELETE", "/v1/trajectories", {})

    async def scale_world(self, length_m: float, *, between: tuple[str, str]) -> Scaled:
        """Gives metres to a world that one lens has mapped, or corrects them, by the length between two objects."""
        try:
            known = KnownLength(length_m=length_m, between=between)
        except ValidationError as error:
            raise InputError(describe(error)) from None
        return await self._verb(Scaled, "POST", "/v1/scale", {}, json=known.model_dump())

    async def play(
        self,
        source: File | int,
        *,
        camera: str | None = None,
        speed: float | None = None,
        lockstep: bool = False,
        start: Time | None = None,
        world: str | None = None,
        board: Board | None = None,
        **reading: "Unpack[Reading]",
    ) -> Played:
        """Publish a video, bag, folder, stream or webcam as `activemem camera` does, until it ends or is cancelled.

        A file plays at `speed` times its own pace from the time `start`, or in `lockstep` as fast as the agents follow.
        """
        play, stop = _installed("camera.player:play", "playing a source"), threading.Event()
        playing = {"name": camera, "world": world, "board": board, "speed": speed, "lockstep": lockstep, "start": start}
        try:
            return Played(*await asyncio.to_thread(play, self._link.profile, str(source), stop, reading, playing))
        finally:
            stop.set()


def _lesson(source: str, frame: int, box: str | None, **reading: Any) -> Any:
    with _installed("camera.source:frames_from", "teaching from a video")(source, frame, **reading) as frames:
        return _installed("teaching.from_video:lesson_in", "teaching from a video")(frames, box and parse_box(box))


def _installed(name: str, purpose: str) -> Any:
    """Reading video takes OpenCV, which the client alone does not install."""
    try:
        return pkgutil.resolve_name(f"activemem_agents.{name}")
    except ImportError as error:
        raise ActiveMemError(
            f"{purpose} needs all of activemem, and here {error.name} is missing: install it with `pip install .`, "
            "or read the frames yourself and pass them to `publish_frame` or `teach`"
        ) from None


def _bytes_of(photo: Photo) -> bytes:
    if isinstance(photo, bytes | bytearray | memoryview):
        return bytes(photo)
    if isinstance(photo, str | PathLike):
        try:
            return Path(photo).read_bytes()
        except OSError as error:
            raise InputError(f"{photo} cannot be read: {error.strerror}") from None
    from activemem_schemas.arrays import encode_picture
    from activemem_schemas.photos import to_8_bits

    if not hasattr(photo, "dtype"):
        raise InputError(f"a picture is a path, bytes or a BGR array, not {type(photo).__name__}: was it read?")
    pixels = photo[..., 0] if photo.shape[2:] == (1,) else photo
    if pixels.dtype == "uint16" and pixels.ndim == 3 and pixels.size:  # as a file of 16-bit colour is read
        pixels = to_8_bits(pixels)
    if pixels.dtype not in ("uint8", "uint16") or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise InputError(f"a picture is height x width (x 3, BGR) of uint8; this is {photo.shape} of {photo.dtype}")
    return encode_picture(pixels, "PNG", compress_level=0) if pixels.size else b""


def _spelt(box: "Sequence[float] | Array | None") -> str | None:
    if box is None:
        return None
    text = ",".join(map(str, box)) if isinstance(box, Iterable) and not isinstance(box, str) else str(box)
    parse_box(text)  # so that a mistake is not blamed on a picture
    return text


@contextmanager
def _saying_if_slow(label: str) -> Iterator[None]:
    timer = asyncio.get_running_loop().call_later(_QUIET_S, log.info, "Waiting for the agent to learn %s.", label)
    try:
        yield
    finally:
        timer.cancel()

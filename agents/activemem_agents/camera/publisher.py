"""Sends a source's captures to the memory as frames."""

import logging
import math
import threading
import time
from contextlib import suppress
from datetime import datetime, timedelta
from os import PathLike
from pathlib import Path

from activemem import BlockingMemory, InputError, Intrinsics, NotFound, Profile, Unreachable
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.rig import Fisheye, Rig
from activemem_agents.camera.source import Source
from activemem_schemas.kinds.cameras import LONGEST_LEAD
from activemem_schemas.kinds.landmarks import Board
from activemem_schemas.times import local_zone

_log = logging.getLogger("activemem.camera")


class Pace:
    """Holds each of a file's captures back until it is due."""

    def __init__(self, source: Source, speed: float | None, *, default: float = math.inf) -> None:
        if speed is not None and not speed > 0:
            raise InputError(f"the speed must be above 0, not {speed:g}")
        if source.is_live and speed not in (None, 1):
            raise InputError("a speed is for files; this source is live")
        self._speed = math.inf if source.is_live else speed or default
        self._began_s: float | None = None

    def wait_for(self, capture: Capture) -> None:
        self._began_s = self._began_s or time.monotonic()
        time.sleep(max(self._began_s + capture.time_s / self._speed - time.monotonic(), 0))


class Publisher:
    """Paces a file by `speed`, and by the agents in `lockstep`. Its frames' times are `start` plus the video's time."""

    def __init__(
        self,
        memory: BlockingMemory,
        source: Source,
        *,
        name: str | None = None,
        world: str | None = None,
        speed: float | None = None,
        lockstep: bool = False,
        start: datetime | str | None = None,
    ) -> None:
        self._pace = Pace(source, speed, default=math.inf if lockstep else 1)
        if source.is_live and start:
            raise InputError("a start is for files; this source is live")
        self._memory, self._source, self._lockstep = memory, source, lockstep
        self._start = None if start is None else _start_at(memory, start)
        self.name = name or source.name
        self._world = world or source.world
        self._size: tuple[int, int] | None = None
        self._rig: Rig | None = None
        self._fisheye: Fisheye | None = None
        self._intrinsics: Intrinsics | None = None
        self._cut_off = False
        if source.is_pair and not (source.calibration and source.calibration.right):
            _log.warning("only the left camera is published, as the pair is not calibrated: see `activemem calibrate`")
        if lockstep:
            memory.settled()

    def declare(self, board: Board | None) -> None:
        """Tell the pose agent what this camera sees, or that it is the usual marker board again."""
        if self._world and not self._source.world:
            board = (board or Board(camera=self.name)).changed(world=self._world)
        if board:
            self._memory.put(board.changed(id=Board.id_for(self.name), camera=self.name))
        else:
            with suppress(NotFound):
                self._memory.remove(Board.id_for(self.name))
        if self._lockstep:
            self._memory.settled()

    def publish(self, capture: Capture) -> None:
        """A live source outlasts any absence of the server. A file gives up, as it would lose frames."""
        self._fit((capture.image.shape[1], capture.image.shape[0]))
        if rectifier := self._rig or self._fisheye:
            capture = rectifier.rectify(capture)
        try:
            self._memory.publish_frame(
                capture.image,
                camera=self.name,
                time=self._await_time_of(capture),
                depth=capture.depth_mm,
                intrinsics=self._intrinsics,
                world_from_camera=capture.world_from_camera if self._intrinsics else None,
                world=self._world,
                right=capture.right if self._rig else None,
                baseline_m=self._rig.baseline_m if self._rig else None,
                last=capture.last,
            )
        except Unreachable as error:
            if not self._source.is_live:
                raise
            if not self._cut_off:
                _log.warning("frames are dropped until the memory is back: %s", error)
            self._cut_off = True
            return
        self._cut_off = False
        if self._lockstep:
            self._memory.settled()

    def _fit(self, size: tuple[int, int]) -> None:
        """A stream may come back at another resolution."""
        if size != self._size and self._source.calibration:
            fitted = self._source.calibration.for_size(size)
            self._rig = Rig(fitted.left, fitted.right, size) if fitted.right and self._source.is_pair else None
            self._fisheye = Fisheye(fitted.left, size) if fitted.left.fisheye else None
            self._intrinsics = self._rig.intrinsics if self._rig else fitted.left.intrinsics
        self._size = size

    def _await_time_of(self, capture: Capture) -> datetime:
        now: datetime = self._memory.now()
        if self._source.is_live:
            return now - timedelta(seconds=time.monotonic() - capture.time_s)
        self._start = self._start or now
        self._pace.wait_for(capture)
        return self._start + timedelta(seconds=capture.time_s)


def _start_at(memory: BlockingMemory, given: datetime | str) -> datetime:
    """What names no zone is in this machine's."""
    if isinstance(given, str):
        reply = memory.request("GET", "/v1/time", params={"time": given, "zone": local_zone()})
        start = datetime.fromisoformat(reply.json()["time"])
    else:
        start = given.astimezone()
    if start > memory.now() + LONGEST_LEAD:
        raise InputError(f"the start is when the file was filmed, and {str(given).strip()} lies in the future")
    return start


def play(
    profile: Profile,
    source: str,
    stop: threading.Event,
    *,
    name: str | None,
    world: str | None,
    speed: float | None,
    lockstep: bool,
    start: datetime | str | None,
    calibration: str | PathLike[str] | None,
    right: str | PathLike[str] | None,
    board: Board | None,
) -> tuple[str, int]:
    """For `Memory.play`, on a thread. Gives the camera's name and the number of frames."""
    count, second = 0, str(right) if right else None
    with (
        Source(source, right=second, calibration=Path(calibration) if calibration else None) as opened,
        BlockingMemory.connect(profile=profile, patience_s=5 if opened.is_live else 60) as memory,
    ):
        if (world or board) and not opened.calibration:
            raise InputError("a world and a board are about poses, which need the camera's `calibration`")
        publisher = Publisher(memory, opened, name=name, world=world, speed=speed, lockstep=lockstep, start=start)
        publisher.declare(board)
        for capture in opened:
            if stop.is_set():
                break
            publisher.publish(capture)
            count += 1
    return publisher.name, count

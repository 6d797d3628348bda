"""Sends a source's captures to the memory as frames, and the inertial samples between them."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from activemem import BlockingMemory, InputError, NotFound, Unreachable
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.footage.stamps import is_date
from activemem_agents.camera.rectifier import Rectifier
from activemem_agents.camera.source import Source
from activemem_schemas.kinds.cameras import LONGEST_LEAD
from activemem_schemas.kinds.landmarks import Board
from activemem_schemas.names import printable

_log = logging.getLogger("activemem.camera")
_MOST_SAMPLES, _OLDEST_SAMPLE_S = 4000, 10
"""Of those before one frame. No pose can be carried across a longer pause."""


class Publisher:
    """A file's first frame is dated `start`, or else by its own stamp, or else now. `lockstep` awaits the agents."""

    def __init__(
        self,
        memory: BlockingMemory,
        source: Source,
        *,
        name: str | None = None,
        world: str | None = None,
        lockstep: bool = False,
        start: datetime | str | None = None,
    ) -> None:
        if source.is_live and start:
            raise InputError("a start is for files; this source is live")
        self._memory, self._source, self._lockstep = memory, source, lockstep
        self._start = _start_at(memory, start) if start else _own_start(memory, source)
        self.name = printable(name or source.name)
        self._world = printable(world) if world else source.world
        self._rectifier = Rectifier(source.calibration, is_pair=source.is_pair)
        self._cut_off = self._imu_was_refused = False
        if source.is_pair and not (source.calibration and source.calibration.right):
            _log.warning("only the left camera is published, as the pair is not calibrated: see `activemem calibrate`")
        if source.world and not source.calibration:
            _log.warning("%s has poses but no calibration, so there will be no positions", source.shown)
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
        capture, intrinsics = self._rectifier.apply(capture), self._rectifier.intrinsics
        taken = self._time_of(capture)
        try:
            self._publish_imu(capture, taken)
            self._memory.publish_frame(
                capture.image,
                camera=self.name,
                time=taken,
                depth=capture.depth_mm,
                intrinsics=intrinsics,
                world_from_camera=capture.world_from_camera if intrinsics else None,
                world=self._world,
                right=capture.right,
                baseline_m=self._rectifier.baseline_m,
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

    def _publish_imu(self, capture: Capture, taken: datetime) -> None:
        """An uncalibrated camera has no use for it. Bad samples do not stop the frames."""
        imu = self._source.contents.imu
        if imu is None or capture.imu is None or not self._rectifier.intrinsics:
            return
        samples = capture.imu[-_MOST_SAMPLES:] - (capture.time_s, 0, 0, 0, 0, 0, 0)
        if not len(samples := samples[samples[:, 0] > -_OLDEST_SAMPLE_S]):
            return
        mount = self._rectifier.camera_from(imu)
        try:
            self._memory.publish_imu(samples, camera=self.name, camera_from_imu=mount, time=taken, noise=imu.noise)
        except InputError as error:
            if not self._imu_was_refused:
                _log.warning("inertial samples are left out: %s", error)
            self._imu_was_refused = True

    def _time_of(self, capture: Capture) -> datetime:
        now: datetime = self._memory.now()
        if self._source.is_live:
            return now - timedelta(seconds=time.monotonic() - capture.time_s)
        self._start = self._start or now
        return self._start + timedelta(seconds=capture.time_s - self._source.contents.start_s)


def _start_at(memory: BlockingMemory, given: datetime | str) -> datetime:
    """What names no zone is in this machine's."""
    start: datetime = memory.moment(given if isinstance(given, str) else given.astimezone())
    if start > memory.now() + LONGEST_LEAD:
        raise InputError(f"the start is when the file was filmed, and {str(given).strip()} lies in the future")
    return start


def _own_start(memory: BlockingMemory, source: Source) -> datetime | None:
    if source.is_live or not is_date(source.contents.start_s):
        return None
    start = datetime.fromtimestamp(source.contents.start_s, UTC)
    dated = f"{source.shown} is dated {start.astimezone():%Y-%m-%d %H:%M:%S} by its own stamps"
    if start > memory.now() + LONGEST_LEAD:
        raise InputError(f"{dated}, which lies in the future: say when it was filmed with --start")
    _log.warning("%s, and is remembered at that time; --start gives another, such as `now`", dated)
    return start

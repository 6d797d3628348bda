"""Where a camera stood: by its frames of the last seconds, or else by its trajectory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

import numpy as np

from activemem_schemas.document import DocumentError, parse
from activemem_schemas.fields import Numbers
from activemem_schemas.kinds.cameras import Frame, Pose
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_schemas.moving import moved
from activemem_schemas.names import format_time
from activemem_schemas.problems import Refusal
from activemem_schemas.warps import Warp, later
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Journal
from activemem_server.storage.records import Selection
from activemem_vision.arrays import Array
from activemem_vision.geometry import from_tum, matrix_of

_ROUNDING = 0.01


class CameraPose(NamedTuple):
    time: datetime
    world: str
    world_from_camera: Array


class Poses:
    """Make it on the event loop, and ask it on a thread."""

    def __init__(self, journal: Journal, fleeting: FleetingBuffer, warps: Sequence[Warp]) -> None:
        self._journal, self._warps = journal, warps
        self._recent = [each.version for each in fleeting.documents() if each.version.kind in (Frame.KIND, Pose.KIND)]

    def last(self, camera: str, at: datetime | None) -> CameraPose | None:
        """The last that is known, by a time or at all."""
        found = [*islice(self._of_frames(camera, at), 1), *islice(self._of_trajectories(camera, at), 1)]
        return max(found, key=lambda pose: pose.time, default=None)

    def _of_frames(self, camera: str, at: datetime | None) -> Iterator[CameraPose]:
        its_own = (each for each in self._recent if each.camera == camera and (not at or each.time <= format_time(at)))
        for version in sorted(its_own, key=lambda each: each.time, reverse=True):
            with suppress(DocumentError):
                if isinstance(placed := parse(version.xml), Frame | Pose) and placed.placement and placed.time:
                    placement = placed.placement
                    for warp in () if placement.map_revision is None else later(self._warps, placement.map_revision):
                        placement = moved(placement, warp, placed.time_s)
                    yield CameraPose(placed.time, placement.world, matrix_of(placement))

    def _of_trajectories(self, camera: str, at: datetime | None) -> Iterator[CameraPose]:
        until = format_time(at) if at else None
        selection = Selection(frozenset({Trajectory.KIND}), camera=camera, until=until, by_time=True, newest=True)
        for stored in self._journal.select(selection, 3):
            with suppress(DocumentError):
                path, start = Trajectory.from_xml(stored.xml), datetime.fromisoformat(stored.time)
                rows = np.reshape(path.poses, (-1, 8))
                rows = rows[rows[:, 0] <= (at - start).total_seconds() + 1e-4] if at else rows  # as they are rounded
                if len(rows):
                    row = rows[rows[:, 0].argmax()]
                    yield CameraPose(start + timedelta(seconds=row[0]), path.world, from_tum(row[1:]))


def given_pose(numbers: Numbers) -> Array:
    """A rigid motion, from `x y z qx qy qz qw` or from the matrix row by row."""
    values = np.array(numbers)
    if len(values) == 7:
        if abs(np.linalg.norm(values[3:]) - 1) > _ROUNDING:
            raise Refusal("bad-request", "pose: the last four of x,y,z,qx,qy,qz,qw must be a quaternion of length 1")
        return from_tum(values)
    matrix = values.reshape(4, 4)
    rotation = matrix[:3, :3]
    if not np.allclose(matrix[3], (0, 0, 0, 1)):
        raise Refusal("bad-request", "pose: the matrix goes row by row, so it ends with 0,0,0,1")
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=_ROUNDING) or np.linalg.det(rotation) < 0:
        raise Refusal("bad-request", "pose: the top left 3x3 of the matrix is not a rotation")
    left, _, right = np.linalg.svd(rotation)
    matrix[:3, :3] = left @ right  # typed numbers are rounded
    return matrix

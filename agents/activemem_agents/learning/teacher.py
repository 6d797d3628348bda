"""The 3D teacher: a track may add a view only where geometry confirms that its box holds one still object."""

from collections import OrderedDict, deque
from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from activemem import Intrinsics
from activemem_schemas.fields import Probability
from activemem_vision.arrays import Vectors
from activemem_vision.features.appearance import Appearance
from activemem_vision.geometry import Array, Box, centre, crop, rays, transform
from activemem_vision.recognition.gallery import Gallery

_MOST_TRACKS = 256


@dataclass(frozen=True)
class TeacherSettings:
    interval_s: NonNegativeFloat = 0.3
    """The least time between two checks of a track."""
    checks: PositiveInt = 3
    """Checks in a row whose positions must agree."""
    drift: PositiveFloat = 0.35
    """How far those positions may lie apart, in sizes of the object."""
    jump: PositiveFloat = 0.5
    """The largest gap between depths inside the box, in sizes of the object. More lets an occluder in."""
    least_score: Probability = 0.95
    """The recogniser's own score for the box. Less learns faster, and can learn a mistake."""
    least_like_taught: Probability = 0.7
    """Similarity to a view that the user gave. It stops a chain of added views from leading to another thing."""
    most_like_known: Probability = 0.86
    """A view more similar than this to the model adds nothing."""
    most_views: NonNegativeInt = 6
    """Added views for each object. With 0, it learns only what it is taught."""


def measure(
    depth_m: Array, box: Box, intrinsics: Intrinsics, settings: TeacherSettings | None = None
) -> tuple[Array, float] | None:
    """The object's position in the camera's frame and its size, unless the box is cut off or its depth jumps."""
    x, y, w, h = box
    settings = settings or TeacherSettings()
    if min(x, y, depth_m.shape[1] - x - w, depth_m.shape[0] - y - h) < 2:
        return None
    core = crop(depth_m, box, margin=-0.2)
    known = core[core > 0]
    if known.size < max(16, 0.6 * core.size):
        return None
    depths = np.quantile(known, np.linspace(0.05, 0.95, 19))
    distance_m = float(np.median(depths))
    size_m = distance_m * max(w / intrinsics.fx, h / intrinsics.fy)
    if np.max(depths[2:] - depths[:-2]) > settings.jump * size_m:
        return None
    return rays(intrinsics, centre(box)) * distance_m, size_m


class Teacher:
    def __init__(self, settings: TeacherSettings | None = None) -> None:
        self._settings = settings or TeacherSettings()
        self._checked_s: OrderedDict[str, float] = OrderedDict()
        self._positions: dict[str, deque[Array]] = {}

    def is_due(self, track: str, time_s: float) -> bool:
        if abs(time_s - self._checked_s.get(track, -np.inf)) < self._settings.interval_s:
            return False
        self._checked_s[track] = time_s
        self._checked_s.move_to_end(track)
        if len(self._checked_s) > _MOST_TRACKS:
            self._positions.pop(self._checked_s.popitem(last=False)[0], None)
        return True

    def confirms(self, track: str, box: Box, depth_m: Array, intrinsics: Intrinsics, world_from_camera: Array) -> bool:
        """True once enough checks in a row agree; the count then starts again."""
        positions = self._positions.setdefault(track, deque(maxlen=self._settings.checks))
        measured = measure(depth_m, box, intrinsics, self._settings)
        if measured is None:
            positions.clear()
            return False
        positions.append(transform(world_from_camera, measured[0]))
        apart_m = max(float(np.linalg.norm(each - positions[-1])) for each in positions)
        if len(positions) < self._settings.checks or apart_m > self._settings.drift * measured[1]:
            return False
        positions.clear()
        return True

    def similar_views(self, view: Appearance, taught: dict[str, Vectors]) -> list[str]:
        """The ids of those of the user's views that it resembles."""
        return [id for id, each in taught.items() if each @ view.descriptor >= self._settings.least_like_taught]

    def is_worth_learning(self, label: str, view: Appearance, gallery: Gallery) -> bool:
        """Whether a confirmed view is surely of this object, and yet shows something new."""
        settings = self._settings
        return any(
            best.label == label
            and best.score >= settings.least_score
            and best.comparison.similarity <= settings.most_like_known
            for best in gallery.rank(view)[:1]
        )

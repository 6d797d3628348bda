"""A light field from views of one object whose cameras' poses are known."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from activemem_schemas.errors import InputError
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.arrays import Array
from activemem_vision.geometry.boxes import Box, centre
from activemem_vision.geometry.cameras import camera_matrix, distortion_of, rays
from activemem_vision.geometry.motions import angle_between_deg, invert, normalised, rigid, transform
from activemem_vision.lightfield.sweep import SourceView, blend, find_levels

_LEVELS = 40
_MOST_SOURCES = 3
_LEAST_SPREAD_DEG = 3.0
_FARTHEST_DEG = 60.0
"""Views that are farther from the new one share too little surface with it."""


@dataclass(frozen=True)
class PosedView:
    image: Array
    intrinsics: Intrinsics
    world_from_camera: Array
    box: Box


class PosedField:
    """The views keep their order, which makes a path: position 1.5 is halfway from the second to the third."""

    def __init__(self, views: Sequence[PosedView]) -> None:
        self.views = views
        self._eyes = np.array([view.world_from_camera[:3, 3] for view in views])
        sights = normalised(np.array([v.world_from_camera[:3, :3] @ rays(v.intrinsics, centre(v.box)) for v in views]))
        if (sights @ sights.T).min() > np.cos(np.radians(_LEAST_SPREAD_DEG)):
            raise InputError("these views all look from one direction: teach more, from other sides")
        across = np.eye(3) - sights[:, :, None] * sights[:, None]
        self.focus: Array = np.linalg.lstsq(
            np.concatenate(across), np.einsum("nij,nj->ni", across, self._eyes).ravel()
        )[0]
        """The object's middle, where the lines of sight meet."""
        distances = ((self.focus - self._eyes) * sights).sum(axis=1)
        sizes = [np.hypot(*view.box[2:]) / 2 / view.intrinsics.fx for view in views]
        self.radius_m = float(np.median(distances * sizes))
        misses = np.linalg.norm(np.einsum("nij,nj->ni", across, self.focus - self._eyes), axis=1)
        if distances.min() <= 0 or misses.max() > self.radius_m:
            raise InputError("these views do not look at one place: the object was moved between them")

    def path_deg(self) -> Array:
        """How far round the object each view is from the first, along the path."""
        bearings = normalised(self._eyes - self.focus)
        return np.cumsum([0, *(angle_between_deg(a, b) for a, b in itertools.pairwise(bearings))])

    def pose_at(self, position: float) -> Array:
        """`world_from_camera` on an arc round the object."""
        if not 0 <= position <= len(self.views) - 1:
            raise InputError(f"position {position:g} is outside the views, which go from 0 to {len(self.views) - 1}")
        index = min(int(position), len(self.views) - 2)
        share, ends = position - index, [view.world_from_camera for view in self.views[index : index + 2]]
        turn = Slerp([0, 1], Rotation.from_matrix([end[:3, :3] for end in ends]))(share).as_matrix()
        first, second = (transform(invert(end), self.focus) for end in ends)
        return rigid(turn, self.focus - turn @ ((1 - share) * first + share * second))

    def render(self, world_from_camera: Array, *, depth: bool = True, intrinsics: Intrinsics | None = None) -> Array:
        """Through the first view's camera or another, without distortion. The second plane goes through the object."""
        distance = float(transform(invert(world_from_camera), self.focus)[2])
        if distance <= 0:
            raise InputError("the object is behind that camera")
        size = (self.views[0].image.shape[1], self.views[0].image.shape[0])
        weights = self._weights(normalised(world_from_camera[:3, 3] - self.focus))
        camera = camera_matrix(intrinsics or self.views[0].intrinsics)
        sources = [
            self._source(self.views[index], weight, world_from_camera, camera) for index, weight in weights.items()
        ]
        if not depth or len(sources) == 1:
            return blend(sources, size, 1 / distance)
        nearest, farthest = max(distance - 1.5 * self.radius_m, distance / 4), distance + 1.5 * self.radius_m
        return blend(sources, size, find_levels(sources, size, np.linspace(1 / farthest, 1 / nearest, _LEVELS)))

    def _weights(self, bearing: Array) -> dict[int, float]:
        """Each falls to nothing at the first view that is left out (Buehler et al., unstructured lumigraph, 2001)."""
        angles = np.array([angle_between_deg(bearing, other) for other in normalised(self._eyes - self.focus)])
        order = np.argsort(angles, kind="stable")
        if angles[order[0]] > _FARTHEST_DEG:
            raise InputError(f"the nearest view is {angles.min():.0f} degrees away: teach one from that side")
        limit = np.append(angles[order], np.full(_MOST_SOURCES, 180))[_MOST_SOURCES] + 1e-3
        weights = {int(i): (1 - angles[i] / limit) / (angles[i] + 1e-3) for i in order[:_MOST_SOURCES]}
        return {index: weight for index, weight in weights.items() if weight > 0.05 * max(weights.values())}

    def _source(self, view: PosedView, weight: float, world_from_camera: Array, camera: Array) -> SourceView:
        matrix, image = camera_matrix(view.intrinsics), view.image
        if any(view.intrinsics.distortion):
            image = cv2.undistort(image, matrix, distortion_of(view.intrinsics))
        source_from_new = invert(view.world_from_camera) @ world_from_camera
        homography = matrix @ source_from_new[:3, :3] @ np.linalg.inv(camera)
        return SourceView(image, weight, homography, matrix @ source_from_new[:3, 3])

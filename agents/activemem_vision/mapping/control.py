"""The board's part in a map: its corners hold the frame and the scale, unless it has been moved."""

from dataclasses import dataclass, replace

import numpy as np

from activemem_vision.geometry import Array, invert, transform
from activemem_vision.mapping import matching, resection
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.resection import NONE, Matches, Resection
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import Control, Picture


@dataclass(frozen=True)
class SeenBoard:
    found: Resection
    """By its corners alone."""
    sheet: Array
    """Its outline in the camera's frame."""

    @classmethod
    def of(cls, control: Control, picture: Picture, settings: MappingSettings) -> "SeenBoard | None":
        found = resection.from_plane(Matches.of_control(control, picture, settings), picture.focal_px, settings)
        return cls(found, transform(invert(found.world_from_camera), control.outline)) if found else None

    def covers(self, directions: Array) -> Array:
        """Which of these rays or points, in the camera's frame, lie in line with the sheet."""
        sides = directions @ np.cross(self.sheet, np.roll(self.sheet, 1, axis=0)).T
        return np.asarray((abs(np.sign(sides).sum(1)) == len(self.sheet)) & (directions[:, 2] > 0))

    def forget_print(self, map: Map, world_from_camera: Array) -> None:
        """It may have become landmarks before it was known for the board. They would vouch for any other print."""
        points = transform(invert(world_from_camera), map.landmarks["position"])
        normal = np.cross(*(self.sheet[1:3] - self.sheet[0]))
        is_near = abs(points @ normal / (self.sheet[0] @ normal) - 1) < np.where(map.landmarks["is_firm"], 0.15, 2)
        map.forget(np.flatnonzero((self.covers(points) & is_near)[map.observations["landmark"]]))

    def contradicts(self, found: Resection, picture: Picture, settings: MappingSettings) -> bool:
        return matching.is_precise(found, settings) and resection.contradicts(
            found, self.found.inliers, picture.focal_px, settings
        )

    def joined(self, found: Resection, picture: Picture, settings: MappingSettings) -> Resection:
        """The pose by corners and landmarks together."""
        corners = self.found.inliers
        both = resection.refine(self.found.world_from_camera, found.inliers + corners, picture.focal_px, settings)
        return replace(both, inliers=both.inliers[both.inliers.landmarks != NONE] + corners)


def beside_board(map: Map) -> Array:
    """The landmarks that were seen together with it. They cannot have drifted from it, so they can outvote it."""
    return map.seen_by([id for id, keyframe in map.keyframes.items() if len(keyframe.control)])

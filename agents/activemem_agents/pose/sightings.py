"""What a board in a picture tells the mapper."""

from dataclasses import dataclass

import numpy as np

from activemem_agents.pose.boards import BoardFinder
from activemem_agents.pose.settings import PoseSettings
from activemem_agents.pose.surroundings import PAPER, TopView
from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, mapped, scale_intrinsics
from activemem_vision.mapping import resection
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.resection import Matches
from activemem_vision.mapping.views import Control, Picture, View
from activemem_vision.media.pixels import grey_of, shrunk

_SHEET = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * PAPER


def board_map(name: str = "") -> Map:
    """An empty one, in the board's frame."""
    map = Map(name)
    map.is_fixed = map.is_metric = map.is_level = True
    return map


@dataclass(frozen=True)
class BoardSighting:
    view: View
    board_from_camera: Array
    control: Control
    grey: Array
    """The picture that it was found in, which may have been shrunk."""
    intrinsics: Intrinsics
    half_size_m: Array

    @classmethod
    def find(cls, finder: BoardFinder, view: View, settings: PoseSettings) -> "BoardSighting | None":
        """None also if the board is too far away to give a pose."""
        grey, small_from_image = shrunk(grey_of(view.image), settings.widest_px)
        if (corners := finder.find(grey)) is None:
            return None
        outline = np.column_stack([_SHEET * finder.half_size_m, np.zeros(4)])
        control = Control(corners.points, mapped(np.linalg.inv(small_from_image), corners.pixels), outline)
        picture = Picture(view, settings.mapping)
        matches = Matches.of_control(control, picture, settings.mapping)
        found = resection.from_plane(matches, picture.focal_px, settings.mapping)
        if not found or found.error >= settings.largest_board_error_m:
            return None
        intrinsics = scale_intrinsics(view.intrinsics, float(small_from_image[0, 0]))
        return cls(view, found.world_from_camera, control, grey, intrinsics, finder.half_size_m)

    def top_view(self, world_from_camera: Array, settings: PoseSettings) -> TopView:
        return TopView(self.grey, self.intrinsics, world_from_camera, self.half_size_m, settings)

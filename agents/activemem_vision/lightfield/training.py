"""Trains the statistical recogniser on a light field's own views and on views rendered between them."""

from dataclasses import dataclass

import numpy as np

from activemem_schemas.kinds.cameras import Intrinsics
from activemem_vision.geometry import Array, Box, invert, project, transform
from activemem_vision.lightfield.posed import PosedField, PosedView
from activemem_vision.lightfield.statistical import PoseModel
from activemem_vision.tracker.picture import Pyramid, RotatedBox

_SIDE_PX = 64
_SIDE_RADII = 1.6
_RENDER_EVERY_DEG = 5.0
_LONGEST_GAP_DEG = 30.0
"""Views rendered across wider gaps make the recogniser worse."""


@dataclass(frozen=True)
class ObjectLocation:
    position: float
    """Along the light field's views."""
    box: Box
    log_likelihood: float


class ObjectLocator:
    """As in the paper, the object is taken to be about as far away as it was in the views."""

    def __init__(self, field: PosedField) -> None:
        close = PosedField([_close_up(field, view) for view in field.views])
        self._path_deg = path = close.path_deg()
        self._side_px = float(np.median([_region(field, view).width for view in field.views]))
        self._longest_px = max(field.views[0].image.shape[:2])
        images, turns = [view.image for view in close.views], path.tolist()
        for index, gap in enumerate(np.diff(path)):
            count = round(gap / _RENDER_EVERY_DEG) if gap <= _LONGEST_GAP_DEG else 0
            for share in np.linspace(0, 1, count + 1)[1:-1]:
                pose = close.pose_at(index + share)
                images.append(close.render(pose, intrinsics=_filled_by(field, pose)))
                turns.append(path[index] + share * gap)
        self._model = PoseModel(images, turns)

    def locate(self, image: Array) -> ObjectLocation:
        """A larger picture may show more than the views, or the same in more pixels: `teach` shrinks photographs."""
        picture = Pyramid(image)
        zooms = {1.0, max(max(picture.width, picture.height) / self._longest_px, 1.0)}
        found = (self._locate(picture, zoom * self._side_px) for zoom in sorted(zooms))
        return max(found, key=lambda each: each.log_likelihood)

    def _locate(self, picture: Pyramid, side_px: float) -> ObjectLocation:
        scale = _SIDE_PX / side_px
        width, height = (round(side * scale) + _SIDE_PX // 2 for side in (picture.width, picture.height))
        whole = RotatedBox(picture.width / 2, picture.height / 2, width / scale, height / scale)
        found = self._model.locate(picture.cut(whole, width, height))
        box = (whole.box[0] + found.x / scale, whole.box[1] + found.y / scale, side_px, side_px)
        position = float(np.interp(found.turn_deg, self._path_deg, np.arange(len(self._path_deg))))
        return ObjectLocation(position, box, found.log_likelihood)


def _region(field: PosedField, view: PosedView) -> RotatedBox:
    focus = transform(invert(view.world_from_camera), field.focus)
    side = _SIDE_RADII * field.radius_m / focus[2] * view.intrinsics.fx
    return RotatedBox(0, 0, side, side).at(*project(view.intrinsics, focus))


def _close_up(field: PosedField, view: PosedView) -> PosedView:
    """So small a part of the image has little distortion."""
    image = Pyramid(view.image).cut(_region(field, view), _SIDE_PX, _SIDE_PX)
    return PosedView(
        image, _filled_by(field, view.world_from_camera), view.world_from_camera, (0, 0, _SIDE_PX, _SIDE_PX)
    )


def _filled_by(field: PosedField, world_from_camera: Array) -> Intrinsics:
    """A camera at that pose whose small image the object fills."""
    x, y, z = transform(invert(world_from_camera), field.focus)
    focal = _SIDE_PX * z / (_SIDE_RADII * field.radius_m)
    return Intrinsics(fx=focal, fy=focal, cx=_SIDE_PX / 2 - focal * x / z, cy=_SIDE_PX / 2 - focal * y / z)

"""Where a resting object lies in a camera's image, from frame to frame, and whether it still lies there."""

import math
from dataclasses import dataclass

import numpy as np

from activemem_vision.geometry import Box, area, centre, corners, overlap
from activemem_vision.places.appearance import PlaceAppearance
from activemem_vision.places.camera_motion import STILL, CameraMotion, carry, resizings
from activemem_vision.places.measurements import UNBOUNDED_PX, Measurement, SearchedFrame, Viewpoint
from activemem_vision.places.moving import PlaceMover
from activemem_vision.places.settings import PlaceSettings

_SOME_TURN_RAD = 0.2
"""Assumed between two frames that still match by their features."""
_UNMOVED, _UNMOVED_IN_PARALLAX = 0.8, 0.6
"""The overlap of two boxes that differ only by the recogniser's jitter, or by a new viewpoint as well."""
_FRAME_LIFE_S = 20
"""Light and scene change, so no frame serves as the reference for longer."""
_FRAME_REACH = 0.2
"""Nor once the camera's motion has taken the place this many widths of the frame away."""


@dataclass(frozen=True, eq=False)
class ExpectedView:
    """How the object would show in a frame, and its measurement from the nearest known direction, `turn_rad` away."""

    box: Box
    known: Measurement
    turn_rad: float = 0
    zoom: float = 1
    depth_m: float | None = None


class ImagePlace:
    def __init__(self, measurement: Measurement, settings: PlaceSettings) -> None:
        self._settings = settings
        self.settle(measurement)

    def settle(self, measurement: Measurement) -> None:
        """Later moves are measured from here."""
        self._box, self._frame = measurement.detection.box, measurement.viewpoint
        """Where the stay began, and the frame that this box is in."""
        self._first = measurement
        """The first with no hand at the object, since the camera last moved."""
        self._calm = measurement
        """The latest with no hand at it, in which it lay as in the one before. Its absence is judged by this."""
        self.at_rest = measurement
        """The latest with no hand at it, in which it had not begun to slide away."""
        self._latest = measurement
        self.touched = measurement.held
        """A hand has been at this place, and the object has not been seen at rest since."""

    def move(self, mover: PlaceMover) -> None:
        self._frame = mover.viewpoint(self._frame)
        kept = self._first, self._calm, self.at_rest, self._latest
        self._first, self._calm, self.at_rest, self._latest = map(mover.measurement, kept)

    def add(self, measurement: Measurement) -> None:
        box, free = measurement.detection.box, not measurement.held
        motion = self._motion(self._frame, self._box, measurement.viewpoint, posed=measurement.bearing is not None)
        self._follow_camera(measurement, motion)
        steady = motion is not STILL or overlap(self._latest.detection.box, box) >= _UNMOVED
        if self._calm.held or self._calm.appearance is None or (steady and free):
            self._calm = measurement
        if free and (self._first.held or motion is not STILL):
            self._first = measurement
        began = carry(motion, self._box) if motion and self._frame is not measurement.viewpoint else self._box
        unmoved = overlap(began, box) >= (_UNMOVED if motion is None or motion.stood else _UNMOVED_IN_PARALLAX)
        first_picture = measurement.viewpoint.picture and not self.at_rest.viewpoint.picture
        if first_picture or (unmoved and (free or self.at_rest.held)):
            self.at_rest = measurement
        self.touched = not free or (self.touched and not unmoved and not (motion is STILL and steady))
        self._latest = measurement

    def _follow_camera(self, measurement: Measurement, motion: CameraMotion | None) -> None:
        """Keeps to one frame for as long as that can be compared, so that a slow move adds up."""
        viewpoint, box = measurement.viewpoint, measurement.detection.box
        old = viewpoint.time_s - self._frame.time_s > _FRAME_LIFE_S
        if motion and motion.stood:
            if old or self._frame.background is None or self._frame.size != viewpoint.size:
                self._box, self._frame = carry(motion, self._box), viewpoint
        elif measurement.bearing or not measurement.held:
            travel_px = math.dist(centre(carry(motion, self._box)), centre(self._box)) if motion else math.inf
            if old or travel_px > _FRAME_REACH * viewpoint.width:
                self._box, self._frame = box, viewpoint

    def camera_stood(self, viewpoint: Viewpoint) -> bool:
        motion = self._motion(self._frame, self._box, viewpoint)
        return motion is not None and motion.stood

    def _motion(
        self, known: Viewpoint, place: Box, viewpoint: Viewpoint, *, posed: bool = False
    ) -> CameraMotion | None:
        """`posed` takes the poses' word for it."""
        if viewpoint.camera != known.camera:
            return None
        if viewpoint is known or _same_pose(known, viewpoint) or (known.framing and known.framing == viewpoint.framing):
            return STILL
        if posed:
            return None
        if viewpoint.background and known.background:
            # A hand hides the features near its object. After one has been there, the rest of the frame will do.
            motion = viewpoint.background.motion_since(known.background, place)
            return motion or (viewpoint.background.motion_since(known.background) if self.touched else None)
        if viewpoint.world or known.world:  # a camera that has poses at times is not taken to stand
            return None
        if viewpoint.size == known.size or UNBOUNDED_PX in (viewpoint.width, known.width):
            return STILL
        # Without pixels, how a frame was cropped to another shape is a guess.
        same_shape = math.isclose(viewpoint.width * known.height, known.width * viewpoint.height, rel_tol=0.01)
        return CameraMotion(resizings(known.size, viewpoint.size)[0], stood=same_shape)

    def distance(self, measurement: Measurement, *, posed: bool = False) -> float | None:
        """The squared Mahalanobis distance, or None if the frames cannot be compared."""
        for known, frame in ((self._box, self._frame), (self._calm.detection.box, self._calm.viewpoint)):
            if motion := self._motion(frame, known, measurement.viewpoint, posed=posed):
                return self._distance(known, frame, measurement, motion)
        return None

    def _distance(self, known: Box, frame: Viewpoint, measurement: Measurement, motion: CameraMotion) -> float:
        expected, box = carry(motion, known), measurement.detection.box
        cut_off = measurement.cut_off or frame.cuts_off(known)
        shift, sizes = np.subtract(centre(box), centre(expected)), np.maximum(expected[2:], box[2:])
        if cut_off and motion is not STILL:  # the frame's edge has moved, so only the sides that it leaves whole count
            whole = frame.whole_sides(known) & measurement.viewpoint.whole_sides(box)
            shift = ((corners(box) - corners(expected))[::2] * whole).sum(axis=0) / np.maximum(whole.sum(axis=0), 1)
        # The motion is the background's, and misses an object in front of it by its parallax. A hand at the object
        # is a likelier reason for an offset than that.
        parallax = 1 if motion.stood else 1.3 if self.touched else 2.5
        offset = shift / (self._settings.centre_noise * parallax * sizes + 1)
        growth = 0 if cut_off else math.log(area(box) / area(expected)) / 2
        return float(offset @ offset) + (growth / 0.3) ** 2

    def expect(self, viewpoint: Viewpoint) -> ExpectedView | None:
        for known in (self._calm, self._latest):
            if motion := self._motion(known.viewpoint, known.detection.box, viewpoint):
                box = carry(motion, known.detection.box)
                if motion.stood:
                    return ExpectedView(box, known)
                zoom = (box[2] / viewpoint.width) / (known.detection.box[2] / known.viewpoint.width)
                return ExpectedView(box, known, _SOME_TURN_RAD, zoom)
        return None

    def then_and_now(self, searched: SearchedFrame) -> tuple[PlaceAppearance, PlaceAppearance] | None:
        """The place as the stay began and in this frame, if the camera has stood. A slow slide shows only so."""
        first, box = self._first, self._first.detection.box
        if searched.image is None or first.appearance is None or not first.appearance.stands_out or first.held:
            return None
        posed = bool(first.bearing and searched.viewpoint.world)
        motion = self._motion(first.viewpoint, box, searched.viewpoint, posed=posed)
        return (first.appearance, PlaceAppearance.of(searched.image, box)) if motion is STILL else None

    def has_shifted(self, searched: SearchedFrame) -> bool:
        """Whether the pixels show a move that is too small for boxes to tell."""
        pair = self.then_and_now(searched)
        return pair is not None and pair[0].has_shifted(pair[1])


def _same_pose(known: Viewpoint, viewpoint: Viewpoint) -> bool:
    if viewpoint.world is None or viewpoint.world != known.world:
        return False
    shift = abs(viewpoint.world_from_camera - known.world_from_camera).max()
    return bool(shift < 0.002) and viewpoint.size == known.size

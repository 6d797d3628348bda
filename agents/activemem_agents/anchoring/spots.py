"""One stay of an object at one place: in the world where cameras have poses, and in the image where they do not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from activemem_agents.anchoring.appearance import Appearance
from activemem_agents.anchoring.backdrop import STILL, Motion, carry, resizings
from activemem_agents.anchoring.glimpses import UNBOUNDED_PX, Bearing, Glimpse, Viewpoint
from activemem_agents.anchoring.locating import Fix, distance_to_fix, distance_to_ray, locate
from activemem_agents.anchoring.settings import Settings
from activemem_agents.anchoring.surfaces import Surface, lying_on
from activemem_agents.vision.geometry import Array, Box, centre, invert, overlap, project, transform

_STANDPOINT_M, _STANDPOINTS, _BEARINGS_EACH = 0.08, 24, 3
_SOME_TURN_RAD = 0.2
"""Assumed between two frames that still match by their features."""
_UNMOVED = 0.8
"""The overlap of two boxes that differ only by the recogniser's jitter."""
_WIDEST_TANGENT = 1.5
"""Farther off the axis, a lens's distortion polynomial can fold a point back into the image."""


@dataclass(frozen=True, eq=False)
class Expectation:
    """How the object would show in a frame, and how it looked from the nearest known direction, `turn_rad` away."""

    box: Box
    appearance: Appearance | None
    turn_rad: float = 0
    zoom: float = 1
    depth_m: float | None = None


@dataclass(eq=False)
class _Standpoint:
    """The first bearings from about one camera position are kept, so that a slow slide is not averaged away."""

    bearings: list[Bearing]
    appearance: Appearance | None


def _key(bearing: Bearing) -> tuple[object, ...]:
    return *np.round(bearing.origin / _STANDPOINT_M).tolist(), bearing.range_m is None, bearing.cut_off


class Spot:
    def __init__(self, glimpse: Glimpse, settings: Settings) -> None:
        self._settings = settings
        self._standpoints: dict[tuple[object, ...], _Standpoint] = {}
        self._box = glimpse.detection.box
        """Where the stay began, for as long as the camera stands."""
        self._settled: Fix | None = None
        """The same in the world. More views may refine `fix`, but cannot take it away from here."""
        self.first_s = glimpse.time_s
        self.latest = glimpse
        self.at_rest = glimpse
        """The latest in which the object had not begun to slide away, as far as a camera that stands can tell."""
        self.world: str | None = None
        self.fix: Fix | None = None
        self.hits = 0
        self.add(glimpse)

    def add(self, glimpse: Glimpse) -> None:
        self.hits += 1
        if glimpse.time_s >= self.latest.time_s and (glimpse.viewpoint.picture or not self.latest.viewpoint.picture):
            stood = self._same_pose(glimpse.viewpoint) if glimpse.bearing else self.motion(glimpse.viewpoint) is STILL
            if not stood:
                self._box = glimpse.detection.box
            elif glimpse.position_in_camera is None and self.latest.position_in_camera:
                glimpse = replace(glimpse, position_in_camera=self.latest.position_in_camera)
            self.latest = glimpse
            first_picture = glimpse.viewpoint.picture and not self.at_rest.viewpoint.picture
            if overlap(self._box, glimpse.detection.box) >= _UNMOVED or first_picture:
                self.at_rest = glimpse
        if glimpse.bearing:
            self._add_bearing(glimpse.bearing, glimpse.appearance)

    @classmethod
    def known(cls, glimpse: Glimpse, world: str | None, fix: Fix | None, settings: Settings) -> "Spot":
        """One whose position was worked out earlier. It weighs as much as a standpoint that measured it."""
        spot = cls(glimpse, settings)
        if fix and world:
            origin = glimpse.bearing.origin if glimpse.bearing else fix.position + np.array([0, 0, 1])
            range_m = max(math.dist(fix.position, origin), 1e-3)
            extent = glimpse.bearing.extent_rad if glimpse.bearing else (fix.size_m, fix.size_m)
            direction = (fix.position - origin) / range_m
            bearing = Bearing(world, origin, direction, extent, glimpse.cut_off, range_m, fix.uncertainty_m)
            spot.world, spot.fix, spot._settled = world, fix, fix
            appearance = glimpse.appearance
            spot._standpoints = {_key(bearing): _Standpoint([bearing] * _BEARINGS_EACH, appearance)}
        return spot

    def settle(self) -> None:
        """An episode ends here, and so this is what later moves are measured from."""
        self._box, self.at_rest, self._settled = self.latest.detection.box, self.latest, self.fix

    def absorb(self, other: "Spot") -> None:
        """Take in a view from a new angle. In a camera that stood, another box is a sloppy one, or a move's start."""
        if (motion := self.motion(other.latest.viewpoint)) and motion.stood:
            return
        for standpoint in other._standpoints.values():
            for bearing in standpoint.bearings:
                self._add_bearing(bearing, standpoint.appearance)
        self.add(other.latest)

    def _add_bearing(self, bearing: Bearing, appearance: Appearance | None) -> None:
        if bearing.world != self.world:
            self.world, self.fix, self._settled, self._standpoints = bearing.world, None, None, {}
        standpoint = self._standpoints.setdefault(_key(bearing), _Standpoint([], appearance))
        standpoint.appearance = appearance or standpoint.appearance
        if len(standpoint.bearings) < _BEARINGS_EACH:
            standpoint.bearings.append(bearing)
            if len(self._standpoints) > _STANDPOINTS:
                self._drop_most_redundant()
            bearings = [each for standpoint in self._standpoints.values() for each in standpoint.bearings]
            if (fix := locate(bearings, self._settings)) and self._is_refinement(fix):
                self.fix, self._settled = fix, self._settled or fix

    def _is_refinement(self, fix: Fix) -> bool:
        if self._settled is None:
            return True
        offset, noise_m = fix.position - self._settled.position, self._settings.centre_noise * self._settled.size_m
        spread = self._settled.covariance + noise_m**2 * np.eye(3)
        return bool(offset @ np.linalg.solve(spread, offset) <= self._settings.gate)

    def _drop_most_redundant(self) -> None:
        directions = np.array([standpoint.bearings[0].direction for standpoint in self._standpoints.values()])
        del self._standpoints[list(self._standpoints)[int(np.triu(directions @ directions.T, 1).max(axis=1).argmax())]]

    def _nearest(self, origin: Array) -> _Standpoint:
        """The standpoint that saw the whole object most nearly as it is seen from `origin`."""

        def remoteness(standpoint: _Standpoint) -> tuple[bool, float]:
            return standpoint.bearings[0].cut_off, math.dist(standpoint.bearings[0].origin, origin)

        return min(reversed(self._standpoints.values()), key=remoteness)

    def _same_pose(self, viewpoint: Viewpoint) -> bool:
        known = self.latest.viewpoint
        if viewpoint.world is None or (viewpoint.world, viewpoint.camera) != (known.world, known.camera):
            return False
        shift = abs(viewpoint.world_from_camera - known.world_from_camera).max()
        return bool(shift < 0.002) and viewpoint.size == known.size

    def motion(self, viewpoint: Viewpoint) -> Motion | None:
        """From the latest glimpse's pixels to this viewpoint's."""
        known = self.latest.viewpoint
        if viewpoint.camera != known.camera:
            return None
        if self._same_pose(viewpoint):
            return STILL
        if viewpoint.backdrop and known.backdrop:
            return viewpoint.backdrop.motion_since(known.backdrop)
        if viewpoint.world and known.world:
            return None
        if viewpoint.size == known.size or UNBOUNDED_PX in (viewpoint.width, known.width):
            return STILL
        # Without pixels, how a frame was cropped to another shape is a guess.
        same_shape = math.isclose(viewpoint.width * known.height, known.width * viewpoint.height, rel_tol=0.01)
        return Motion(resizings(known.size, viewpoint.size)[0], stood=same_shape)

    def is_adrift(self, glimpse: Glimpse) -> bool:
        """Whether its camera has moved since, with no pose to say how: then a distance is a guess at best."""
        if glimpse.viewpoint.camera != self.latest.viewpoint.camera:
            return False
        posed = glimpse.bearing is not None and glimpse.bearing.world == self.world
        return not posed and not ((motion := self.motion(glimpse.viewpoint)) and motion.stood)

    def distance(self, glimpse: Glimpse) -> float | None:
        """The squared Mahalanobis distance, or None if the two have neither a world nor a view in common."""
        if (bearing := glimpse.bearing) and bearing.world == self.world:
            if self.fix:
                distance = distance_to_fix(self.fix, bearing, self._settings)
            else:
                distance = distance_to_ray(self._nearest(bearing.origin).bearings[0], bearing, self._settings)
            # The image of a camera that stands still shows smaller moves, as no error of pose enters.
            return max(distance, self._distance_in_image(glimpse, STILL) if self._same_pose(glimpse.viewpoint) else 0)
        motion = self.motion(glimpse.viewpoint)
        return None if motion is None else self._distance_in_image(glimpse, motion)

    def _distance_in_image(self, glimpse: Glimpse, motion: Motion) -> float:
        expected, box = carry(motion, self._box), glimpse.detection.box
        cut_off = glimpse.cut_off or self.latest.cut_off
        # The frame's edge cuts a resting object differently only if the edge has moved.
        recut = cut_off and motion is not STILL
        # A homography fits the background, and misses an object in front of it by its parallax.
        share = self._settings.centre_noise * (2.5 if recut else 1) * (1 if motion.stood else 2.5)
        offset = (np.array(centre(box)) - centre(expected)) / (share * np.maximum(expected[2:], box[2:]) + 1)
        growth = 0 if cut_off else math.log(box[2] * box[3] / (expected[2] * expected[3])) / 2
        return float(offset @ offset) + (growth / 0.3) ** 2

    def expect(self, viewpoint: Viewpoint) -> Expectation | None:
        """None if it is behind the camera, or if nothing says where it would show."""
        if not (self.world and self.world == viewpoint.world and viewpoint.intrinsics):
            return self._expect_in_image(viewpoint)
        origin, lens = viewpoint.world_from_camera[:3, 3], viewpoint.intrinsics
        standpoint = self._nearest(origin)
        known = standpoint.bearings[-1]
        if self.fix is None and math.dist(known.origin, origin) > self._settings.pose_noise_m:
            return self._expect_in_image(viewpoint)
        known_range_m = math.dist(self.fix.position, known.origin) if self.fix else 1
        target = known.origin + known_range_m * known.direction
        point = transform(invert(viewpoint.world_from_camera), target)
        if np.linalg.norm(point[:2]) >= _WIDEST_TANGENT * point[2]:
            return None
        range_m = float(np.linalg.norm(point))
        width, height = (np.array(known.extent_rad) * (lens.fx, lens.fy) * known_range_m / point[2]).tolist()
        x, y = project(lens, point).tolist()
        turn_rad = math.acos(min(1, float(known.direction @ (target - origin)) / range_m))
        box = x - width / 2, y - height / 2, width, height
        depth_m = float(point[2]) if self.fix else None
        return Expectation(box, standpoint.appearance, turn_rad, known_range_m / range_m, depth_m)

    def _expect_in_image(self, viewpoint: Viewpoint) -> Expectation | None:
        if (motion := self.motion(viewpoint)) is None:
            return None
        box = carry(motion, self.latest.detection.box)
        if motion.stood:
            return Expectation(box, self.latest.appearance)
        zoom = (box[2] / viewpoint.width) / (self.latest.detection.box[2] / self.latest.viewpoint.width)
        return Expectation(box, self.latest.appearance, _SOME_TURN_RAD, zoom)

    def surface(self, surfaces: Iterable[Surface]) -> str | None:
        if self.world and self.fix:
            return lying_on(surfaces, self.world, self.fix.position, self.fix.size_m + self.fix.uncertainty_m)
        camera = self.latest.viewpoint.camera
        return next((each.id for each in surfaces if each.world is None and each.camera == camera), None)

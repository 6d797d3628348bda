"""One stay of an object at one place: in the world where cameras have poses, and in the image where they do not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from activemem_agents.anchoring.appearance import Appearance
from activemem_agents.anchoring.backdrop import STILL, carry
from activemem_agents.anchoring.glimpses import Bearing, Glimpse, Viewpoint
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
            stood = self._same_pose(glimpse.viewpoint) if glimpse.bearing else self._motion(glimpse.viewpoint) is STILL
            if self.latest.cut_off or not stood:
                self._box = glimpse.detection.box
            self.latest = glimpse
            if overlap(self._box, glimpse.detection.box) >= _UNMOVED or self.at_rest.viewpoint.picture is None:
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
            spot.world, spot.fix = world, fix
            appearance = glimpse.appearance
            spot._standpoints = {_key(bearing): _Standpoint([bearing] * _BEARINGS_EACH, appearance)}
        return spot

    def absorb(self, other: "Spot") -> None:
        for standpoint in other._standpoints.values():
            for bearing in standpoint.bearings:
                self._add_bearing(bearing, standpoint.appearance)
        self.add(other.latest)

    def _add_bearing(self, bearing: Bearing, appearance: Appearance | None) -> None:
        if bearing.world != self.world:
            self.world, self.fix, self._standpoints = bearing.world, None, {}
        standpoint = self._standpoints.setdefault(_key(bearing), _Standpoint([], appearance))
        standpoint.appearance = appearance or standpoint.appearance
        if len(standpoint.bearings) < _BEARINGS_EACH:
            standpoint.bearings.append(bearing)
            if len(self._standpoints) > _STANDPOINTS:
                self._drop_most_redundant()
            bearings = [each for standpoint in self._standpoints.values() for each in standpoint.bearings]
            self.fix = locate(bearings, self._settings) or self.fix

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
        return bool(abs(viewpoint.world_from_camera - known.world_from_camera).max() < 0.002)

    def _motion(self, viewpoint: Viewpoint) -> Array | None:
        """From the latest glimpse's pixels to this viewpoint's."""
        known = self.latest.viewpoint
        if viewpoint.camera != known.camera:
            return None
        if self._same_pose(viewpoint):
            return STILL
        if viewpoint.backdrop and known.backdrop:
            return viewpoint.backdrop.motion_since(known.backdrop)
        return None if viewpoint.world and known.world else STILL

    def is_adrift(self, glimpse: Glimpse) -> bool:
        """Whether its camera has moved since, with no pose to say how: then a distance is a guess at best."""
        if glimpse.viewpoint.camera != self.latest.viewpoint.camera:
            return False
        posed = glimpse.bearing is not None and glimpse.bearing.world == self.world
        return not posed and self._motion(glimpse.viewpoint) is not STILL

    def distance(self, glimpse: Glimpse) -> float | None:
        """The squared Mahalanobis distance, or None if the two have neither a world nor a view in common."""
        if (bearing := glimpse.bearing) and bearing.world == self.world:
            if self.fix:
                distance = distance_to_fix(self.fix, bearing, self._settings)
            else:
                distance = distance_to_ray(self._nearest(bearing.origin).bearings[0], bearing, self._settings)
            # The image of a camera that stands still shows smaller moves, as no error of pose enters.
            return max(distance, self._distance_in_image(glimpse, STILL) if self._same_pose(glimpse.viewpoint) else 0)
        motion = self._motion(glimpse.viewpoint)
        return None if motion is None else self._distance_in_image(glimpse, motion)

    def _distance_in_image(self, glimpse: Glimpse, motion: Array) -> float:
        expected, box = carry(motion, self._box), glimpse.detection.box
        cut_off = glimpse.cut_off or self.latest.cut_off
        # A homography fits the background, and misses an object in front of it by its parallax.
        share = self._settings.centre_noise * (2.5 if cut_off else 1) * (1 if motion is STILL else 2.5)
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
        if (motion := self._motion(viewpoint)) is None:
            return None
        box = carry(motion, self.latest.detection.box)
        turn_rad = 0 if motion is STILL else _SOME_TURN_RAD
        return Expectation(box, self.latest.appearance, turn_rad, box[2] / self.latest.detection.box[2])

    def surface(self, surfaces: Iterable[Surface]) -> str | None:
        if self.world and self.fix:
            return lying_on(surfaces, self.world, self.fix.position, self.fix.size_m + self.fix.uncertainty_m)
        camera = self.latest.viewpoint.camera
        return next((each.id for each in surfaces if each.world is None and each.camera == camera), None)

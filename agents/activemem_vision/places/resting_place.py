"""One stay of an object at one place: in the world where cameras have poses, and in the image where they do not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from activemem_schemas.warps import Warp
from activemem_vision.geometry import Array, centred, invert, project, transform
from activemem_vision.places.image_place import ExpectedView, ImagePlace
from activemem_vision.places.locating import PositionFix, distance_to_fix, distance_to_ray, locate
from activemem_vision.places.measurements import Bearing, Measurement, Viewpoint
from activemem_vision.places.moving import PlaceMover
from activemem_vision.places.settings import PlaceSettings
from activemem_vision.places.surfaces import SupportPlane, lying_on

_CLUSTER_M, _MOST_CLUSTERS, _BEARINGS_EACH = 0.08, 24, 3
_WIDEST_TANGENT = 1.5
"""Farther off the axis, a lens's distortion polynomial can fold a point back into the image."""


@dataclass(eq=False)
class _ViewCluster:
    """The first bearings from about one camera position are kept, so that a slow slide is not averaged away."""

    bearings: list[Bearing]
    measurement: Measurement


def _key(bearing: Bearing) -> tuple[object, ...]:
    return *np.round(bearing.origin / _CLUSTER_M).tolist(), bearing.range_m is None, bearing.cut_off


class RestingPlace:
    def __init__(self, measurement: Measurement, settings: PlaceSettings) -> None:
        self._settings = settings
        self._clusters: dict[tuple[object, ...], _ViewCluster] = {}
        self.in_image = ImagePlace(measurement, settings)
        self._settled: PositionFix | None = None
        """Where the stay began. More views may refine `fix`, but cannot take it away from here."""
        self.first_s = measurement.time_s
        self.latest = measurement
        self.world: str | None = None
        self.fix: PositionFix | None = None
        self.hits = 0
        self.best_score = 0.0
        self.add(measurement)

    def add(self, measurement: Measurement) -> None:
        self.hits += 1
        self.best_score = max(self.best_score, measurement.detection.score)
        loses_picture = self.latest.viewpoint.picture and not measurement.viewpoint.picture
        if measurement.time_s >= self.latest.time_s and not loses_picture:
            lacks_depth = self.latest.position_in_camera and not (measurement.position_in_camera or measurement.bearing)
            if lacks_depth and self.in_image.camera_stood(measurement.viewpoint):
                measurement = replace(measurement, position_in_camera=self.latest.position_in_camera)
            self.in_image.add(measurement)
            self.latest = measurement
        if measurement.bearing:
            self._add_bearing(measurement.bearing_in(self.world) or measurement.bearing, measurement)

    @classmethod
    def known(
        cls, measurement: Measurement, world: str | None, fix: PositionFix | None, settings: PlaceSettings
    ) -> "RestingPlace":
        """One whose position was worked out earlier. It weighs as much as a cluster of views that measured it."""
        place = cls(measurement, settings)
        if fix and world:
            seen = measurement.bearing_in(world)
            origin = seen.origin if seen else fix.position + np.array([0, 0, 1])
            range_m = max(math.dist(fix.position, origin), 1e-3)
            extent = measurement.bearing.extent_rad if measurement.bearing else (fix.size_m, fix.size_m)
            direction = (fix.position - origin) / range_m
            bearing = Bearing(world, origin, direction, extent, measurement.cut_off, range_m, fix.uncertainty_m)
            place.world, place.fix, place._settled = world, fix, fix
            place._clusters = {_key(bearing): _ViewCluster([bearing] * _BEARINGS_EACH, measurement)}
        return place

    def move(self, warp: Warp) -> None:
        """Through an adjustment. A place stays rigid, and goes as its beginning does."""
        new_from_old = np.eye(4)
        if self.world == warp.world:
            ray = next(iter(self._clusters.values())).bearings[0]
            new_from_old = warp.at(self.fix.position if self.fix else ray.origin + ray.direction, self.first_s)
            self.world = warp.new_world
            self.fix, self._settled = (fix and fix.moved(new_from_old) for fix in (self.fix, self._settled))
            for cluster in self._clusters.values():
                cluster.bearings = [each.moved(new_from_old, warp.new_world) for each in cluster.bearings]
            self._clusters = {_key(cluster.bearings[0]): cluster for cluster in self._clusters.values()}
        mover = PlaceMover(warp, new_from_old)
        self.latest = mover.measurement(self.latest)
        self.in_image.move(mover)
        for cluster in self._clusters.values():
            cluster.measurement = mover.measurement(cluster.measurement)

    @property
    def viewpoints(self) -> list[Viewpoint]:
        """From which it has been seen."""
        return [self.latest.viewpoint, *(cluster.measurement.viewpoint for cluster in self._clusters.values())]

    def settle(self) -> None:
        """An episode ends here, and so this is what later moves are measured from."""
        self._settled = self.fix
        self.in_image.settle(self.latest)

    def absorb(self, other: "RestingPlace") -> None:
        """Take in a view from a new angle. In a camera that stood, another box is a sloppy one, or a move's start."""
        if self.in_image.camera_stood(other.latest.viewpoint):
            return
        self.in_image.settle(other.latest)
        for cluster in other._clusters.values():
            for bearing in cluster.bearings:
                linked = replace(other.latest, bearing=bearing).bearing_in(self.world)
                self._add_bearing(linked or bearing, cluster.measurement)
        self.add(other.latest)

    def _add_bearing(self, bearing: Bearing, measurement: Measurement) -> None:
        self.world = bearing.world
        cluster = self._clusters.setdefault(_key(bearing), _ViewCluster([], measurement))
        if measurement.appearance and (cluster.measurement.held or not measurement.held):
            cluster.measurement = measurement
        if len(cluster.bearings) < _BEARINGS_EACH:
            cluster.bearings.append(bearing)
            if len(self._clusters) > _MOST_CLUSTERS:
                self._drop_most_redundant()
            bearings = [each for cluster in self._clusters.values() for each in cluster.bearings]
            if (fix := locate(bearings, self._settings)) and self._is_refinement(fix):
                self.fix, self._settled = fix, self._settled or fix

    def _is_refinement(self, fix: PositionFix) -> bool:
        if self._settled is None:
            return True
        offset, noise_m = fix.position - self._settled.position, self._settings.centre_noise * self._settled.size_m
        spread = self._settled.covariance + noise_m**2 * np.eye(3)
        return bool(offset @ np.linalg.solve(spread, offset) <= self._settings.gate)

    def _drop_most_redundant(self) -> None:
        directions = np.array([cluster.bearings[0].direction for cluster in self._clusters.values()])
        del self._clusters[list(self._clusters)[int(np.triu(directions @ directions.T, 1).max(axis=1).argmax())]]

    def _nearest(self, origin: Array) -> _ViewCluster:
        """The cluster that saw the whole object most nearly as it is seen from `origin`."""

        def remoteness(cluster: _ViewCluster) -> tuple[bool, float]:
            return cluster.bearings[0].cut_off, math.dist(cluster.bearings[0].origin, origin)

        return min(reversed(self._clusters.values()), key=remoteness)

    def is_foreign(self, viewpoint: Viewpoint) -> bool:
        """Whether it lies in an unlinked world. Then nothing is compared, not even pictures that look alike."""
        return self.world not in (None, viewpoint.world) and bool(viewpoint.world) and not self._is_posed(viewpoint)

    def _is_posed(self, viewpoint: Viewpoint) -> bool:
        return viewpoint.link_to(self.world) is not None

    def is_adrift(self, viewpoint: Viewpoint) -> bool:
        """Whether its camera has moved since, with no pose to say how: then a distance is a guess at best."""
        if viewpoint.camera != self.latest.viewpoint.camera or self.is_foreign(viewpoint):
            return False
        return not self._is_posed(viewpoint) and not self.in_image.camera_stood(viewpoint)

    def distance(self, measurement: Measurement) -> float | None:
        """The squared Mahalanobis distance, or None if the two have neither a world nor a view in common."""
        if self.is_foreign(measurement.viewpoint):
            return None
        if bearing := measurement.bearing_in(self.world):
            if self.fix:
                distance = distance_to_fix(self.fix, bearing, self._settings)
            else:
                distance = distance_to_ray(self._nearest(bearing.origin).bearings[0], bearing, self._settings)
            # The image of a camera that stands still shows smaller moves, as no error of pose enters.
            return max(distance, self.in_image.distance(measurement, posed=True) or 0)
        return self.in_image.distance(measurement)

    def expect(self, viewpoint: Viewpoint) -> ExpectedView | None:
        """None if it is behind the camera, or if nothing says where it would show."""
        if self.is_foreign(viewpoint):
            return None
        world_from_camera, lens = viewpoint.pose_in(self.world), viewpoint.intrinsics
        if world_from_camera is None or lens is None:
            return self.in_image.expect(viewpoint)
        origin = world_from_camera[:3, 3]
        cluster = self._nearest(origin)
        known = cluster.bearings[-1]
        if self.fix is None and math.dist(known.origin, origin) > self._settings.pose_noise_m:
            return self.in_image.expect(viewpoint)
        known_range_m = math.dist(self.fix.position, known.origin) if self.fix else 1
        target = known.origin + known_range_m * known.direction
        point = transform(invert(world_from_camera), target)
        if np.linalg.norm(point[:2]) >= _WIDEST_TANGENT * point[2]:
            return None
        range_m = float(np.linalg.norm(point))
        width, height = (np.array(known.extent_rad) * (lens.fx, lens.fy) * known_range_m / point[2]).tolist()
        x, y = project(lens, point).tolist()
        turn_rad = math.acos(min(1, float(known.direction @ (target - origin)) / range_m))
        box = centred(x, y, width, height)
        depth_m = float(point[2]) if self.fix else None
        return ExpectedView(box, cluster.measurement, turn_rad, known_range_m / range_m, depth_m)

    def surface(self, surfaces: Iterable[SupportPlane]) -> str | None:
        if self.world and self.fix:
            return lying_on(surfaces, self.world, self.fix.position, self.fix.size_m + self.fix.uncertainty_m)
        camera = self.latest.viewpoint.camera
        return next((each.id for each in surfaces if each.world is None and each.camera == camera), None)

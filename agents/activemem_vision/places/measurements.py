"""What one frame says about one object."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from activemem_schemas.element import Blob
from activemem_schemas.kinds.cameras import Intrinsics, Placement
from activemem_schemas.kinds.detections import Region
from activemem_schemas.warps import moved_poses, scale_of
from activemem_vision.arrays import Array
from activemem_vision.geometry import Box, area, centre, crop, intersection, overlap, padded, relative, shared_area
from activemem_vision.geometry.cameras import rays
from activemem_vision.geometry.motions import matrix_of, transform
from activemem_vision.places.appearance import PlaceAppearance
from activemem_vision.places.camera_motion import Background
from activemem_vision.places.links import LinkedWorlds
from activemem_vision.places.surfaces import SupportPlane, range_on

_EDGE_PX = 2
_REACH = 0.05
_ITSELF = 0.5
"""The overlap from which a region is the detected object."""
_FARTHEST_M = 1e8
UNBOUNDED_PX = 1 << 16
"""The width and height of a frame whose size is not known."""


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """A camera at one moment. `picture` is its frame, encoded."""

    camera: str
    time_s: float
    width: int
    height: int
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None
    picture: Blob | None = None
    background: Background | None = None
    framing: str | None = None
    links: LinkedWorlds | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @cached_property
    def world(self) -> str | None:
        """None without a pose, or with one that is no rigid motion, as odometry sends before it has started."""
        rotation, offset = self.world_from_camera[:3, :3], self.world_from_camera[:3, 3]
        bounded = abs(rotation).max() < 2 and abs(offset).max() < _FARTHEST_M
        rigid = bounded and np.allclose(rotation @ rotation.T, np.eye(3), atol=0.05)
        return self.placement.world if self.placement and rigid else None

    @cached_property
    def world_from_camera(self) -> Array:
        return matrix_of(self.placement) if self.placement else np.eye(4)

    def link_to(self, world: str | None) -> Array | None:
        """From its own world to that one, if they are the same or linked."""
        if world is None or self.world is None:
            return None
        if world == self.world:
            return np.eye(4)
        return self.links.transform(world, self.world) if self.links else None

    def pose_in(self, world: str | None) -> Array | None:
        if world and world == self.world:
            return self.world_from_camera
        link = self.link_to(world)
        return None if link is None else moved_poses(link, self.world_from_camera)

    def clip(self, box: Box) -> Box | None:
        """The part of a box that is in the frame, if that is a pixel or more."""
        inside = intersection(box, (0, 0, self.width, self.height))
        return inside if min(inside[2:]) >= 1 else None

    def cuts_off(self, box: Box) -> bool:
        return not self.whole_sides(box).all()

    def whole_sides(self, box: Box) -> Array:
        """Whether the box's left and top, then its right and bottom, are clear of the frame's edge."""
        x, y, width, height = box
        return np.array([(x, y), (self.width - x - width, self.height - y - height)]) >= _EDGE_PX


@dataclass(frozen=True, eq=False)
class SearchedFrame:
    """A frame that was searched. It has no pixels if they had expired, or were never published."""

    viewpoint: Viewpoint
    image: Array | None = None
    depth: Array | None = None
    regions: tuple[Region, ...] = ()
    last: bool = False
    """The footage ends with it."""

    @cached_property
    def hands(self) -> list[Box]:
        """The smallest parts of people that stand out. Where none does, that is the whole person."""
        people = [each.box for each in self.regions if each.shows == "person"]
        return [box for box in people if not any(area(o) < 0.7 * area(box) and _within(o, box) for o in people)]

    def is_touched(self, box: Box, sizes: float = _REACH) -> bool:
        """Whether a hand comes within so many of its sizes of the box."""
        return any(shared_area(padded(box, sizes * min(box[2:])), hand) for hand in self.hands)

    def depths_in(self, box: Box) -> Array | None:
        """The known depths in the middle of a box, unless there are too few."""
        if self.depth is None:
            return None
        middle = crop(self.depth, box, -0.25)
        known = middle[middle > 0]
        return known if known.size > middle.size / 4 else None

    def depth_around(self, box: Box) -> float:
        """The median along a box's rim. For a plane, that is its depth behind the box's centre. Infinite if unknown."""
        if self.depth is None:
            return math.inf
        wider = crop(self.depth, box, 0.1)
        rim = np.concatenate([wider[:1].ravel(), wider[-1:].ravel(), wider[:, :1].ravel(), wider[:, -1:].ravel()])
        known = rim[rim > 0]
        return float(np.median(known)) if known.size > rim.size / 2 else math.inf


@dataclass(frozen=True)
class Detection:
    label: str
    box: Box
    score: float
    track: str | None = None
    position: tuple[float, float, float] | None = None
    derived_from: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Bearing:
    """A ray to the object's centre, with the distance along it where that is known."""

    world: str
    origin: Array
    direction: Array
    extent_rad: tuple[float, float]
    cut_off: bool
    range_m: float | None
    range_sigma_m: float
    origin_sigma_m: float = 0
    """What a link between worlds adds to the error of the camera's position."""

    def moved(self, new_from_old: Array, world: str) -> "Bearing":
        scale = float(scale_of(new_from_old))
        return replace(
            self,
            world=world,
            origin=transform(new_from_old, self.origin),
            direction=new_from_old[:3, :3] @ self.direction / scale,
            range_m=self.range_m and self.range_m * scale,
            range_sigma_m=self.range_sigma_m * scale,
        )

    @property
    def size_rad(self) -> float:
        return math.sqrt(self.extent_rad[0] * self.extent_rad[1])


@dataclass(frozen=True, eq=False)
class Measurement:
    viewpoint: Viewpoint
    detection: Detection
    bearing: Bearing | None = None
    appearance: PlaceAppearance | None = None
    position_in_camera: tuple[float, float, float] | None = None
    held: bool = False
    """A hand is at it, so it may be on its way, and its box and surroundings are not what they will be."""
    overlapping: tuple[Box, ...] = ()
    """The other things that reach into its box, in units of that box."""

    @property
    def time_s(self) -> float:
        return self.viewpoint.time_s

    @property
    def cut_off(self) -> bool:
        return self.viewpoint.cuts_off(self.detection.box)

    def bearing_in(self, world: str | None) -> Bearing | None:
        """None unless it was measured in that world, or in a linked one."""
        bearing, links = self.bearing, self.viewpoint.links
        if bearing is None or bearing.world == world:
            return bearing
        if not (world and links) or (link := links.transform(world, bearing.world)) is None:
            return None
        error_m = links.error_m(world, bearing.world)
        moved = bearing.moved(link, world)
        return replace(moved, range_sigma_m=math.hypot(moved.range_sigma_m, error_m), origin_sigma_m=error_m)

    def similarity(self, other: "Measurement") -> float | None:
        """Of their colours, unless either picture says nothing."""
        mine, theirs = self.appearance, other.appearance
        return mine.similarity(theirs) if mine and theirs and mine.stands_out and theirs.stands_out else None


def measure(searched: SearchedFrame, detection: Detection, surfaces: Iterable[SupportPlane] = ()) -> Measurement:
    appearance = None if searched.image is None else PlaceAppearance.of(searched.image, detection.box)
    bearing, in_camera = _bearing(searched, detection, surfaces), _position_in_camera(searched, detection.box)
    box, objects = detection.box, (each.box for each in searched.regions if each.shows == "object")
    others = (each for each in objects if shared_area(each, box) and overlap(each, box) < _ITSELF)
    overlapping = tuple(relative(each, box) for each in others)
    held = searched.is_touched(box)
    return Measurement(searched.viewpoint, detection, bearing, appearance, in_camera, held, overlapping)


def _within(inner: Box, outer: Box) -> bool:
    return shared_area(inner, outer) > 0.8 * area(inner)


def _position_in_camera(searched: SearchedFrame, box: Box) -> tuple[float, float, float] | None:
    """Only for a camera that has depth and intrinsics, and no pose."""
    lens = searched.viewpoint.intrinsics
    if searched.viewpoint.world or lens is None:
        return None
    ray = rays(lens, centre(box))
    stretch = float(np.linalg.norm(ray))
    ranged = _range_by_depth(searched, box, stretch, min(box[2] / lens.fx, box[3] / lens.fy) / stretch)
    if ranged is None or not np.isfinite(ranged[0] * stretch):
        return None
    x, y, z = (ray * ranged[0] / stretch).round(3).tolist()
    return x, y, z


def _range_by_depth(
    searched: SearchedFrame, box: Box, stretch: float, narrowest_rad: float
) -> tuple[float, float] | None:
    """The distance to the object's centre, and its deviation. `stretch` is the ray's length at a depth of 1."""
    if (depths := searched.depths_in(box)) is None:
        return None
    surface_m = float(np.median(depths)) * stretch
    # Depth meets the object's surface. Its centre lies behind that, but before what it rests on: a book is flat.
    bulk_m = surface_m * narrowest_rad / 4
    behind_m = float(np.clip((searched.depth_around(box) * stretch - surface_m) / 2, 0, bulk_m))
    return surface_m + behind_m, 0.02 * surface_m + behind_m + float(np.std(depths)) / 2


def _bearing(searched: SearchedFrame, detection: Detection, surfaces: Iterable[SupportPlane]) -> Bearing | None:
    viewpoint, box = searched.viewpoint, detection.box
    lens = viewpoint.intrinsics
    if viewpoint.world is None:
        return None
    origin, cut_off = viewpoint.world_from_camera[:3, 3], viewpoint.cuts_off(box)
    ray = rays(lens, centre(box)) if lens else np.array([0, 0, 1.0])
    stretch = float(np.linalg.norm(ray))
    fx, fy = (lens.fx, lens.fy) if lens else (viewpoint.width, viewpoint.width)
    extent_rad = box[2] / fx / stretch, box[3] / fy / stretch

    if detection.position is not None and 1e-3 < (given_m := math.dist(detection.position, origin)) < _FARTHEST_M:
        direction = (np.array(detection.position) - origin) / given_m
        return Bearing(viewpoint.world, origin, direction, extent_rad, cut_off, given_m, 0.02 * given_m)
    if lens is None:
        return None
    direction = viewpoint.world_from_camera[:3, :3] @ ray / stretch
    ranged = _range_by_depth(searched, box, stretch, min(extent_rad))
    ranged = ranged or range_on(surfaces, viewpoint.world, origin, direction, min(extent_rad))
    range_m, sigma_m = ranged or (None, math.inf)
    return Bearing(viewpoint.world, origin, direction, extent_rad, cut_off, range_m, sigma_m)

"""Measures, in a map's own units, a length that the user knows in metres."""

import asyncio
import math
from contextlib import suppress

import numpy as np

from activemem import Anchor, InputError, Memory, NotFound, Sighting, literal
from activemem_agents.pose.atlas import Atlas
from activemem_vision.geometry import Array, centre, invert, normalised, project, rays, transform
from activemem_vision.mapping.fixes import Fix
from activemem_vision.mapping.map import Map
from activemem_vision.mapping.places import recognise
from activemem_vision.mapping.settings import MappingSettings
from activemem_vision.mapping.views import View

_MOST_SIGHTINGS = 6
_NEAR_KEYFRAMES = 10
_LEAST_POINTS = 4
_REACHES = (0.5, 0.75, 1.0)
"""From a box's centre, in its sizes. An object without detail goes by what it stands on."""
_FIXED_SCALES = {
    "board": "from the board: if its squares have another size, give the camera --square",
    "depth": "from a camera's depth: if they are wrong, correct its calibration or its --depth-scale",
    "poses": "from the poses that a camera brought",
}


async def measure(memory: Memory, ids: tuple[str, ...], atlas: Atlas, settings: MappingSettings) -> tuple[Map, float]:
    """Between two anchors. Raises `InputError`, which says what to do."""
    try:
        first, second = [await memory.get(id, Anchor) for id in ids]
    except NotFound:
        raise InputError("one of the two objects has just been forgotten") from None
    if first.position and second.position and first.world == second.world:
        if not (stored := atlas.called(first.world or "")):
            raise InputError(f"the world {first.world} has no map to scale: its metres came from poses or a board")
        map, ends = stored.map, [np.array(first.position), np.array(second.position)]
    else:
        maps = [each.map for each in atlas]
        here, there = [await _places_of(memory, anchor, maps, settings) for anchor in (first, second)]
        if not (shared := [each for each in here if each in there]):
            raise InputError(f"the {first.label} and the {second.label} are in no one map: film from one to the other")
        map, ends = shared[0], [here[shared[0]], there[shared[0]]]
    if (stored := atlas.of(map)) and stored.scale in _FIXED_SCALES:
        raise InputError(f"the world {map.name} has its metres {_FIXED_SCALES[stored.scale]}")
    if (length := math.dist(*ends)) < 0.05 * np.median([each.distance for each in map.keyframes.values()]):
        raise InputError(f"the {first.label} and the {second.label} are too close together: choose two further apart")
    return map, length


async def _places_of(memory: Memory, anchor: Anchor, maps: list[Map], settings: MappingSettings) -> dict[Map, Array]:
    """By the pictures of its present stay, each of which is found again in a map."""
    wanted = f"@anchor={literal(anchor.id)} and not(@empty='true') and image and intrinsics"
    found: dict[Map, list[Array]] = {}
    for sighting in await memory.find(Sighting, wanted, order="newest", limit=_MOST_SIGHTINGS):
        is_of_stay = sighting.id in anchor.derived_from or sighting.time_s >= anchor.time_s
        if is_of_stay and sighting.image and sighting.intrinsics:
            with suppress(NotFound):
                view = View(sighting.time_s, await memory.read_image(sighting.image), sighting.intrinsics)
                fix = await asyncio.to_thread(recognise, maps, view, settings)
                if fix and (point := point_in_box(fix, view, sighting.box)) is not None:
                    found.setdefault(fix.map, []).append(point)
    if not found:
        raise InputError(
            f"the {anchor.label} has no place in a map yet: move a calibrated camera sideways while it looks at it, "
            "or choose an object with more detail on or round it"
        )
    return {map: np.median(points, axis=0) for map, points in found.items()}


def point_in_box(fix: Fix, view: View, box: tuple[float, float, float, float]) -> Array | None:
    """On the ray through its centre, as far away as the landmarks there."""
    points = transform(invert(fix.world_from_camera), _landmarks_near(fix))
    offsets = (abs(project(view.intrinsics, points) - centre(box)) / box[2:]).max(1)
    for reach in _REACHES:
        if (inside := offsets < reach).sum() >= _LEAST_POINTS:
            distance = np.median(np.linalg.norm(points[inside], axis=1))
            return transform(fix.world_from_camera, normalised(rays(view.intrinsics, centre(box))) * distance)
    return None


def _landmarks_near(fix: Fix) -> Array:
    """The firm ones of the keyframes that were taken nearest to it."""
    map, eye = fix.map, fix.world_from_camera[:3, 3]
    near = sorted(map.keyframes, key=lambda id: math.dist(map.keyframes[id].world_from_camera[:3, 3], eye))
    landmarks = map.landmarks[map.seen_by(near[:_NEAR_KEYFRAMES])]
    return np.asarray(landmarks["position"][landmarks["is_firm"]])

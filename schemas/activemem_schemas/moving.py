"""Takes every position in documents of the built-in kinds through an adjustment.

It works on XML and on many documents at once, as the server may have 100,000 to move in one commit.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

import numpy as np
from lxml import etree
from pydantic import TypeAdapter

from activemem_schemas import element
from activemem_schemas.arrays import Array
from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.names import M, format_time
from activemem_schemas.times import moment
from activemem_schemas.warps import Warp, moved_points, moved_poses, scale_of

KINDS = frozenset({
    "anchor", "candidate", "device", "episode", "exclusion", "frame", "hypothesis", "light-field", "link",
    "observation", "plane", "pose", "proposals", "sighting", "trajectory", "view", "view-proposal", "withdrawal",
    "withheld-view",
})  # fmt: skip
"""Those that hold a position. A mosaic only changes its scale, with its plane."""

E = TypeVar("E", bound=Element)
Node = etree._Element

MAP_REVISION = "map-revision"
_parse_time = TypeAdapter(datetime).validate_python
_TIMES = ("seen",), ("first-seen", "last-seen", "time", M + "time")
"""What has been seen for long lies where it was first placed, as later views only refine that."""
_TIMES_OF_A_PICTURE = ("crop-time",), ("time", M + "time")


class Moved(NamedTuple):
    roots: set[Node]
    """Those that have changed."""
    plane_scales: dict[str, float]


class _Holder(NamedTuple):
    root: Node
    node: Node
    numbers: list[float]
    time_s: float


def move(roots: Iterable[Node], warp: Warp, *, only_stamped: bool = False) -> Moved:
    """Changes the trees. A placement whose `map-revision` allows for the adjustment already stays as it is."""
    holders: defaultdict[str, list[_Holder]] = defaultdict(list)
    moved = Moved(set(), {})
    for root in roots:
        for node in root.iter(etree.Element):
            if node.tag == "link" and not only_stamped and _move_link(node, warp):
                moved.roots.add(root)
            if node.get("world") != warp.world or node.tag == "link":
                continue
            stamp = node.get(MAP_REVISION)
            if only_stamped if stamp is None else int(stamp) >= warp.revision > 0:
                continue
            if stamp is not None:
                node.set(MAP_REVISION, str(max(warp.revision, int(stamp))))
            if warp.new_world != warp.world:
                node.set("world", warp.new_world)
                moved.roots.add(root)
            for name in _MOVERS.keys() & node.attrib.keys():
                times = _TIMES_OF_A_PICTURE if name == "world-from-camera" else _TIMES
                holders[name].append(_Holder(root, node, _numbers(node, name), _time_s(node, times)))
    for name, each in holders.items():
        _MOVERS[name](name, each, warp, moved)
    return moved


def moved(part: E, warp: Warp, time_s: float | None = None) -> E:
    """A typed document as the server moves it; or a part of one, such as a placement of that time."""
    if isinstance(part, Document) and (part.NAMESPACE or part.KIND not in KINDS):
        return part
    holder = etree.Element("part", {} if time_s is None else {"time": format_time(moment(time_s))})
    element.write(part, root := etree.SubElement(holder, getattr(part, "KIND", "part")))
    move([root], warp)
    after = type(part).model_validate(element.read(type(part), root))
    # Only what differs is taken, so that blobs keep their bytes.
    return part.changed(**{name: value for name, value in after if value != getattr(part, name)})


def scale_mosaic(root: Node, scale: float) -> None:
    _put(root, "pixel-from-plane", np.reshape(_numbers(root, "pixel-from-plane"), (3, 3)) / (scale, scale, 1), 15)


def stamps_in(root: Node) -> list[Node]:
    """The placements that say which adjustments they allow for."""
    return [node for node in root.iter("placement") if MAP_REVISION in node.attrib]


def _move_positions(name: str, holders: list[_Holder], warp: Warp, moved: Moved) -> None:
    points = np.array([each.numbers for each in holders])
    moves = warp.at(points, [each.time_s for each in holders])
    for (root, node, _, _), point, scale in _unless_still(holders, moves, moved_points(moves, points), moved):
        _put(node, name, point, 6)
        _scale(node, ("uncertainty-m", "size-m"), scale)
        # An episode's neighbours are those of its destination, or of its origin if it has none.
        if node.tag in ("site", "destination") or (node.tag == "origin" and root.find("destination") is None):
            for beside in node.itersiblings("beside"):
                _scale(beside, ("distance-m",), scale)


def _move_cameras(name: str, holders: list[_Holder], warp: Warp, moved: Moved) -> None:
    poses = np.reshape([each.numbers for each in holders], (-1, 4, 4))
    moves = warp.at_camera(poses, [each.time_s for each in holders])
    for holder, pose, _ in _unless_still(holders, moves, moved_poses(moves, poses), moved):
        _put(holder.node, name, pose, 9)
    for (root, _, _, _), new_from_old in zip(holders, moves, strict=True):
        if root.tag == "hypothesis" and "position" in root.attrib:  # it is in the placement's world
            _put(root, "position", moved_points(new_from_old, _numbers(root, "position")), 6)


def _move_planes(name: str, holders: list[_Holder], warp: Warp, moved: Moved) -> None:
    """Each goes with the middle of its outline."""
    frames = np.reshape([each.numbers for each in holders], (-1, 4, 4))
    outlines = [_numbers(each.node, "outline") for each in holders]
    middles = moved_points(frames, np.array([(np.mean(xy[::2] or 0), np.mean(xy[1::2] or 0), 0) for xy in outlines]))
    moves = warp.at(middles, [each.time_s for each in holders])
    for (root, node, _, _), frame, scale in _unless_still(holders, moves, moved_poses(moves, frames), moved):
        _put(node, name, frame, 9)
        if abs(scale - 1) > 1e-6:
            _scale(node, ("outline",), scale)
            _scale(node, ("area-m2",), scale**2)
            moved.plane_scales[root.get(M + "id", "")] = scale


def _move_link(link: Node, warp: Warp) -> bool:
    """The other world goes with its origin. A world that is merged keeps its links, by way of its former name."""
    is_other = link.get("other") == warp.world
    if warp.new_world != warp.world or not (is_other or link.get("world") == warp.world):
        return False
    matrix = np.reshape(_numbers(link, "world-from-other"), (4, 4))
    here_from_there = np.linalg.inv(matrix) if is_other else matrix
    new_from_old = warp.at(here_from_there[:3, 3], _time_s(link, _TIMES))
    is_former_name = link.get("basis") == "merge"
    after = new_from_old @ here_from_there if is_former_name else moved_poses(new_from_old, here_from_there)
    _put(link, "world-from-other", np.linalg.inv(after) if is_other else after, 9)
    return not _still(new_from_old[None]).item()


def _move_paths(name: str, holders: list[_Holder], warp: Warp, moved: Moved) -> None:
    for root, node, numbers, start_s in holders:
        rows = np.reshape(numbers, (-1, 8))
        poses = _poses_of(rows)
        moves = warp.at_camera(poses, start_s + rows[:, 0])
        if not _still(moves).all():
            after = moved_poses(moves, poses)
            _put(node, name, np.column_stack([rows[:, 0], after[:, :3, 3], _quaternions_of(after)]), 6)
            moved.roots.add(root)


_MOVERS: dict[str, Callable[[str, list[_Holder], Warp, Moved], None]] = {
    "position": _move_positions,
    "world-from-camera": _move_cameras,
    "world-from-rig": _move_cameras,
    "world-from-plane": _move_planes,
    "poses": _move_paths,
}
"""By the attribute that stands beside a `world`."""


def _still(moves: Array) -> Array:
    return np.asarray((abs(moves - np.eye(4)) < 1e-9).all(axis=(1, 2)))


def _unless_still(
    holders: list[_Holder], moves: Array, results: Array, moved: Moved
) -> Iterable[tuple[_Holder, Array, float]]:
    for holder, still, result, scale in zip(holders, _still(moves), results, scale_of(moves).tolist(), strict=True):
        if not still:
            moved.roots.add(holder.root)
            yield holder, result, scale


def _poses_of(rows: Array) -> Array:
    """From TUM rows. The client has no SciPy."""
    unit = rows[:, 4:] / np.linalg.norm(rows[:, 4:], axis=1, keepdims=True)
    cross = np.cross(np.eye(3), unit[:, None, :3])
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, :3] += 2 * unit[:, 3, None, None] * cross + 2 * cross @ cross
    poses[:, :3, 3] = rows[:, 1:4]
    return poses


def _quaternions_of(poses: Array) -> Array:
    """`x y z w`. Each row of `products` is a multiple of it, and the largest is the least rounded."""
    turns, products = poses[:, :3, :3], np.empty((len(poses), 4, 4))
    trace = np.trace(turns, axis1=1, axis2=2)
    products[:, :3, :3] = turns + turns.transpose(0, 2, 1) + (1 - trace)[:, None, None] * np.eye(3)
    products[:, 3, :3] = products[:, :3, 3] = (turns - turns.transpose(0, 2, 1))[:, (2, 0, 1), (1, 2, 0)]
    products[:, 3, 3] = 1 + trace
    best = products[np.arange(len(poses)), np.einsum("nii->ni", products).argmax(axis=1)]
    return np.asarray(best / np.linalg.norm(best, axis=1, keepdims=True))


def _time_s(node: Node, choices: Sequence[Sequence[str]]) -> float:
    """The earliest of the first choice that the node has, or else the nearest that holds it; or else now."""
    holder: Node | None = node
    while holder is not None:
        for names in choices:
            if texts := [text for name in names if (text := holder.get(name))]:
                return min(_parse_time(text.strip()).timestamp() for text in texts)
        holder = holder.getparent()
    return np.inf


def _numbers(node: Node, name: str) -> list[float]:
    return list(map(float, node.get(name, "").split()))


def _put(node: Node, name: str, values: Array, decimals: int) -> None:
    node.set(name, " ".join(map(repr, values.round(decimals).ravel().tolist())))


def _scale(node: Node, names: Sequence[str], scale: float) -> None:
    for name in names if abs(scale - 1) > 1e-6 else ():
        if name in node.attrib:
            _put(node, name, np.multiply(_numbers(node, name), scale), 6)

"""Keeps all cameras of a world in one frame when the odometry of one restarts. It does no I/O.

The world follows a camera that has restarted, so that answers are in the robot's present frame. If another camera
still works in the old frame, if a map or a board gives the frame, or if the footage is old, the world stays and that
camera's poses are corrected instead.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from activemem_agents.anchoring.frame_watch import FrameWatch
from activemem_agents.anchoring.inquiry import Finding
from activemem_agents.anchoring.searches import Search
from activemem_agents.anchoring.world import World
from activemem_schemas.kinds.worlds import Adjustment, Move
from activemem_schemas.times import moment
from activemem_schemas.warps import Warp
from activemem_vision.geometry import Array, invert
from activemem_vision.places.odometry import Step, apart_m

_ACTIVE_S = 10
"""A camera that has been searched this lately still works in its world."""
_MOST_CAMERAS, _MOST_RESTARTS = 256, 50


@dataclass
class _Camera:
    watch: FrameWatch
    world_from_odometry: Array | None = None
    """What its poses are corrected by."""
    is_old_footage: bool = False
    left_behind: Array | None = None
    """The correction that it would need if it had kept its frame since the world last followed another camera."""


class Restarts:
    """Its methods give the searches that can be taken in, and between them the adjustments that must be made."""

    def __init__(self, world: World, earlier: Iterable[Adjustment] = ()) -> None:
        self._world = world
        self._cameras: dict[tuple[str, str], _Camera] = {}
        self._earlier = [each for each in earlier if each.cause == "restart"]
        self._leader: _Camera | None = None
        """The camera that the world is about to follow."""
        self.mapped: dict[str, str] = {}
        """The worlds whose frame the pose agent gives, by their maps' ids."""

    def see(self, search: Search, *, live: bool) -> Iterator[Search | Adjustment]:
        viewpoint = search.viewpoint
        # A pose that was found in a map is held against the pictures already.
        is_odometry = viewpoint.placement and viewpoint.placement.map_revision is None
        if not (self._world.settings.restarts and viewpoint.world and is_odometry):
            if search.frame.last:
                yield from self.conclude(viewpoint.camera)
            yield search
            return
        key = viewpoint.camera, viewpoint.world
        if (camera := self._cameras.get(key)) is None or camera.watch.steps.is_gap(viewpoint.time_s):
            yield from self.conclude(viewpoint.camera)
        camera = self._cameras.pop(key) if camera else _Camera(FrameWatch(self._world, viewpoint))
        self._cameras[key] = camera
        if len(self._cameras) > _MOST_CAMERAS:
            del self._cameras[next(iter(self._cameras))]
        if camera.watch.steps.is_gap(viewpoint.time_s) and (camera.is_old_footage or search.past):
            camera.world_from_odometry, camera.is_old_footage = None, False
        search = search if live else self._through_later_restarts(search)
        if camera.world_from_odometry is not None:
            search = search.moved(camera.world_from_odometry)
        finding = camera.watch.see(search)
        if finding and not search.frame.last:  # another camera's next pose will tell whether it has restarted too
            camera.watch.is_in_doubt = any(e.watch.latest.time_s < finding.step.time_s for e in self._active(camera))
        yield from self._after(camera, finding)

    def conclude(self, name: str) -> Iterator[Search | Adjustment]:
        """That camera has stopped, so no more evidence will come."""
        for (each, _), camera in list(self._cameras.items()):
            if name == each:
                yield from self._after(camera, camera.watch.conclude())

    def follow(self, warp: Warp) -> None:
        """Whoever has made the adjustment."""
        for (_, world), camera in self._cameras.items():
            if world == warp.world:
                camera.watch.forget_pictures()
                if warp.cause == "restart" and camera is not self._leader:
                    _leave_behind(camera, warp.at((0, 0, 0), -np.inf))

    def forget_pictures(self) -> None:
        """An object has been erased, and the searches that are held may show it."""
        for camera in self._cameras.values():
            camera.watch.forget_pictures()
            camera.watch.release()
            camera.watch.is_in_doubt = False

    def _through_later_restarts(self, search: Search) -> Search:
        for adjustment in (each for each in self._earlier if each.world == search.viewpoint.world):
            if (since := adjustment.moves[-1].seen) and moment(search.viewpoint.time_s) < since:
                search = search.moved(np.reshape(adjustment.moves[0].new_from_old, (4, 4)))
        return search

    def _after(self, camera: _Camera, finding: Finding | None) -> Iterator[Search | Adjustment]:
        if camera.watch.is_in_doubt:
            return
        held = camera.watch.release()
        if finding is None:
            yield from held
            return
        since = [each for each in held if each.viewpoint.time_s >= finding.step.time_s]
        yield from (each for each in held if each not in since)
        before = np.eye(4) if camera.world_from_odometry is None else camera.world_from_odometry
        needed = invert(finding.new_from_old) @ before
        camera.is_old_footage = any(each.past for each in held)
        if self._is_same(camera, needed, np.eye(4)) and camera.world_from_odometry is not None:
            camera.world_from_odometry = None
        elif camera.is_old_footage or self._must_give_way(camera, finding, needed):
            camera.world_from_odometry = needed
        else:
            adjustment, self._leader = _adjustment(camera, finding.step, invert(needed)), camera
            yield adjustment
            self._earlier, self._leader = [*self._earlier, adjustment][-_MOST_RESTARTS:], None
            camera.world_from_odometry = camera.left_behind = None
        change = (np.eye(4) if camera.world_from_odometry is None else camera.world_from_odometry) @ invert(before)
        camera.watch.steps.move(change)
        camera.watch.steps.forget_speed()
        camera.watch.trust()
        camera.watch.forget_pictures()
        self._world.forget_misses(camera.watch.latest, finding.step.time_s)
        yield from (each.moved(change) for each in since)

    def _active(self, camera: _Camera) -> list[_Camera]:
        """The others that work in its world."""
        now = camera.watch.latest
        others = (each for (_, world), each in self._cameras.items() if world == now.world and each is not camera)
        return [each for each in others if abs(each.watch.latest.time_s - now.time_s) < _ACTIVE_S]

    def _is_same(self, camera: _Camera, first: Array, second: Array | None) -> bool:
        """Of two corrections, where the camera is."""
        pose = camera.watch.latest.world_from_camera
        return second is not None and apart_m(first @ pose, second @ pose) < self._world.settings.in_place_m

    def _must_give_way(self, camera: _Camera, finding: Finding, needed: Array) -> bool:
        """Whether the world's frame is another camera's. Two cameras of one robot restart together."""
        if camera.watch.latest.world in self.mapped.values():
            return True
        for other in self._active(camera):
            since = other.watch.latest.time_s >= finding.step.time_s
            steps = other.watch.steps.open
            restarted = any(step.may_hide(finding.new_from_old) for step in steps)
            if since and other.world_from_odometry is None and not restarted:
                return True
        return self._is_same(camera, needed, camera.left_behind)


def _adjustment(camera: _Camera, step: Step, new_from_old: Array) -> Adjustment:
    moves = [Move(new_from_old=new_from_old)]
    # What was stored since the step is in the new frame already, unless the poses were being corrected.
    if not step.is_rewound and camera.world_from_odometry is None:
        moves.append(Move(seen=moment(step.time_s), new_from_old=np.eye(4)))
    return Adjustment(world=camera.watch.latest.world or "", cause="restart", moves=moves)


def _leave_behind(camera: _Camera, new_from_old: Array) -> None:
    """The world has gone on to a new frame. If this camera has not, its next pose is a leap."""
    camera.left_behind = new_from_old @ (np.eye(4) if camera.left_behind is None else camera.left_behind)
    if camera.world_from_odometry is not None:
        camera.world_from_odometry = new_from_old @ camera.world_from_odometry
        camera.watch.held = [each.moved(new_from_old) for each in camera.watch.held]
    if camera.world_from_odometry is not None or not camera.watch.steps.open:
        camera.watch.steps.move(new_from_old)

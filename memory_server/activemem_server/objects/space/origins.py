"""Where a question of space is asked from. Whatever leaves that open is refused, with the choices."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from activemem_schemas.answers import Origin, Thing
from activemem_schemas.fields import Vector3
from activemem_schemas.kinds.cameras import Camera
from activemem_schemas.problems import Refusal
from activemem_server.objects import sentences
from activemem_server.objects.present import Present
from activemem_server.objects.space.candidate_table import CandidateTable
from activemem_server.objects.space.poses import CameraPose, Poses
from activemem_server.objects.space.regions import Frustum
from activemem_vision.arrays import Array
from activemem_vision.geometry import Size
from activemem_vision.geometry.calibration import Lens

_NEEDS_A_POSE = "positions need a camera that has a calibration and a pose"
_MOST_NAMED = 6


@dataclass(frozen=True)
class Viewpoint:
    """A camera, as far as the question gives it. The rest is that of the camera with this name."""

    name: str | None = None
    world_from_camera: Array | None = None
    lens: Lens | None = None
    size: Size | None = None


class Origins:
    """For one question, with its `world` if it names one. It blocks, so use it on a thread."""

    def __init__(
        self, present: Present, candidates: CandidateTable, poses: Poses, world: str | None, at: datetime | None
    ) -> None:
        self._present, self._candidates, self._poses, self._world, self._at = present, candidates, poses, world, at

    @cached_property
    def _cameras(self) -> dict[str, Camera]:
        return {camera.name: camera for camera in self._present.all(Camera)}

    def _worlds(self) -> set[str]:
        placed = {anchor.world for anchor in self._present.anchors.values() if anchor.position}
        return {*filter(None, placed | {each.world for each in self._cameras.values()}), *self._candidates.worlds()}

    def point(self, position: Vector3) -> Origin:
        worlds = self._worlds()
        if not worlds:
            raise Refusal("invalid", f"nothing has a position yet: {_NEEDS_A_POSE}")
        if self._world:
            return Origin(world=_called(self._world, worlds, "world"), position=position)
        if len(worlds) > 1:
            raise Refusal("invalid", f"world: say which one the position is in, {_choices(worlds)}")
        return Origin(world=worlds.pop(), position=position)

    def thing(self, words: str, found: Sequence[Thing]) -> Origin:
        """`found` are what the words may mean, best first, and at least one. Of guesses, the best is taken."""
        was, name = "was" if self._at else "is", sentences.called(found[0], words)
        if not (there := [each for each in found if not each.gone]):
            raise Refusal("invalid", f"{name} {was} gone; it had been {found[0].detail}. Ask about an earlier time")
        if self._world:
            world = _called(self._world, self._worlds(), "world")
            if not (there := [each for each in there if each.world == world]):
                raise Refusal("invalid", f"{name} {was} not in world {world!r}, but {found[0].detail}")
        first = there[0]
        others = [each for each in there[1:] if first.id != each.maybe and each.id != first.maybe]
        if others and not first.guess:
            raise Refusal("invalid", f"{words!r} fits {len(there)} things: {_told_apart(there[:_MOST_NAMED])}")
        if not (first.world and first.position):
            raise Refusal("invalid", f"{sentences.called(first, words)} has no position: {_NEEDS_A_POSE}")
        return Origin(world=first.world, position=first.position, thing=first)

    def camera(self, name: str | None) -> Origin:
        """Without a name, the only one that has a pose."""
        return self._at_pose(*self._pose(name))

    def view(self, asked: Viewpoint) -> tuple[Origin, Frustum]:
        if asked.world_from_camera is None:
            name, pose = self._pose(asked.name)
            camera, origin, matrix = self._cameras[name], self._at_pose(name, pose), pose.world_from_camera
        else:
            matrix = asked.world_from_camera
            if asked.lens and asked.size and not asked.name:
                return self.point(tuple(matrix[:3, 3])), Frustum(matrix, asked.lens, asked.size)
            camera = self._cameras[_called(asked.name, self._cameras, "camera") if asked.name else self._only_lens()]
            self._world = self._world or camera.world
            origin = self.point(tuple(matrix[:3, 3])).model_copy(update={"camera": camera.name})
        lens = asked.lens or (Lens.alone(camera.intrinsics) if camera.intrinsics else None)
        if not lens:
            raise Refusal("invalid", f"camera {camera.name!r} has no calibration, so what it sees is not known")
        return origin, Frustum(matrix, lens, asked.size or (camera.width, camera.height))

    def _only_lens(self) -> str:
        names = [name for name, camera in self._cameras.items() if camera.intrinsics]
        if len(names) != 1:
            camera = f"name the camera {_choices(names)}, or " if names else ""
            raise Refusal("invalid", f"a pose needs a lens: {camera}give a calibration")
        return names[0]

    def _pose(self, name: str | None) -> tuple[str, CameraPose]:
        names = [_called(name, self._cameras, "camera")] if name else self._cameras
        poses = {each: pose for each in names if (pose := self._poses.last(each, self._at))}
        when = " by then" if self._at else ""
        if not poses:
            whose = f"camera {name!r}" if name else "any camera"
            raise Refusal("invalid", f"no pose of {whose} is known{when}: ask from an object, a point or a pose")
        if self._world:
            world = _called(self._world, self._worlds() | {each.world for each in poses.values()}, "world")
            if not (poses := {each: pose for each, pose in poses.items() if pose.world == world}):
                raise Refusal("invalid", f"{f'camera {name!r} is not' if name else 'no camera is'} in world {world!r}")
        if len(poses) > 1:
            raise Refusal("invalid", f"say from where: an object, a point, or the camera {_choices(poses)}")
        return poses.popitem()

    def _at_pose(self, name: str, pose: CameraPose) -> Origin:
        return Origin(world=pose.world, position=tuple(pose.world_from_camera[:3, 3]), camera=name, pose_time=pose.time)


def _told_apart(things: Sequence[Thing]) -> str:
    labels = {each.label for each in things if each.label}
    if len(labels) == len(things):
        return f"say which, {_choices(labels)}"
    return "give the id of one. " + "; ".join(f"{each.id} is {each.detail}" for each in things)


def _called(name: str, known: Collection[str], what: str) -> str:
    """A question in words has lost the name's capitals and hyphens."""
    alike = [name] if name in known else [each for each in known if _letters(each) == _letters(name)]
    if len(alike) != 1:
        advice = f"try {_choices(alike or known)}" if known else "there is none yet"
        raise Refusal("not-found", f"no {what} is called {name!r}: {advice}")
    return alike[0]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _choices(names: Iterable[str]) -> str:
    return " or ".join(map(repr, sorted(names)[:_MOST_NAMED]))

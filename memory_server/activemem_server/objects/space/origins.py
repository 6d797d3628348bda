"""Where a question of space is asked from. Whatever leaves that open is refused, with the choices."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from activemem_schemas.answers import Origin, Thing
from activemem_schemas.fields import Vector3
from activemem_schemas.problems import Refusal
from activemem_server.objects import sentences
from activemem_server.objects.conversion import Conversion
from activemem_server.objects.naming import called, choices
from activemem_server.objects.space.poses import CameraPose
from activemem_server.objects.space.regions import Frustum
from activemem_server.objects.space.worlds import Worlds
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
    """For one question, in the coordinates of its `world` if it names one. It blocks, so use it on a thread."""

    def __init__(self, worlds: Worlds, world: str | None, at: datetime | None) -> None:
        self._worlds, self._cameras, self._at = worlds, worlds.cameras, at
        self._asked = Conversion(worlds.present.links, world) if world else None

    def point(self, position: Vector3, world: str | None = None) -> Origin:
        """`world` is the one that it is in unless the question says."""
        if world := self._asked.world if self._asked else world:
            self._worlds.must_have_metres(world)
            return Origin(world=world, position=position)
        if not (worlds := self._worlds.placed):
            raise Refusal("invalid", f"nothing has a position yet: {_NEEDS_A_POSE}")
        if len(worlds) > 1:
            raise Refusal("invalid", f"world: say which one the position is in, {choices(worlds)}")
        return Origin(world=min(worlds), position=position)

    def thing(self, words: str, found: Sequence[Thing]) -> Origin:
        """`found` are what the words may mean, best first, and at least one. Of guesses, the best is taken."""
        was, name = "was" if self._at else "is", sentences.called(found[0], words)
        if not (there := [each for each in found if not each.gone]):
            raise Refusal("invalid", f"{name} {was} gone; it had been {found[0].detail}. Ask about an earlier time")
        if asked := self._asked:
            there = [asked.of(each) for each in there if each.world in asked.world_from]
            if not there:
                scope = f"in world {asked.world!r} or one that is linked to it"
                raise Refusal("invalid", f"{name} {was} not {scope}, but {found[0].detail}")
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
            camera = self._cameras[called(asked.name, self._cameras, "camera") if asked.name else self._only_lens()]
            origin = self.point(tuple(matrix[:3, 3]), camera.world).model_copy(update={"camera": camera.name})
        lens = asked.lens or (Lens.alone(camera.intrinsics) if camera.intrinsics else None)
        if not lens:
            raise Refusal("invalid", f"camera {camera.name!r} has no calibration, so what it sees is not known")
        return origin, Frustum(matrix, lens, asked.size or (camera.width, camera.height))

    def _only_lens(self) -> str:
        names = [name for name, camera in self._cameras.items() if camera.intrinsics]
        if len(names) != 1:
            camera = f"name the camera {choices(names)}, or " if names else ""
            raise Refusal("invalid", f"a pose needs a lens: {camera}give a calibration")
        return names[0]

    def _pose(self, name: str | None) -> tuple[str, CameraPose]:
        names = [called(name, self._cameras, "camera")] if name else self._cameras
        poses = {each: pose for each in names if (pose := self._worlds.poses.last(each, self._at))}
        when = " by then" if self._at else ""
        if not poses:
            whose = f"camera {name!r}" if name else "any camera"
            raise Refusal("invalid", f"no pose of {whose} is known{when}: ask from an object, a point or a pose")
        if asked := self._asked:
            own = {each: pose for each, pose in poses.items() if pose.world == asked.world}
            poses = own or {
                each: CameraPose(pose.time, asked.world, asked.world_from[pose.world] @ pose.world_from_camera)
                for each, pose in poses.items()
                if pose.world in asked.world_from
            }
            if not poses:
                who = f"camera {name!r} is not" if name else "no camera is"
                raise Refusal("invalid", f"{who} in world {asked.world!r} or one that is linked to it")
        if len(poses) > 1:
            raise Refusal("invalid", f"say from where: an object, a point, or the camera {choices(poses)}")
        return poses.popitem()

    def _at_pose(self, name: str, pose: CameraPose) -> Origin:
        return Origin(world=pose.world, position=tuple(pose.world_from_camera[:3, 3]), camera=name, pose_time=pose.time)


def _told_apart(things: Sequence[Thing]) -> str:
    labels = {each.label for each in things if each.label}
    if len(labels) == len(things):
        return f"say which, {choices(labels)}"
    return "give the id of one. " + "; ".join(f"{each.id} is {each.detail}" for each in things)

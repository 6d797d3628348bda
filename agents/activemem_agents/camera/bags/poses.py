"""Works out which frame of a bag is the camera's, which is the world, and what joins them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from activemem_agents.camera.bags.storage import ODOMETRY, POSES, TF, Bag, Topic
from activemem_agents.camera.bags.topics import ImageTopic, Topics, best, choose_among, frame_name, has_word
from activemem_agents.camera.bags.transforms import Chain, Link, Step, Tree, at_rest, is_static
from activemem_agents.camera.reader import AXES, ReadOptions
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array

_WORLDS = ("map", "world", "odom", "odom_combined")
"""In the order of preference."""
_ORIGINS = "map|world|odom|init"
"""As in RealSense's `camera_odom_frame` and LOAM's `camera_init`."""
_BASES = ("base_link", "base_footprint", "base", "body")
_ON_THE_ROBOT = "base|body|link|camera|cam|imu|head|torso|chassis"
_NOT_WHERE_IT_IS = "goal|initialpose|target|setpoint|waypoint|cmd|command|reference"
_UPRIGHT = 0.7
"""The cosine between an axis and the robot's z, above which it points up."""
_UNMOVED = (0, 0, 0, 0, 0, 0, 1)


@dataclass(frozen=True)
class Mount:
    """Where a camera is in the tree."""

    frame: str
    frame_from_camera: Array


@dataclass(frozen=True)
class Localisation:
    world: str
    chain: Chain
    """From the world to the camera's mount."""

    def __str__(self) -> str:
        topics = dict.fromkeys(step.link.topic.name for step in self.chain)
        return f"{' > '.join([self.world, *(step.frame for step in self.chain)])}, from {' and '.join(topics)}"


class Frames:
    def __init__(self, bag: Bag, topics: Topics, camera: ImageTopic, options: ReadOptions) -> None:
        self._topics, self._options = topics, options
        self.warnings: list[str] = []
        self.assumed_axes: list[str] = []
        """Warnings that matter only if a transform is used."""
        trees = [each for each in topics.of_type(TF) if each.name.endswith(("/tf", "/tf_static"))]
        # Robots that share a bag have a `/tf` each, in their own namespaces and with the same frames.
        own = [each for each in trees if camera.name.startswith(each.name.rpartition("/")[0] + "/")] or trees
        named = [each for each in topics.named if each.type == TF]
        others = [each for each in own if all(is_static(each) != is_static(given) for given in named)]
        self.tree = Tree(bag, named + others)
        self.camera = self.mount_of(camera)

    def mount_of(self, image: ImageTopic) -> Mount:
        """A header should name the optical frame. Simulators and some drivers name the camera's body instead."""
        frame, axes = image.frame, None if self._options.poses else self._options.camera_axes
        if not axes and not has_word(frame, "optical"):
            chains = self.tree.chains_from(frame)
            optical = [child for parent, child in self.tree.links if parent == frame and has_word(child, "optical")]
            if len(optical) == 1:
                self._warn(f"{image.name} names the frame {frame}, and its child {optical[0]} is taken instead")
                return Mount(optical[0], np.eye(4))
            base = _first_named(chains, _BASES)
            is_upright = base is None or at_rest(chains[base])[2, 2] > _UPRIGHT
            if is_upright and (has_word(frame, "link") or frame == base):
                self._warn(f"the frame {frame} is taken to have x forward and z up")
                axes = "body"
        return Mount(frame, AXES[axes or "optical"])

    def _warn(self, assumption: str) -> None:
        self.assumed_axes.append(f"{assumption}; if its z looks forward, give --camera-axes optical")

    def between(self, first: Mount, second: Mount) -> Array | None:
        """From the second camera to the first, where both are fixed to one body."""
        if (chain := self.tree.chain(first.frame, second.frame)) is None or any(step.link.moves for step in chain):
            return None
        return np.asarray(first.frame_from_camera.T @ at_rest(chain) @ second.frame_from_camera)

    def localisation(self) -> Localisation | None:
        """From the tree if it reaches a world, else from a pose topic. A topic that the user named comes first."""
        offered = self._topics.offered(*POSES)
        is_named = any(topic in self._topics.named for topic in offered)
        if not is_named and not self._options.pose_frame:
            world = self._world_of(self.camera.frame)
            if world and (chain := self.tree.chain(world, self.camera.frame)):
                return Localisation(world, chain)
        if not is_named:
            offered = [each for each in offered if each.count > 1 and not has_word(each.name, _NOT_WHERE_IT_IS)]
        found, faults = {}, []
        for topic in offered:
            try:
                found[topic] = self._from_topic(topic)
            except InputError as error:
                faults.append(f"{topic.name} gives no poses: {error}")
        chosen = list(found) if is_named else best(found, lambda each: each.type == ODOMETRY)
        if len(chosen) > 1:
            raise InputError(choose_among("poses", found))
        if chosen:
            if not self._options.pose_frame and not getattr(self._topics.first(chosen[0]), "child_frame_id", ""):
                body = self._body_of(chosen[0]) or "the camera"
                self.warnings.append(f"{chosen[0].name} is taken as the pose of {body}; --pose-frame names another")
            return found[chosen[0]]
        is_asked = is_named or self._options.fixed_frame or self._options.pose_frame or self._options.camera_axes
        if is_asked or any(topic.type == TF for topic in self._topics.named):
            raise InputError("; ".join(faults) or self._why_not_joined(self.camera.frame))
        self.warnings += faults or [self._why_not_joined(self.camera.frame)] * self._has_robot()
        return None

    def _has_robot(self) -> bool:
        """A camera's driver publishes a small tree of its own, from which nobody expects poses."""
        frames = [frame for link in self.tree.links for frame in link]
        return any(link.moves for link in self.tree.links.values()) or bool(_first_named(frames, _WORLDS + _BASES))

    def _world_of(self, frame: str) -> str | None:
        chains = self.tree.chains_from(frame)
        if fixed := self._options.fixed_frame:
            return frame_name(fixed) if frame_name(fixed) in chains else None
        root = self.tree.root_of(frame)
        is_world = not has_word(root, _ON_THE_ROBOT) and any(step.link.moves for step in chains[root])
        return _first_named(chains, _WORLDS) or (root if is_world or has_word(root, _ORIGINS) else None)

    def _why_not_joined(self, frame: str) -> str:
        others = list(self.tree.chains_from(frame))[1:]
        if not others:
            return f"there are no poses, as no transform joins the frame {frame!r} to any other"
        if fixed := self._options.fixed_frame:
            return f"no transforms join the frame {frame!r} to {fixed!r}, but to: {', '.join(others)}"
        root = self.tree.root_of(frame)
        return f"there are no poses, as /tf has no map or odom above {root}; if that stands still: --fixed-frame {root}"

    def _body_of(self, topic: Topic) -> str:
        """The frame whose pose the topic gives. Only odometry and transforms say so."""
        if given := self._options.pose_frame or getattr(self._topics.first(topic), "child_frame_id", ""):
            return frame_name(given)
        chains = self.tree.chains_from(self.camera.frame)
        return _first_named(chains, _BASES) or self.tree.root_of(self.camera.frame)

    def _from_topic(self, topic: Topic) -> Localisation:
        parent, body = self._topics.frame_of(topic), self._body_of(topic)
        if (below := self.tree.chain(body, self.camera.frame)) is None:
            raise InputError(
                f"no transform joins its frame {body!r} to the camera's, {self.camera.frame!r}; "
                f"if they are the same, give --pose-frame {self.camera.frame or '/'}"
            )
        if parent and parent in (body, *(step.frame for step in below)):
            raise InputError(f"they are in {parent!r}, which moves with the camera")
        world = self._world_of(parent)
        if world is None and self._options.fixed_frame:
            raise InputError(self._why_not_joined(parent))
        above = self.tree.chain(world, parent) if world else None
        link = Link(topic, _UNMOVED)
        link.moves = True
        return Localisation(world or parent or "world", [*(above or ()), Step(body, link, True), *below])


def _first_named(frames: Collection[str], names: tuple[str, ...]) -> str | None:
    """A frame may have its robot's name in front."""
    return next((frame for name in names for frame in frames if frame.rpartition("/")[2] == name), None)

"""The tree of coordinate frames that `/tf` describes, over time."""

import bisect
import math
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from activemem_agents.camera.bags.storage import Bag, Message, Topic
from activemem_agents.camera.bags.streams import Clock, stamp_s
from activemem_agents.camera.bags.topics import frame_name, has_word
from activemem_agents.camera.trajectory import Trajectory
from activemem_vision.geometry import Array, from_tum, invert

_SAMPLE_S, _MOST_SAMPLED = 3.0, 3000
"""The tree's shape is taken from so much of the bag's start and end, as reading all of `/tf` reads most of the bag."""
_FEW_STATIC = 50
"""So many static messages are all read, wherever they are."""
_SAMPLES_AHEAD = 5
_PATIENCE_S = 5.0
"""How far one link's messages may lag behind another's."""

Pose = tuple[float, ...]
"""`x y z qx qy qz qw`"""


def is_static(topic: Topic) -> bool:
    return topic.name.endswith("tf_static")


def pose_of(body: Any) -> Pose | None:
    """Of a transform, a pose or odometry. None for what a lost tracker sends: NaN, or no rotation."""
    while hasattr(body, "pose"):
        body = body.pose
    shift, turn = (
        (body.transform.translation, body.transform.rotation)
        if hasattr(body, "transform")
        else (body.position, body.orientation)
    )
    pose = (shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w)
    return pose if math.isfinite(sum(pose)) and abs(math.hypot(*pose[3:]) - 1) < 0.05 else None


@lru_cache
def _matrix(pose: Pose) -> Array:
    return from_tum(np.array(pose))


class Link:
    """A child frame's pose in its parent's. It keeps only the samples that coming pictures need."""

    def __init__(self, topic: Topic, first: Pose, *, is_correction: bool = False) -> None:
        self.topic, self.is_static, self.first = topic, is_static(topic), first
        self.moves = False
        self._is_correction = is_correction
        self._rows: list[tuple[float, ...]] = []

    def note(self, pose: Pose) -> None:
        if self.is_static:
            self.first = pose
        self.moves |= pose != self.first

    def add(self, time_s: float, pose: Pose) -> None:
        self.note(pose)
        bisect.insort(self._rows, (time_s, *pose))

    def has_passed(self, time_s: float) -> bool:
        """By a few samples, as they may come out of order."""
        return self.is_static or len(self._rows) - bisect.bisect(self._rows, (time_s,)) >= _SAMPLES_AHEAD

    def forget(self, before_s: float) -> None:
        del self._rows[: max(bisect.bisect(self._rows, (before_s,)) - 1, 0)]

    def at(self, time_s: float, frame_s: float) -> Array | None:
        """Across a gap, only what stood still is known, and a localiser's correction holds until its next."""
        after = bisect.bisect(self._rows, (time_s,))
        rows = self._rows[max(after - 1, 0) : after + 1]
        if rows and (pose := Trajectory(np.array(rows)).at(time_s, frame_s)) is not None:
            return pose
        if self._is_correction:
            return _matrix(rows[0][1:]) if rows and rows[0][0] < time_s + _PATIENCE_S else None
        if len(rows) == 2 and rows[0][1:] == rows[1][1:]:
            return _matrix(rows[0][1:])
        return None if self.moves else _matrix(self.first)


class Step(NamedTuple):
    frame: str
    """Where it leads."""
    link: Link
    is_downward: bool
    """From parent to child."""

    def directed(self, parent_from_child: Array) -> Array:
        return parent_from_child if self.is_downward else invert(parent_from_child)


Chain = list[Step]


def at_rest(chain: Chain) -> Array:
    """From the chain's last frame to its first, with each link as it was first seen."""
    motion = np.eye(4)
    for step in chain:
        motion = motion @ step.directed(_matrix(step.link.first))
    return motion


class Tree:
    def __init__(self, bag: Bag, topics: list[Topic]) -> None:
        self.links: dict[tuple[str, str], Link] = {}
        """By parent and child."""
        self._steps: dict[str, list[Step]] = {}
        for topic in sorted(topics, key=is_static, reverse=True):
            span_s = math.inf if is_static(topic) and topic.count <= _FEW_STATIC else _SAMPLE_S
            for message in bag.sample(topic, span_s, _MOST_SAMPLED):
                for each in message.body.transforms:
                    if pose := pose_of(each):
                        self._note(topic, *_frames(each), pose)

    def _note(self, topic: Topic, parent: str, child: str, pose: Pose) -> None:
        if not (link := self.links.get((parent, child))):
            # By REP 105, what lies above `odom` changes in jumps, whenever the robot is localised.
            is_correction = has_word(child, "odom") and not is_static(topic)
            link = self.links[parent, child] = Link(topic, pose, is_correction=is_correction)
            self._steps.setdefault(parent, []).append(Step(child, link, True))
            self._steps.setdefault(child, []).append(Step(parent, link, False))
        if link.topic is topic:
            link.note(pose)

    def chains_from(self, start: str) -> dict[str, Chain]:
        """To every frame that is connected with it, nearest first."""
        chains: dict[str, Chain] = {start: []}
        waiting = deque([start])
        while waiting:
            frame = waiting.popleft()
            for step in self._steps.get(frame, ()):
                if step.frame not in chains:
                    chains[step.frame] = [*chains[frame], step]
                    waiting.append(step.frame)
        return chains

    def chain(self, start: str, end: str) -> Chain | None:
        return self.chains_from(start).get(end)

    def root_of(self, frame: str) -> str:
        return [name for name, chain in self.chains_from(frame).items() if not any(s.is_downward for s in chain)][-1]


def _frames(transform: Any) -> tuple[str, str]:
    return frame_name(transform.header.frame_id), frame_name(transform.child_frame_id)


class Motions:
    """Follows chains through the bag, reading only as far ahead as each picture needs."""

    def __init__(
        self, tree: Tree, links: set[Link], messages: Iterator[Message], clock: Clock, offset_s: float
    ) -> None:
        self._links, self._messages, self._clock, self._offset_s = links, messages, clock, offset_s
        self._in_tree = {frames: link for frames, link in tree.links.items() if link in links}
        self._by_topic = {link.topic.name: link for link in links}
        self._read_until_s = -math.inf

    def at(self, chain: Chain, time_s: float, frame_s: float) -> Array | None:
        """From the chain's last frame to its first. Times may go back by little."""
        while not all(step.link.has_passed(time_s) for step in chain):
            if self._read_until_s > time_s + _PATIENCE_S or not (message := next(self._messages, None)):
                break
            self._add(message, time_s - _PATIENCE_S)
        motion = np.eye(4)
        for step in chain:
            if (pose := step.link.at(time_s, frame_s)) is None:
                return None
            motion = motion @ step.directed(pose)
        return motion

    def _add(self, message: Message, forget_s: float) -> None:
        if hasattr(message.body, "transforms"):
            found = [(self._in_tree.get(_frames(each)), each) for each in message.body.transforms]
        else:
            found = [(self._by_topic[message.topic], message.body)]
        for link, body in found:
            if link and (pose := pose_of(body)):
                self._read_until_s = self._clock.time_s(message, stamp_s(body), self._offset_s, link)
                link.add(self._read_until_s, pose)
                link.forget(forget_s)

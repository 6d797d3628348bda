"""Chooses a bag's topics: those that the user named, and else those that leave no doubt."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np

from activemem_agents.camera.bags import images
from activemem_agents.camera.bags.storage import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    IMAGE,
    IMU,
    POSES,
    TF,
    Bag,
    Topic,
    topic_name,
)
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Size

T = TypeVar("T")

_TRIES = 3
"""A camera's first messages may be empty or damaged."""
_PIPELINE = re.compile(r"image(_raw|_mono|_color|_rect|_rect_color|_rect_raw)?")
"""What image_proc makes of one camera, in one namespace."""
_INFRARED = r"ir|infra\d?|infrared"
_NO_DEPTH = _INFRARED + "|thermal|amplitude|intensity"
_NO_PICTURE = "confidence|disparity|mask|segmentation|labels?"


def frame_name(given: str) -> str:
    """tf2 ignores the slash that tf put in front."""
    return given.lstrip("/")


def has_word(name: str, words: str) -> bool:
    return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", name.lower()))


def kinship(first: str, second: str) -> int:
    """How many namespaces two topics share."""
    return sum(takewhile(bool, map(str.__eq__, first.split("/")[:-1], second.split("/")[:-1])))


def best(items: Iterable[T], rank: Callable[[T], Any]) -> list[T]:
    """All that tie for the highest rank."""
    ranked = [(rank(item), item) for item in items]
    return [item for value, item in ranked if value == max(value for value, _ in ranked)]


def choose_among(what: str, topics: Iterable[Topic]) -> str:
    return f"several topics have {what}; choose one: " + ", ".join(f"--topic {each.name}" for each in topics)


@dataclass(frozen=True, eq=False)
class ImageTopic:
    topic: Topic
    frame: str
    encoding: str
    first: Array

    @property
    def name(self) -> str:
        return self.topic.name

    @property
    def base(self) -> str:
        """Its name without image_transport's ending."""
        return re.sub(r"/compressed(Depth)?$", "", self.name) or self.name

    @property
    def size(self) -> Size:
        return self.first.shape[1], self.first.shape[0]

    @property
    def is_depth(self) -> bool:
        """REP 118's encodings, which infrared pictures have too; `mono16` only where the name says so."""
        if self.first.ndim == 3 or self.first.dtype.itemsize == 1 or has_word(self.name, _NO_PICTURE):
            return False
        if has_word(self.base.rpartition("depth")[2], _NO_DEPTH):
            return False
        return "depth" in self.base.lower() or bool(re.match(r"16uc1|32fc1|64fc1", self.encoding.lower()))

    @property
    def is_picture(self) -> bool:
        spoilt_depth = self.encoding.startswith(("16UC1", "32FC1")) and self.first.dtype == np.uint8
        return not self.is_depth and self.first.dtype in (np.uint8, np.uint16) and not spoilt_depth

    @property
    def is_rectified(self) -> bool:
        return has_word(self.name, "rect|rectified|undistorted")

    def __str__(self) -> str:
        return f"{self.name} ({self.encoding or 'compressed'})"


class Topics:
    """What a bag offers. A topic that the user named is the only offer of its kind."""

    def __init__(self, bag: Bag, named: Sequence[str], right: str | None) -> None:
        self._bag = bag
        self.named = [self._topic(name) for name in dict.fromkeys(map(topic_name, named))]
        self._right = self._topic(topic_name(right)) if right else None
        self._images: list[ImageTopic] = []
        self._faults: dict[Topic, str] = {}
        self._firsts: dict[Topic, Any] = {}
        self.warnings: list[str] = []
        for topic in self.of_type(IMAGE, COMPRESSED_IMAGE):
            try:
                self._images.append(self._probed(topic))
            except InputError as error:
                if topic in (*self.named, self._right):
                    raise InputError(f"{topic.name} cannot be used: {error}") from None
                self._faults[topic] = str(error)

    def _topic(self, name: str) -> Topic:
        usable = self.of_type(IMAGE, COMPRESSED_IMAGE, CAMERA_INFO, IMU, TF, *POSES)
        # As with image_transport, a camera's base topic stands for its compressed ones.
        names = (name + ending for ending in ("", "/compressedDepth" * ("depth" in name), "/compressed"))
        if not (topic := next(filter(None, map(self._bag.topics.get, names)), None)):
            raise InputError(f"there are no messages on {name}, but on: " + ", ".join(each.name for each in usable))
        if topic not in usable:
            raise InputError(f"{name} holds {topic.type}, which is no image, calibration, pose or IMU")
        return topic

    def of_type(self, *types: str) -> list[Topic]:
        return [topic for _, topic in sorted(self._bag.topics.items()) if topic.type in types]

    def offered(self, *types: str) -> list[Topic]:
        return [topic for topic in self.named if topic.type in types] or self.of_type(*types)

    def first(self, topic: Topic) -> Any:
        if topic not in self._firsts:
            self._firsts[topic] = next(self._bag.first(topic, 1)).body
        return self._firsts[topic]

    def frame_of(self, topic: Topic) -> str:
        return frame_name(self.first(topic).header.frame_id)

    def _probed(self, topic: Topic) -> ImageTopic:
        for _, _, body in self._bag.first(topic, _TRIES):
            try:
                pixels = images.decode(body)
            except InputError as error:
                fault = error
                continue
            found = ImageTopic(topic, frame_name(body.header.frame_id), images.encoding_of(body), pixels)
            if found.is_picture or found.is_depth:
                return found
            raise InputError(f"its {found.encoding} images are neither pictures nor depth")
        raise fault

    def cameras(self) -> tuple[ImageTopic, ImageTopic | None]:
        """The pictures, and those of the right camera if they are a pair's."""
        pictures = [each for each in self._images if each.is_picture]
        right = next((each for each in pictures if each.topic == self._right), None)
        if self._right and (not right or self._right in self.named):
            raise InputError(f"--right names the pictures of a second camera, which {self._right.name} are not")
        if named := [each for each in pictures if each.topic in self.named]:
            if len(named) > 1:
                raise InputError("--topic takes one camera's pictures; name the right camera of a pair with --right")
            return named[0], right
        cameras = _one_for_each_camera([each for each in pictures if not right or _camera(each) != _camera(right)])
        cameras = best(cameras, lambda each: not has_word(each.name, _NO_PICTURE))
        cameras = best(cameras, lambda each: not has_word(each.name, _INFRARED))
        lefts = [each for each in cameras for other in ([right] if right else cameras) if _is_left_of(each, other)]
        if len(lefts) == 1 and (right or len(cameras) == 2):
            return lefts[0], right or next(each for each in cameras if each not in lefts)
        if not cameras:
            lines = [f"{each.name} ({self._faults.get(each, each.type)})" for each in self._bag.topics.values()]
            raise InputError("no topic has pictures: " + ", ".join(lines) if lines else "it holds no messages")
        if len(cameras) > 1:
            raise InputError(choose_among("pictures", (each.topic for each in cameras)))
        return cameras[0], right

    def depths(self, camera: ImageTopic) -> list[ImageTopic]:
        """The best for that camera: several if they tie."""
        depths = [each for each in self._images if each.is_depth]
        if not depths:
            faults = [(topic.name, fault) for topic, fault in self._faults.items() if "depth" in topic.name]
            self.warnings += [f"{name} is left out: {fault}" for name, fault in faults]
        return [each for each in depths if each.topic in self.named] or best(
            _one_for_each_camera(depths),
            lambda each: (each.frame == camera.frame, kinship(each.name, camera.name), says_aligned(each)),
        )

    def info_of(self, image: ImageTopic, *, is_main: bool = False) -> Topic | None:
        """The `CameraInfo` beside it, else the nearest in its frame.

        One that fits no camera goes to the main one, if the user named it or there is no other.
        """
        ranks = {}
        for info in (infos := self.of_type(CAMERA_INFO)):
            is_named, fit = info in self.named, self._fit(info, image)
            best_fit = max(self._fit(info, each) for each in self._images)
            is_stray, is_anothers = not any(best_fit), all(best_fit) and not fit[1]
            if (any(fit) and not is_anothers) or (is_main and is_stray and (is_named or len(infos) == 1)):
                ranks[info] = is_named, fit, kinship(info.name, image.name)
        if len(found := best(ranks, ranks.get)) > 1:
            self.warnings.append(choose_among(f"a calibration for {image.name}", found))
        return found[0] if len(found) == 1 else None

    def _fit(self, info: Topic, image: ImageTopic) -> tuple[bool, bool]:
        is_beside = info.name.rpartition("/")[0] in (image.base, image.base.rpartition("/")[0])
        return is_beside, bool(image.frame) and self.frame_of(info) == image.frame


def says_aligned(depth: ImageTopic) -> bool:
    return has_word(depth.name, "aligned|registered|to_color|to_rgb")


def _camera(image: ImageTopic) -> tuple[str, str]:
    namespace, _, name = image.base.rpartition("/")
    return namespace if _PIPELINE.fullmatch(name) else image.base, image.frame


def _one_for_each_camera(topics: list[ImageTopic]) -> list[ImageTopic]:
    """Of the forms in which a camera was recorded: in colour, at its full rate, raw rather than processed."""
    cameras: dict[tuple[str, str], list[ImageTopic]] = {}
    for each in topics:
        cameras.setdefault(_camera(each), []).append(each)
    chosen = []
    for forms in cameras.values():
        coloured = best(forms, lambda each: each.first.ndim)
        full = [each for each in coloured if each.topic.count >= 0.9 * max(each.topic.count for each in coloured)]
        chosen.append(min(full, key=lambda each: (each.topic.type != IMAGE, each.is_rectified, each.name)))
    return chosen


def _is_left_of(left: ImageTopic, right: ImageTopic) -> bool:
    names = (left.name.replace(*words) for words in (("left", "right"), ("cam0", "cam1"), ("infra1", "infra2")))
    return left is not right and right.name in names and left.size == right.size

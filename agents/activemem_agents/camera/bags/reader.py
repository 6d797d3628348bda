"""Reads a bag's pictures, each with the depth, pose and inertial samples of its moment."""

import hashlib
import logging
import math
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from activemem_agents.camera.bags.calibrations import calibration_in, paired
from activemem_agents.camera.bags.depth import Depth
from activemem_agents.camera.bags.images import Pictures, decode
from activemem_agents.camera.bags.inertial import imu_topics, row_of
from activemem_agents.camera.bags.poses import Frames, Localisation, Mount
from activemem_agents.camera.bags.storage import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, IMU, POSES, Bag, Message, Topic
from activemem_agents.camera.bags.streams import Clock, Follower, Streams, Timed, in_order, stamp_s
from activemem_agents.camera.bags.topics import ImageTopic, Topics, choose_among
from activemem_agents.camera.bags.transforms import Motions
from activemem_agents.camera.bags.zoom import Zoom
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.depth import check_scale, fitted
from activemem_agents.camera.footage.layout import Layout
from activemem_agents.camera.footage.timeline import Timeline
from activemem_agents.camera.footage.tracks import PoseTrack
from activemem_agents.camera.reader import Contents, Imu, ReadOptions
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Size
from activemem_vision.geometry.calibration import Calibration, read_calibration
from activemem_vision.media.video import USUAL_FPS

_log = logging.getLogger("activemem.camera")

_PICTURES_TIMED = 20
"""The rate is that of so many at the start."""
_WINDOW = 6
"""By so many places, messages may be out of order."""
_FURTHEST_PARTNER_S = 0.1
"""Depth or a right picture goes with a picture within half a frame, and no further than this."""
_DECODERS = 3
"""Threads. One keeps up with a camera, so more only help a file that is played as fast as it can be."""


class BagReader:
    def __init__(self, path: Path, options: ReadOptions, *, pictures_only: bool = False) -> None:
        """With `pictures_only`, a doubt about depth or poses is no error, as they are not read."""
        for_poses = ("poses", "quaternion", "pose_direction") if options.poses else ("fixed_frame", "pose_frame")
        source = "a ROS bag" + " with --poses" * bool(options.poses)
        options.refuse_all_but("right", "depth_scale", "time_offset", "topic", "camera_axes", *for_poses, source=source)
        self._options, self._bag = options, Bag(path)
        self._depth: Depth | None = None
        self._localisation: Localisation | None = None
        self._table: PoseTrack | None = None
        self._imu: list[Topic] = []
        self._details: dict[str, str] = {}
        self._warnings = list(self._bag.warnings)
        self._infos: dict[ImageTopic, Topic] = {}
        self._calibration_of = cache(self._read_calibration)
        with ExitStack() as stack:
            stack.callback(self._bag.close)
            try:
                self.contents = self._look(pictures_only)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            self._stack = stack.pop_all()

    def _look(self, pictures_only: bool) -> Contents:
        self._topics = Topics(self._bag, self._options.topic, self._options.right)
        self._camera, self._right = self._topics.cameras()
        self._details["pictures"] = str(self._camera) + (f", with {self._right} on the right" if self._right else "")
        if self._right and self._right.size != self._camera.size:
            raise InputError(f"a pair's pictures must have one size, unlike {self._camera.name} and {self._right.name}")
        self._frames = Frames(self._bag, self._topics, self._camera, self._options)
        start_s, fps = self._time_pictures()
        name, size, count = _camera_name(self._bag, self._camera), self._camera.size, self._camera.topic.count
        found = Contents(self._bag.kind, name, size, fps, count, start_s, is_pair=self._right is not None)
        if not pictures_only:
            calibration, self._depth = self._calibration(), self._find_depth()
            world, imu = self._find_poses(found), self._find_imu()
            found = replace(found, calibration=calibration, has_depth=bool(self._depth), world=world, imu=imu)
            self._refuse_what_is_unused()
            self._list_other_topics()
        warnings = self._warnings + self._topics.warnings + self._frames.warnings
        if self._localisation or (self._depth and self._depth.chain):
            warnings += self._frames.assumed_axes
        return replace(found, details=self._details, warnings=tuple(dict.fromkeys(warnings)))

    def _time_pictures(self) -> tuple[float, float]:
        """Sets the clock, and gives the first picture's time and the rate."""
        first = self._bag.first(self._camera.topic, _PICTURES_TIMED)
        messages = [message._replace(body=stamp_s(message.body)) for message in first]
        stamped = [message for message in messages if message.body]
        self._has_stamps = len({message.body for message in stamped}) > min(len(stamped) - 1, 1) >= 0
        if not self._has_stamps:
            self._warnings.append(f"{self._camera.name} has no stamps that advance, so the recorder's times are used")
        # The middle one by its delay, as the very first may be stamped before the camera's clock was set.
        by_delay = sorted(stamped, key=lambda message: message.received_s - message.body)
        middle = by_delay[(len(by_delay) - 1) // 2] if self._has_stamps else messages[0]
        self._origin = middle.body if self._has_stamps else middle.received_s, middle.received_s
        clock = Clock(*self._origin, warn=False)
        times_s = np.unique([clock.time_s(message, message.body * self._has_stamps) for message in messages])
        steps_s = np.sort(np.diff(times_s))
        if not len(steps_s):
            return times_s[0], USUAL_FPS
        regular = abs(steps_s / steps_s[len(steps_s) // 2] - 1) < 0.5  # not across a dropped frame
        return float(times_s[0]), float(round(1 / steps_s[regular].mean(), 2) or 1 / steps_s[regular].mean())

    def _read_calibration(self, image: ImageTopic) -> Calibration | None:
        if image is self._camera and self._options.calibration:
            return read_calibration(self._options.calibration).for_size(image.size)
        if not (info := self._topics.info_of(image, is_main=image is self._camera)):
            return None
        try:
            found = calibration_in(self._bag, info, image)
        except InputError as error:
            if info in self._topics.named:
                raise
            self._warnings.append(str(error) + "; give one with --calibration" * (image is self._camera))
            return None
        self._infos[image] = info
        return found

    def _calibration(self) -> Calibration | None:
        if self._options.calibration or not (left := self._calibration_of(self._camera)):
            return None
        matrices = "P, as the pictures are rectified" if self._camera.is_rectified else "K and D"
        self._details["calibration"] = f"{self._infos[self._camera].name}: {matrices}"
        if self._right and (right := self._calibration_of(self._right)):
            try:
                return paired(
                    left, right, self._frames.between(self._frames.mount_of(self._right), self._frames.camera)
                )
            except InputError as error:
                if self._options.right:
                    raise
                self._warnings.append(f"the pair is not calibrated: {error}")
        return left

    def _find_depth(self) -> Depth | None:
        usable = []
        for each in self._topics.depths(self._camera):
            is_named, scale = each.topic in self._topics.named, self._options.depth_scale
            try:
                usable.append(Depth(each, self._camera, self._frames, self._calibration_of, scale, is_named))
            except InputError as error:
                if is_named:
                    raise InputError(f"{each.name} cannot be used: {error}") from None
                self._warnings.append(f"the depth on {each.name} is left out: {error}")
        if len(usable) > 1:
            raise InputError(choose_among("depth", (each.topic.topic for each in usable)))
        if not usable:
            return None
        if not self._options.depth_scale and (doubt := check_scale(usable[0].topic.first, usable[0].topic.name)):
            self._warnings.append(doubt)
        self._details["depth"] = str(usable[0])
        return usable[0]

    def _find_poses(self, found: Contents) -> str | None:
        """Gives their world's name, which is the same for each camera of a bag, wherever the bag is copied."""
        identity = (
            f"{self._bag.start_s} {sorted((name, each.count) for name, each in self._bag.topics.items())}".encode()
        )
        if table := self._options.poses:
            times_s = found.start_s + np.arange(found.frame_count) / found.fps
            timeline = Timeline(times_s, found.fps, self._options.time_offset, has_clock=True)
            layout = Layout(found.kind, found.name, self._bag.path)
            self._table = PoseTrack(table, layout, self._options, timeline, identity)
            self._details["poses"] = self._table.detail
            self._warnings += self._table.warnings
            return self._table.world
        self._localisation = self._frames.localisation()
        if not self._localisation:
            return None
        self._details["poses"] = str(self._localisation)
        return "recording-" + hashlib.sha256(identity + self._localisation.world.encode()).hexdigest()[:10]

    def _find_imu(self) -> Imu | None:
        self._imu = imu_topics(self._topics, self._camera)
        if not self._imu:
            return None
        frame = self._topics.frame_of(self._imu[0])
        camera_from_imu = self._frames.between(self._frames.camera, Mount(frame, np.eye(4))) if frame else None
        joined = "no fixed transform joins" if camera_from_imu is None else "/tf joins"
        names = " and ".join(topic.name for topic in self._imu)
        self._details["imu"] = f"{names}, in the frame {frame!r}, which {joined} to the camera"
        return Imu(camera_from_imu)

    def _refuse_what_is_unused(self) -> None:
        for topic in self._topics.named:
            if topic.type == CAMERA_INFO and topic not in self._infos.values():
                raise InputError(f"{topic.name} is not the calibration in use for any of the images that are read")
            if topic.type in POSES and self._table:
                raise InputError(f"both {topic.name} and --poses give poses; leave one out")
        if self._options.depth_scale and not self._depth:
            raise InputError("--depth-scale is given, but no depth is read")
        if self._options.time_offset and not (self._depth or self._localisation or self._table):
            raise InputError("--time-offset is given, but neither poses nor depth are read")

    def _list_other_topics(self) -> None:
        used = [each.topic for each in (self._camera, self._right, self._depth and self._depth.topic) if each]
        used += self._imu + [step.link.topic for step in (self._localisation.chain if self._localisation else ())]
        if others := [
            each.name for each in self._topics.of_type(IMAGE, COMPRESSED_IMAGE, IMU, *POSES) if each not in used
        ]:
            self._details["not read"] = ", ".join(others)

    def __iter__(self) -> Iterator[Capture]:
        depth, poses, offset_s = self._depth, self._localisation, self._options.time_offset or 0
        chains = (depth.chain if depth else []) + (poses.chain if poses else [])
        links = {step.link for step in chains if not step.link.is_static}
        moving = {link.topic for link in links}
        right, depths = [self._right.topic] if self._right else [], [depth.topic.topic] if depth else []
        info = None if self._right else self._infos.get(self._camera)
        infos = [info] if info and info.count > 1 else []
        streams = Streams(self._bag, [self._camera.topic, *right, *depths, *self._imu, *moving, *infos])
        self._stack.callback(streams.close)
        clock, decoders = Clock(*self._origin), self._stack.enter_context(ThreadPoolExecutor(_DECODERS))

        def timed(topics: list[Topic], offset_s: float = 0, has_stamps: bool = True) -> Iterator[Timed]:
            def begun(message: Message) -> Timed:
                time_s = clock.time_s(message, stamp_s(message.body) * has_stamps, offset_s)
                return Timed(time_s, message, None if topics is self._imu else decoders.submit(decode, message.body))

            return in_order(map(begun, streams.of(topics)), _WINDOW)

        pictures = timed([self._camera.topic], has_stamps=self._has_stamps)
        self._rights = Follower(timed(right, has_stamps=self._has_stamps))
        self._depths = Follower(timed(depths, offset_s, self._has_stamps))
        self._motions = Motions(self._frames.tree, links, streams.of(moving), clock, offset_s)
        self._zoom = None
        if infos and (first := self.contents.calibration):
            self._zoom = Zoom(first, self._camera, infos[0], streams.of(infos), Clock(*self._origin, warn=False))
        yield from self._captures(pictures, Follower(timed(self._imu)))
        if streams.error:
            raise streams.error

    def _captures(self, pictures: Iterator[Timed], samples: Follower) -> Iterator[Capture]:
        lefts, rights, frame_s = Pictures(), Pictures(), 1 / self.contents.fps
        within_s = min(frame_s / 2, _FURTHEST_PARTNER_S)
        left_out: Counter[str] = Counter()
        last_s, count, with_depth, with_pose = -math.inf, 0, 0, 0
        for number, picture in enumerate(pictures):
            time_s = picture.time_s
            try:
                if time_s <= last_s:
                    raise InputError("their stamps repeat, or are far out of order")
                if self._right and not (partner := self._rights.nearest(time_s, within_s)):
                    raise InputError("no right picture has their time")
                image = lefts.of(picture.decoded())
                right = rights.of(partner.decoded()) if self._right and partner else None
            except InputError as cause:
                left_out[f"picture(s) are left out: {cause}"] += 1
                continue
            size = image.shape[1], image.shape[0]
            if self._zoom:
                self._zoom.advance(time_s + within_s, size)
                image = self._zoom.undone(image)
            try:
                depth_mm = self._depth_at(time_s, within_s, size)
                depth_mm = None if depth_mm is None else fitted(depth_mm, (image.shape[1], image.shape[0]), "it")
            except InputError as cause:
                depth_mm = None
                left_out[f"depth image(s) are left out: {cause}"] += 1
            pose = self._pose_at(number, time_s, frame_s)
            rows = [row_of(each) for each in samples.until(time_s) if count or each.time_s > time_s - frame_s]
            last_s, count = time_s, count + 1
            with_depth, with_pose = with_depth + (depth_mm is not None), with_pose + (pose is not None)
            yield Capture(time_s, image, right, depth_mm, pose, np.array(rows).reshape(-1, 7) if self._imu else None)
        for text, times in left_out.items():
            if not count:
                raise InputError(f"{self._bag.path}: all {times} {text}")
            _log.warning("%d %s", times, text)
        if self._depth and not with_depth:
            _log.warning("no depth on %s had the time of a picture: see --time-offset", self._depth.topic.name)
        if self._localisation and with_pose < count / 2:
            _log.warning("only %d of %d pictures had a pose: see --fixed-frame and --time-offset", with_pose, count)

    def _pose_at(self, number: int, time_s: float, frame_s: float) -> Array | None:
        if not self._localisation:
            return self._table.at(number, time_s) if self._table else None
        pose = self._motions.at(self._localisation.chain, time_s, frame_s)
        return None if pose is None else pose @ self._frames.camera.frame_from_camera

    def _depth_at(self, time_s: float, within_s: float, size: Size) -> Array | None:
        if not self._depth or not (found := self._depths.nearest(time_s, within_s)):
            return None
        if (between := self._motions.at(self._depth.chain, time_s, 2 * within_s)) is None:
            return None
        return self._depth.millimetres(found.decoded(), size, between, self._zoom)

    def close(self) -> None:
        self._stack.close()


def _camera_name(bag: Bag, camera: ImageTopic) -> str:
    """As in `front-color` for /front/color/image_raw. A topic that says nothing of the camera leaves the bag's name."""
    words = [word for word in camera.base.split("/") if word and not re.fullmatch(r"image(_\w+)?|data", word)]
    return "-".join(words) or bag.files[0].name.partition(".")[0]

"""Gives a bag's topics and messages, whichever way they are stored."""

import copy
import shutil
import sys
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml
from rosbags import rosbag1
from rosbags.interfaces import Connection
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from activemem_agents.camera.bags import files
from activemem_agents.camera.bags.formats import OPENERS
from activemem_agents.camera.bags.realsense import RealSense
from activemem_schemas.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO, IMU, TF = "sensor_msgs/msg/CameraInfo", "sensor_msgs/msg/Imu", "tf2_msgs/msg/TFMessage"
ODOMETRY, TRANSFORM = "nav_msgs/msg/Odometry", "geometry_msgs/msg/TransformStamped"
POSES = (ODOMETRY, TRANSFORM, "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")


@dataclass(eq=False)
class Topic:
    name: str
    type: str
    count: int = 0


class Message(NamedTuple):
    topic: str
    received_s: float
    """When the recorder got it."""
    body: Any


def topic_name(given: str) -> str:
    """ROS 1 records a topic as it was typed, with or without its slash."""
    return "/" + given.strip("/")


def _usual(topic: str, kind: str) -> tuple[str, str]:
    """A topic's name and type, as ROS 2 has them."""
    if RealSense.is_transform(topic):
        return "/tf_static", TF
    return topic_name(topic), TF if kind.endswith("/tfMessage") else kind.replace("/msg/", "/").replace("/", "/msg/")


@cache
def _types(is_ros1: bool) -> Typestore:
    """The messages read here are the same in every distribution, so a bag's own definitions are not needed."""
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if is_ros1:
        types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    return types


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror or error}") from None
    except Exception as error:  # the readers and decompressors raise errors of many types for damaged files
        raise InputError(f"{file} is damaged, cut short or no ROS bag: {str(error) or type(error).__name__}") from None


class _File:
    """One open file, on which several readings may be under way."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as stack, _explained(path):
            if (signature := files.signature(path)) == files.ZSTD:
                plain = Path(stack.enter_context(TemporaryDirectory(prefix="activemem-bag-")), "bag")
                with zstd.open(path) as compressed, plain.open("wb") as target:
                    shutil.copyfileobj(compressed, target)
                path, signature = plain, files.signature(plain)
            if signature not in OPENERS:
                raise InputError(f"{self.path} is {'no ROS bag' if path.stat().st_size else 'empty'}")
            self.kind, self._reader, self.is_cut_short, self.is_ros1 = OPENERS[signature](path)
            chunks = self._reader.chunks if isinstance(self._reader, McapReader) else None
            self.is_indexed = chunks is None or any(chunk.channel_count for chunk in chunks)
            stack.callback(self._reader.close)
            self.connections: list[Connection] = self._reader.connections
            self._realsense = (
                RealSense(self._reader, _types(True)) if isinstance(self._reader, rosbag1.Reader) else None
            )
            times = self._reader if isinstance(self._reader, rosbag1.Reader) else self._reader.metadata
            self.start_s, self.end_s = times.start_time / 1e9, times.end_time / 1e9
            self.close = stack.pop_all().close

    def messages(self, topics: Collection[Topic], from_s: float | None) -> Generator[Message]:
        wanted = {(topic.name, topic.type) for topic in topics}
        names = {each.id: _usual(each.topic, each.msgtype) for each in self.connections}
        chosen = [each for each in self.connections if names[each.id] in wanted and each.msgcount]
        if not chosen:
            return
        types = _types(self.is_ros1)
        parse = types.deserialize_ros1 if self.is_ros1 else types.deserialize_cdr
        with _explained(self.path):
            stored = self._stored(chosen, None if from_s is None else max(int(from_s * 1e9), 0))
            # SQLite would search on to the end of the file for a topic that has no more messages.
            for connection, received_ns, data in islice(stored, sum(each.msgcount for each in chosen)):
                if not self.is_ros1 and data.startswith(files.ZSTD):
                    data = zstd.decompress(data)
                name, kind = names[connection.id]
                if self._realsense and RealSense.wrote(connection.topic):
                    body = self._realsense.parse(connection.topic, connection.msgtype, data)
                else:
                    body = parse(memoryview(data), kind)
                yield Message(name, received_ns / 1e9, body)

    def _stored(self, connections: list[Connection], from_ns: int | None) -> Iterator[tuple[Connection, int, bytes]]:
        if isinstance(self._reader, McapReader) and not self.is_indexed:
            scanner = copy.copy(self._reader)  # with no index, a reading needs a place in the file of its own
            with scanner.path.open("rb") as scanner.bio:
                yield from scanner.messages_scan(connections, from_ns)
        else:
            yield from self._reader.messages(connections, from_ns)


class Bag:
    """Only its first file stays open, so that a long split bag costs no more than a short one."""

    def __init__(self, path: Path) -> None:
        self.path, self.files = path, files.files_of(path)
        self.topics: dict[str, Topic] = {}
        """Those that have messages."""
        self.warnings: list[str] = []
        self._first = _File(self.files[0])
        self.kind, self.start_s, self.close = self._first.kind, self._first.start_s, self._first.close
        self._note(self._first)
        if self.files != [path] and not self._read_metadata():
            for file in self.files[1:]:
                try:
                    with closing(_File(file)) as opened:
                        self._note(opened)
                except InputError as error:
                    self.files.remove(file)
                    self.warnings.append(f"{error}; that file is left out")

    def _note(self, file: _File) -> None:
        if file.is_cut_short:
            self.warnings.append(f"{file.path} was not closed, or is cut short, so its last messages are missing")
        for connection in file.connections:
            self._count(connection.topic, connection.msgtype, connection.msgcount)

    def _count(self, name: str, kind: str, count: int) -> None:
        topic = Topic(*_usual(name, kind))
        if count and (known := self.topics.setdefault(topic.name, topic)).type == topic.type:
            known.count += count

    def _read_metadata(self) -> bool:
        """Saves opening every file, if the metadata is that of these very files."""
        with suppress(OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
            about = yaml.safe_load(self.files[0].with_name(files.METADATA).read_bytes())["rosbag2_bagfile_information"]
            listed = {Path(name).name.removesuffix(".zstd") for name in about["relative_file_paths"]}
            present = {file.name.removesuffix(".zstd") for file in self.files}
            if missing := listed - present:
                self.warnings.append(f"{files.METADATA} lists files that are not there: {', '.join(sorted(missing))}")
            if listed == present and len(present) > 1:
                topics = [
                    (each["topic_metadata"]["name"], each["topic_metadata"]["type"], int(each["message_count"]))
                    for each in about["topics_with_message_count"]
                ]
                self.topics.clear()
                for topic in topics:
                    self._count(*topic)
                return True
        return False

    def messages(self, topics: Collection[Topic]) -> Generator[Message]:
        """In the order of their arrival."""
        left = sum(topic.count for topic in topics)
        for path in self.files:
            if left <= 0:
                return
            with ExitStack() as stack:
                file = self._first if path == self.files[0] else stack.enter_context(closing(_File(path)))
                for message in stack.enter_context(closing(file.messages(topics, None))):
                    left -= 1
                    yield message

    def first(self, topic: Topic, count: int) -> Iterator[Message]:
        """At least one. Damage after that is left for the reading proper to report."""
        with closing(self.messages([topic])) as messages:
            if not (first := next(messages, None)):
                raise InputError(f"{self.path} lists {topic.name}, but holds no message of it")
            yield first
            with suppress(InputError):
                yield from islice(messages, count - 1)

    def sample(self, topic: Topic, span_s: float, most: int) -> Iterator[Message]:
        """Those of the topic's first seconds, and of the first file's last if it is indexed: `most` of each."""
        until_s = None
        for message in self.first(topic, most):
            until_s = until_s or message.received_s + span_s
            if message.received_s > until_s:
                last = self._first.messages([topic], max(self._first.end_s - span_s, until_s))
                with suppress(InputError):
                    yield from islice(last, most if self._first.is_indexed else 0)
                return
            yield message

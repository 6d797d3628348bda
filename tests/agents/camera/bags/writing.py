"""Writes bags for tests, with messages that fit either version of ROS."""

import dataclasses

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from activemem_agents.camera.source import Source
from activemem_vision.geometry import rigid

START_S, STEP_S = 1_700_000_000.0, 0.1
SIZE, K = (64, 48), np.array([[60, 0, 31.5], [0, 60, 23.5], [0, 0, 1]])
OPTICAL = "camera_optical_frame"
BODY_FROM_OPTICAL = rigid(Rotation.from_euler("xyz", (-90, 0, -90), degrees=True).as_matrix(), (0, 0, 0))
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_JAZZY)
for name in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
    ROS1.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))


def built(types, kind, given):
    """A message from nested dicts. What they leave out is zero or empty."""

    def value(node, detail, given):
        if node == Nodetype.NAME:
            return built(types, detail, given or {})
        if node == Nodetype.BASE:
            return given if given is not None else "" if detail[0] == "string" else 0
        (inner, element), length = detail
        if inner == Nodetype.NAME:
            return [built(types, element, each) for each in given or ()]
        return np.ravel(np.zeros(length * (node == Nodetype.ARRAY)) if given is None else given).astype(element[0])

    return types.types[kind](**{name: value(*how, given.get(name.lower())) for name, how in types.fielddefs[kind][1]})


@dataclasses.dataclass
class Entry:
    topic: str
    kind: str
    time_s: float
    """When it is recorded, from the bag's start."""
    fields: dict

    def late(self, by_s):
        return dataclasses.replace(self, time_s=self.time_s + by_s)

    def stamped(self, stamp_s):
        """On any clock."""
        for part in self.fields.get("transforms", [self.fields]):
            part["header"]["stamp"] = header(stamp_s - START_S, "")["stamp"]
        return self


def header(time_s, frame):
    sec, nanosec = divmod(int(START_S) * 10**9 + round(time_s * 1e9), 10**9)
    return {"stamp": {"sec": sec, "nanosec": nanosec}, "frame_id": frame}


def image(time_s, pixels, encoding="bgr8", topic="/camera/color/image_raw", frame=OPTICAL, **fields):
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    about = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1], "encoding": encoding, "data": rows}
    return Entry(topic, "sensor_msgs/msg/Image", time_s, {"header": header(time_s, frame)} | about | fields)


def compressed(time_s, data, form, topic="/camera/color/image_raw/compressed", frame=OPTICAL):
    fields = {"header": header(time_s, frame), "format": form, "data": np.frombuffer(data, np.uint8)}
    return Entry(topic, "sensor_msgs/msg/CompressedImage", time_s, fields)


def encoded(pixels, ending=".png"):
    return cv2.imencode(ending, pixels)[1].tobytes()


def shade(number):
    """A picture that tells its number."""
    return np.full((SIZE[1], SIZE[0], 3), number, np.uint8)


def pictures(count=5, **options):
    return [image(n * STEP_S, shade(n), **options) for n in range(count)]


def depth(time_s, millimetres=2000, topic="/camera/depth/image_raw", size=SIZE, **options):
    return image(time_s, np.full(size[::-1], millimetres, np.uint16), "16UC1", topic, **options)


def info(topic="/camera/color/camera_info", frame=OPTICAL, k=K, size=SIZE, **fields):
    usual = {"width": size[0], "height": size[1], "distortion_model": "plumb_bob", "d": [0] * 5, "k": k}
    usual |= {"header": header(0, frame), "r": np.eye(3), "p": k @ np.eye(3, 4)}
    return Entry(topic, "sensor_msgs/msg/CameraInfo", 0, usual | fields)


def _parts(pose):
    turn = Rotation.from_matrix(pose[:3, :3]).as_quat()
    return dict(zip("xyz", pose[:3, 3], strict=True)), dict(zip("xyzw", turn, strict=True))


def tf(time_s, parent, child, pose, topic="/tf", kind="tf2_msgs/msg/TFMessage"):
    transform = dict(zip(("translation", "rotation"), _parts(pose), strict=True))
    stamped = {"header": header(time_s, parent), "child_frame_id": child, "transform": transform}
    return Entry(topic, kind, time_s, {"transforms": [stamped]})


def static(parent, child, pose):
    return tf(0, parent, child, pose, "/tf_static")


def pose_stamped(time_s, pose, topic="/pose", frame="map"):
    fields = {
        "header": header(time_s, frame),
        "pose": dict(zip(("position", "orientation"), _parts(pose), strict=True)),
    }
    return Entry(topic, "geometry_msgs/msg/PoseStamped", time_s, fields)


def odometry(time_s, pose, topic="/odom", frame="odom", child="base_link"):
    fields = pose_stamped(time_s, pose, frame=frame).fields
    fields |= {"child_frame_id": child, "pose": {"pose": fields["pose"]}}
    return Entry(topic, "nav_msgs/msg/Odometry", time_s, fields)


def imu(time_s, topic="/imu/data", frame="imu_link", **fields):
    values = {"angular_velocity": {"x": 1, "y": 2, "z": 3}, "linear_acceleration": {"z": 9.8}}
    return Entry(topic, "sensor_msgs/msg/Imu", time_s, {"header": header(time_s, frame)} | values | fields)


def write(path, entries, compression=None, storage="MCAP"):
    """A ROS 1 bag if the name ends with .bag, else a ROS 2 bag's folder."""
    if path.suffix == ".bag":
        writer, types, serialise = rosbag1.Writer(path), ROS1, ROS1.serialize_ros1
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        types, serialise = ROS2, ROS2.serialize_cdr
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for entry in sorted(entries, key=lambda each: each.time_s):
            if entry.topic not in connections:
                connections[entry.topic] = writer.add_connection(entry.topic, entry.kind, typestore=types)
            data = serialise(built(types, entry.kind, entry.fields), entry.kind)
            writer.write(connections[entry.topic], int(START_S) * 10**9 + round((entry.time_s + 0.02) * 1e9), data)
    return path


def read(path, **options):
    with Source(path, **options) as source:
        return source.contents, list(source)


def numbers(captures):
    return [int(capture.image[0, 0, 0]) for capture in captures]

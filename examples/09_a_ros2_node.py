"""A ROS 2 node that publishes a depth camera, its pose and its IMU. It needs ROS and the light client, and no OpenCV.

python3 09_a_ros2_node.py --ros-args -p world:=map -r image:=/camera/color/image_rect_color \\
    -r depth:=/camera/aligned_depth_to_color/image_raw -r camera_info:=/camera/color/camera_info
"""

import threading
import time
from collections import deque
from contextlib import suppress
from datetime import timedelta

import numpy as np

from activemem import BlockingMemory, InputError, Unreachable

ENCODINGS = {  # the type of a number, how many a pixel has, and which of them are blue, green and red
    "bgr8": ("u1", 3, [0, 1, 2]),
    "rgb8": ("u1", 3, [2, 1, 0]),
    "bgra8": ("u1", 4, [0, 1, 2]),
    "rgba8": ("u1", 4, [2, 1, 0]),
    "mono8": ("u1", 1, [0, 0, 0]),
    "16UC1": ("u2", 1, 0),  # millimetres
    "32FC1": ("f4", 1, 0),  # metres
}


def array_of(image):
    if image.encoding not in ENCODINGS:
        raise SystemExit(f"cannot read {image.encoding} images: convert them with image_proc")
    number, channels, order = ENCODINGS[image.encoding]
    rows = np.frombuffer(image.data, (">" if image.is_bigendian else "<") + number).reshape(image.height, -1)
    return rows[:, : image.width * channels].reshape(image.height, image.width, channels)[..., order].astype(number)


def matrix_of(transform):
    shift, turn = transform.translation, transform.rotation
    cross = np.array([[0, -turn.z, turn.y], [turn.z, 0, -turn.x], [-turn.y, turn.x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * turn.w * cross + 2 * cross @ cross
    matrix[:3, 3] = shift.x, shift.y, shift.z
    return matrix


def row_of(sample, since):
    stamp, turn, force = sample.header.stamp, sample.angular_velocity, sample.linear_acceleration
    row = np.array(
        [
            stamp.sec - since.sec + (stamp.nanosec - since.nanosec) / 1e9,
            turn.x,
            turn.y,
            turn.z,
            force.x,
            force.y,
            force.z,
        ]
    )
    if sample.angular_velocity_covariance[0] == -1:  # ROS's mark for what is not measured
        row[1:4] = np.nan
    if sample.linear_acceleration_covariance[0] == -1:
        row[4:] = np.nan
    return row


def publish_imu(memory, samples, mount, image, *, camera, taken):
    rows = [row_of(sample, image.header.stamp) for sample in samples]
    memory.publish_imu(rows, camera=camera, time=taken, camera_from_imu=matrix_of(mount) if mount else None)


def publish(memory, image, depth, info, transform, *, camera, world, taken):
    lens = np.reshape(info.p, (3, 4))[:, :3]  # P describes rectified pictures
    is_placed = transform is not None and lens[0, 0] > 0  # an uncalibrated camera sends zeros
    memory.publish_frame(
        array_of(image),
        camera=camera,
        time=taken,
        depth=array_of(depth),
        intrinsics=lens if lens[0, 0] > 0 else None,
        world_from_camera=matrix_of(transform) if is_placed else None,
        world=world,
    )


def main():
    import message_filters
    import rclpy
    import tf2_ros
    from rclpy.duration import Duration
    from rclpy.executors import ExternalShutdownException
    from rclpy.qos import QoSProfile, ReliabilityPolicy
    from rclpy.time import Time
    from sensor_msgs.msg import CameraInfo, Image, Imu

    rclpy.init()
    node = rclpy.create_node("activemem_camera")
    camera, world = node.declare_parameter("camera", "robot").value, node.declare_parameter("world", "map").value
    log, frames = node.get_logger(), tf2_ros.Buffer()
    _listener = tf2_ros.TransformListener(frames, node)  # it listens for as long as it is kept
    newest, arrived = deque(maxlen=1), threading.Event()
    samples = deque(maxlen=2000)  # all of them are sent, also those before a frame that is dropped
    node.create_subscription(
        Imu, "imu", samples.append, QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)
    )

    def receive(*messages):  # the executor only hands over, so /tf keeps flowing and no backlog builds up
        newest.append(messages)
        arrived.set()

    def spin():
        with suppress(ExternalShutdownException):
            rclpy.spin(node)

    def subscribe(kind, topic):  # best effort loses most large images, but is all that some publishers offer
        while not (publishers := node.get_publishers_info_by_topic(topic)):
            log.warning(f"nobody publishes {node.resolve_topic_name(topic)}", throttle_duration_sec=10)
            time.sleep(0.5)
            if not rclpy.ok():
                raise SystemExit
        is_reliable = all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in publishers)
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        return message_filters.Subscriber(node, kind, topic, qos_profile=QoSProfile(depth=5, reliability=reliability))

    with suppress(KeyboardInterrupt), BlockingMemory.connect(patience_s=5) as memory:
        inputs = [subscribe(Image, "image"), subscribe(Image, "depth"), subscribe(CameraInfo, "camera_info")]
        message_filters.ApproximateTimeSynchronizer(inputs, queue_size=10, slop=0.02).registerCallback(receive)
        threading.Thread(target=spin, daemon=True).start()
        while rclpy.ok():
            arrived.clear()
            if not newest:
                if not arrived.wait(2):
                    log.warning("no image, depth and camera_info with matching stamps", throttle_duration_sec=10)
                continue
            image, depth, info = newest.pop()
            stamp = Time.from_msg(image.header.stamp)
            optical = image.header.frame_id
            wait = Duration(seconds=0.2 if frames.can_transform(world, optical, Time()) else 0)
            try:
                transform = frames.lookup_transform(world, optical, stamp, wait).transform
            except tf2_ros.TransformException as error:
                transform = None
                log.warning(f"frames have no pose: {error}", throttle_duration_sec=10)
            age_s = (node.get_clock().now().nanoseconds - stamp.nanoseconds) / 1e9
            if not 0 <= age_s < 10:
                age_s = 0
                samples.clear()  # they need the frames' true times
                log.warning("frames are dated by their arrival: is use_sim_time needed?", throttle_duration_sec=60)
            taken = memory.now() - timedelta(seconds=age_s)  # so neither simulated time nor the robot's clock matters
            try:
                if batch := [samples.popleft() for _ in range(len(samples))]:
                    mount = None
                    with suppress(tf2_ros.TransformException):
                        mount = frames.lookup_transform(optical, batch[0].header.frame_id, Time()).transform
                    try:
                        publish_imu(memory, batch, mount, image, camera=camera, taken=taken)
                    except InputError as error:
                        log.warning(f"the IMU is left out: {error}", throttle_duration_sec=60)
                publish(memory, image, depth, info, transform, camera=camera, world=world, taken=taken)
            except Unreachable as error:
                log.warning(f"frames are dropped until the memory is back: {error}", throttle_duration_sec=10)
    rclpy.try_shutdown()


if __name__ == "__main__":
    main()

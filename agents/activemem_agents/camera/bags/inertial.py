"""Chooses and reads a bag's inertial sensor."""

import math
from functools import lru_cache

from activemem_agents.camera.bags.storage import IMU, Topic
from activemem_agents.camera.bags.streams import Timed
from activemem_agents.camera.bags.topics import ImageTopic, Topics, best, choose_among, has_word, kinship
from activemem_schemas.errors import InputError


def imu_topics(topics: Topics, camera: ImageTopic) -> list[Topic]:
    """The sensor nearest to the camera by name: one topic, or a gyroscope's and an accelerometer's."""
    offered = topics.offered(IMU)
    is_named = any(topic in topics.named for topic in offered)
    if not is_named:
        offered = best(offered, lambda each: (kinship(each.name, camera.name), not _part(each.name)))
    if len(offered) < 2 or sorted(_part(each.name) for each in offered) == ["accel", "gyro"]:
        return offered
    if is_named:
        raise InputError(choose_among("an IMU", offered))
    if len({topics.frame_of(each) for each in offered}) == 1:  # raw and filtered, of one sensor
        return [max(offered, key=lambda each: (each.count, "raw" in each.name))]
    topics.warnings.append(choose_among("an IMU", offered))
    return []


@lru_cache
def _part(topic: str) -> str:
    return next((part for part in ("accel", "gyro") if has_word(topic, part)), "")


def row_of(sample: Timed) -> list[float]:
    """A covariance that begins with -1 marks what is not measured. RealSense leaves that to the topic's name."""
    topic, _, body = sample.message
    row = [sample.time_s]
    for field, other in (("angular_velocity", "accel"), ("linear_acceleration", "gyro")):
        vector, is_absent = getattr(body, field), getattr(body, f"{field}_covariance")[0] == -1
        row += [math.nan] * 3 if is_absent or _part(topic) == other else [vector.x, vector.y, vector.z]
    return row

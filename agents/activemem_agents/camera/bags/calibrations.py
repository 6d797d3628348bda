"""Gives the calibration that holds for a topic's pictures, from its `CameraInfo`."""

from dataclasses import replace
from typing import Any

import numpy as np

from activemem_agents.camera.bags.storage import Bag, Topic
from activemem_agents.camera.bags.topics import ImageTopic
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Size
from activemem_vision.geometry.calibration import Calibration, calibration_of, pair

_TRIES = 5
"""A driver may send zeros until it has loaded its calibration."""


def calibration_in(bag: Bag, info: Topic, image: ImageTopic) -> Calibration:
    """One lens, at the pictures' size: K and D for raw pictures, and P for rectified ones. It keeps P's baseline."""
    for message in bag.first(info, _TRIES):
        if found := calibration_by(message.body, info, image, image.size):
            return found
    raise InputError(f"{info.name} is all zeros, as from a camera that was never calibrated")


def calibration_by(body: Any, info: Topic, image: ImageTopic, image_size: Size) -> Calibration | None:
    """That of one message, unless it is all zeros."""
    fields = {name.lower(): value for name, value in vars(body).items()}  # ROS 1 has capitals
    if not (fields["k"][0] or fields["p"][0]):
        return None
    projection = np.array(fields["p"]).reshape(3, 4)
    matrix = np.array(fields["k"]).reshape(3, 3)
    model, distortion, turn = fields["distortion_model"], fields["d"], fields["r"]
    if (image.is_rectified and projection[0, 0]) or not matrix[0, 0]:
        matrix, turn = projection[:, :3].copy(), np.eye(3)
    if image.is_rectified or not fields["k"][0] or not len(distortion):
        model, distortion = "plumb_bob", np.zeros(5)
    size = fields["width"] or image_size[0], fields["height"] or image_size[1]
    # Some drivers state the size and the matrices after cropping and binning, and leave those fields set.
    if size != image_size:
        crop, binning = fields["roi"], (fields["binning_x"] or 1, fields["binning_y"] or 1)
        size = (crop.width or size[0]) // binning[0], (crop.height or size[1]) // binning[1]
        window = np.diag([1 / binning[0], 1 / binning[1], 1]) @ [
            [1, 0, -crop.x_offset],
            [0, 1, -crop.y_offset],
            [0, 0, 1],
        ]
        matrix, projection = window @ matrix, window @ projection
    described = {"width": size[0], "height": size[1], "K": matrix, "R": turn, "P": projection}
    found = calibration_of(described | {"distortion_model": model, "D": distortion}, info.name)
    try:
        return Calibration(found.size, found.right or found.left).for_size(image_size)
    except InputError as error:
        raise InputError(f"{info.name}: {error}") from None


def paired(left: Calibration, right: Calibration, right_from_left: Array | None) -> Calibration:
    """By the baseline in the right camera's P, or else by the transform between the two."""
    if right.left.offset_m > left.left.offset_m:
        return replace(left, right=right.left)
    if right_from_left is None or not right_from_left[:3, 3].any():
        raise InputError("the right camera's P has no baseline, and no fixed transform joins the two cameras")
    return pair(left, right, right_from_left)

"""Stereo frames and devices in the tracker's terms, for the agent and for `activemem device`."""

import numpy as np

from activemem import Frame
from activemem_agents.outside_in.blobs import StereoPair
from activemem_schemas.kinds.devices import Device
from activemem_vision.geometry import Array

STEREO = "@baseline-m and right and intrinsics"
"""An XPath predicate for the frames of a calibrated pair."""


def model_of(device: Device) -> Array:
    return np.reshape(device.markers, (-1, 3))


def pair_of(frame: Frame) -> StereoPair:
    assert frame.intrinsics and frame.baseline_m
    return StereoPair(frame.intrinsics, frame.baseline_m)

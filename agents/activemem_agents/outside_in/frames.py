"""Reads stereo frames and devices from the memory, for the agent and for `activemem device`."""

import asyncio

import numpy as np

from activemem import Frame, Memory
from activemem.pictures import decode_grey
from activemem_agents.outside_in.blobs import Pair
from activemem_schemas.kinds.devices import Device
from activemem_vision.geometry import Array

STEREO = "@baseline-m and right and intrinsics"
"""An XPath predicate for the frames of a calibrated pair."""


def model_of(device: Device) -> Array:
    return np.reshape(device.markers, (-1, 3))


def pair_of(frame: Frame) -> Pair:
    assert frame.intrinsics and frame.baseline_m
    return Pair(frame.intrinsics, frame.baseline_m)


async def read_pair(memory: Memory, frame: Frame) -> tuple[Array, Array]:
    """Both images, in grey. Raises `NotFound` if they have expired."""
    assert frame.right
    left, right = await asyncio.gather(memory.read(frame.image), memory.read(frame.right))
    return await asyncio.to_thread(lambda: (decode_grey(left), decode_grey(right)))

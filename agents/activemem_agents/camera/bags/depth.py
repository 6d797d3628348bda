"""Finds a bag's depth, and brings it into the view of the pictures."""

from collections.abc import Callable

import cv2
import numpy as np

from activemem_agents.camera import depth
from activemem_agents.camera.bags.poses import Frames
from activemem_agents.camera.bags.topics import ImageTopic, says_aligned
from activemem_agents.camera.bags.transforms import Chain, at_rest
from activemem_agents.camera.bags.zoom import Zoom
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Size, camera_matrix, distortion_of
from activemem_vision.geometry.calibration import Calibration
from activemem_vision.geometry.registration import Registration


class Depth:
    def __init__(
        self,
        topic: ImageTopic,
        camera: ImageTopic,
        frames: Frames,
        calibration_of: Callable[[ImageTopic], Calibration | None],
        scale: float | None,
        is_named: bool,
    ) -> None:
        """Raises `InputError` if it is another camera's and cannot be registered."""
        self.topic, self._scale, self._frames = topic, scale, frames
        self._mount = frames.camera if topic.frame == camera.frame else frames.mount_of(topic)
        chain = frames.tree.chain(frames.camera.frame, self._mount.frame)
        own, target = calibration_of(topic), calibration_of(camera)
        is_alike = not own or not target or _alike(own, target)
        may_be_aligned = bool(target) and is_alike and topic.size == camera.size
        if chain is None or not topic.frame:
            is_vouched_for = topic.frame == camera.frame or (may_be_aligned and (is_named or not topic.frame))
            chain, is_aligned = None, says_aligned(topic) or (is_vouched_for and is_alike)
        else:
            is_aligned = np.allclose(self._between(at_rest(chain)), np.eye(4), atol=1e-5)
        self.chain: Chain = []
        """From the camera's mount to the depth camera's, if it is registered."""
        self._registration: Registration | None = None
        if is_aligned and (says_aligned(topic) or is_alike):
            depth.fitted(topic.first, camera.size, "it")
        elif chain is None:
            way_out = f"; if it is aligned with the pictures all the same, give --topic {topic.name}" * may_be_aligned
            raise InputError(
                f"it is another camera's, and no transform joins {topic.frame!r} to {camera.frame!r}{way_out}"
            )
        elif not own or not target:
            lacking = camera if own else topic
            raise InputError(f"it is another camera's, and there is no calibration of {lacking.name} to register it by")
        else:
            self.chain, self._registration = chain, Registration(own, target)

    def _between(self, mount_from_mount: Array) -> Array:
        return np.asarray(self._frames.camera.frame_from_camera.T @ mount_from_mount @ self._mount.frame_from_camera)

    def millimetres(self, stored: Array, size: Size, mount_from_mount: Array, zoom: Zoom | None) -> Array:
        """For a picture that had this size before the zoom was undone."""
        depth_mm = depth.to_millimetres(stored, self._scale)
        if self._registration:
            between = self._between(mount_from_mount)
            return self._registration.apply(depth.fitted(depth_mm, self.topic.size, "it"), between)
        depth_mm = depth.fitted(depth_mm, size, "it")
        return zoom.undone(depth_mm, cv2.INTER_NEAREST) if zoom else depth_mm

    def __str__(self) -> str:
        scale = self._scale or depth.usual_scale(self.topic.first)
        median_m = depth.median_m(self.topic.first, scale)
        how = f"registered from the frame {self._mount.frame}" if self._registration else "aligned with the pictures"
        return f"{self.topic}, {scale:g} a metre{f', about {median_m:.2f} m away' if median_m else ''}, {how}"


def _alike(first: Calibration, second: Calibration) -> bool:
    """Whether they differ only in resolution, to within a pixel or so."""
    try:
        one, other = first.for_size(second.size).left.intrinsics, second.left.intrinsics
    except InputError:
        return False
    same_matrix = np.allclose(camera_matrix(one), camera_matrix(other), atol=second.size[0] / first.size[0])
    return same_matrix and np.allclose(distortion_of(one)[:5], distortion_of(other)[:5], atol=1e-3)

"""Makes a frame's parts from a robot's arrays, checking what is easy to get wrong."""

from datetime import datetime, timezone
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from activemem.pictures import Array, encode_depth, encode_image
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.cameras import Intrinsics, Placement
from activemem_schemas.pictures import MAX_FRAME_PIXELS, check_size
from activemem_schemas.stillness import cells_of


def encoded(image: Array, depth: Array | None, right: Array | None) -> tuple[dict[str, Any], Array]:
    """A frame's fields for its pictures, and its image's `cells_of`."""
    if isinstance(image, np.ndarray) and image.ndim >= 2:
        check_size(image.shape[1], image.shape[0], MAX_FRAME_PIXELS)
    fields = {"image": encode_image(image), "height": image.shape[0], "width": image.shape[1]}
    for name, other, encode in (("depth", depth, encode_depth), ("right", right, encode_image)):
        if other is not None:
            if np.shape(other)[:2] != image.shape[:2]:
                raise InputError(f"`{name}` has the shape {np.shape(other)}, the image {image.shape}: align them first")
            fields[name] = encode(np.asarray(other))
    return fields, cells_of(image)


def time_of(seconds: SupportsFloat) -> datetime:
    try:
        return datetime.fromtimestamp(float(seconds), timezone.utc)
    except (OSError, OverflowError, ValueError):
        raise InputError(f"{seconds} is no time in seconds since 1970; is it in milliseconds or nanoseconds?") from None


def intrinsics_of(values: Intrinsics | ArrayLike) -> Intrinsics:
    if isinstance(values, Intrinsics):
        return values
    matrix = np.asarray(values, float)
    matrix = matrix.reshape(3, 3) if matrix.shape == (9,) else matrix  # as ROS's CameraInfo has it
    if matrix.shape != (3, 3) or not np.allclose(matrix[2], (0, 0, 1)) or not (matrix.diagonal() > 0).all():
        raise InputError("intrinsics are an `Intrinsics`, or the matrix [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    return Intrinsics(fx=matrix[0, 0], fy=matrix[1, 1], cx=matrix[0, 2], cy=matrix[1, 2])


def placement_of(values: ArrayLike, world: str, map_revision: int | None = None) -> Placement:
    return Placement(world=world, world_from_camera=motion_of(values, "world_from_camera"), map_revision=map_revision)


def motion_of(values: ArrayLike, name: str) -> tuple[float, ...]:
    matrix = np.asarray(values, float)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or not np.allclose(matrix[3], (0, 0, 0, 1)):
        raise InputError(f"`{name}` is a 4x4 matrix of finite numbers whose last row is 0 0 0 1")
    rotation = matrix[:3, :3]
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) or np.linalg.det(rotation) < 0:
        raise InputError(f"the top left 3x3 of `{name}` is not a rotation")
    return tuple(matrix.ravel().tolist())

"""Makes a `Frame` from a robot's arrays, checking what is easy to get wrong."""

from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike

from activemem._transaction import new_id
from activemem.pictures import Array, encode_depth, encode_image
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.cameras import Frame, Intrinsics, Placement
from activemem_schemas.pictures import MAX_FRAME_PIXELS, check_size


def make_frame(
    image: Array,
    *,
    camera: str,
    time: datetime,
    depth: Array | None,
    right: Array | None,
    baseline_m: float | None,
    intrinsics: Intrinsics | ArrayLike | None,
    world_from_camera: ArrayLike | None,
    world: str,
    last: bool,
) -> Frame:
    if isinstance(image, np.ndarray) and image.ndim >= 2:
        check_size(image.shape[1], image.shape[0], MAX_FRAME_PIXELS)
    blob = encode_image(image)
    height, width = image.shape[:2]
    for name, other in (("depth", depth), ("right image", right)):
        if other is not None and other.shape[:2] != (height, width):
            raise InputError(f"the {name} has the shape {other.shape}, the image {image.shape}: align them first")
    if world_from_camera is not None and intrinsics is None:
        raise InputError("a pose is of no use without the camera's `intrinsics=`")
    if time.tzinfo is None:
        raise InputError("a frame's time needs its zone: use `memory.now()`, or `datetime.now(timezone.utc)`")
    return Frame(
        id=new_id(),
        time=time,
        camera=camera,
        width=width,
        height=height,
        baseline_m=baseline_m,
        last=last,
        image=blob,
        depth=None if depth is None else encode_depth(depth),
        right=None if right is None else encode_image(right),
        intrinsics=intrinsics if intrinsics is None or isinstance(intrinsics, Intrinsics) else _from_matrix(intrinsics),
        placement=None if world_from_camera is None else _placement(world_from_camera, world),
    )


def _from_matrix(values: ArrayLike) -> Intrinsics:
    matrix = np.asarray(values, float)
    if matrix.shape != (3, 3) or not np.allclose(matrix[2], (0, 0, 1)) or not (matrix.diagonal() > 0).all():
        raise InputError("intrinsics are an `Intrinsics`, or the matrix [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    return Intrinsics(fx=matrix[0, 0], fy=matrix[1, 1], cx=matrix[0, 2], cy=matrix[1, 2])


def _placement(values: ArrayLike, world: str) -> Placement:
    matrix = np.asarray(values, float)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or not np.allclose(matrix[3], (0, 0, 0, 1)):
        raise InputError("`world_from_camera` is a 4x4 matrix of finite numbers whose last row is 0 0 0 1")
    rotation = matrix[:3, :3]
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) or np.linalg.det(rotation) < 0:
        raise InputError("the top left 3x3 of `world_from_camera` is not a rotation")
    return Placement(world=world, world_from_camera=tuple(matrix.ravel().tolist()))

"""Boxes, cameras, homographies, rigid motions and planes.

The server uses these too, so OpenCV and SciPy are imported only in the functions that call them.
"""

from activemem_vision.arrays import Array
from activemem_vision.geometry.boxes import (
    Box,
    Size,
    area,
    centre,
    centred,
    corners,
    crop,
    full_box,
    intersection,
    overlap,
    padded,
    relative,
    shared_area,
)
from activemem_vision.geometry.cameras import (
    camera_matrix,
    distortion_of,
    intrinsics_of,
    project,
    projection_slopes,
    rays,
    scale_intrinsics,
)
from activemem_vision.geometry.homographies import mapped, scaling, shift
from activemem_vision.geometry.motions import (
    align,
    angle_between_deg,
    angle_deg,
    from_tum,
    invert,
    look_at,
    matrix_of,
    normalised,
    quaternions_of,
    rigid,
    stepped,
    transform,
)
from activemem_vision.geometry.planes import fit_plane, inside_by, normal_of, plane_frame

__all__ = [
    "Array", "Box", "Size", "align", "angle_between_deg", "angle_deg", "area", "camera_matrix", "centre", "centred",
    "corners", "crop", "distortion_of", "fit_plane", "from_tum", "full_box", "inside_by", "intersection",
    "intrinsics_of", "invert", "look_at", "mapped", "matrix_of", "normal_of", "normalised", "overlap", "padded",
    "plane_frame", "project", "projection_slopes", "quaternions_of", "rays", "relative", "rigid", "scale_intrinsics",
    "scaling", "shared_area", "shift", "stepped", "transform",
]  # fmt: skip

"""Where cameras have been."""

from pydantic import field_validator

from activemem_schemas.document import Document
from activemem_schemas.fields import Numbers


class Trajectory(Document, layer="episodic"):
    """A piece of one camera's path, thinned. A camera that stands still adds none."""

    camera: str
    world: str
    poses: Numbers
    """`t x y z qx qy qz qw` for each, as in a TUM file: camera-to-world, with `t` in seconds after `time`."""

    @field_validator("poses")
    @classmethod
    def _whole(cls, poses: Numbers) -> Numbers:
        if len(poses) % 8 or not all(any(poses[start : start + 4]) for start in range(4, len(poses), 8)):
            raise ValueError("each pose is eight numbers, t x y z qx qy qz qw, and its quaternion is not zero")
        return poses

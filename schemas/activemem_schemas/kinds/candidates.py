"""What nobody taught."""

from pydantic import NonNegativeInt, PositiveInt

from activemem_schemas.document import Document
from activemem_schemas.element import Blob
from activemem_schemas.fields import Box, Text, Time, Vector3
from activemem_schemas.kinds.cameras import Intrinsics, Placement


class Candidate(Document, layer="episodic"):
    """One untaught physical thing in one place. Its time is when it was first seen there.

    `camera`, `box`, `width`, `height`, `framing`, `intrinsics` and `placement` are of the frame that gave the crop.
    """

    last_seen: Time
    gone: Time | None = None
    """When its place was first seen empty. If the thing comes back, that is another candidate."""
    sightings: PositiveInt = 1
    """The number of keyframes that showed it."""
    camera: str
    box: Box
    width: PositiveInt
    height: PositiveInt
    crop_box: Box
    """The part of the frame that `crop` shows, perhaps scaled down: the box and a margin."""
    crop_time: Time
    crop_bytes: NonNegativeInt = 0
    world: str | None = None
    position: Vector3 | None = None
    uncertainty_m: float | None = None
    """One standard deviation of the position, in its worst direction."""
    size_m: float | None = None
    framing: str | None = None
    """Equal for pictures that a camera without a pose took from one place, at one resolution."""
    networks: str
    """The name of the networks that made `descriptors`, which can be compared only under the same name."""
    descriptors: Text
    """As `activemem_schemas.descriptors` packs them."""
    crop: Blob
    """A JPEG."""
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None

    def box_in_crop(self, crop_width: int, crop_height: int) -> tuple[float, float, float, float]:
        """The thing's box in the pixels of the decoded crop."""
        (x, y, width, height), (left, top, across, down) = self.box, self.crop_box
        wide, high = crop_width / across, crop_height / down
        return (x - left) * wide, (y - top) * high, width * wide, height * high

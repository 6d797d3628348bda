"""What nobody taught."""

from datetime import datetime
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from activemem_schemas.document import Document
from activemem_schemas.element import Blob, Element
from activemem_schemas.fields import Box, Text, Time, Vector3
from activemem_schemas.kinds.anchors import Site
from activemem_schemas.kinds.cameras import Intrinsics, Placement

Missed = Literal["hidden", "missing"]


class Stay(Element):
    since: Time
    last_seen: Time
    gone: Time


class Candidate(Document, layer="episodic"):
    """One untaught physical thing in one place. Its time is when it was first seen there.

    `camera`, `box`, `width`, `height`, `framing`, `intrinsics` and `placement` are of the frame that gave the crop.
    """

    last_seen: Time
    gone: Time | None = None
    """When its place was first seen empty, unless it has come back."""
    doubt: Missed | None = None
    """Since `last_seen` its place has been covered, or empty too briefly for `gone`."""
    returned: Time | None = None
    """When it came back, if it has been away."""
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
    plane: str | None = None
    framing: str | None = None
    """Equal for pictures that a camera without a pose took from one place, at one resolution."""
    networks: str
    """The name of the networks that made `descriptors`, which can be compared only under the same name."""
    descriptors: Text
    """As `activemem_schemas.descriptors` packs them."""
    meaning: Text | None = None
    """What the crop shows, for search by words: a packed `activemem_schemas.descriptors.Meaning`."""
    crop: Blob
    """A JPEG."""
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None
    earlier: list[Stay] = []
    """The last few stays before `returned`, oldest first."""

    @property
    def site(self) -> Site:
        return Site(**self.model_dump(include=Site.model_fields.keys() - {"doubt"}), seen=self.crop_time)

    @property
    def stays(self) -> list[tuple[datetime, datetime, datetime | None]]:
        """When it came, was last seen and was found gone, oldest first."""
        since = min(self.returned or self.time or self.last_seen, self.last_seen)
        return [*((each.since, each.last_seen, each.gone) for each in self.earlier), (since, self.last_seen, self.gone)]

    def box_in_crop(self, crop_width: int, crop_height: int) -> tuple[float, float, float, float]:
        """The thing's box in the pixels of the decoded crop."""
        (x, y, width, height), (left, top, across, down) = self.box, self.crop_box
        wide, high = crop_width / across, crop_height / down
        return (x - left) * wide, (y - top) * high, width * wide, height * high


class LastSeen(Element):
    candidate: str
    last_seen: Time


class CandidatePresence(Document, layer="episodic", fleeting=True):
    """The candidates that a camera has seen since they were last written. Its newest replaces its earlier ones."""

    camera: str
    seen: list[LastSeen] = []


class Recognised(Element):
    box: Box


class Proposals(Document, layer="feature", fleeting=True):
    """All that could be a thing or a person in a keyframe. It has the frame's time.

    Recognition writes these only while an agent that provides candidates runs for the camera.
    """

    camera: str
    frame: str
    networks: str
    table: Blob
    """NumPy's `.npy`: a record for each proposal, with its box, log odds and embedding."""
    recognised: list[Recognised] = []
    """Where taught objects were found."""
    placement: Placement | None = None

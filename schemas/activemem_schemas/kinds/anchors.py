"""Objects over time: the evidence, the belief, and what happened."""

from typing import Literal

from activemem_schemas.document import Document
from activemem_schemas.element import Blob, Element
from activemem_schemas.fields import Box, Label, Probability, Text, Time, Vector3
from activemem_schemas.kinds.cameras import Intrinsics, Placement

EpisodeType = Literal["appeared", "moved", "removed", "returned"]
Doubt = Literal["hidden", "missing", "look-alike"]


class Recalled(Element):
    """The candidate that a sighting was made from, with what it takes to make it one again."""

    candidate: str
    lesson: tuple[str, ...]
    """The views by which it was recognised."""
    until: Time
    """The end of the stay, as far as candidates told it."""
    expires: Time | None = None
    crop_box: Box
    """Outside it, the sighting's picture is grey."""
    networks: str
    descriptors: Text
    meaning: Text | None = None


class Sighting(Document, layer="episodic"):
    """A hypothesis worth keeping, with the whole frame unless that had expired. `empty` shows the object gone."""

    label: Label
    camera: str
    box: Box
    score: Probability
    anchor: str | None = None
    empty: bool = False
    width: int | None = None
    height: int | None = None
    image: Blob | None = None
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None
    position_in_camera: Vector3 | None = None
    framing: str | None = None
    recalled: Recalled | None = None
    """It is from before the object was taught."""


class Site(Element):
    """A place where an object was `seen`: a box in a camera's image and, where it is known, a position."""

    camera: str
    box: Box
    seen: Time | None = None
    world: str | None = None
    position: Vector3 | None = None
    uncertainty_m: float | None = None
    size_m: float | None = None
    plane: str | None = None
    position_in_camera: Vector3 | None = None
    framing: str | None = None
    doubt: Literal["look-alike"] | None = None
    """The object was not recognised clearly there."""


class Anchor(Document, layer="episodic"):
    """One physical object, and where it is believed to be. It is derived from the sighting that `image` shows.

    Its time is when it came to this place, or was found gone from it.
    """

    label: Label
    state: Literal["present", "removed"]
    reliability: Probability
    last_seen: Time
    camera: str
    box: Box
    world: str | None = None
    position: Vector3 | None = None
    uncertainty_m: float | None = None
    """One standard deviation of the position, in its worst direction."""
    size_m: float | None = None
    plane: str | None = None
    position_in_camera: Vector3 | None = None
    """Where there is no `position`: metres to the right of, below and ahead of the camera as it stood for `image`."""
    framing: str | None = None
    """Equal for pictures that a camera without a pose took from one place, at one resolution."""
    strength: Probability | None = None
    """The mean of its best scores, which a look-alike is measured against."""
    maybe: str | None = None
    """Another anchor that this may be. Until that one's place is looked at, this one has no episode."""
    doubt: Doubt | None = None
    """`hidden`: its place is covered or, once removed, it vanished at `cover`. `missing`: its place was empty when the
    camera stopped. `look-alike`: it may be one."""
    cover: str | None = None
    """The anchor that it may be under, behind or inside."""
    assisted: bool = False
    """Its scores alone are too doubtful, and it is believed because of its context."""
    episode: str | None = None
    """Its latest."""
    image: Blob | None = None
    look_alikes: list[Site] = []
    """Where something else is mistaken for it."""


class Seen(Element):
    """A later `last_seen` for an anchor. It holds only while the anchor has this revision."""

    anchor: str
    revision: int
    last_seen: Time


class Presence(Document, layer="episodic", fleeting=True):
    """The anchors that a camera has seen since they were last written. A camera's newest replaces its earlier ones."""

    camera: str
    seen: list[Seen] = []


class Beside(Element):
    """An anchor that was close by."""

    anchor: str
    distance_m: float | None = None


class Episode(Document, layer="episodic"):
    """Something that happened to an anchor, derived from the sightings that `before` and `after` show, in that order.

    While an object is still being carried, its `moved` episode is replaced with one that ends where it has got to.
    An episode is also replaced when the position or the plane of its destination is found later.
    """

    type: EpisodeType
    label: Label
    anchor: str
    reliability: Probability = 1
    empty_box: Box | None = None
    """For `removed`, the empty place in `after`."""
    cover: str | None = None
    """For `removed`, the anchor at which it vanished, and which it may be in or behind."""
    origin: Site | None = None
    destination: Site | None = None
    before: Blob | None = None
    after: Blob | None = None
    beside: list[Beside] = []


class Waypoint(Element):
    """A moment in one `stay` of an anchor at one place: it came there, was last seen there, or was found gone."""

    role: Literal["arrived", "seen", "gone"]
    time: Time
    stay: str
    follows: str | None = None
    """For `arrived`, the stay that it was seen to leave."""
    episode: str
    """The id of the episode that begins here, if one does."""
    type: EpisodeType | None = None
    sighting: str | None = None
    reliability: Probability
    empty_box: Box | None = None
    cover: str | None = None
    site: Site
    image: Blob | None = None
    beside: list[Beside] = []


class Withdrawal(Document, layer="episodic"):
    """The stay that a correction took out of an anchor's past. It is derived from that, and from the sightings."""

    label: Label
    anchor: str
    since: Time
    until: Time
    strength: Probability | None = None
    waypoints: list[Waypoint] = []
    """All that an undo must put back, which includes the near ends of the stays on either side."""

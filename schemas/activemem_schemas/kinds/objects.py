"""What the memory has been taught."""

from typing import Literal

from activemem_schemas.document import Document
from activemem_schemas.element import Blob, Element
from activemem_schemas.fields import Box, Label, Time, Vector2
from activemem_schemas.kinds.cameras import Intrinsics, Placement
from activemem_schemas.kinds.dead_letters import DeadLetter

LEAST_SIDE_PX = 8
"""Of an object that can be learned."""


class View(Document, layer="pictorial"):
    """A picture that teaches an object. Without a box, the object is what stands out from the picture's rim."""

    label: Label
    box: Box | None = None
    origin: Literal["user", "track"] = "user"
    """`track` if the learning agent took it from a track that geometry confirmed."""
    viewpoint: Vector2 | None = None
    """Where the camera stood round the object, as azimuth and elevation in degrees, for active recognition."""
    image: Blob
    depth: Blob | None = None
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None


class Learned(Element):
    view: str


class ObjectModel(Document, layer="feature"):
    """What an object looks like, derived from its views with the embedding that it names."""

    label: Label
    embedding: str
    stage: Literal["quick", "consolidated"] = "quick"
    threshold: float | None = None
    """The score below which a thing is unknown."""
    basis: str = ""
    """A digest of the views and corrections that it was made from."""
    features: Blob
    learned: list[Learned] = []


class Correction(Document, layer="pictorial"):
    """The thing in this picture is not the object `label`. It is `actual`, if that is given."""

    label: Label
    box: Box | None = None
    anchor: str | None = None
    """The anchor that was mistaken. Anchoring withdraws one stay of it, until this document is removed."""
    at: Time | None = None
    """A time in that stay. Without one, it is the latest."""
    actual: Label | None = None
    image: Blob


class Rename(Document, layer="episodic"):
    """The object `old` is called `label` from now on. The server sees to that as it inserts this document."""

    label: Label
    old: Label
    merge: bool = True
    """If that name is taken, the two become one. Without `merge`, the rename is then refused."""


SECOND_LABEL = {Correction.KIND: "actual", Rename.KIND: "old", DeadLetter.KIND: "other-label"}
"""Kinds that are about two objects, and the attribute that names the other one."""

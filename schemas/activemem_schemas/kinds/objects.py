"""What the memory has been taught."""

from activemem_schemas.document import Document
from activemem_schemas.element import Blob
from activemem_schemas.fields import Box, Label
from activemem_schemas.kinds.cameras import Intrinsics, Placement


class View(Document, layer="pictorial"):
    """A picture that teaches an object. Without a box, the object fills it."""

    label: Label
    box: Box | None = None
    image: Blob
    depth: Blob | None = None
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None


class ObjectModel(Document, layer="feature"):
    """What an object looks like, derived from its views with the embedding that it names."""

    label: Label
    embedding: str
    features: Blob


class Correction(Document, layer="episodic"):
    """The user says that what a picture shows is not this object. Without a box, the mistaken thing fills it."""

    label: Label
    anchor: str | None = None
    actual: Label | None = None
    box: Box | None = None
    image: Blob


class Rename(Document, layer="episodic"):
    """The user gives the object that was called `old` a new label."""

    label: Label
    old: Label

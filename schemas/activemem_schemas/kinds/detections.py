"""What was seen in single frames."""

from typing import Literal

from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.fields import Box, Label, Probability, Vector3
from activemem_schemas.kinds.cameras import Intrinsics, Placement


class Hypothesis(Document, layer="episodic", fleeting=True):
    """An object that seems to be in a frame. It has the frame's time, and is derived from the model that found it."""

    label: Label
    camera: str
    frame: str
    box: Box
    score: Probability
    track: str | None = None
    """Set by a tracker, and the same for as long as it follows one object."""
    state: Literal["visible", "inferred", "lost"] = "visible"
    position: Vector3 | None = None
    """In the placement's world, from a detector that measures it itself."""
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None


class Sought(Element):
    label: Label


class Observation(Document, layer="episodic", fleeting=True):
    """A frame was searched for these labels. It has the frame's time, and follows the hypotheses that were found."""

    camera: str
    frame: str
    width: int
    height: int
    sought: list[Sought] = []
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None

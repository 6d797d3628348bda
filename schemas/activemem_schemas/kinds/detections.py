"""What was seen in single frames."""

from collections.abc import Iterable
from typing import Any, Literal

from typing_extensions import Self

from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.fields import Box, Label, Probability, Vector3
from activemem_schemas.kinds.cameras import Frame, Intrinsics, Placement


def _about(frame: Frame) -> dict[str, Any]:
    return {"frame": frame.id} | {name: getattr(frame, name) for name in ("camera", "time", "intrinsics", "placement")}


class Hypothesis(Document, layer="episodic", fleeting=True):
    """An object that seems to be in a frame. It has the frame's time, and is derived from the model that found it."""

    label: Label
    camera: str
    frame: str
    box: Box
    score: Probability
    track: str | None = None
    """Set by a tracker, and the same for as long as it follows one object."""
    carried: bool = False
    """The label was carried over from an earlier frame, not recognised in this one, so it is no evidence of itself."""
    state: Literal["visible", "inferred", "lost"] = "visible"
    position: Vector3 | None = None
    """In the placement's world, from a detector that measures it itself."""
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None

    @classmethod
    def of(cls, frame: Frame, **values: Any) -> Self:
        """One with the frame's camera, time and geometry."""
        return cls(**_about(frame) | values)


class Sought(Element):
    label: Label


class Region(Element):
    """Something that stands out in a frame, taught or not. A `person` may be only an arm or a hand."""

    shows: Literal["object", "person"]
    box: Box


class Observation(Document, layer="episodic", fleeting=True):
    """A frame was searched for these labels. It has the frame's time, and follows the hypotheses that were found."""

    camera: str
    frame: str
    width: int
    height: int
    sought: list[Sought] = []
    regions: list[Region] = []
    """They tell a place that is covered from one that is empty."""
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None

    @classmethod
    def of(cls, frame: Frame, labels: Iterable[str], regions: Iterable[Region] = ()) -> Self:
        sought = [Sought(label=label) for label in labels]
        return cls(**_about(frame), width=frame.width, height=frame.height, sought=sought, regions=list(regions))

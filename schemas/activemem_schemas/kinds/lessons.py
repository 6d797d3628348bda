"""What a user asks of the tracking and teaching agents, and what they answer."""

from typing import Annotated, Literal

from pydantic import Field

from activemem_schemas.document import Document
from activemem_schemas.element import Blob
from activemem_schemas.fields import Box, Label, Vector2
from activemem_schemas.kinds.cameras import Intrinsics, Placement


class TrackRequest(Document, layer="episodic"):
    """Follow this box until the request is removed. The hypotheses have the request's id as their track."""

    label: Label
    camera: str
    box: Box
    frame: str | None = None
    """The frame that the box was drawn on; without one, the camera's newest."""
    ended: str | None = None
    """Set by the agent: why it stopped."""


class Lesson(Document, layer="episodic"):
    """Learn the object in `box`, else at `point`, else in the middle of the image. Remove the lesson to end it.

    The agent keeps `state`, `accepted` and `message` up to date, and writes hypotheses whose track is this id.
    """

    label: Label
    camera: str
    frame: str | None = None
    """The frame that the user pointed at; without one, or once it has expired, the camera's newest."""
    point: Vector2 | None = None
    box: Box | None = None
    views: Annotated[int, Field(ge=1, le=12)] = 5
    """How many accepted views complete the lesson."""
    state: Literal["asked", "following", "lost", "done", "failed"] = "asked"
    accepted: int = 0
    message: str = ""
    """What to tell the user."""


class ViewProposal(Document, layer="episodic"):
    """A view that waits for the user's verdict."""

    label: Label
    lesson: str
    box: Box
    image: Blob
    depth: Blob | None = None
    intrinsics: Intrinsics | None = None
    placement: Placement | None = None


class ViewVerdict(Document, layer="episodic"):
    """The agent removes this and the proposal, and stores an accepted one as a view."""

    proposal: str
    accept: bool

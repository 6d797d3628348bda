"""Active recognition: the request to identify an object, and the advice on where to look from."""

from typing import Literal

from pydantic import field_validator

from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.fields import Box, Label, Probability, Vector3


class Inspection(Document, layer="episodic"):
    """Find out what the object in `box` is, or the one nearest the middle of the image. Remove this to stop."""

    camera: str
    box: Box | None = None
    policy: Literal["planned", "learned"] = "planned"
    up: Vector3 = (0, 0, 1)
    """In the camera's world: the axis about which the object may have been turned."""

    @field_validator("up")
    @classmethod
    def _has_length(cls, up: Vector3) -> Vector3:
        if not any(up):
            raise ValueError("`up` is a direction, so it cannot be 0 0 0")
        return up


class Candidate(Element):
    label: Label
    probability: Probability


class NextView(Document, layer="episodic"):
    """What is believed so far, and while `looking`, the view that should tell most. Replaced at each step."""

    inspection: str
    camera: str
    state: Literal["looking", "decided", "undecided"]
    hint: str
    views: int = 0
    entropy_bits: float | None = None
    label: Label | None = None
    """The most probable object."""
    turn_deg: float | None = None
    """Its most probable pose: how far it is turned about `up` from where it stood when it was taught."""
    azimuth_deg: float | None = None
    elevation_deg: float | None = None
    direction: Vector3 | None = None
    """From the object to where the camera should go, in its world, if it has a pose."""
    candidate: list[Candidate] = []

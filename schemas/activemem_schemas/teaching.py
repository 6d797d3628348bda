"""The JSON of the calls that teach, correct and recognise."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from activemem_schemas.fields import Box, Label
from activemem_schemas.model import Model

MOST_PICTURES = 200
"""In one call to teach."""


class KeptPicture(Model, extra="forbid"):
    """`POST /v1/pictures?box=`: a photo as it is stored, upright and perhaps smaller, with the box scaled to match."""

    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    box: Box | None = None


class NewViews(Model, extra="forbid"):
    """`POST /v1/views`, which stores all or none."""

    label: Label
    pictures: list[KeptPicture] = Field(min_length=1, max_length=MOST_PICTURES)
    turntable: float | None = Field(None, ge=-90, le=90)
    """The pictures go once round the object, the camera moving right, this many degrees above it."""


class Taught(Model):
    """The object's id, its label now, and the ids of the views of these pictures, whether new or there before."""

    object: str
    label: str
    views: list[str]
    recalled: int | None = None
    """How many candidates have become its past. None if they have yet to be compared with it."""


class ViewRecord(Model):
    """A view that the `user` gave or a `track` added, or a `correction`, which may say what the thing `actual`ly is."""

    id: str
    label: str
    origin: Literal["user", "track", "correction"]
    time: datetime
    sha256: str
    box: Box | None = None
    actual: str | None = None


class Views(Model):
    """What an object is learned from, without what is `dropped`: the ids that were named, then what goes with them."""

    label: str
    views: list[ViewRecord]
    dropped: list[ViewRecord] = []


class Readiness(Model):
    """`GET /v1/readiness`. What is `not_learned` is not looked for; an `unfinished` one's scores may change."""

    models: int
    not_learned: list[str]
    unfinished: list[str]
    soon: bool
    """They are few, or there is no model yet, and an agent is learning them: a wait would help."""


class Detection(Model):
    """`score` is the probability that the label is right. `box` is `x, y, w, h` in the upright picture's pixels."""

    label: str
    score: float
    box: tuple[int, int, int, int]


class Recognized(Model):
    """`POST /v1/recognize`, best first, with the labels that `Readiness` would name."""

    objects: list[Detection]
    not_learned: list[str] = []
    unfinished: list[str] = []

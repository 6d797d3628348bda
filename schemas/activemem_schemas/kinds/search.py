"""How the server has an agent carry out a `/v1/search`."""

from pydantic import PositiveInt

from activemem_schemas.document import Document
from activemem_schemas.element import Blob, Element
from activemem_schemas.fields import Box, Label, Probability, Time


class OnPlane(Element):
    plane: str


class SearchRequest(Document, layer="pictorial", fleeting=True):
    """Find what `words` describe, or the thing in `image`. The times and the planes narrow down the candidates."""

    words: str | None = None
    box: Box | None = None
    since: Time | None = None
    until: Time | None = None
    limit: PositiveInt
    camera: str | None = None
    """Where copies of the agent divide the cameras, the one that serves this camera answers."""
    image: Blob | None = None
    planes: list[OnPlane] = []


class Match(Element):
    """A `candidate`, or the taught object `label`."""

    candidate: str | None = None
    label: Label | None = None
    score: Probability


class SearchAnswer(Document, layer="episodic", fleeting=True):
    """What was found for a request, best first, or the `error` that prevented a search."""

    request: str
    error: str | None = None
    found: list[Match] = []

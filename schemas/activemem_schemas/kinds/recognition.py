"""How the server has an agent look at the picture of a `POST /v1/recognize`."""

from activemem_schemas.document import Document
from activemem_schemas.element import Blob, Element
from activemem_schemas.fields import Box, Label, Probability


class RecognitionRequest(Document, layer="pictorial", fleeting=True):
    """Find the taught objects in this picture. With `whole` it shows one thing, and the labels are ranked."""

    whole: bool = False
    camera: str | None = None
    """Where copies of the agent divide the cameras, the one that serves this camera answers."""
    image: Blob


class Found(Element):
    label: Label
    score: Probability
    box: Box


class RecognitionAnswer(Document, layer="episodic", fleeting=True):
    """What was found for a request, best first, or the `error` that prevented a search."""

    request: str
    error: str | None = None
    found: list[Found] = []

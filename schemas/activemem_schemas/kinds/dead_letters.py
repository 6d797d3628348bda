"""What an agent could not deal with."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from activemem_schemas.document import Document
from activemem_schemas.element import Blob, Element
from activemem_schemas.names import Layer

MAX_ERROR_LENGTH = 1000


class KeptEvent(Element):
    action: Literal["insert", "replace", "remove", "leave"]
    revision: NonNegativeInt
    id: str
    layer: Layer | None = None
    kind: str | None = None
    xml: Blob | None = None
    """Absent if the event had none. As a blob it outlasts the history, and fits however large it is."""


class DeadLetter(Document, layer="feature"):
    """An event on which an agent's resuming handler kept failing or, with no event, changes that it can never get."""

    agent: str
    variant: str | None = None
    camera: list[str] = []
    error: Annotated[str, Field(max_length=MAX_ERROR_LENGTH)]
    attempts: NonNegativeInt = 0
    event: KeptEvent | None = None
    label: str | None = None
    """The object that the event is about, so that forgetting it erases this too."""
    other_label: str | None = None
    """The second object of a correction or a renaming."""

"""What is kept of a forgotten thing, so that it does not come back as a candidate."""

from typing import Annotated

from pydantic import Field

from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.kinds.anchors import Site


class Signature(Element):
    """The signs of the first 256 numbers of an embedding, in hexadecimal."""

    bits: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Exclusion(Document, layer="episodic"):
    """Nothing that resembles these signatures becomes a candidate. At these places, a slight resemblance is enough."""

    tag: int | None = None
    """One byte of the hash of its label: too little to tell the label, but enough to notice it being taught again."""
    places: list[Site] = []
    signatures: list[Signature] = []

"""What the user has told the memory to forget."""

from pydantic import NonNegativeInt, PositiveFloat

from activemem_schemas.document import Document
from activemem_schemas.fields import Probability


class Policy(Document, layer="feature"):
    """Forget the documents that the XPath `match` finds and that meet every condition, but for sources of kept ones."""

    match: str
    older_than_s: PositiveFloat | None = None
    """By `m:time`."""
    reliability_below: Probability | None = None
    keep_newest: NonNegativeInt | None = None
    """Spare this many of the most recently inserted matches."""
    keep_bytes: NonNegativeInt | None = None
    """Spare the most recently inserted matches that fit in this size, with their blobs."""

"""Recorded views from which others can be rendered."""

from pydantic import NonNegativeInt

from activemem_schemas.document import Document
from activemem_schemas.element import Blob, Element
from activemem_schemas.fields import Box, Label
from activemem_schemas.kinds.cameras import Intrinsics, Placement


class GridSample(Element):
    row: NonNegativeInt
    column: NonNegativeInt
    image: Blob


class PosedSample(Element):
    box: Box
    image: Blob
    intrinsics: Intrinsics
    placement: Placement


class LightField(Document, layer="pictorial"):
    """Either a grid of views, or an object's taught views with their poses, in order round it."""

    label: Label
    cell: list[GridSample] = []
    posed: list[PosedSample] = []

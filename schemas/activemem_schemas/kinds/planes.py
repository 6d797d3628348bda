"""Planar sub-scenes and their pictures."""

from activemem_schemas.document import Document
from activemem_schemas.element import Blob
from activemem_schemas.fields import Label, Matrix3, Matrix4, Numbers


class Plane(Document, layer="feature"):
    """A planar sub-scene: z = 0 of its own frame, with z toward the camera. Without a pose it has only a camera."""

    name: Label | None = None
    camera: str
    world: str | None = None
    world_from_plane: Matrix4 | None = None
    outline: Numbers = ()
    """Corners `x y x y ...` in metres, in the plane's frame."""


class Mosaic(Document, layer="pictorial"):
    """The picture of a plane. `pixel_from_plane` maps `x y 1` on the plane to its pixels."""

    plane: str
    width: int
    height: int
    pixel_from_plane: Matrix3
    image: Blob

"""Planar sub-scenes and their pictures."""

from activemem_schemas.document import Document
from activemem_schemas.element import Blob
from activemem_schemas.fields import Label, Matrix3, Matrix4, Numbers, Time


class Plane(Document, layer="feature"):
    """A planar sub-scene: z = 0 of its own frame, with z toward the camera. Without a pose it has only a camera."""

    name: Label | None = None
    camera: str
    world: str | None = None
    world_from_plane: Matrix4 | None = None
    outline: Numbers = ()
    """Corners `x y x y ...` in metres, in the plane's frame."""
    area_m2: float | None = None
    """How much of it has been seen."""
    first_seen: Time | None = None
    """When its frame was laid down. Its own time is when it was last seen."""


class Mosaic(Document, layer="pictorial"):
    """The picture of a plane, black where nothing is known. `pixel_from_plane` maps `x y 1` on the plane to its pixels.

    Without a pose, the plane's coordinates are the pixels of the first frame that showed it.
    """

    plane: str
    width: int
    height: int
    pixel_from_plane: Matrix3
    image: Blob
    weights: Blob | None = None
    """A grey PNG: how well each part has been seen, and 0 where it has not."""

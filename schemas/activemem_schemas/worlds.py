"""The JSON of the calls that list, link and unlink worlds."""

from activemem_schemas.fields import Matrix4, Vector3
from activemem_schemas.kinds.maps import ScaleSource
from activemem_schemas.kinds.worlds import Basis
from activemem_schemas.model import Model


class LinkRecord(Model):
    """`world_from_other` is a 4x4 matrix, row by row."""

    id: str
    world: str
    other: str
    world_from_other: Matrix4
    basis: Basis
    error_m: float | None = None
    text: str = ""


class WorldRecord(Model):
    name: str
    former_names: list[str] = []
    """Of the worlds that were merged into it."""
    metres: bool
    """Without them, nothing in it has a position."""
    scale: ScaleSource | None = None
    """What gave its map metres, if it has one."""
    up: Vector3 | None = None
    """A unit vector, where it is known of this world or of a linked one."""
    cameras: list[str] = []
    """Those that were last in it."""
    objects: list[str] = []
    """The labels of the taught objects that are present."""
    untaught: int = 0
    linked: list[str] = []
    """The worlds whose positions can be had in this one, by any chain."""


class WorldsAnswer(Model):
    """`GET /v1/worlds`, by name."""

    worlds: list[WorldRecord]
    links: list[LinkRecord]
    separated: list[tuple[str, str]] = []
    """The pairs that a user has unlinked, between which no link is found."""
    text: str = ""


class Relinked(Model):
    """`PUT` and `DELETE /v1/links`. `removed` includes the found links that a user's has replaced."""

    link: LinkRecord | None = None
    removed: list[LinkRecord] = []
    text: str

"""The maps by which the pose agent finds its way, and how a user gives one its scale."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat

from activemem_schemas.document import Document
from activemem_schemas.element import Blob
from activemem_schemas.names import stable_id

ScaleSource = Literal["depth", "board", "inertial", "user", "poses"]


class WorldMap(Document, layer="feature", kind="map"):
    """The keyframes and landmarks of one world. Remove it, and the place is mapped afresh."""

    world: str
    scale: ScaleSource | None = None
    """What gave it metres. Without any, no pose in it has a placement."""
    level: bool = False
    """Whether z is known to be up."""
    board: str | None = None
    """The board that defines its origin and axes, in words."""
    named: str | None = None
    """The world that its cameras were given. Only cameras with that same `--world`, or all with none, share it."""
    camera: str | None = None
    """The first that was given that world. Another world that it is given is taken for another place."""
    adjustments: NonNegativeInt = 0
    """How often it has moved. Two copies of a map lie alike only if they agree in this."""
    keyframes: NonNegativeInt
    data: Blob
    """Poses, positions and descriptors, in the mapper's own format."""

    @staticmethod
    def id_for(world: str) -> str:
        return stable_id("map", world)


class ScaleRequest(Document, layer="episodic", fleeting=True):
    """This length lies `between` two anchors."""

    length_m: PositiveFloat
    between: tuple[str, ...] = ()
    camera: str | None = None
    """Where copies of the agent divide the cameras, the one that serves this camera answers."""


class ScaleAnswer(Document, layer="episodic", fleeting=True):
    """The world that got its scale, or why the length was `refused`, or the agent's own `error`."""

    request: str
    error: str | None = None
    refused: str | None = None
    world: str | None = None
    factor: float | None = None
    """By which its lengths grew, if it had a scale before."""

"""What the pose agent finds its way by."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat

from activemem_schemas.document import Document
from activemem_schemas.element import Blob, Element
from activemem_schemas.errors import InputError
from activemem_schemas.names import stable_id


class Chessboard(Element):
    """A plain chessboard, by the number of its inner corners."""

    columns: Annotated[int, Field(ge=3, le=100)]
    rows: Annotated[int, Field(ge=3, le=100)]


class Board(Document, layer="feature"):
    """The board that one camera may see, and the name that its user has given its world.

    A camera that has no such document looks for the marker board, printed at its true size. With no `world`, each
    desk gets one of its own: `board`, then `board-2` and so on.
    """

    camera: str
    world: str | None = None
    square_m: PositiveFloat = 0.04
    chessboard: Chessboard | None = None

    @staticmethod
    def id_for(camera: str) -> str:
        return stable_id("board", camera)

    def describe(self) -> str:
        kind = f"{self.chessboard.columns}x{self.chessboard.rows} chessboard" if self.chessboard else "marker board"
        return f"{kind} with {self.square_m * 1000:g} mm squares"

    def check_for_poses(self) -> None:
        if self.chessboard and (self.chessboard.columns + self.chessboard.rows) % 2 == 0:
            raise InputError(
                f"a {self.describe()} looks the same after half a turn, so it cannot define a world: "
                "use one with an odd and an even count, or print `activemem marker`"
            )


class Landmark(Document, layer="feature"):
    """What version 0.1 kept in place of a `map`. It now only says that a board defines this world."""

    camera: str
    world: str
    board: str
    """The board that they were measured by, in words."""
    count: NonNegativeInt
    points: Blob
    """NumPy's `.npy`: a record for each landmark, with its position, covariance and descriptor."""


class Surroundings(Document, layer="feature"):
    """What one camera has seen round the board of a world, by which that desk is told from others."""

    camera: str
    world: str
    board: str
    views: Blob
    """NumPy's `.npy`: for each view, a hash of each cell of the board's plane."""

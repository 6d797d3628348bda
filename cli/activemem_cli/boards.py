"""The options that say which board a camera sees."""

import re
from typing import Annotated

import typer

from activemem import InputError
from activemem_schemas.kinds.landmarks import Board, Chessboard

ChessboardOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMNSxROWS", help="The board is a plain chessboard with these inner corners, as in 9x6."),
]
SquareOption = Annotated[
    float | None, typer.Option(metavar="MM", help="The side of a square. The marker board's is 40 at its true size.")
]


def board_of(chessboard: str | None, square_mm: float | None) -> Board:
    board = Board(camera="")
    if square_mm is not None:
        if not 2 <= square_mm <= 1000:
            raise InputError(f"--square is a square's side in millimetres, from 2 to 1000; not {square_mm:g}")
        board = board.changed(square_m=square_mm / 1000)
    if chessboard is not None:
        if not (counts := re.fullmatch(r"\s*(\d+)\s*[x\u00d7,]\s*(\d+)\s*", chessboard.lower())):
            raise InputError(f"--chessboard takes the numbers of inner corners, as in 9x6; not {chessboard!r}")
        board = board.changed(chessboard=Chessboard(columns=int(counts[1]), rows=int(counts[2])))
    return board


def board_for_poses(chessboard: str | None, square_mm: float | None) -> Board | None:
    """None for the marker board at its true size."""
    if chessboard and square_mm is None:
        raise InputError("--chessboard needs --square, the side of its squares in millimetres")
    (board := board_of(chessboard, square_mm)).check_for_poses()
    return None if board == board_of(None, None) else board

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError
from activemem_cli.terminal import note

app = typer.Typer()


class Paper(StrEnum):
    A4 = "a4"
    LETTER = "letter"


@app.command()
def marker(
    out: Annotated[Path, typer.Option(help="The PDF to write.")] = Path("marker.pdf"),
    paper: Annotated[
        Paper, typer.Option(case_sensitive=False, help="The board's size is the same on both.")
    ] = Paper.A4,
) -> None:
    """Write the marker board, to print at true size. It gives cameras their calibration and their pose."""
    from activemem_agents.pose.sheet import marker_pdf

    if out.suffix.lower() != ".pdf":
        raise InputError(f"the board is written as a PDF, which keeps its size; end {out} with .pdf")
    out.write_bytes(marker_pdf(paper.value))
    note(f"Wrote {out}. Print it at 100%, check that a square is 40 mm, and lay it flat on the table.")

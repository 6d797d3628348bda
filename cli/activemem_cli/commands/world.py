"""Listing, linking and scaling worlds."""

from typing import Annotated

import typer

from activemem_cli.formatting import parse_numbers
from activemem_cli.terminal import JsonOption, connect, report
from activemem_schemas.lengths import parse_length

app = typer.Typer(help="List the frames of coordinates, and say how they lie to one another.", no_args_is_help=True)


@app.command("list")
def list_(json: JsonOption = False) -> None:
    """Show each world, what is in it, and the links."""
    found = connect().worlds()
    report(json, found.model_dump(mode="json"), found.text)


@app.command()
def link(
    world: str,
    other: str,
    pose: Annotated[
        str, typer.Option(metavar="X,Y,Z,QX,QY,QZ,QW", help="Of OTHER in WORLD; or the 4x4 matrix by rows.")
    ],
    json: JsonOption = False,
) -> None:
    """Say where the world OTHER lies in WORLD, so that answers can be had in either."""
    done = connect().link(world, other, parse_numbers("--pose", pose))
    report(json, done.model_dump(mode="json"), done.text)


@app.command()
def unlink(
    world: str,
    other: str,
    find_again: Annotated[bool, typer.Option("--find-again", help="Let the pose agent link them anew.")] = False,
    json: JsonOption = False,
) -> None:
    """Remove the link of two worlds, and keep them apart."""
    done = connect().unlink(world, other, find_again=find_again)
    report(json, done.model_dump(mode="json"), done.text)


@app.command()
def scale(
    length: Annotated[str, typer.Argument(help="What you have measured, with its unit: 40cm, 1.2m, 16in.")],
    between: Annotated[tuple[str, str], typer.Option(metavar="A B", help="The objects, from centre to centre.")],
    json: JsonOption = False,
) -> None:
    """Give metres to a world that one lens has mapped, or correct them: `scale --between mug book 40cm`."""
    done = connect().scale_world(parse_length(length), between=between)
    if done.factor is None:
        text = f"The world {done.world!r} now has metres. Each object gets its position once it is seen from two sides."
    else:
        text = f"The lengths in the world {done.world!r} are now {done.factor:.3g} times what they were."
    report(json, done.model_dump(mode="json"), text)

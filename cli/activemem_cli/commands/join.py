import asyncio
import sys
from typing import Annotated

import typer

import activemem
from activemem_cli import hosting
from activemem_cli.terminal import say

app = typer.Typer()


@app.command()
def join(invitation: Annotated[str, typer.Argument(help="What `invite` printed, or - for standard input.")]) -> None:
    """Use the memory on another laptop from now on."""
    activemem.Profile.saved()  # a damaged one must come to light before the invitation is spent
    profile, joined = asyncio.run(activemem.join(sys.stdin.read() if invitation == "-" else invitation))
    hosting.save_profile(profile)
    say(f"Joined the memory at {profile.url} as {joined.name}, which may {joined.spelled}.")

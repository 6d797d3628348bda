from typing import Annotated, Literal
from urllib.parse import quote

import typer

from activemem_cli.terminal import say, with_memory
from activemem_schemas.invitation import Member, RightsRequest

app = typer.Typer()


@app.command()
def grant(
    name: Annotated[str, typer.Argument(help="As `activemem clients` lists it.")],
    right: Annotated[
        Literal["read", "write", "manage"],
        typer.Argument(help="`manage` adds erasing, policies, schemas, imports and changing what others stored."),
    ],
) -> None:
    """Set what a device may do from now on: more than before, or less."""
    rights = RightsRequest(read_only=right == "read", manage=right == "manage").model_dump()
    path = f"/v1/clients/{quote(name, safe='')}/rights"
    member = Member.model_validate_json(with_memory(lambda memory: memory.request("PUT", path, json=rights)).content)
    say(f"{member.name} may {member.spelled}.")

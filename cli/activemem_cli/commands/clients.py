import typer

from activemem_cli.terminal import JsonOption, print_json, print_table, say, with_memory
from activemem_schemas.invitation import Member

app = typer.Typer()


@app.command()
def clients(json: JsonOption = False) -> None:
    """List who has been invited, who has joined, and what each may do."""
    listed = with_memory(lambda memory: memory.request("GET", "/v1/clients")).json()
    if json:
        print_json({"clients": listed})
    elif not listed:
        say("Only the owner has access. Let a device in with `activemem invite NAME`.")
    else:
        rows = [
            (m.name, m.spelled, "joined" if m.joined else "invited", f"{m.since.astimezone():%F %R}")
            for m in map(Member.model_validate, listed)
        ]
        print_table(("NAME", "MAY", "STATE", "SINCE"), rows)

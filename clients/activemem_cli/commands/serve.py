from typing import Annotated

import typer

from activemem import DEFAULT_PORT, Profile
from activemem_cli import hosting, lifeline
from activemem_cli.system import READY
from activemem_cli.terminal import note

app = typer.Typer()


@app.command()
def serve(
    data: hosting.DataOption = hosting.DEFAULT_DATA,
    port: hosting.PortOption = DEFAULT_PORT,
    expect: Annotated[list[str] | None, typer.Option(help="An agent that `status --wait` waits for.")] = None,
) -> None:
    """Run the memory server alone."""
    from activemem_server.settings import Settings

    from activemem_server import run

    settings = Settings(data=data, token=hosting.owner_token(), port=port, expected_agents=tuple(expect or ()))

    def announce() -> None:
        if lifeline.supervised:
            print(READY, flush=True)
            return
        profile = Profile(url=f"http://127.0.0.1:{port}", token=settings.token)
        if not hosting.given_token():
            hosting.save_profile(profile)
        note(f"The memory in {data} is at {profile.url}")

    run.serve(settings, announce)

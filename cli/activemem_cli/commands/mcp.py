"""Lets an assistant ask."""

import typer

app = typer.Typer()


@app.command()
def mcp() -> None:
    """Serve the Model Context Protocol on stdin and stdout, for an assistant to ask with. It changes nothing."""
    from activemem_cli.mcp_tools import server

    server.run("stdio")

from urllib.parse import quote

import typer

from activemem_cli.terminal import say, with_memory

app = typer.Typer()


@app.command()
def revoke(name: str) -> None:
    """End a device's access at once, or withdraw its invitation."""
    with_memory(lambda memory: memory.request("DELETE", f"/v1/clients/{quote(name, safe='')}"))
    say(f"{name} no longer has access.")

import shlex

import typer

from activemem import Profile
from activemem_cli.terminal import say

app = typer.Typer()


@app.command()
def env() -> None:
    """Print this memory's address and token for other tools: eval "$(activemem env)"."""
    profile = Profile.find()
    variables = {"ACTIVEMEM_URL": profile.url, "ACTIVEMEM_TOKEN": profile.token}
    if profile.certificate:
        path = Profile.path().with_suffix(".pem")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(profile.certificate, "ascii")
        variables["ACTIVEMEM_CERTIFICATE"] = str(path)
    for name, value in variables.items():
        say(f"export {name}={shlex.quote(value)}")

"""Finds the command, runs it, and turns what can go wrong into one line."""

import importlib
import os
import pkgutil
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from typer.core import TyperGroup

from activemem_cli import commands, supervision
from activemem_schemas.errors import ActiveMemError

_PANELS = {
    "Run": ["demo", "up", "serve", "agent", "config", "camera", "console", "status", "dead-letters"],
    "Teach and ask": [
        "teach",
        "ask",
        "where",
        "episodes",
        "changes",
        "objects",
        "place",
        "context",
        "recognize",
        "identify",
        "views",
        "correct",
        "rename",
        "forget",
    ],
    "Geometry and tracking": ["marker", "calibrate", "track", "crowd", "stereo", "mosaic", "lightfield", "device"],
    "Documents": ["put", "get", "rm", "find", "query", "watch", "schema", "policy"],
    "Other laptops": ["invite", "join", "clients", "grant", "revoke", "env"],
    "Care of data": ["backup", "restore", "export", "import", "check"],
}
_ORDER = [name for names in _PANELS.values() for name in names]


class _Commands(TyperGroup):
    """Imports only the module of the command that runs."""

    def list_commands(self, ctx: Any) -> list[str]:
        names = {module.name.rstrip("_").replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)}
        return [name for name in _ORDER if name in names] + sorted(names.difference(_ORDER))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        for module in pkgutil.iter_modules(commands.__path__):
            if module.name.rstrip("_").replace("_", "-") == cmd_name:
                commanded: typer.Typer = importlib.import_module(f"{commands.__name__}.{module.name}").app
                commanded._add_completion = False
                command: Any = typer.main.get_command(commanded)
                command.name = cmd_name
                command.rich_help_panel = next((panel for panel in _PANELS if cmd_name in _PANELS[panel]), "More")
                return command
        return None


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"activemem {version('activemem')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A shared visual memory for robots and augmented reality. Start with `activemem demo`."""


def main() -> None:
    # Agents share the cores as processes; a pool of threads in each would only make them wait for one another.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    supervision.hold_if_supervised()
    try:
        app(prog_name="activemem")
    except ActiveMemError as error:
        sys.exit(f"activemem: {' '.join(str(error).splitlines())}")
    except ValidationError as error:
        from activemem_schemas.document import describe

        sys.exit(f"activemem: {describe(error)}")
    except OSError as error:
        sys.exit(f"activemem: {error.filename}: {error.strerror}" if error.filename else f"activemem: {error}")

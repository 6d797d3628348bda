"""Finds the command, runs it, and turns what can go wrong into one line."""

import atexit
import gc
import importlib
import io
import os
import sys
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from typer.core import TyperGroup

from activemem_cli import supervision
from activemem_schemas.errors import ActiveMemError
from activemem_schemas.names import printable

_PANELS = {
    "Run": {
        "demo": "demo",
        "up": "up",
        "serve": "serve",
        "agents": "agent config",
        "cameras": "camera",
        "access": "console",
        "status": "status",
        "dead_letters": "dead-letters",
    },
    "Teach": {"teaching": "teach recognize identify views correct rename forget"},
    "Ask": {
        "questions": "ask where episodes changes objects",
        "search": "search",
        "space": "near nearest visible",
        "mcp": "mcp",
        "place": "place",
        "context": "context",
    },
    "Geometry and tracking": {
        "cameras": "marker calibrate",
        "sources": "inspect trajectory",
        "offline": "track crowd stereo mosaic",
        "world": "world",
        "lightfield": "lightfield",
        "device": "device",
    },
    "Documents": {"documents": "put get rm find query watch", "schema": "schema", "policy": "policy"},
    "Other laptops": {"access": "invite join clients grant revoke env"},
    "Care of data": {"data": "backup restore export import check move"},
}
"""The commands by the panel of the help that shows them, and by their module in `commands`."""
_PLACES = {
    name: (panel, module) for panel in _PANELS for module, names in _PANELS[panel].items() for name in names.split()
}
_TAKE_FILES = {"mosaic", "put", "recognize", "teach"}
"""Windows' shells leave `*.jpg` for the program to expand. In other commands that would spoil an XPath or a query."""


def _only(name: str, commands: typer.Typer) -> typer.Typer:
    """Building a command's options takes time, so its neighbours in the module are left out."""
    alone = typer.Typer()
    for each in commands.registered_commands:
        if each.callback and name == (each.name or typer.main.get_command_name(each.callback.__name__)):
            alone.registered_commands.append(each)
    return alone


class _Commands(TyperGroup):
    """Imports only the module of the command that runs. One that is named after its command holds no other."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_PLACES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _PLACES:
            return None
        panel, module = _PLACES[cmd_name]
        commands: typer.Typer = importlib.import_module(f"activemem_cli.commands.{module}").app
        if module != cmd_name.replace("-", "_"):
            commands = _only(cmd_name, commands)
        commands._add_completion = False
        command: Any = typer.main.get_command(commands)
        command.name, command.rich_help_panel = cmd_name, panel
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        return command


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"activemem {version('activemem')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A shared visual memory for robots and augmented reality. Start with `activemem demo`."""


def _redirect_as_utf8() -> None:
    """XML and JSON are UTF-8, while a file or a pipe gets a code page on Windows, which lacks most letters."""
    for stream in () if "PYTHONIOENCODING" in os.environ else (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8-sig" if stream is sys.stdin else "utf-8", errors=stream.errors)


def main() -> None:
    # Agents share the cores as processes; a pool of threads in each would only make them wait for one another.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    # Otherwise httpx loads click, rich and pygments for a command of its own.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # What imports make stays, so it is not searched for garbage: not until the command is loaded, nor at the end.
    gc.disable()
    atexit.register(gc.freeze)
    supervision.hold_if_supervised()
    _redirect_as_utf8()
    try:
        app(prog_name="activemem", windows_expand_args=not _TAKE_FILES.isdisjoint(sys.argv[1:2]))
    except ActiveMemError as error:
        sys.exit(f"activemem: {printable(' '.join(str(error).splitlines()))}")
    except ValidationError as error:
        from activemem_schemas.document import describe

        sys.exit(f"activemem: {describe(error)}")
    except OSError as error:
        sys.exit(
            printable(f"activemem: {error.filename}: {error.strerror}" if error.filename else f"activemem: {error}")
        )

from pathlib import Path
from typing import Annotated, Any

import typer

from activemem import BlockingMemory
from activemem_cli.terminal import JsonOption, connect, note, print_json, print_table, say
from activemem_schemas.errors import InputError
from activemem_schemas.names import Layer
from activemem_schemas.wire import SchemaEntry, Schemas

app = typer.Typer(no_args_is_help=True, help="Have the memory validate your own kinds of document.")

_Kind = Annotated[str, typer.Argument(help="Its name, or {URI}name.")]


def _call(memory: BlockingMemory, method: str, **options: Any) -> list[SchemaEntry]:
    return Schemas.model_validate_json(memory.request(method, "/v1/schemas", **options).content).schemas


def _find(memory: BlockingMemory, kind: str) -> SchemaEntry:
    entries = _call(memory, "GET")
    exact = [entry for entry in entries if entry.kind == kind]
    found = exact or [entry for entry in entries if entry.kind.endswith("}" + kind)]
    if not found:
        raise InputError(f"the kind {kind} has no schema; `activemem schema list` shows those that do")
    if len(found) > 1:
        raise InputError(f"{kind} could be {' or '.join(entry.kind for entry in found)}; give it in full")
    return found[0]


def _show(entries: list[SchemaEntry], json: bool) -> None:
    if json:
        print_json({"schemas": [entry.model_dump(exclude={"xsd"}) for entry in entries]})
        return
    rows = (
        (each.kind, each.layer, "fleeting" if each.fleeting else "lasting", "built in" if each.built_in else "yours")
        for each in entries
    )
    print_table(("kind", "layer", "life", "schema"), rows)


@app.command()
def add(
    file: Path,
    layer: Annotated[Layer | None, typer.Option(help="Unless the XSD's root has m:layer.")] = None,
    json: JsonOption = False,
) -> None:
    """Register an XSD, or a new version of one, which all stored documents of its kinds must fit."""
    xsd, parameters = file.read_bytes(), {"layer": layer} if layer else {}
    _show(_call(connect(), "PUT", content=xsd, params=parameters, timeout=None), json)


@app.command("list")
def list_(json: JsonOption = False) -> None:
    """Show the kinds that are validated."""
    _show(_call(connect(), "GET"), json)


@app.command()
def show(kind: _Kind) -> None:
    """Print a kind's XSD."""
    say(_find(connect(), kind).xsd)


@app.command()
def remove(kind: _Kind) -> None:
    """Stop validating a kind of your own. Its documents stay."""
    memory = connect()
    entry = _find(memory, kind)
    _call(memory, "DELETE", params={"kind": entry.kind})
    note(f"Removed the schema of {entry.kind}")

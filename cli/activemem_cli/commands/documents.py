"""Documents of any kind."""

import sys
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import typer

from activemem import ActiveMemError, InputError, new_id
from activemem_cli.terminal import JsonOption, connect, note, print_json, report, say
from activemem_schemas.json_form import json_form
from activemem_schemas.names import Layer, document_path
from activemem_schemas.wire import Schemas

app = typer.Typer()


@app.command()
def put(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="XML files, or - for standard input.")],
    layer: Annotated[Layer | None, typer.Option(help="For documents that name no layer themselves.")] = None,
    replace: Annotated[str | None, typer.Option(metavar="ID", help="Replace this document instead.")] = None,
    json: JsonOption = False,
) -> None:
    """Store XML documents, and print their ids."""
    if replace and len(files) > 1:
        raise InputError("--replace takes one file")
    bodies = [sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes() for file in files]
    memory = connect()
    method, path = ("POST", "/v1/documents") if replace is None else ("PUT", document_path(replace))
    for file, body in zip(files, bodies, strict=True):
        headers = {"Content-Type": "application/xml", "Idempotency-Key": new_id()}
        try:
            reply = memory.request(
                method, path, content=body, headers=headers, params={"layer": layer} if layer else {}
            )
        except ActiveMemError as error:
            raise InputError(f"{file}: {error}") from None
        report(json, reply.json(), reply.json()["id"])


@app.command()
def get(
    id: Annotated[str, typer.Argument(help="A document's id, or with --blob a SHA-256.")],
    blob: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the blob with that hash here.")] = None,
    json: JsonOption = False,
) -> None:
    """Print a document, or save a blob."""
    if blob and json:
        raise InputError("--json is for a document, and not for a blob")
    if blob:
        blob.write_bytes(connect().read(id))
    elif json:
        print_json(connect().request("GET", document_path(id), params={"format": "json"}).json())
    else:
        sys.stdout.buffer.write(connect().get_xml(id) + b"\n")


@app.command()
def rm(ids: Annotated[list[str], typer.Argument(metavar="ID")], json: JsonOption = False) -> None:
    """Remove documents: all of them, or none."""
    memory = connect()
    with memory.transaction() as transaction:
        for id in dict.fromkeys(ids):
            transaction.remove(id)
    for written in transaction.results:
        if json:
            print_json(written.model_dump())
        else:
            note(f"Removed {written.id}")


@app.command()
def find(
    xpath: Annotated[str, typer.Argument(help='XPath 1.0, as in "/anchor".')],
    layer: Annotated[Layer | None, typer.Option(help="Look only in this layer.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    newest: Annotated[bool, typer.Option("--newest", help="Start with the newest.")] = False,
    json: JsonOption = False,
) -> None:
    """Print the documents that match an XPath."""
    memory = connect()
    for listed in memory.find_xml(xpath, layer=layer, limit=limit, order="newest" if newest else "oldest"):
        if json:
            print_json(listed.model_dump() | {"document": json_form(listed.xml, _own_xsd(listed.kind))})
        else:
            say(listed.xml)


@lru_cache(1000)
def _own_xsd(kind: str | None) -> str | None:
    schemas = Schemas.model_validate_json(connect().request("GET", "/v1/schemas").content).schemas
    return next((each.xsd for each in schemas if each.kind == kind and not each.built_in), None)


@app.command()
def query(
    xquery: Annotated[str, typer.Argument(help="As in 'count($memory/anchor)'; single quotes keep $ from the shell.")],
    var: Annotated[list[str] | None, typer.Option(metavar="NAME=TEXT", help="Bind an external variable.")] = None,
    json: JsonOption = False,
) -> None:
    """Run an XQuery over all lasting documents, and print an item on each line."""
    if unnamed := [each for each in var or () if "=" not in each]:
        raise InputError(f"--var takes NAME=TEXT, not {unnamed[0]!r}")
    variables = dict(each.split("=", 1) for each in var or ())
    items = connect().query(xquery, **variables)
    if json:
        print_json({"items": items})
    else:
        for item in items:
            say(item)


@app.command()
def watch(
    xpath: Annotated[str, typer.Argument(help='XPath 1.0, as in "/episode".')],
    layer: Annotated[Layer | None, typer.Option(help="Watch only this layer.")] = None,
    after: Annotated[int | None, typer.Option(min=0, metavar="REVISION", help="Replay from this revision.")] = None,
    snapshot: Annotated[bool, typer.Option("--snapshot", help="Print the current matches first.")] = False,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many events.")] = None,
    json: JsonOption = False,
) -> None:
    """Print each change that matches an XPath, as it happens."""
    memory = connect()
    with memory.subscribe(xpath, layer=layer, after=after, snapshot=snapshot, gaps=True) as events:
        note("Watching; Ctrl-C ends it.")
        shown = 0
        while shown != count:
            event = events.next()
            if event.gap:
                note(f"Gap: {event.gap.detail}.")
                continue
            if json:
                fields = {name: getattr(event, name) for name in ("action", "revision", "id", "layer", "kind", "xml")}
                print_json(fields | {"document": json_form(event.xml, _own_xsd(event.kind))})
            else:
                say(f"{event.action} {event.revision or '-'} {event.xml or event.id}")
            shown += 1

"""Users' schemas."""

import asyncio
from collections.abc import Iterable
from functools import partial

from fastapi import APIRouter, Request

from activemem_schemas.names import Layer, M
from activemem_schemas.problems import Refusal
from activemem_schemas.wire import SchemaEntry, Schemas
from activemem_server.api import takes
from activemem_server.api.services import Caller, Services, Use
from activemem_server.storage.journal import scan
from activemem_server.storage.parsing import parse, parse_stored
from activemem_server.storage.records import Selection, Stored
from activemem_server.write.catalogue import Schema
from activemem_server.write.committer import CommitGroup

router = APIRouter(prefix="/v1", tags=["schemas"])


def _described(schemas: Iterable[tuple[str, Schema]]) -> Schemas:
    return Schemas(
        schemas=[
            SchemaEntry(kind=kind, layer=each.layer, fleeting=each.fleeting, built_in=each.built_in, xsd=each.xsd)
            for kind, each in schemas
        ]
    )


def _refuse_built_in(services: Services, kind: str) -> None:
    if kind in services.catalogue and services.catalogue[kind].built_in:
        raise Refusal("exists", f"{kind} is a built-in kind; give your own kinds a targetNamespace")


def _check_stored(schema: Schema, documents: Iterable[Stored]) -> None:
    for stored in documents:
        fault = schema.fault_in(parse_stored(stored.xml))
        if stored.layer != schema.layer:
            fault = f"its layer is {stored.layer}"
        if fault:
            raise Refusal(
                "invalid",
                f"the stored document {stored.id} would not fit this schema ({fault}); "
                "make the schema accept it, or replace or remove such documents first",
            )


@router.get("/schemas")
async def list_schemas(services: Use) -> Schemas:
    return _described(sorted(services.catalogue.items()))


@router.put("/schemas", openapi_extra=takes("application/xml"))
async def register_schema(services: Use, client: Caller, request: Request, layer: Layer | None = None) -> Schemas:
    """Registers an XSD, or a new version of one. It is refused if a stored document would not be valid under it."""
    journal, catalogue, limits = services.journal, services.catalogue, services.settings.limits
    root = parse(await request.body(), limits.document_bytes)
    if layer and (written := root.get(M + "layer", layer)) != layer:
        raise Refusal("invalid", f"m:layer says {written}, but layer= says {layer}; leave out the wrong one")
    schema = await asyncio.to_thread(Schema.compile, root, layer)
    entries = dict.fromkeys(schema.kinds, schema)
    for kind in entries:
        _refuse_built_in(services, kind)
    if len(catalogue | entries) > limits.schemas:
        raise Refusal("limit", f"the server has its limit of {limits.schemas:,} kinds with a schema; remove some")
    if all((old := catalogue.get(kind)) and (old.xsd, old.layer) == (schema.xsd, schema.layer) for kind in entries):
        return _described(entries.items())  # so any agent may register its kind at each start, once it is there
    client.must_manage("register or change a schema")

    # Most documents are checked while writes go on; only those written meanwhile are checked while writes wait.
    selection, checked = Selection(frozenset(entries)), journal.revision
    await asyncio.to_thread(_check_stored, schema, scan(journal, selection))

    def install(group: CommitGroup) -> None:
        _check_stored(schema, scan(journal, Selection(selection.kinds, written_after=checked)))
        group.editor.put_schema(schema.kinds, schema.layer, schema.xsd)
        group.afterwards.append(partial(catalogue.update, entries))

    await services.committer.submit(install, slow=True)
    return _described(entries.items())


@router.delete("/schemas")
async def remove_schema(services: Use, client: Caller, kind: str) -> Schemas:
    """Documents of this kind stay, and are no longer validated."""
    client.must_manage("remove a schema")
    _refuse_built_in(services, kind)
    if (schema := services.catalogue.get(kind)) is None:
        raise Refusal("not-found", f"the kind {kind} has no schema; one with a namespace is written {{URI}}name")

    def drop(group: CommitGroup) -> None:
        group.editor.drop_schema(kind)
        group.afterwards.append(partial(services.catalogue.pop, kind, None))

    await services.committer.submit(drop)
    return _described([(kind, schema)])

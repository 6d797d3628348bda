"""Renaming an object, and carrying objects' ids to another memory."""

import asyncio

from fastapi import APIRouter

from activemem_schemas.fields import Label
from activemem_schemas.kinds.objects import Rename
from activemem_schemas.wire import NewLabel, ObjectIds, Renamed
from activemem_server.api.services import Caller, Key, Use, Writing
from activemem_server.write.transactions import RawOperation

router = APIRouter(prefix="/v1", tags=["objects"])


@router.patch("/objects/{label:path}")
async def rename(services: Use, author: Writing, label: Label, new: NewLabel, key: Key = None) -> Renamed:
    """Gives an object another label, in all its documents and in one commit."""
    document = Rename(old=label, label=new.label, merge=new.merge)
    await services.apply(author, [RawOperation("insert", xml=document.to_xml())], key)
    now = services.writer.successors.get(new.label, new.label)
    return Renamed(object=services.journal.object_ids(now).get(now), label=new.label, old=label)


@router.get("/object-ids")
async def list_object_ids(services: Use) -> ObjectIds:
    """For an export."""
    return ObjectIds(ids=await asyncio.to_thread(services.journal.object_ids))


@router.put("/object-ids", status_code=204)
async def adopt_object_ids(services: Use, client: Caller, given: ObjectIds) -> None:
    """For an import, before its documents. An object that is here already keeps its id."""
    client.must_manage("import objects' ids")
    await services.committer.submit(lambda group: group.editor.adopt_ids(given.ids), slow=True)

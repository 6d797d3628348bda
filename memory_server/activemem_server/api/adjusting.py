"""Moving a world's positions, and telling agents of the moves that they have yet to follow."""

import asyncio

from fastapi import APIRouter
from pydantic import ConfigDict

from activemem_schemas.kinds.worlds import Adjustment
from activemem_schemas.wire import AdjustmentList, Written
from activemem_server.api.services import Key, Use, Writing
from activemem_server.storage.journal import scan
from activemem_server.storage.records import Selection
from activemem_server.write.transactions import RawOperation

router = APIRouter(prefix="/v1/adjustments", tags=["worlds"])


class NewAdjustment(Adjustment):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a body whose class is built on first use


@router.post("", status_code=201)
async def adjust(services: Use, author: Writing, adjustment: NewAdjustment, key: Key = None) -> Written:
    """Moves every stored position of a world, in one commit. Inserting an `adjustment` document does the same."""
    return (await services.apply(author, [RawOperation("insert", xml=adjustment.to_xml())], key))[0]


@router.get("")
async def list_adjustments(services: Use, after: int = 0) -> AdjustmentList:
    """Those that are kept and came after a revision, oldest first."""
    revision, news = services.journal.revision, AdjustmentList(revision=services.journal.revision, adjustments=[])
    if any(warp.revision > after for warp in services.writer.adjustments.warps):
        selection = Selection(frozenset({Adjustment.KIND}), written_after=after)
        found = await asyncio.to_thread(lambda: list(scan(services.journal, selection)))
        news.adjustments = [each.xml for each in found if each.first_revision <= revision]
    return news

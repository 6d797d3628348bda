"""Erasing an object, and trying out a policy."""

import asyncio
import time
from collections import Counter

from fastapi import APIRouter, Request

from activemem_schemas.names import normal_label
from activemem_schemas.wire import Erased, PolicyPreview
from activemem_server.erasing import erase
from activemem_server.parsing import parse
from activemem_server.policies import check_policy, condemned
from activemem_server.routes import takes
from activemem_server.services import Use

router = APIRouter(prefix="/v1", tags=["forgetting"])


@router.delete("/objects/{label:path}")
async def erase_object(services: Use, label: str) -> Erased:
    """Erases the documents with this `@label`, and what is derived from them, from history and disk too."""
    return await erase(services, normal_label(label))


@router.post("/policies/preview", openapi_extra=takes("application/xml"))
async def preview_policy(services: Use, request: Request) -> PolicyPreview:
    """What a `policy` document would forget if it were stored now."""
    policy = check_policy(parse(await request.body(), services.settings.limits.document_bytes))
    kinds = (stored.kind for stored in condemned(policy, services.journal, services.blobs, time.time()))
    return PolicyPreview(documents=await asyncio.to_thread(lambda: Counter(kinds)))

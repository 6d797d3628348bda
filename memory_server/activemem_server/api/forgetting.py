"""Erasing an object, candidates or trajectories, and trying out a policy."""

import asyncio
import time

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.kinds.exclusions import Exclusion
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_schemas.kinds.worlds import Adjustment
from activemem_schemas.problems import Refusal
from activemem_schemas.wire import Erased, PolicyPreview
from activemem_server.api import takes
from activemem_server.api.services import Caller, Use
from activemem_server.storage.parsing import parse
from activemem_server.storage.records import label_key
from activemem_server.write.policies import check_policy

router = APIRouter(prefix="/v1", tags=["forgetting"])


class Erasure(BaseModel, extra="forbid"):
    label: str = Field(min_length=0)  # with a constraint, pydantic refuses half of a surrogate pair


@router.delete("/objects/{label:path}")
async def erase_object(services: Use, client: Caller, label: str) -> Erased:
    """Erases the documents with this `@label`, and what is derived from them, from the history too."""
    if not label.strip():
        raise Refusal("bad-request", "name the object to erase; for documents with an empty label, POST /v1/erasures")
    return await erase_label(services, client, Erasure(label=label))


@router.post("/erasures")
async def erase_label(services: Use, client: Caller, erasure: Erasure) -> Erased:
    """The same, for any text that a document may hold as its `@label`, also one that does not fit in an address."""
    client.must_manage("erase an object")
    return await services.eraser.erase(label_key(erasure.label))


@router.delete("/candidates")
async def erase_candidates(services: Use, client: Caller) -> Erased:
    """Erases all that is kept of untaught things, from the history too."""
    client.must_manage("erase candidates")
    return await services.eraser.erase_kind(Candidate.KIND)


@router.delete("/candidates/{id:path}")
async def erase_candidate(services: Use, client: Caller, id: str) -> Erased:
    """Erases one, and keeps it from coming back."""
    client.must_manage("erase a candidate")
    return await services.eraser.erase_candidate(id)


@router.delete("/exclusions")
async def erase_exclusions(services: Use, client: Caller) -> Erased:
    """Erases the places and signatures that keep forgotten things from becoming candidates again."""
    client.must_manage("erase exclusions")
    return await services.eraser.erase_kind(Exclusion.KIND)


@router.delete("/trajectories")
async def erase_trajectories(services: Use, client: Caller) -> Erased:
    """Erases the paths of all cameras, from the history too."""
    client.must_manage("erase trajectories")
    if await asyncio.to_thread(next, services.journal.versions_of_kind(Adjustment.KIND), None):
        await services.eraser.erase_kind(Adjustment.KIND)  # their moves say what was looked at, and when
        services.writer.adjustments.read(services.journal)
    return await services.eraser.erase_kind(Trajectory.KIND)


@router.post("/policies/preview", openapi_extra=takes("application/xml"))
async def preview_policy(services: Use, request: Request) -> PolicyPreview:
    """What a `policy` document would forget if it were stored now."""
    policy = check_policy(parse(await request.body(), services.settings.limits.document_bytes))
    return PolicyPreview(documents=await services.policies.preview(policy, time.time()))

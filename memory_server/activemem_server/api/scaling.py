"""Giving a world its scale."""

from fastapi import APIRouter

from activemem_schemas.scaling import KnownLength, Scaled
from activemem_server.api.services import Caller, Use, Writing
from activemem_server.write.rights import SCALING

router = APIRouter(prefix="/v1", tags=["worlds"])


@router.post("/scale")
async def scale_world(services: Use, client: Caller, author: Writing, known: KnownLength) -> Scaled:
    """Gives metres to a world that one lens has mapped, or corrects them, by a length that you have measured."""
    client.must_manage(SCALING)
    return await services.scaling.scale(lambda operation: services.apply(author, [operation]), known)

"""XQuery."""

from fastapi import APIRouter

from activemem_schemas.wire import Query, QueryResult
from activemem_server.api.services import Use

router = APIRouter(prefix="/v1", tags=["query"])


@router.post("/query")
async def run_query(services: Use, query: Query) -> QueryResult:
    """Read-only XQuery. `$memory` is all lasting documents, as in `count($memory/anchor)`."""
    with services.metrics.queries.time():
        return await services.index.query(query.xquery, query.variables)

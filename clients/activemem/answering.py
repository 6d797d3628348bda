"""For the agents that answer the server's requests, such as those of `/v1/recognize` and `/v1/search`."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from activemem._memory import Memory
from activemem_schemas.document import Document
from activemem_schemas.errors import ActiveMemError

log = logging.getLogger(__name__)
T = TypeVar("T")


async def answer(memory: Memory, request: Document, kind: Callable[..., Document], finding: Awaitable[list[T]]) -> None:
    """Inserts a document of that kind with what was `found`. A failure is an answer too, as somebody is waiting."""
    try:
        said = kind(request=request.id, found=await finding)
    except ActiveMemError as error:
        said = kind(request=request.id, error=str(error))
    except Exception as error:
        log.exception("failed to answer a %s", request.KIND)
        said = kind(request=request.id, error=f"the search failed: {error!r}; see the agent's log")
    await memory.insert(said)

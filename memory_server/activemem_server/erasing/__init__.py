"""Erasing an object: its documents, its likeness in other pictures, and its bytes on the disk."""

from activemem_schemas.wire import Erased
from activemem_server.erasing.eraser import Eraser
from activemem_server.services import Services


def eraser_of(services: Services) -> Eraser:
    forgetter = services.forgetter
    forgetter.eraser = forgetter.eraser or Eraser(services)
    return forgetter.eraser


async def erase(services: Services, label: str) -> Erased:
    return await eraser_of(services).erase(label)

"""What `format=json` adds to a document or an event: its typed fields, as `document`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from activemem_schemas.json_form import json_form
from activemem_server.api.services import Services

Format = Annotated[
    Literal["xml", "json"], Field(description="`json` adds `document`: a typed kind's fields, or else null.")
]

_ON_THE_LOOP_CHARACTERS = 8000


async def typed_fields(services: Services, kind: str, xml: str | None) -> dict[str, Any] | None:
    """It takes turns with the filters, so that any number of readers hold up no writer."""
    schema = services.catalogue.get(kind)
    if schema is None or xml is None:
        return None
    xsd = None if schema.built_in else schema.xsd
    if len(xml) + len(xsd or "") > _ON_THE_LOOP_CHARACTERS:
        return await services.matcher.read(json_form, xml, xsd)
    await services.matcher.take_turn()
    return json_form(xml, xsd)

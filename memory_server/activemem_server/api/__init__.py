"""The HTTP and websocket API: a module of routes for each subject, and what they share."""

from typing import Any

from starlette.responses import Response

from activemem_schemas.model import Model
from activemem_schemas.problems import MEDIA_TYPE, Refusal

# FastAPI must build a body's validator as it makes the route. Later, pydantic would warn of FastAPI's own alias for it.
Model.stop_deferring()

INERT = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cache-Control": "no-store",
}
"""Headers for what clients have stored: a browser must neither run it as a page, nor keep it past its erasure."""
_PROBLEM_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def problem_response(refusal: Refusal) -> Response:
    return Response(refusal.to_json(), refusal.status, _PROBLEM_HEADERS.get(refusal.status), MEDIA_TYPE)


def takes(media_type: str, **schema: str) -> dict[str, Any]:
    """Describes, for OpenAPI, a body that the route reads by itself."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": {"type": "string", **schema}}}}}

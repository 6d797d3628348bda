"""The HTTP routes of the memory itself."""

from typing import Any

INERT = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cache-Control": "no-store",
}
"""Headers for what clients have stored: a browser must neither run it as a page, nor keep it past its erasure."""


def takes(media_type: str, **schema: str) -> dict[str, Any]:
    """Describes, for OpenAPI, a body that the route reads by itself."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": {"type": "string", **schema}}}}}

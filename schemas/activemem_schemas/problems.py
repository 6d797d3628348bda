"""Refusals, and the problem documents that carry them to clients."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from activemem_schemas.errors import ActiveMemError
from activemem_schemas.wire import Problem, ProblemCode

MEDIA_TYPE = "application/problem+json"
BLOBS_UNAVAILABLE = "urn:activemem:blobs-unavailable"
"""The `type` of an `unavailable` from a server that still takes whatever needs no lasting blob."""

_STATUS: dict[ProblemCode, int] = {
    "bad-request": 400,
    "malformed": 400,
    "incompatible": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not-found": 404,
    "exists": 409,
    "missing-blob": 409,
    "missing-source": 409,
    "lease-lost": 409,
    "cursor-lost": 410,
    "stale": 412,
    "too-large": 413,
    "invalid": 422,
    "limit": 422,
    "internal": 500,
    "agent-failed": 502,
    "unavailable": 503,
    "no-agent": 503,
    "disk-full": 507,
}


class Refusal(ActiveMemError):
    """A request that the server will not carry out. Nothing has been changed, unless the detail says so."""

    TYPE = "about:blank"

    def __init__(self, code: ProblemCode, detail: str, *, status: int | None = None) -> None:
        # The detail may quote what a client sent: any length, and lone surrogates.
        super().__init__(detail[:2000].encode(errors="replace").decode())
        self.code = code
        self.status = status or _STATUS[code]

    def to_json(self) -> str:
        title, detail = HTTPStatus(self.status).phrase, str(self)
        return Problem(type=self.TYPE, title=title, status=self.status, detail=detail, code=self.code).model_dump_json()


def bad_request(errors: Iterable[Mapping[str, Any]]) -> Refusal:
    """From pydantic's list of validation errors."""
    causes = []
    for error in sorted(errors, key=lambda error: error["type"] != "extra_forbidden")[:3]:  # a misspelling comes first
        unknown = error["type"] == "extra_forbidden"
        cause = "there is no such field; /openapi.json lists them" if unknown else error["msg"]
        causes.append(f"{'.'.join(map(str, error['loc'])) or 'message'}: {cause}")
    return Refusal("bad-request", "; ".join(causes))


def storage_failure(error: Exception) -> Refusal:
    return Refusal(
        "disk-full",
        f"the server cannot write to its data folder ({error}), so nothing was stored; "
        "free some space on that disk, then try again",
    )


def internal_error() -> Refusal:
    return Refusal("internal", "the server failed unexpectedly; its log has the cause")

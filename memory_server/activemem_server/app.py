"""The HTTP application: its routes, its errors and its OpenAPI document."""

from functools import partial
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from activemem_schemas.errors import InputError
from activemem_schemas.problems import MEDIA_TYPE, Refusal, bad_request, internal_error
from activemem_schemas.wire import Problem, ProblemCode
from activemem_server.api import (
    adjusting,
    blobs,
    console,
    documents,
    event_stream,
    forgetting,
    members,
    problem_response,
    prometheus,
    query,
    questions,
    renaming,
    scaling,
    schemas,
    searching,
    sign_in,
    space,
    status,
    teaching,
    worlds,
)
from activemem_server.api.middleware import Middleware, needs_token
from activemem_server.api.services import VERSION, Services
from activemem_server.api.strictness import refuse_the_unused
from activemem_server.auth.sessions import Sessions
from activemem_server.auth.tickets import holder_of_ticket
from activemem_server.index import IndexUnavailableError, QueryError, QueryLimitError
from activemem_server.storage.journal import DatabaseUnavailableError

ROUTERS = [
    blobs.router,
    status.router,
    prometheus.router,
    documents.router,
    event_stream.router,
    questions.router,
    teaching.router,
    searching.router,
    space.router,
    scaling.router,
    query.router,
    schemas.router,
    forgetting.router,
    renaming.router,
    adjusting.router,
    console.router,
    sign_in.router,
    members.router,
    worlds.router,
]

_CODES: dict[type[Exception], ProblemCode] = {
    QueryLimitError: "limit",
    QueryError: "bad-request",
    IndexUnavailableError: "unavailable",
    DatabaseUnavailableError: "unavailable",
    InputError: "bad-request",
    ClientDisconnect: "bad-request",
}
_STATUS_CODES: dict[int, ProblemCode] = {401: "unauthorized", 403: "forbidden", 404: "not-found", 413: "too-large"}
_DESCRIPTION = """A memory of XML documents, with XPath subscriptions and XQuery.

OpenAPI cannot describe the websockets `/v1/events` and `/v1/writes`: see `docs/api.md`."""


def build(services: Services) -> ASGIApp:
    # No pages of documentation: FastAPI's load their scripts from the internet.
    app = _Application(
        title="activemem",
        version=VERSION,
        description=_DESCRIPTION,
        openapi_url=None,
        dependencies=[Depends(refuse_the_unused)],
    )
    app.add_api_route("/openapi.json", _describe, include_in_schema=False)
    app.router.redirect_slashes = False
    app.state.services = services
    app.state.sessions = Sessions(services.access, services.journal.private, services.journal.memory)
    services.access.methods.append(partial(holder_of_ticket, services.access, services.journal.memory))
    for router in ROUTERS:
        app.include_router(router, generate_unique_id_function=lambda route: route.name)

    async def explain(request: Request, error: Exception) -> Response:
        refusal = _as_refusal(request, error)
        services.metrics.refusals[refusal.code] += 1
        response = problem_response(refusal)
        if isinstance(error, HTTPException):
            response.headers.update(error.headers or {})
        return response

    for kind in (Refusal, RequestValidationError, HTTPException, *_CODES, Exception):
        app.add_exception_handler(kind, explain)
    return Middleware(services, app)


def _as_refusal(request: Request, error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return Refusal("bad-request", "this call takes JSON; send it with `Content-Type: application/json`")
        return bad_request(error.errors())
    if isinstance(error, HTTPException):
        detail = error.detail
        if detail in ("Not Found", "Method Not Allowed"):
            detail = f"there is no call {request.method} {request.scope['path']}; /openapi.json lists them"
        return Refusal(_STATUS_CODES.get(error.status_code, "bad-request"), detail, status=error.status_code)
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)
    return Refusal(code, str(error)) if code else internal_error()


async def _describe(request: Request) -> Response:
    """Not a method: FastAPI caches its endpoints for good, and so would keep the services of each past term."""
    return JSONResponse(request.app.openapi())


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """FastAPI's document, with the errors and the token that this server really has."""
        document = super().openapi()
        components = document["components"]
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        components["schemas"]["Problem"] = Problem.model_json_schema()
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for path, operations in document["paths"].items():
            for operation in operations.values():
                operation["security"] = [{"token": []}] if needs_token(path) else []
                operation["responses"].pop("422", None)
                operation["responses"]["4XX"] = {"description": "Refused; `detail` says why", "content": problem}
                operation["responses"]["5XX"] = {"description": "Not ready, or out of disk", "content": problem}
        return document

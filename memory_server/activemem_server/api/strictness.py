"""Refuses each part of a request that its route would pass over."""

from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import NamedTuple

from fastapi import Request, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from starlette.requests import HTTPConnection

from activemem_schemas.problems import Refusal

_BINDING_HEADERS = frozenset({"if-match", "if-unmodified-since", "content-encoding", "content-range"})
"""They change what a request means. Others, such as a cache's, may be passed over."""
_NO_BODY = (b"", b"{}", b"null")


class _Inputs(NamedTuple):
    parameters: set[str]
    headers: set[str]
    body: bool

    @classmethod
    def of(cls, route: APIRoute) -> "_Inputs":
        fields = get_flat_params(route.dependant)
        elsewhere = params.Path | params.Header | params.Cookie  # the fields of a model of parameters bear no mark
        return cls(
            {field.alias for field in fields if not isinstance(field.field_info, elsewhere)},
            {field.alias.lower() for field in fields if isinstance(field.field_info, params.Header)} - {"accept"},
            route.body_field is not None or "requestBody" in (route.openapi_extra or {}),
        )


_INPUTS: dict[Callable[..., object], _Inputs] = {}


async def refuse_the_unused(request: Request) -> None:
    """A dependency of every route."""
    route: APIRoute = request.scope["route"]
    inputs = _INPUTS.get(route.endpoint) or _INPUTS.setdefault(route.endpoint, _Inputs.of(route))
    call, headers = f"{request.method} {route.path_format}", request.headers
    check_parameters(request, inputs.parameters, call)
    binding = _BINDING_HEADERS if request.method in ("GET", "HEAD") else _BINDING_HEADERS | {"if-none-match"}
    for name in (binding | inputs.headers).intersection(headers):
        if name not in inputs.headers:
            raise Refusal("bad-request", f"{call} cannot honour the header {name.title()}; leave it out")
        _check_value(f"the header {name.title()}", headers.getlist(name))
    announced = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
    if announced and not inputs.body and (await request.body()).strip() not in _NO_BODY:
        raise Refusal("bad-request", f"{call} takes no body; {_listed(inputs.parameters)}")


def check_parameters(connection: HTTPConnection, known: Collection[str], call: str) -> None:
    given = connection.query_params
    for name in given:
        if name not in known:
            guess = "".join(f"did you mean {near!r}? " for near in get_close_matches(name.lower(), known, 1))
            raise Refusal("bad-request", f"{call} has no parameter {name[:100]!r}: {guess}{_listed(known)}")
        _check_value(f"the parameter {name!r}", given.getlist(name))


def _check_value(what: str, values: list[str]) -> None:
    if len(values) > 1:
        raise Refusal("bad-request", f"{what} is given {len(values)} times, and only one would count; give it once")
    if not values[0].strip():
        raise Refusal("bad-request", f"{what} is empty; give it a value, or leave it out")


def _listed(known: Collection[str]) -> str:
    return f"its parameters are {', '.join(sorted(known))}" if known else "it has no parameters"

"""The console's static files."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from fastapi import APIRouter, Request, Response

from activemem_schemas.problems import Refusal
from activemem_server.auth.origins import check_host

router = APIRouter(include_in_schema=False)

# Not from `mimetypes`: on Windows it reads the registry, where .js is often plain text.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types xml"
)
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(self), microphone=(self)",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _walk(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, f"{prefix}{entry.name}/")
        elif PurePosixPath(entry.name).suffix in _MEDIA_TYPES:
            yield prefix + entry.name, entry.read_bytes()


@cache
def _contents() -> dict[str, bytes]:
    """Read once, so that a request's path never reaches the file system."""
    return dict(_walk(files("activemem_console") / "static"))


def _serve(request: Request, path: str) -> Response:
    check_host(request)
    if (content := _contents().get(path)) is None:
        raise Refusal("not-found", f"the console has no file {path}; it starts at /")
    headers = _HEADERS | {"ETag": f'"{hashlib.sha256(content).hexdigest()[:24]}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[PurePosixPath(path).suffix])


@router.api_route("/", methods=["GET", "HEAD"])
async def console_page(request: Request) -> Response:
    return _serve(request, "index.html")


@router.api_route("/console/{path:path}", methods=["GET", "HEAD"])
async def console_file(request: Request, path: str) -> Response:
    return _serve(request, path)

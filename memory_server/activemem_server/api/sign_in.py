"""Sign-in links, and their exchange for a browser's session."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, Field

from activemem_schemas.invitation import Rights
from activemem_schemas.problems import Refusal
from activemem_server.api.services import Caller
from activemem_server.auth.access import token_in
from activemem_server.auth.sessions import Sessions

router = APIRouter(tags=["console"])


class SignInCode(BaseModel, extra="forbid"):
    code: str = Field(max_length=200)


class PageKey(BaseModel):
    """The page sends this with the cookie: as `Activemem-Page-Key`, or as the websocket subprotocol `page.KEY`."""

    page_key: str


class Session(Rights):
    name: str


async def _sessions(request: Request, response: Response) -> Sessions:
    response.headers["Cache-Control"] = "no-store"
    sessions: Sessions = request.app.state.sessions
    return sessions


Kept = Annotated[Sessions, Depends(_sessions)]


@router.post("/v1/sign-in-links", status_code=201)
async def create_sign_in_link(sessions: Kept, request: Request) -> SignInCode:
    """`/#code=CODE` signs one browser in as the caller. The code works once, within 15 minutes."""
    if (token := token_in(request)) is None:
        raise Refusal("forbidden", "a sign-in link is made with a token: run `activemem console`")
    return SignInCode(code=sessions.new_code(token))


@router.post("/sign-in")
async def sign_in(sessions: Kept, link: SignInCode, request: Request, response: Response) -> PageKey:
    """Only for the console's own page: the `Origin` must be this server."""
    return PageKey(page_key=sessions.begin(link.code, request, response))


@router.post("/sign-out", status_code=204)
async def sign_out(sessions: Kept, request: Request, response: Response) -> None:
    """Ends the sign-in for good, and closes its websockets."""
    sessions.end(request, response)


@router.get("/v1/session")
async def get_session(client: Caller) -> Session:
    """Who the caller is, and what it may do."""
    return Session(name=client.name, read_only=client.read_only, manage=client.manage)

"""Inviting, joining, listing, granting and revoking."""

from datetime import UTC, datetime

from fastapi import APIRouter, Depends

from activemem_schemas.invitation import (
    InvitationRequest,
    IssuedInvitation,
    Joined,
    JoinRequest,
    Member,
    RightsRequest,
    fingerprint,
    read_certificate,
)
from activemem_schemas.problems import Refusal
from activemem_server.api.services import Caller, Use
from activemem_server.auth.access import OWNER
from activemem_server.auth.addresses import addresses
from activemem_server.auth.members import INVITATION_LIFE

router = APIRouter(prefix="/v1", tags=["access"])


async def _only_the_owner(caller: Caller) -> None:
    if caller.name != OWNER.name:
        raise Refusal("forbidden", "only the owner manages access: run this on the server's machine")


@router.post("/invitations", status_code=201, dependencies=[Depends(_only_the_owner)])
async def invite(request: InvitationRequest, services: Use) -> IssuedInvitation:
    settings = services.settings
    if settings.tls is None:
        raise Refusal("bad-request", "this server listens to its own machine only: start it again with --lan")
    name, _, port = (settings.address or "").rpartition(":")
    return IssuedInvitation(
        addresses=[name] if name else addresses(settings.host),
        port=int(port or settings.port),
        fingerprint=fingerprint(read_certificate(settings.tls[0])),
        code=services.members.invite(request.name, request),
        expires=datetime.now(UTC) + INVITATION_LIFE,
        servers=services.servers,
    )


@router.post("/join")
async def join(request: JoinRequest, services: Use) -> Joined:
    return services.members.admit(request.code)


@router.get("/clients", dependencies=[Depends(_only_the_owner)])
async def list_clients(services: Use) -> list[Member]:
    return list(services.members.listed())


@router.put("/clients/{name}/rights", dependencies=[Depends(_only_the_owner)])
async def grant(name: str, rights: RightsRequest, services: Use) -> Member:
    """They hold at once, on open websockets too."""
    return services.members.grant(name, rights)


@router.delete("/clients/{name}", status_code=204, dependencies=[Depends(_only_the_owner)])
async def revoke(name: str, services: Use) -> None:
    services.members.revoke(name)

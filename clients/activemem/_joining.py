"""Exchanges an invitation for a profile."""

from contextlib import aclosing

from activemem._discovery import announced, shown_at
from activemem._errors import Unreachable
from activemem._link import Link, may_move
from activemem._profile import Profile
from activemem_schemas.invitation import Invitation, Joined


async def join(text: str) -> tuple[Profile, Joined]:
    """The code goes only to a server that has shown the invitation's certificate."""
    invitation = Invitation.parse(text)
    found = await shown_at(invitation.addresses, invitation.port, invitation.fingerprint)
    if found is None and any(map(may_move, invitation.addresses)):
        found = await announced(invitation.fingerprint)
    if found is None:
        raise Unreachable(
            f"the server that made this invitation is not at {' or '.join(invitation.addresses)}, port "
            f"{invitation.port}: check that it runs with --lan, on this network, and that no firewall is in the way"
        )
    profile = Profile(url=found[0], token="none", certificate=found[1])
    async with aclosing(Link(profile, agent=None, patience_s=0)) as link:
        await link.greet()
        joined = Joined.model_validate_json(
            (await link.request("POST", "/v1/join", json={"code": invitation.code})).content
        )
    return profile.model_copy(update={"token": joined.token}), joined

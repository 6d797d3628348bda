"""Exchanges an invitation for a profile."""

import math
from contextlib import aclosing

from activemem._discovery import announced, shown_at
from activemem._errors import Unreachable
from activemem._link import Link, may_move
from activemem._profile import Profile
from activemem_schemas.invitation import Invitation, Joined


async def join(text: str) -> tuple[Profile, Joined]:
    """The code goes only to a server that has shown the invitation's certificate."""
    invitation = Invitation.parse(text)
    found = await shown_at(invitation.endpoints, invitation.fingerprint)
    if found is None and any(may_move(host) for host, _ in invitation.endpoints):
        found = await announced(invitation.fingerprint)
    named = [f"{host}:{port}" for host, port in invitation.endpoints]
    if found is None:
        raise Unreachable(
            f"the server that made this invitation is not at {' or '.join(named)}: "
            "check that it runs with --lan, on this network, and that no firewall is in the way"
        )
    profile = Profile(url=found[0], token="none", certificate=found[1], learned=tuple(f"https://{n}" for n in named))
    async with aclosing(Link(profile, agent=None, patience_s=math.inf)) as link:
        await link.greet()
        # The code works once, so sending it again would only hide why the first time failed.
        reply = await link.request("POST", "/v1/join", json={"code": invitation.code}, patience_s=0)
    joined = Joined.model_validate_json(reply.content)
    return link.profile.model_copy(update={"url": link.url, "token": joined.token}), joined

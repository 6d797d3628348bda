import re
import sys
from typing import Annotated

import typer

from activemem import InputError
from activemem_cli.terminal import JsonOption, note, print_json, say, with_memory
from activemem_schemas.invitation import Invitation, InvitationRequest, IssuedInvitation

app = typer.Typer()


@app.command()
def invite(
    name: Annotated[str, typer.Argument(help="What the device is to be called, in `m:source` too.")],
    read_only: Annotated[bool, typer.Option("--read-only", help="It may look and ask, but change nothing.")] = False,
    manage: Annotated[
        bool,
        typer.Option("--manage", help="It may also erase, set policies and schemas, and change others' documents."),
    ] = False,
    address: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="Where others reach the server, if it cannot know.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Print an invitation for another laptop or a phone. It works once, within a day."""
    if read_only and manage:
        raise InputError("give --read-only or --manage, not both")
    try:
        request = InvitationRequest(name=name.strip(), read_only=read_only, manage=manage).model_dump()
    except ValueError:
        raise InputError(f"a name has up to 64 letters, digits, spaces and . _ -; {name!r} does not") from None
    named = re.fullmatch(r"(?:\w+://)?([A-Za-z0-9_.-]+)(?::([1-9]\d{0,4}))?/?", address.strip()) if address else None
    if address is not None and not (named and int(named[2] or 0) < 65536):
        raise InputError(f"--address takes a host's name or IPv4 address, and perhaps :PORT; not {address!r}")
    reply = with_memory(lambda memory: memory.request("POST", "/v1/invitations", json=request))
    issued = IssuedInvitation.model_validate_json(reply.content)
    if not (address or issued.addresses):
        raise InputError("the server's machine is on no network: connect it, then invite again")
    addresses, port = ([named[1]], int(named[2] or issued.port)) if named else (issued.addresses, issued.port)
    invitation = Invitation(tuple(addresses), port, issued.code, issued.fingerprint)
    if json:
        print_json({"invitation": str(invitation), "link": invitation.link, "expires": issued.expires.isoformat()})
        return
    note("On the other laptop, run `activemem join` with this:\n")
    say(str(invitation))
    note(f"\nOr, on a phone, open {invitation.link}")
    if sys.stderr.isatty():
        import segno

        segno.make_qr(invitation.link).terminal(sys.stderr, compact=True)
    note(f"A browser warns of a certificate that it does not know. Ours has the SHA-256 {invitation.fingerprint_hex}")

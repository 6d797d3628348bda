"""Who may use the memory, and how they get in."""

import asyncio
import shlex
import sys
from typing import Annotated, Literal
from urllib.parse import quote

import typer

import activemem
from activemem import InputError, Profile
from activemem_cli import hosting
from activemem_cli.sign_in import console_link, open_in_browser
from activemem_cli.terminal import JsonOption, connect, note, print_json, print_table, say
from activemem_schemas.invitation import Invitation, InvitationRequest, IssuedInvitation, Member, RightsRequest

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
    named = None if address is None else hosting.host_and_port(address)
    reply = connect().request("POST", "/v1/invitations", json=request)
    issued = IssuedInvitation.model_validate_json(reply.content)
    if not (address or issued.addresses):
        raise InputError("the server's machine is on no network: connect it, then invite again")
    addresses, port = ([named[0]], named[1] or issued.port) if named else (issued.addresses, issued.port)
    invitation = Invitation(tuple(addresses), port, issued.code, issued.fingerprint, issued.others)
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


@app.command()
def join(invitation: Annotated[str, typer.Argument(help="What `invite` printed, or - for standard input.")]) -> None:
    """Use the memory on another laptop from now on."""
    activemem.Profile.saved()  # a damaged one must come to light before the invitation is spent
    profile, joined = asyncio.run(activemem.join(sys.stdin.read() if invitation == "-" else invitation))
    hosting.save_profile(profile)
    say(f"Joined the memory at {profile.url} as {joined.name}, which may {joined.spelled}.")


@app.command()
def clients(json: JsonOption = False) -> None:
    """List who has been invited, who has joined, and what each may do."""
    listed = connect().request("GET", "/v1/clients").json()
    if json:
        print_json({"clients": listed})
    else:
        rows = [
            (m.name, m.spelled, "joined" if m.joined else "invited", f"{m.since.astimezone():%F %R}")
            for m in map(Member.model_validate, listed)
        ]
        empty = "Only the owner has access. Let a device in with `activemem invite NAME`."
        print_table(("NAME", "MAY", "STATE", "SINCE"), rows, empty)


@app.command()
def grant(
    name: Annotated[str, typer.Argument(help="As `activemem clients` lists it.")],
    right: Annotated[
        Literal["read", "write", "manage"],
        typer.Argument(help="`manage` adds erasing, policies, schemas, imports and changing what others stored."),
    ],
) -> None:
    """Set what a device may do from now on: more than before, or less."""
    rights = RightsRequest(read_only=right == "read", manage=right == "manage").model_dump()
    path = f"/v1/clients/{quote(name, safe='')}/rights"
    member = Member.model_validate_json(connect().request("PUT", path, json=rights).content)
    say(f"{member.name} may {member.spelled}.")


@app.command()
def revoke(name: str) -> None:
    """End a device's access at once, or withdraw its invitation."""
    connect().request("DELETE", f"/v1/clients/{quote(name, safe='')}")
    say(f"{name} no longer has access.")


@app.command()
def env() -> None:
    """Print this memory's address and token for other tools: eval "$(activemem env)"."""
    profile = Profile.find()
    variables = {"ACTIVEMEM_URL": ",".join(profile.urls), "ACTIVEMEM_TOKEN": profile.token}
    if profile.certificate:
        path = Profile.path().with_suffix(".pem")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(profile.certificate, "ascii")
        variables["ACTIVEMEM_CERTIFICATE"] = str(path)
    for name, value in variables.items():
        say(f"export {name}={shlex.quote(value)}")


@app.command()
def console(
    open_it: Annotated[bool, typer.Option("--open/--no-open", help="Open it too, where there is a screen.")] = True,
) -> None:
    """Print a link that signs a browser in to the console, and open it."""
    memory = connect()
    say(console_link(memory))
    note("The link works once, within 15 minutes.")
    if open_it:
        open_in_browser(console_link(memory))  # a second one, so that the printed link stays unused

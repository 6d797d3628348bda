"""Invitations, and the tokens that they are exchanged for. Only their hashes are stored."""

import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from activemem_schemas.errors import InputError
from activemem_schemas.invitation import Joined, Member
from activemem_server.access import OWNER, Access, Client, digest
from activemem_server.folder import write_private
from activemem_server.problems import Refusal, storage_failure

INVITATION_LIFE = timedelta(days=1)


class _Entry(Member):
    digest: str
    """Of the invitation's code, and once joined of the token."""


_FILE = TypeAdapter(list[_Entry])


class Members:
    """Kept beside the journal and not in it, so that restoring a backup brings no revoked token back."""

    def __init__(self, path: Path, access: Access) -> None:
        self._path, self._access = path, access
        try:
            self._entries = _FILE.validate_json(path.read_bytes()) if path.exists() else []
        except ValidationError:
            raise InputError(f"{path} is damaged: delete it, and invite the other devices again") from None
        access.clients |= {each.digest: Client(each.name, each.read_only) for each in self._entries if each.joined}

    def listed(self) -> list[_Entry]:
        now = datetime.now(UTC)
        return [each for each in self._entries if each.joined or now < each.since + INVITATION_LIFE]

    def _named(self, name: str) -> _Entry | None:
        return next((each for each in self.listed() if each.name.casefold() == name.strip().casefold()), None)

    def invite(self, name: str, *, read_only: bool) -> str:
        """The code. It replaces an open invitation of that name."""
        name, earlier = name.strip(), self._named(name)
        if name.casefold() == OWNER.name or (earlier and earlier.joined):
            raise Refusal("exists", f"{name} has access already: choose another name, or `activemem revoke` it first")
        code = secrets.token_hex(16)
        self._swap(
            earlier, _Entry(name=name, read_only=read_only, joined=False, since=datetime.now(UTC), digest=digest(code))
        )
        return code

    def admit(self, code: str) -> Joined:
        invited = next((each for each in self.listed() if not each.joined and each.digest == digest(code)), None)
        if invited is None:
            raise Refusal("forbidden", "this invitation has been used, has expired or was withdrawn: ask for a new one")
        token = secrets.token_hex(32)
        self._swap(
            invited, invited.model_copy(update={"joined": True, "since": datetime.now(UTC), "digest": digest(token)})
        )
        self._access.clients[digest(token)] = Client(invited.name, invited.read_only)
        return Joined(token=token, name=invited.name, read_only=invited.read_only)

    def revoke(self, name: str) -> None:
        if (entry := self._named(name)) is None:
            raise Refusal("not-found", f"nobody has been invited as {name!r}: `activemem clients` lists who has")
        self._access.clients.pop(entry.digest, None)  # first, so that a full disk does not keep the door open
        self._access.disconnect(entry.name)
        self._swap(entry, None)

    def _swap(self, old: _Entry | None, new: _Entry | None) -> None:
        entries = [each for each in self.listed() if each is not old] + ([new] if new else [])
        try:
            write_private(self._path, _FILE.dump_json(entries, indent=2))
        except OSError as error:
            raise storage_failure(error) from None
        self._entries = entries

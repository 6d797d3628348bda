"""Invitations, and the tokens that they are exchanged for. Only their hashes are stored."""

import secrets
from datetime import UTC, datetime, timedelta

from pydantic import TypeAdapter, ValidationError

from activemem_schemas.errors import InputError
from activemem_schemas.invitation import Joined, Member, Rights
from activemem_schemas.problems import Refusal, storage_failure
from activemem_server.auth.access import OWNER, Access, Client, digest
from activemem_server.storage.folder import CLIENTS
from activemem_server.storage.private import Private

INVITATION_LIFE = timedelta(days=1)


class _Entry(Member):
    digest: str
    """Of the invitation's code, and once joined of the token."""

    def granted(self, rights: Rights) -> "_Entry":
        return self.model_copy(update={"read_only": rights.read_only, "manage": rights.manage})

    def client(self) -> Client:
        return Client(self.name, self.read_only, self.manage)


_FILE = TypeAdapter(list[_Entry])


class Members:
    """No backup holds them, so that restoring one brings no revoked token back."""

    def __init__(self, private: Private, access: Access) -> None:
        self._private, self._access = private, access
        try:
            self._entries = [] if (saved := private.read(CLIENTS)) is None else _FILE.validate_json(saved)
        except ValidationError:
            raise InputError(f"{CLIENTS} is damaged: delete it, and invite the other devices again") from None
        access.clients |= {each.digest: each.client() for each in self._entries if each.joined}

    def listed(self) -> list[_Entry]:
        now = datetime.now(UTC)
        return [each for each in self._entries if each.joined or now < each.since + INVITATION_LIFE]

    def _named(self, name: str) -> _Entry | None:
        return next((each for each in self.listed() if each.name.casefold() == name.strip().casefold()), None)

    def _existing(self, name: str) -> _Entry:
        if (entry := self._named(name)) is None:
            raise Refusal("not-found", f"nobody has been invited as {name!r}: `activemem clients` lists who has")
        return entry

    def invite(self, name: str, rights: Rights) -> str:
        """The code. It replaces an open invitation of that name."""
        name, earlier = name.strip(), self._named(name)
        if name.casefold() == OWNER.name or (earlier and earlier.joined):
            raise Refusal("exists", f"{name} has access already: choose another name, or `activemem revoke` it first")
        code = secrets.token_hex(16)
        entry = _Entry(name=name, joined=False, since=datetime.now(UTC), digest=digest(code))
        self._swap(earlier, entry.granted(rights))
        return code

    def admit(self, code: str) -> Joined:
        invited = next((each for each in self.listed() if not each.joined and each.digest == digest(code)), None)
        if invited is None:
            raise Refusal("forbidden", "this invitation has been used, has expired or was withdrawn: ask for a new one")
        token = secrets.token_hex(32)
        self._swap(
            invited, invited.model_copy(update={"joined": True, "since": datetime.now(UTC), "digest": digest(token)})
        )
        self._access.clients[digest(token)] = invited.client()
        return Joined(token=token, name=invited.name, read_only=invited.read_only, manage=invited.manage)

    def grant(self, name: str, rights: Rights) -> Member:
        entry = self._existing(name)
        granted = entry.granted(rights)
        self._swap(entry, granted)
        self._access.set_rights(entry.name, rights)
        return granted

    def revoke(self, name: str) -> None:
        entry = self._existing(name)
        self._access.clients.pop(entry.digest, None)  # first, so that a full disk does not keep the door open
        self._access.disconnect(entry.name)
        self._swap(entry, None)

    def _swap(self, old: _Entry | None, new: _Entry | None) -> None:
        entries = [each for each in self.listed() if each is not old] + ([new] if new else [])
        try:
            self._private.write(CLIENTS, _FILE.dump_json(entries, indent=2))
        except OSError as error:
            raise storage_failure(error) from None
        self._entries = entries

"""A term is one server's time as the active one.

A journal that goes back in time, as a restored database does, gives its lost revisions to other changes. It cannot do
so without ending the term. So a revision together with its term still names one state, or is known to be lost.
"""

import hmac
import secrets
from typing import NamedTuple, Self

from pydantic import BaseModel

from activemem_schemas.invitation import fingerprint, read_certificate
from activemem_server.settings import Settings
from activemem_server.storage.private import Private

_NAME = "terms.json"
_KEPT = 200
"""A position from an earlier term counts as lost. Each costs 25 bytes in every look at the journal."""


class Term(NamedTuple):
    id: str
    after: int
    """The revision that it took over."""


class Credentials(BaseModel, frozen=True):
    """What clients must find unchanged after a takeover."""

    token: str
    """A hash of the owner's."""
    certificate: str | None
    """Its fingerprint."""

    @classmethod
    def of(cls, settings: Settings, memory: str) -> Self:
        return cls(
            token=hmac.new(settings.token.encode(), f"owner of {memory}".encode(), "sha256").hexdigest(),
            certificate=settings.tls and fingerprint(read_certificate(settings.tls[0])),
        )

    def mismatch(self, active: "Credentials") -> str | None:
        """Why the active server's clients could not go on with a server that has these."""
        if self.token != active.token:
            return "another owner's token; give every server the same ACTIVEMEM_TOKEN"
        if (self.certificate is None) != (active.certificate is None):
            return f"{'TLS' if active.certificate else 'no TLS'}; start every server with --lan, or none"
        if self.certificate != active.certificate:
            return "another certificate; give every server the same --certificate, or none"
        return None


class Terms(BaseModel, frozen=True):
    history: tuple[Term, ...] = ()
    url: str = ""
    """Of the server whose term is the latest."""
    credentials: Credentials | None = None
    """Of the same."""

    @classmethod
    def read(cls, private: Private) -> Self:
        return cls.model_validate_json(private.read(_NAME) or b"{}")

    @classmethod
    def begin(cls, private: Private, after: int, url: str, credentials: Credentials) -> Self:
        """With the editor, before its first write."""
        history = (*cls.read(private).history, Term(secrets.token_hex(6), after))
        terms = cls(history=history[-_KEPT:], url=url, credentials=credentials)
        private.write(_NAME, terms.model_dump_json().encode())
        return terms

    @property
    def latest(self) -> str | None:
        return self.history[-1].id if self.history else None

    def include(self, term: str | None, revision: int, head: int) -> bool:
        """Whether the journal, which is now at `head`, still has all that it had at that revision in that term."""
        ends = [*(each.after for each in self.history[1:]), head]
        return any(each.id == term and revision <= end for each, end in zip(self.history, ends, strict=False))

"""The events that agents have kept as `dead-letter` documents: showing them, and asking for a replay."""

from contextlib import suppress
from datetime import datetime

from activemem_schemas.document import DocumentError
from activemem_schemas.kinds.dead_letters import DeadLetter
from activemem_schemas.problems import Refusal
from activemem_schemas.wire import DeadLetterStatus
from activemem_server.storage.journal import Journal
from activemem_server.storage.records import Selection, Stored
from activemem_server.write.agents import AgentProcess, Agents, post_of

_SHOWN = 20
_NEWEST_FIRST = Selection(frozenset({DeadLetter.KIND}), newest=True)


class DeadLetters:
    """A request for a replay is no document, so only the agent ever rewrites its own dead letter."""

    def __init__(self, journal: Journal, agents: Agents) -> None:
        self._journal, self._agents = journal, agents

    def summary(self) -> tuple[int, list[DeadLetterStatus]]:
        """How many there are, and the newest."""
        shown = []
        for stored in self._journal.select(_NEWEST_FIRST, _SHOWN):
            with suppress(DocumentError):  # stored as a user's own kind, before there was this one
                shown.append(self._status(stored))
        return len(self._journal.snapshot(_NEWEST_FIRST)[1]) if shown else 0, shown

    def _status(self, stored: Stored) -> DeadLetterStatus:
        letter = DeadLetter.from_xml(stored.xml)
        event = letter.event
        return DeadLetterStatus(
            id=stored.id,
            agent=letter.agent,
            variant=letter.variant or "",
            time=datetime.fromisoformat(stored.time),
            error=letter.error,
            attempts=letter.attempts,
            action=event.action if event else None,
            kind=event.kind if event else None,
            document=event.id if event else None,
            replaying=any(stored.id in holder.replays for holder in self._holders(letter)),
        )

    def _holders(self, letter: DeadLetter) -> list[AgentProcess]:
        holders = self._agents.holders_of(post_of(letter.agent, letter.variant, letter.camera))
        return [holder for holder in holders if self._agents.alive(holder)]

    def replay(self, id: str) -> None:
        stored = self._journal.get(id)
        if stored is None or stored.revision is None or stored.kind != DeadLetter.KIND:
            raise Refusal("not-found", f"there is no dead letter {id}: it has been replayed or discarded")
        try:
            letter = DeadLetter.from_xml(stored.xml)
        except DocumentError as error:
            raise Refusal("invalid", f"{id} cannot be replayed: {error}") from None
        if letter.event is None:
            raise Refusal("invalid", f"{id} stands for changes that cannot be known, so it can only be discarded")
        if not (holders := self._holders(letter)):
            raise Refusal("invalid", f"the agent {letter.agent} that kept {id} is not running; start it, then replay")
        holders[0].replays[id] = stored.revision

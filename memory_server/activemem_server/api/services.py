"""The parts of a running server, wired together. A route takes them as `services: Use`."""

import asyncio
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Annotated, NamedTuple

from fastapi import Depends, Header
from starlette.requests import HTTPConnection

from activemem_schemas.errors import InputError
from activemem_schemas.kinds.anchors import Anchor
from activemem_schemas.kinds.maps import ScaleAnswer
from activemem_schemas.kinds.objects import ObjectModel
from activemem_schemas.kinds.recognition import RecognitionAnswer
from activemem_schemas.kinds.recollections import Recollection
from activemem_schemas.kinds.search import SearchAnswer
from activemem_schemas.kinds.worlds import Adjustment
from activemem_schemas.wire import AGENT_HEADER, Receipt, Status, Written
from activemem_server.api.metrics import Metrics
from activemem_server.auth.access import Access, Client
from activemem_server.auth.members import Members
from activemem_server.events.filters import Matcher
from activemem_server.events.hub import Hub
from activemem_server.index import Index
from activemem_server.objects.erasing.eraser import Eraser
from activemem_server.objects.frames import Publishing
from activemem_server.objects.learning import Learning
from activemem_server.objects.providers import Provider
from activemem_server.objects.recalling import Recalling
from activemem_server.objects.recognizing import Recognizing
from activemem_server.objects.scaling import Scaling
from activemem_server.objects.searching import Searching
from activemem_server.objects.space.candidate_table import CandidateTable
from activemem_server.objects.teaching import Teaching
from activemem_server.retention.forgetter import Forgetter
from activemem_server.retention.policies import Policies
from activemem_server.settings import Settings
from activemem_server.standby.roster import Roster
from activemem_server.standby.terms import Terms
from activemem_server.storage import folder
from activemem_server.storage.backends import open_journal
from activemem_server.storage.blob_stores import open_blobs
from activemem_server.storage.blobs import BlobStore
from activemem_server.storage.fleeting import FleetingBuffer
from activemem_server.storage.journal import Editor, Journal
from activemem_server.write import catalogue
from activemem_server.write.agents import Agents
from activemem_server.write.blob_keeper import BlobKeeper
from activemem_server.write.committer import CommitGroup, Committer
from activemem_server.write.dead_letters import DeadLetters
from activemem_server.write.lookahead import Lookahead
from activemem_server.write.transactions import Author, RawOperation, Request
from activemem_server.write.writer import Writer

VERSION = version("activemem")


class Takeover(NamedTuple):
    """What a standby brings to its time as the active server. All but the editor outlast that."""

    journal: Journal
    blobs: BlobStore
    warm_index: Index
    editor: Editor
    terms: Terms
    roster: Roster


class Services:
    """Made on the event loop, in a data folder that has been claimed. Only `journal` and `blobs` suit threads."""

    def __init__(self, settings: Settings, takeover: Takeover | None = None) -> None:
        """Without a `takeover` it opens the storage, and closes it too."""
        self.settings, self._takeover = settings, takeover
        self.journal, self.blobs, self.index, editor = takeover[:4] if takeover else _open_alone(settings)
        self.terms = takeover.terms if takeover else Terms()
        self.access = Access(settings.token)
        self.members = Members(self.journal.private, self.access)
        self.catalogue = catalogue.load(self.journal.schemas())
        self.fleeting = FleetingBuffer(settings.limits, settings.retention)
        self.matcher = Matcher()
        self.hub = Hub(settings.limits, self.journal, self.matcher)
        self._documents = editor.documents
        self.committer = Committer(editor, self._publish)
        self.keeper = BlobKeeper(self.blobs, self.committer, editor.is_held)
        self.agents = Agents(settings, self.journal, self.committer)
        self.dead_letters = DeadLetters(self.journal, self.agents)
        self.writer = Writer(self.journal, self.committer, self.fleeting, self.agents, self.catalogue, self.hub)
        self._lookahead = Lookahead(self.journal, self.keeper, self.fleeting, self.writer.erased_labels)
        self.policies = Policies(self.journal, self.keeper, self.matcher)
        self.forgetter = Forgetter(self.journal, self.committer, self.keeper, settings.retention, self.policies)
        self.eraser = Eraser(
            self.journal,
            self.keeper,
            self.fleeting,
            self.index,
            self.hub,
            self.committer,
            self.writer,
            self.forgetter,
            self.apply,
        )
        provider = partial(Provider, agents=self.agents, hub=self.hub, expected=settings.expected_agents)
        learner = provider(ObjectModel.KIND, "learning")
        self.learning = Learning(self.journal, learner)
        recalling = Recalling(
            self.journal, learner, provider(Recollection.KIND, "search"), provider(Anchor.KIND, "anchoring")
        )
        self.publishing = Publishing(self.journal, self.fleeting)
        self.teaching = Teaching(self.journal, self.learning, recalling)
        recognizer = provider(RecognitionAnswer.KIND, "recognition")
        self.recognizing = Recognizing(self.fleeting, recognizer, self.learning)
        self.searching = Searching(self.journal, self.fleeting, provider(SearchAnswer.KIND, "search"), self.apply)
        self.scaling = Scaling(self.journal, self.fleeting, provider(ScaleAnswer.KIND, "pose"))
        self.candidates = CandidateTable(self.journal)
        self.hub.listeners.add(self.candidates.hear)
        self.linking = asyncio.Lock()
        self.policy_stored = asyncio.Event()
        self.metrics = Metrics()

    async def close(self) -> None:
        self.fleeting.clear()  # a thread that is still at work may keep these services from being collected
        await self.keeper.close()
        await self.committer.close()
        await self.matcher.close()
        if not self._takeover:
            await self.index.close()
            self.journal.close()

    @property
    def servers(self) -> list[str]:
        """The URLs of all that share the journal."""
        return self._takeover.roster.urls if self._takeover else []

    def _publish(self, group: CommitGroup, commit_s: float) -> None:
        """One step of the event loop: nobody sees the new revision without its events having been queued."""
        advanced = group.editor.revision > self.journal.revision
        self.journal.revision, self._documents = group.editor.revision, group.editor.documents
        while group.events:
            event = group.events.popleft()  # its parsed trees go with it
            self.hub.publish(event)
            if event.kind == "policy":
                self.policy_stored.set()
            elif event.kind == "rename":
                self.writer.read_successors(group.editor)
            elif event.kind == "adjustment":
                self.writer.adjustments.read(group.editor)
        for callback in group.afterwards:
            callback()
        if group.released_blobs:
            self.keeper.release(group.released_blobs)
        if advanced:
            self.index.notify()
            self.metrics.commits.observe(commit_s)

    async def admit(self, request: Request) -> None:
        """Submit it straight afterwards, with no await between."""
        if request.lasting:
            await self.index.throttle()
        adjusts = request.lasting and Adjustment.KIND in request.kinds
        while True:
            if adjusts:
                await self.eraser.until_idle()
            if request.names_blobs:
                await self._lookahead.run(request)
            if not adjusts or self.eraser.is_idle():
                return

    async def write(self, request: Request) -> str:
        """The receipt, as JSON."""
        await self.admit(request)
        receipt = self.writer.submit(request)
        return receipt if isinstance(receipt, str) else await receipt

    async def apply(self, author: Author, operations: Sequence[RawOperation], key: str | None = None) -> list[Written]:
        request = Request(author, operations, self.catalogue, self.settings.limits, key)
        return Receipt.model_validate_json(await self.write(request)).results

    def status(self) -> Status:
        dead_letter_count, dead_letters = self.dead_letters.summary()
        return Status(
            version=VERSION,
            memory=self.journal.memory,
            revision=self.journal.revision,
            documents=self._documents,
            index=self.index.status(),
            agents=self.agents.statuses(),
            settled=self.agents.settled,
            dead_letters=dead_letters,
            dead_letter_count=dead_letter_count,
            warnings=self.policies.warnings(),
            servers=self.servers,
        )


def _open_alone(settings: Settings) -> tuple[Journal, BlobStore, Index, Editor]:
    journal = open_journal(settings.data, settings.journal)
    blobs = open_blobs(settings.data, settings.blobs, journal)
    if (editor := journal.editor()) is None:
        raise InputError("another server is writing to this journal; stop that one first")
    return journal, blobs, Index(settings.data / folder.INDEX, journal, settings.index), editor


async def _services(connection: HTTPConnection) -> Services:
    services: Services = connection.app.state.services
    return services


async def _caller(connection: HTTPConnection) -> Client:
    client: Client = connection.state.client
    return client


Use = Annotated[Services, Depends(_services)]
Caller = Annotated[Client, Depends(_caller)]


async def _author(client: Caller, agent: Annotated[str | None, Header(alias=AGENT_HEADER)] = None) -> Author:
    return Author.named(client, agent)


Writing = Annotated[Author, Depends(_author)]
Key = Annotated[str | None, Header(alias="Idempotency-Key", max_length=200, description="Makes a retry safe.")]

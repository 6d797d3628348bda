"""Keeps in the memory what an agent could not deal with, as documents that only the agent itself writes."""

import re
from contextlib import suppress

from activemem._errors import Conflict, CursorLost, NotFound
from activemem._memory import Memory
from activemem._subscription import Event
from activemem_schemas.document import DocumentError, parse_xml
from activemem_schemas.element import Blob
from activemem_schemas.errors import ActiveMemError, InputError
from activemem_schemas.kinds.dead_letters import MAX_ERROR_LENGTH, DeadLetter, KeptEvent
from activemem_schemas.kinds.objects import SECOND_LABEL, Rename
from activemem_schemas.names import M, normal_label, stable_id
from activemem_schemas.wire import Heartbeat

_MAX_SOURCES = 50
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class DeadLetters:
    def __init__(self, memory: Memory, agent: Heartbeat) -> None:
        self._memory, self._agent = memory, agent

    def _letter(self, key: str, error: str) -> DeadLetter:
        name, variant, cameras = self._agent.name, self._agent.variant, self._agent.cameras
        id = stable_id(DeadLetter.KIND, name, variant, *cameras, key)
        return DeadLetter(id=id, agent=name, variant=variant or None, camera=cameras, error=_storable(error))

    async def note_gap(self, key: str, detail: str) -> None:
        await self._memory.put(self._letter(key, detail))

    async def keep(self, event: Event, error: BaseException, attempts: int) -> str | None:
        """The letter is stored and the cursor moved in one transaction. Gives its id, unless the event's document
        has been erased meanwhile."""
        assert event.action != "synced" and event.action != "gap" and event.revision is not None
        kept = KeptEvent(action=event.action, revision=event.revision, id=event.id, layer=event.layer, kind=event.kind)
        letter = self._letter(str(event.revision), _describe(error, event)).changed(attempts=attempts, event=kept)
        refused = None
        while not await is_erased(self._memory, event):
            if event.xml is not None:
                letter = await self._linked(letter, event.xml, kept)
            if letter == refused:  # its sources are all there, so it is its label that has been forgotten
                break
            transaction = self._memory.transaction(completes=event)
            (transaction.replace if await _exists(self._memory, letter.id) else transaction.insert)(letter)
            try:
                await transaction.commit()
                return letter.id
            except (Conflict, NotFound) as conflict:
                refused = letter if conflict.problem.code == "missing-source" else None
        return None

    async def _linked(self, letter: DeadLetter, xml: str, event: KeptEvent) -> DeadLetter:
        """With the event's XML, and with all that leads `forget` to it even when the document has gone."""
        root = parse_xml(xml)
        label = _label(root.get("label"))
        for rename in await self._memory.find(Rename, f"@m:revision > {event.revision}") if label else ():
            label = rename.label if rename.old == label else label
        other = _label(root.get(SECOND_LABEL[root.tag])) if root.tag in SECOND_LABEL else None
        sources = [event.id, *([] if label else root.get(M + "from", "").split()[:_MAX_SOURCES])]
        # A fleeting blob reaches the disk only with its document, so a letter that is refused leaves nothing there.
        reply = await self._memory.request("POST", "/v1/blobs", params={"fleeting": True}, content=xml.encode())
        return letter.changed(
            event=event.changed(xml=Blob(sha256=reply.json()["sha256"])),
            label=label,
            other_label=other,
            derived_from=[id for id in sources if await _exists(self._memory, id)],
        )

    async def open(self, id: str, revision: int) -> tuple[DeadLetter, Event] | None:
        """None if it has been discarded or replayed since that was asked for."""
        try:
            letter = await self._memory.get(id, DeadLetter)
        except NotFound:
            return None
        if letter.revision != revision or (kept := letter.event) is None:
            return None
        xml = (await self._memory.read(kept.xml)).decode() if kept.xml else None
        return letter, Event(kept.action, kept.revision, kept.id, kept.layer, kept.kind, xml, _letter=id)

    async def close(self, letter: DeadLetter, event: Event, error: BaseException | None) -> None:
        """After a replay."""
        with suppress(NotFound):
            if error and not event._completed:
                await self._memory.replace(letter.changed(error=_describe(error, event), attempts=letter.attempts + 1))
            elif not event._completed:
                await self._memory.remove(letter.id)


async def _exists(memory: Memory, id: str) -> bool:
    with suppress(NotFound):
        return bool(await memory.get_xml(id))
    return False


async def is_erased(memory: Memory, event: Event) -> bool:
    if event.xml is None or event.revision is None:
        return False
    with suppress(NotFound):  # the usual case needs no history, whose replay costs more the longer a backlog is
        if await memory.get_xml(event.id) == event.xml.encode():
            return False
    try:
        async with memory.subscribe(after=event.revision - 1, gaps=True) as history:
            while (again := await history.next()).gap:
                pass
            return again.xml is None
    except CursorLost:
        return not event.gone and not await _exists(memory, event.id)


def _describe(error: BaseException, event: Event) -> str:
    if event.xml is None and not isinstance(error, DocumentError):
        return type(error).__name__  # its text may name the object that was erased
    return _storable(str(error) if isinstance(error, ActiveMemError) else f"{type(error).__name__}: {error}")


def _storable(text: str) -> str:
    return _NOT_IN_XML.sub(" ", text[:MAX_ERROR_LENGTH])


def _label(text: str | None) -> str | None:
    with suppress(InputError):
        return normal_label(text or "")
    return None

"""Erases an object from every place that the server keeps anything."""

import logging
import sqlite3
from collections import Counter
from functools import partial

from activemem_schemas.wire import Erased
from activemem_server.committer import Group
from activemem_server.drafts import blobs_in
from activemem_server.events.event import Event
from activemem_server.index import IndexUnavailableError
from activemem_server.journal import erasure, traces
from activemem_server.journal.editor import veiled
from activemem_server.parsing import parse_stored
from activemem_server.problems import Refusal
from activemem_server.services import Services

log = logging.getLogger(__name__)


async def erase(services: Services, label: str) -> Erased:
    """Doing it again is harmless, and finishes whatever was left undone."""
    fleeting = any(held.version.label == label for held in services.fleeting.documents())

    def in_journal(group: Group) -> list[erasure.Removal]:
        found = traces.find(group.editor, label)
        if not (found.versions or fleeting):
            if veiled(label) in services.writer.erased_labels:  # perhaps by an attempt just ahead in the queue
                return []
            raise Refusal("not-found", f"the memory holds nothing with the label {label!r}")
        removals = erasure.erase(group.editor, label, found, group.now, lambda xml: blobs_in(parse_stored(xml)))
        group.afterwards.append(partial(_announce, services, label, found.ids, removals, group.editor.revision))
        return removals

    removals = await services.committer.submit(in_journal, slow=True)
    blobs = await scrub(services)
    try:
        await services.index.purge()
    except IndexUnavailableError as error:
        raise _unfinished(error) from None
    log.info("Erased an object: %d documents and %d blobs", len(removals), blobs)
    return Erased(label=label, documents=Counter(removal.document.kind for removal in removals), blobs=blobs)


def _announce(services: Services, label: str, ids: set[str], removals: list[erasure.Removal], revision: int) -> None:
    services.writer.erased_labels[veiled(label)] = revision
    ids = ids | set(services.fleeting.erase(label, ids))
    for subscription in services.hub.subscriptions:
        subscription.withdraw(ids)
    for removed_at, (id, _, _, layer, kind), xml in removals:
        services.hub.publish(Event("remove", removed_at, id, layer, kind, before=xml, erased=True))


async def scrub(services: Services) -> int:
    def work(group: Group) -> int:
        try:
            return erasure.scrub(group.editor, services.blobs.destroy)
        except (OSError, sqlite3.OperationalError) as error:
            raise _unfinished(error) from None

    return await services.committer.submit(work, slow=True)


def _unfinished(cause: Exception) -> Refusal:
    return Refusal(
        "unavailable",
        f"the object has been removed, but traces of it are still on the disk ({cause}); the server will keep trying",
    )

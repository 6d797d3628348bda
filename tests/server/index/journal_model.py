"""A journal in RAM, for testing the index without the rest of the server."""

import asyncio
import threading
from contextlib import asynccontextmanager
from functools import wraps

from activemem_server.index import Index, IndexSettings, IndexUnavailableError
from activemem_server.storage.feed import Batch, Entry, Marks


def time_of(second):
    return f"2026-01-01T00:00:00.{second:06}Z"


def atomic(method):
    """The index reads on threads."""

    @wraps(method)
    def locked(self, *arguments, **options):
        with self.lock:
            return method(self, *arguments, **options)

    return locked


class JournalModel:
    memory = "model"

    def __init__(self):
        self.revision = self.erased = self.kept_after = self.entries_read = 0
        self.live, self.retired = {}, {}
        self.lock = threading.RLock()

    @atomic
    def put(self, key, kind="note", content="", time=None, **attributes):
        self.remove(key)
        time = time_of(self.revision if time is None else time)
        text = "".join(f' {name}="{value}"' for name, value in attributes.items())
        xml = f'<{kind} xmlns:m="urn:activemem" m:id="{key}" m:time="{time}"{text}>{content}</{kind}>'
        self.live[key] = Entry(self.revision, xml)

    @atomic
    def remove(self, key):
        self.revision += 1
        if key in self.live:
            self.retired[self.revision] = self.live.pop(key).revision

    @atomic
    def erase(self, key):
        self.remove(key)
        self.erased = self.revision

    def _between(self, after, upto):
        return [entry for entry in self.live.values() if after < entry.revision <= upto]

    def marks(self):
        return Marks(self.revision, self.kept_after, self.erased, self.erased)

    @atomic
    def batch(self, after, limit, max_bytes):
        entries = self._between(after, self.revision)
        upto = entries[limit - 1].revision if len(entries) > limit else self.revision
        retired = [old for new, old in self.retired.items() if after < new <= upto]
        self.entries_read += len(entries[:limit])
        return Batch(self.revision, upto, entries[:limit], retired if after >= self.kept_after else None, self.erased)

    @atomic
    def entries(self, after, upto, limit, max_bytes):
        entries = self._between(after, upto)[:limit]
        self.entries_read += len(entries)
        return entries

    @atomic
    def count(self, after, upto):
        return len(self._between(after, upto))


@asynccontextmanager
async def running_index(folder, journal, **settings):
    index = Index(folder, journal, IndexSettings(**settings))
    await index.start()
    try:
        yield index
    finally:
        await index.close()


async def ask(index, xquery, variables=None):
    async with asyncio.timeout(120):
        while True:
            try:
                return (await index.query(xquery, variables)).items
            except IndexUnavailableError:
                await asyncio.sleep(0.05)

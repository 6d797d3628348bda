"""Random clients that record what they see. They use the real client library, with its retries and resuming."""

import asyncio
import itertools
import random

from lxml import etree

from activemem import CursorLost, NotFound, Refused
from activemem_schemas.names import M
from tests.faults.model import Get, History, Operation, Snapshot, Stream, Version, Write
from tests.harness import until

KEYS = [f"key{n}" for n in range(60)]
"""The modelled documents. Others are written too, which the server forgets by itself."""
EVERYTHING = "$memory/item/concat(@m:id, ' ', @m:revision, ' ', @value)"
HISTORY_CHANGES = 25
_PAUSE_S = 0.08


def version_in(xml):
    root = etree.fromstring(xml)
    return Version(int(root.get(M + "revision")), root.get("value"))


async def despite_a_full_disk(call):
    while True:
        try:
            return await call()
        except Refused as refusal:
            if refusal.problem.code != "disk-full":
                raise
        await asyncio.sleep(0.05)


class Clients:
    def __init__(self, seed):
        self.history, self.jobs, self.mirrors = History(), [], []
        self.writing, self.full_disks, self.lost_cursors = True, 0, 0
        self._seeds, self._ticks, self._known = random.Random(seed), itertools.count(1), {}

    def _chance(self):
        return random.Random(self._seeds.random())

    async def _commit(self, memory, operations, pipelined):
        message = {"operations": operations, "key": str(next(self._ticks))}

        async def attempt():
            try:
                if pipelined:
                    return [written.revision for written in await memory._writer.write(message)]
                reply = await memory.request("POST", "/v1/transactions", json=message)
                return [written["revision"] for written in reply.json()["results"]]
            except Refused as refusal:
                self.full_disks += refusal.problem.code == "disk-full"
                if refusal.problem.code not in ("exists", "not-found", "stale"):
                    raise
                return None

        return await despite_a_full_disk(attempt)

    async def write(self, memory, *, pipelined):
        chance = self._chance()
        while self.writing:
            operations = [self._operation(chance, id) for id in chance.sample(KEYS, chance.choice([1, 1, 2, 4]))]
            sent = [await self._spell(memory, operation, chance) for operation in operations]
            began = next(self._ticks)
            revisions = await self._commit(memory, sent, pipelined)
            self.history.writes.append(Write(began, next(self._ticks), operations, revisions))
            for operation, revision in zip(operations, revisions or (), strict=False):
                self._known[operation.id] = operation.value and revision
            await asyncio.sleep(chance.uniform(0, _PAUSE_S))

    def _operation(self, chance, id):
        """Mostly one that should succeed, going by the answers so far."""
        value, revision = f"{chance.choice('ab')}{next(self._ticks)}", self._known.get(id)
        if bool(revision) == (chance.random() < 0.05):
            return Operation("insert", id, value)
        guard = chance.choices([None, revision, 1], [10, 10, 1])[0]
        return Operation("remove", id, None, guard) if chance.random() < 0.2 else Operation("replace", id, value, guard)

    async def _spell(self, memory, operation, chance):
        action, id, value, if_revision = operation
        blob = ""
        if value and chance.random() < 0.1:
            reply = await despite_a_full_disk(lambda: memory.request("POST", "/v1/blobs", content=value.encode()))
            blob = f"m:blob='{reply.json()['sha256']}'"
        xml = value and f"<item xmlns:m='urn:activemem' value='{value}' {blob}/>"
        return {"action": action, "id": id, "xml": xml, "layer": xml and "episodic", "if_revision": if_revision}

    async def _insert(self, memory, xml, layer="episodic"):
        id = f"other{next(self._ticks)}"
        assert await self._commit(memory, [{"action": "insert", "id": id, "xml": xml, "layer": layer}], True)
        return id

    async def give_jobs(self, memory):
        while self.writing:
            self.jobs.append(await self._insert(memory, "<job/>"))
            await asyncio.sleep(5 * _PAUSE_S)

    async def have_things_forgotten(self, memory):
        """By time to live, by a policy, and by erasure."""
        chance = self._chance()
        await self._insert(memory, "<policy match='/litter' keep-newest='2'/>", "feature")
        while self.writing:
            await self._insert(memory, f"<brief xmlns:m='urn:activemem' m:ttl='{chance.uniform(0.01, 0.5)}'/>")
            await self._insert(memory, "<litter/>")
            await self._insert(memory, "<secret label='diary'/>")
            if chance.random() < 0.15:
                await despite_a_full_disk(lambda: memory.request("DELETE", "/v1/objects/diary"))
            await asyncio.sleep(3 * _PAUSE_S)

    async def get(self, memory):
        chance = self._chance()
        while self.writing:
            id, began = chance.choice(KEYS), next(self._ticks)
            try:
                version = version_in(await memory.get_xml(id))
            except NotFound:
                version = None
            self.history.gets.append(Get(began, next(self._ticks), id, version))
            await asyncio.sleep(_PAUSE_S)

    async def query(self, memory):
        while self.writing:
            try:
                await self.query_once(memory)
            except Refused as refusal:
                if refusal.problem.code not in ("unavailable", "limit"):  # an overloaded machine may say either
                    raise
            await asyncio.sleep(2 * _PAUSE_S)

    async def query_once(self, memory):
        began = next(self._ticks)
        result = (await memory.request("POST", "/v1/query", json={"xquery": EVERYTHING})).json()
        rows = [item.split() for item in result["items"]]
        versions = {id: Version(int(revision), value) for id, revision, value in rows}
        assert len(versions) == len(rows), f"XQuery holds a document twice: {rows}"
        self.history.snapshots.append(Snapshot(began, result["revision"], versions))

    async def watch(self, memory, prefix, *, longest_absence_s=0):
        """Keeps a mirror of what matches. If it stays away so long that its cursor is refused, it takes a snapshot.

        One that may stay away does so, until a cursor has been lost, for more changes than `HISTORY_CHANGES`.
        """
        xpath = f"/*[not(self::item) or starts-with(@value, '{prefix}')]"
        chance, mirror, stream = self._chance(), {}, None
        self.mirrors.append((prefix, mirror))
        while True:
            began, position = next(self._ticks), {"after": stream.upto} if stream else {"snapshot": True}
            try:
                async with memory.subscribe(xpath, **position) as events:
                    stream = stream or await self._take_snapshot(events, mirror, prefix, began)
                    for _ in range(chance.randrange(1, 60)):
                        _note(await events.next(), stream, mirror)
            except CursorLost:
                self.lost_cursors += 1
                stream = None
            await asyncio.sleep(longest_absence_s * chance.random() ** 3)
            if longest_absence_s and stream and not self.lost_cursors:
                await self._outstay_the_history()

    async def _outstay_the_history(self):
        enough = len(self.history.writes) + 2 * HISTORY_CHANGES
        await until(lambda: len(self.history.writes) > enough or not self.writing)

    async def _take_snapshot(self, events, mirror, prefix, began):
        found = {}
        while (event := await events.next()).action != "synced":
            found[event.id] = None if event.gone else version_in(event.xml)
        mirror.clear()
        mirror |= {id: version for id, version in found.items() if version}
        modelled = {id: version for id, version in mirror.items() if id in KEYS}
        self.history.snapshots.append(Snapshot(began, event.revision, modelled, prefix))
        self.history.streams.append(Stream(prefix, event.revision, event.revision))
        return self.history.streams[-1]


def _note(event, stream, mirror):
    assert event.revision > stream.upto, f"{event} came after revision {stream.upto}"
    stream.upto = event.revision
    if event.gone:
        mirror.pop(event.id, None)
    else:
        mirror[event.id] = version_in(event.xml)
    if event.id in KEYS:
        stream.events.append((event.revision, event.action, event.id, None if event.gone else mirror[event.id].value))

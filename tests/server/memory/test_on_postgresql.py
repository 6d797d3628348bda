"""What only a journal in PostgreSQL can do to a server that holds its lock."""

import asyncio

import pytest

from activemem import Adjustment, Move
from activemem_schemas.kinds.objects import Rename
from activemem_server.storage.journal import DatabaseUnavailableError
from activemem_vision.geometry import rigid


@pytest.fixture
def journal_url(postgresql):
    return postgresql.new_database()


async def test_a_commit_is_published_although_no_connection_is_left_for_readers(new_site, journal_url, monkeypatch):
    def refused(**_):
        raise DatabaseUnavailableError("too many clients already")

    new_site.journal = journal_url
    site = await new_site.start()
    note, stream = await site.insert('<note label="cup"/>'), await site.subscribe(xpath="/note")
    monkeypatch.setattr(site.services.journal, "reading", refused)
    adjustment = Adjustment(world="w", cause="loop", moves=[Move(new_from_old=rigid((0, 0, 0), (1, 0, 0)))])
    async with asyncio.timeout(60):
        await site.insert(Rename(label="mug", old="cup").to_xml())
        await site.insert(adjustment.to_xml())
        event = await stream.next()
    assert (event["action"], event["id"], 'label="mug"' in event["xml"]) == ("replace", note, True)
    writer = site.services.writer
    assert (writer.successors, len(writer.adjustments.warps)) == ({"cup": "mug"}, 1)

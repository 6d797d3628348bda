"""Erasing an object erases the candidates that show it, and candidates can be erased by themselves."""

import numpy as np
import pytest

from activemem_schemas.descriptors import Descriptors
from activemem_schemas.kinds.anchors import Anchor, Site
from activemem_schemas.kinds.candidates import Candidate
from activemem_schemas.kinds.exclusions import Exclusion
from activemem_schemas.kinds.objects import ObjectModel
from activemem_server.objects.erasing import eraser
from activemem_vision.exclusions import Excluded
from activemem_vision.recognition.models import Model, Template
from tests.server.memory.test_blanking import AGENT, LEFT, RIGHT, Room, at, blank, intact, scene, standing, within

LOOKS = np.random.default_rng(0).normal(size=(8, 512)).astype(np.float32)
CUP, PEN = LOOKS[:2]


@pytest.fixture
def room(site, without_index):
    return Room(site)


def place(box, posed):
    """A metre before a camera that stands at the origin."""
    x, y, width, height = box
    if not posed:
        return {"camera": "a", "box": box}
    position = (x + width / 2 - 160) / 200, (y + height / 2 - 120) / 200, 1
    return {"camera": "a", "box": box, "world": "room", "position": position, "size_m": width / 200}


async def candidate(room, id, box, looks, *, posed=True, since_s=0, until_s=100, **headers):
    x, y, width, height = box
    crop_box = x - 5, y - 5, width + 10, height + 10
    made = Candidate(
        **place(box, posed) | (standing(0) if posed else {"framing": "the candidates'"}),
        id=id,
        time=at(since_s),
        last_seen=at(until_s),
        crop_time=at(since_s),
        width=320,
        height=240,
        crop_box=crop_box,
        networks="test",
        descriptors=Descriptors(looks, 0, 1, 0).pack(),
        crop=await room.blob(within(scene(0, view=sum(id.encode())), crop_box)),
    )
    return await room.add(made, **headers)


async def cup(room, *, posed=True):
    where = place(LEFT, posed) | ({} if posed else {"framing": "anchoring's"})
    await room.add(Anchor(label="cup", state="present", reliability=1, time=at(50), last_seen=at(100), **where))


async def erase(room, path):
    """Returns the answer, and all the XML that is left, history included."""
    answer = (await room.site.http.delete(f"/v1/{path}")).raise_for_status().json()
    with room.site.services.journal.reading() as database:
        return answer, "".join(xml for (xml,) in database.rows("SELECT xml FROM changes WHERE xml IS NOT NULL"))


async def exclusions(room):
    ids = await room.site.ids(xpath="/exclusion")
    return [Exclusion.from_xml(room.site.services.journal.get(id).xml) for id in ids]


@pytest.mark.parametrize("posed", [True, False])
async def test_it_goes_from_the_candidates_and_their_history_and_is_blanked_in_other_crops(room, posed):
    await cup(room, posed=posed)
    same, part = await candidate(room, "the-same", LEFT, CUP, posed=posed), (45, 105, 15, 15)
    expired = await candidate(room, "a-part", part, LOOKS[2], posed=posed)
    (await room.site.http.delete("/v1/documents/a-part")).raise_for_status()
    tray = await candidate(room, "tray", (20, 60, 160, 120), LOOKS[3], posed=posed)
    pen = await candidate(room, "pen", RIGHT, PEN, posed=posed)

    answer, left = await erase(room, "objects/cup")
    assert answer["documents"] == {"anchor": 1, "candidate": 1}
    assert "the-same" not in left and "a-part" not in left and "cup" not in left
    assert [room.on_disk(each.crop) for each in (same, expired, tray, pen)] == [False, False, False, True]
    painted = await room.pixels("tray", "crop")
    assert blank(painted, (30, 50, 30, 30)) and intact(painted, (120, 10, 40, 100))

    (excluded,) = map(Excluded, await exclusions(room))
    here, there = (Site(**place(box, posed)) for box in (LEFT, RIGHT))
    aslant = CUP + 1.2 * LOOKS[4]
    assert [excluded.holds(each, here) for each in (CUP, aslant, PEN)] == [True, True, False]
    assert [excluded.holds(each, there) for each in (CUP, aslant, PEN)] == [True, False, False]


async def test_the_index_is_told_to_purge_only_when_the_candidates_and_the_object_have_all_gone(room, monkeypatch):
    await cup(room)
    await candidate(room, "the-same", LEFT, CUP)
    services, marks = room.site.services, set()
    monkeypatch.setattr(services.index, "notify", lambda: marks.add(services.journal.marks().erased))
    answer, _ = await erase(room, "objects/cup")
    assert answer["documents"] == {"anchor": 1, "candidate": 1}
    assert (marks, services.journal.marks().erased) == ({0}, services.journal.revision)


async def test_what_looks_like_it_goes_unless_it_was_seen_beside_it(room):
    template = Template(*[np.zeros((1, 1), np.float32)] * 7)
    features = await room.site.upload(Model(template, CUP[None], LOOKS[:0]).to_bytes())
    await room.add(ObjectModel(label="cup", embedding="test", features={"sha256": features}))
    await cup(room)
    await candidate(room, "twin", RIGHT, CUP)
    await candidate(room, "earlier", (260, 100, 40, 40), CUP, since_s=-9000, until_s=-8000)
    await erase(room, "objects/cup")
    assert await room.site.ids(xpath="/candidate") == ["twin"]
    (excluded,) = map(Excluded, await exclusions(room))
    aslant = (CUP + 0.6 * LOOKS[4])[None]
    assert excluded.is_taught_as("cup", aslant) and excluded.is_taught_as("mug", CUP[None])
    assert not (excluded.is_taught_as("mug", aslant) or excluded.is_taught_as("cup", PEN[None]))


async def test_a_candidate_of_it_that_an_agent_stores_late_is_erased_too(room):
    await cup(room)
    await erase(room, "objects/cup")
    late = await candidate(room, "late", LEFT, CUP, since_s=90, **AGENT)
    await room.site.services.eraser.watch()
    assert await room.site.ids(xpath="/candidate") == [] and not room.on_disk(late.crop)


async def test_a_crop_that_was_on_its_way_to_an_erased_candidate_is_deleted(room, monkeypatch):
    monkeypatch.setattr(eraser, "_IN_FLIGHT_S", -1)
    await candidate(room, "first", LEFT, CUP)
    await erase(room, "candidates/first")
    late = await room.blob(within(scene(1), LEFT))
    assert room.on_disk(late)
    await room.site.services.eraser.watch()
    assert not room.on_disk(late)


async def test_one_candidate_or_all_are_erased_and_then_the_exclusions(room):
    first, second = await candidate(room, "first", LEFT, CUP), await candidate(room, "second", RIGHT, PEN)
    await room.site.transact({"action": "replace", "id": "second", "xml": second.changed(sightings=2).to_xml()})
    assert (await room.site.http.delete("/v1/candidates/third")).status_code == 404
    assert (await room.site.http.delete("/v1/candidates/")).status_code == 404

    answer, left = await erase(room, "candidates/first")
    assert answer["documents"] == {"candidate": 1} and first.descriptors not in left and second.descriptors in left
    assert Excluded(*await exclusions(room)).holds(CUP, Site(camera="b", box=RIGHT))
    answer, left = await erase(room, "candidates")
    assert answer["documents"] == {"candidate": 1} and "<candidate" not in left
    assert not (room.on_disk(first.crop) or room.on_disk(second.crop))
    assert (await erase(room, "exclusions"))[1] == ""
    on_disk = b"".join(path.read_bytes() for path in room.site.data.rglob("*") if path.is_file())
    assert second.descriptors.encode() not in on_disk and b"signatures" not in on_disk

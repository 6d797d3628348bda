"""Which documents belong to an object. That they leave the disk is tested with BaseX running."""

import pytest

from activemem_schemas.element import Blob
from activemem_schemas.kinds.fusion import Candidate, NextView
from activemem_schemas.kinds.objects import Correction, Rename, View
from activemem_schemas.kinds.scenes import Expectation, Scene, SceneFinding
from tests.pictures import png

LABELS = {"z": "zebra", "p": "pen"}


@pytest.fixture
def forget(site, monkeypatch):
    async def no_index():
        pass

    async def forget(label):
        (await site.http.delete(f"/v1/objects/{label}")).raise_for_status()
        with site.services.journal.reading() as database:
            return "".join(xml for (xml,) in database.rows("SELECT xml FROM changes WHERE xml IS NOT NULL"))

    monkeypatch.setattr(site.services.index, "purge", no_index)
    return forget


def scene(id, label, *sources):
    expected = [Expectation(label=label, state="absent", probability=0.5, odds_factor=1)]
    return Scene(id=id, scene="office", probability=1, expected=expected, derived_from=sources).to_xml()


async def test_what_is_derived_partly_from_an_object_goes_if_it_names_it(site, forget):
    advice = {"inspection": "i", "camera": "c", "state": "looking", "hint": "", "label": "pen"}
    candidates = [Candidate(label="zebra", probability=0.1)]
    reply = await site.transact(
        *(SceneFinding(id=id, label=label, example="e", present=True).to_xml() for id, label in LABELS.items()),
        "<network @M m:id='network' m:from='z p'><NAME>zebra</NAME><NAME>pen</NAME></network>",
        scene("naming", "zebra", "network", "p"),
        scene("silent", "pen", "network", "p"),
        scene("once", "zebra", "network", "p"),
        {"action": "replace", "id": "once", "xml": scene("once", "pen", "network", "p")},
        NextView(id="advice", derived_from=("z", "p"), candidate=candidates, **advice).to_xml(),
    )
    assert reply.is_success, reply.text
    assert "zebra" not in await forget("zebra")
    assert await site.ids() == ["p", "silent", "once"]


async def test_a_picture_of_it_that_corrects_another_object_goes(site, forget):
    picture = Blob(sha256=await site.upload(png()))
    await site.insert(Correction(label="horse", actual="zebra", image=picture).to_xml())
    assert "zebra" not in await forget("zebra")
    assert not site.services.blobs.path(picture.sha256).exists()


async def test_what_it_left_under_a_former_name_goes_but_not_others_of_that_name(site, forget):
    picture = Blob(sha256=await site.upload(png()))
    reply = await site.transact(
        "<a @M m:id='earlier' label='cup'/>",
        Rename(id="to-mug", old="cup", label="mug").to_xml(),
        View(id="secret", label="cup", image=picture).to_xml(),
        "<a @M m:id='removed' label='cup'>secret</a>",
        {"action": "remove", "id": "removed"},
        Rename(old="cup", label="glass").to_xml(),
        Rename(old="glass", label="goblet").to_xml(),
        View(id="later", label="cup", image=picture).to_xml(),
    )
    assert reply.is_success, reply.text
    assert "secret" not in await forget("goblet")
    assert await site.ids() == ["earlier", "to-mug", "later"]


async def test_forgetting_an_object_spares_the_past_of_one_that_had_its_name(site, forget):
    await site.transact("<a @M m:id='removed' label='cup'>secret</a>", {"action": "remove", "id": "removed"})
    await site.transact("<a @M m:id='kept' label='cup'/>", Rename(id="to-mug", old="cup", label="mug").to_xml())
    await site.insert(View(label="cup", image=Blob(sha256=await site.upload(png()))).to_xml())
    assert "secret" in await forget("cup")
    assert await site.ids() == ["kept", "to-mug"]
    assert await forget("mug") == ""

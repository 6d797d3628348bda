import os

import pytest

from activemem_server.settings import Retention
from activemem_server.storage.blobs import SHARDS
from tests.harness import until


async def apply(site, match, conditions):
    policy = await site.insert(f'<policy match="{match}" {conditions}/>')
    await site.services.forgetter.apply_policies()
    await site.http.delete(f"/v1/documents/{policy}")
    return await site.ids()


async def test_a_document_goes_when_its_time_to_live_is_over(site):
    stream = await site.subscribe(actions="remove")
    await site.transact("<a @M m:id='brief' m:ttl='0.01'/>", "<a @M m:id='long' m:ttl='9999'/>", "<a @M m:id='ever'/>")

    async def is_gone():
        await site.services.forgetter.expire()
        return await site.ids() == ["long", "ever"]

    await until(is_gone)
    assert (await stream.next())["id"] == "brief"


async def test_a_policy_spares_what_a_kept_document_is_derived_from(site):
    old = "m:time='2001-01-01T00:00:00Z'"
    await site.transact(
        f"<s @M m:id='needed' {old}/>",
        f"<s @M m:id='between' m:from='needed' {old}/>",
        "<e @M m:id='kept' m:from='between'/>",
        f"<s @M m:id='first' {old}/>",
        f"<s @M m:id='second' m:from='first' {old}/>",
        "<s @M m:id='young'/>",
    )
    preview = await site.http.post("/v1/policies/preview", content="<policy match='/s' older-than-s='3600'/>")
    assert preview.json() == {"documents": {"s": 2}}
    assert await apply(site, "/s", "older-than-s='3600'") == ["needed", "between", "kept", "young"]


async def test_policies_by_reliability_count_and_size(site):
    await site.transact(
        "<a @M m:id='low' reliability='0.1'/>", "<a @M m:id='high' reliability='0.9'/>", "<a @M m:id='no'/>"
    )
    assert await apply(site, "/*", "reliability-below='0.5'") == ["high", "no"]
    assert await apply(site, "/*", "keep-newest='1'") == ["no"]
    for n in range(3):
        await site.insert(f"<b @M m:id='b{n}' m:blob='{await site.upload(bytes([n]) * 10_000)}'/>")
    assert await apply(site, "/b", "keep-bytes='25000'") == ["no", "b1", "b2"]


async def test_a_policy_that_could_do_harm_or_nothing_is_refused(site):
    for attributes in ("match='/a'", "match='' keep-newest='0'", "match='/a[' keep-newest='0'"):
        assert (await site.post(f"<policy {attributes}/>")).is_client_error


async def test_only_old_and_unreferenced_blobs_are_collected(site):
    used, loose, fresh, released = [await site.upload(bytes([n])) for n in range(4)]
    await site.transact(f"<a @M m:blob='{used}'/>", f"<a @M m:id='gone' m:blob='{released}'/>")
    for sha256 in (used, loose, released):
        os.utime(site.services.blobs.path(sha256), (0, 0))
    await site.http.delete("/v1/documents/gone")
    for _ in range(len(SHARDS) // 16):
        await site.services.forgetter.collect_blobs()
    assert {path.name for path in site.data.glob("blobs/*/*")} == {used, fresh, released}


@pytest.mark.usefixtures("embedded")
async def test_the_journal_stops_growing_under_steady_change(new_site):
    site = await new_site.start(retention=Retention(history_changes=100, receipt_s=0))
    await site.transact("<a @M m:id='first'/>", "<a @M m:id='anchor'/>")
    pages = []
    for turn in range(12):
        await site.transact(
            *[{"action": "replace", "id": "anchor", "xml": f"<a @M m:from='first'>{'x' * 500}</a>"}] * 100,
            *[each for n in range(20) for each in (f"<s @M m:id='s{n}'/>", {"action": "remove", "id": f"s{n}"})],
            key=f"turn-{turn}",
        )
        await site.services.forgetter.trim()
        with site.services.journal.reading() as database:
            pages.append(database.execute("PRAGMA page_count").fetchone()[0])
    assert pages[-1] <= pages[3] * 1.1
    await site.start()
    assert await site.ids() == ["first", "anchor"]
    assert (await site.post("<a/>")).json()["revision"] == 2 + 12 * 140 + 1

"""The dialog that drops a view."""

from playwright.sync_api import expect

from activemem import View
from activemem_schemas.dependence import going_with
from tests.console.driver import Console, chromium
from tests.console.furniture import BOX, PICTURE, store, stored

SOURCES = {"a": (), "b": (), "by-a": ("a",), "by-both": ("a", "b"), "by-a-and-one-gone": ("a", "gone")}


def test_the_dialog_shows_the_views_that_go_too(server):
    views = [
        View(id=id, label="cup", box=BOX, image=PICTURE, origin="track" if sources else "user", derived_from=sources)
        for id, sources in SOURCES.items()
    ]
    store(server, View(id="gone", label="cup", image=PICTURE), *views)
    server.http.delete("/v1/documents/gone").raise_for_status()
    with chromium() as browser, Console(browser, server) as console:
        page = console.sign_in()
        console.open("objects?label=cup")
        for dropped in "ab":
            expect(console.button("Drop this view")).to_have_count(len(views))
            more = going_with([dropped], views)
            console.button("Drop this view").first.click()
            dialog = page.get_by_role("dialog", name=f"Drop {len(more) + 1} views?")
            expect(dialog.get_by_role("img", name="A view that goes too").locator("canvas")).to_have_count(len(more))
            console.button("Drop them").click()
            expect(dialog).to_be_hidden()
            for view in more:  # as the learning agent does; an invited browser could not
                server.http.delete(f"/v1/documents/{view.id}").raise_for_status()
            views = [view for view in views if view.id != dropped and view not in more]
            assert {View.from_xml(xml).id for xml in stored(server, "/view")} == {view.id for view in views}
    assert not views

"""Dead letters and gaps in Chromium, with a real agent."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.console.driver import Console, chromium
from tests.faults.processes import SmallServer

AGENT = """
from activemem import Agent
from activemem import _lease_holder
from activemem import on
_lease_holder._RETRY_AFTER_S = ()

class Sorter(Agent):
    def __init__(self, shelf):
        self.tried = set()

    @on("/parcel", actions=["insert"], resume=True)
    async def sort(self, event):
        if event.id not in self.tried:
            self.tried.add(event.id)
            raise ValueError("no room for <b>" + event.id + "</b>")

Sorter("top").run()
"""


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with (
        SmallServer(tmp_path_factory.mktemp("server")) as server,
        chromium() as browser,
        Console(browser, server) as console,
    ):
        console.sign_in()
        yield console


def insert(server, *documents):
    operations = [{"action": "insert", "layer": "episodic", **document} for document in documents]
    server.http.post("/v1/transactions", json={"operations": operations}).raise_for_status()


def test_a_dead_letter_is_shown_and_can_be_replayed_or_discarded(console):
    server, page = console.server, console.page
    with subprocess.Popen([sys.executable, "-c", AGENT], env=server.env) as agent:
        try:
            console.open("agents")
            expect(page.get_by_role("row").filter(has_text="sorter")).to_contain_text("running")
            insert(server, {"id": "first", "xml": "<parcel/>"}, {"id": "second", "xml": "<parcel/>"})
            letters = page.get_by_role("region", name="Dead letters").get_by_role("listitem")
            expect(letters).to_contain_text(["no room for <b>second</b>", "no room for <b>first</b>"])
            letters.last.get_by_role("button", name="Replay").click()
            expect(letters).to_have_count(1)
            letters.get_by_role("button", name="Discard").click()
            page.get_by_role("dialog").get_by_role("button", name="Discard").click()
            expect(letters).to_have_count(0)
        finally:
            agent.kill()


def test_the_watch_shows_where_fleeting_documents_were_missed(console):
    console.open("memory?tab=watch&xpath=/blink")
    expect(console.page.get_by_text("Nothing yet")).to_be_visible()
    insert(console.server, *[{"xml": "<blink xmlns:m='urn:activemem' m:fleeting='true'/>"}] * 40)
    expect(console.page.locator(".event").last).to_contain_text("missed fleeting documents")

"""What a browser may do, and what signing out does to its other tabs."""

import pytest
from playwright.sync_api import expect

from tests import harness
from tests.console import furniture
from tests.console.driver import Console, await_index, chromium
from tests.console.furniture import store


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with harness.Server(tmp_path_factory.mktemp("server"), tls=True) as running:
        await_index(running)
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def test_controls_follow_the_rights_of_an_invited_phone(browser, server):
    store(server, *furniture.moved_object("cup"))
    code = server.http.post("/v1/invitations", json={"name": "phone"}).json()["code"]
    with Console(browser, server) as phone:
        phone.page.goto(f"{server.url}/#invite={code}")
        expect(phone.button("Teach an object")).to_be_enabled()
        phone.open("objects?label=cup")
        forget, drop = phone.button("Forget"), phone.button("Drop this view").first
        expect(phone.button("Rename")).to_be_enabled()
        for button, reason in ((forget, "right to manage"), (drop, "stored by owner")):
            expect(button).to_be_disabled()
            assert reason in button.get_attribute("title")
        server.http.put("/v1/clients/phone/rights", json={"manage": True}).raise_for_status()
        expect(forget).to_be_enabled()
        expect(drop).to_be_enabled()
        server.http.put("/v1/clients/phone/rights", json={"read_only": True}).raise_for_status()
        expect(phone.button("Rename")).to_be_disabled()
        expect(phone.page.get_by_text("Read-only", exact=True)).to_be_visible()


def test_signing_out_reaches_the_other_tabs_but_no_other_browser(browser, server):
    with Console(browser, server) as leaving, Console(browser, server) as staying:
        leaving.allow("status of 401")
        leaving.sign_in()
        staying.sign_in()
        tab = leaving.context.new_page()
        tab.goto(f"{server.url}/#code={server.http.post('/v1/sign-in-links').json()['code']}")
        tab.get_by_role("navigation", name="Views").wait_for()
        leaving.open("agents")
        leaving.button("Sign out").click()
        leaving.page.get_by_role("dialog").get_by_role("button", name="Sign out").click()
        for page in (leaving.page, tab):
            expect(page.get_by_role("heading", name="Sign in to activemem")).to_be_visible()
        staying.page.reload()
        expect(staying.page.get_by_role("navigation", name="Views")).to_be_visible()

"""Chromium, signed in to a real server, with every complaint of the page recorded."""

import re
import shutil
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--ignore-certificate-errors",  # Playwright's own option restarts each request, and now and then gives up
]
_SLOWNESS = [r"status of 404.*/v1/blobs/", r"status of 409.*/v1/transactions", r"status of 503"]
"""Chromium logs every refusal. On a slow machine a frame can expire on its way, and the index can still be starting."""


def await_index(server):
    """A page gives up on a query, as a person would, before a slow machine has started and warmed the index."""
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not (reply := server.http.post("/v1/query", json={"xquery": "count($memory/episode)"})).is_success:
        assert time.monotonic() < deadline, reply.text
        time.sleep(0.2)


@contextmanager
def chromium(*flags):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("the console is tested in Chromium, and there is none on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=[*_QUIET, *flags], timeout=PATIENCE_MS)
        try:
            yield browser
        finally:
            browser.close()


class Console:
    """One browser profile with one page. `allow` names a complaint that the test provokes on purpose."""

    def __init__(self, browser, server, **options):
        self.server = server
        self.context = browser.new_context(**{"locale": "en-GB"} | options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.page = self.context.new_page()
        self._complaints, self._allowed = [], [*_SLOWNESS]
        self.page.on("pageerror", lambda error: self._complaints.append(error.stack or error.message))
        self.page.on("console", self._logged)

    def _logged(self, message):
        if message.type == "error":
            self._complaints.append(f"{message.text} {message.location.get('url')}")

    def allow(self, pattern):
        self._allowed.append(pattern)

    def sign_in(self):
        code = self.server.http.post("/v1/sign-in-links").json()["code"]
        self.page.goto(f"{self.server.url}/#code={code}")
        self.page.get_by_role("navigation", name="Views").wait_for()
        return self.page

    def open(self, route):
        """The view has changed when this returns, which `goto` does not promise for a fragment."""
        follow = "hash => { history.pushState(null, '', hash); dispatchEvent(new Event('hashchange')) }"
        self.page.evaluate(follow, f"#/{route}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def ask(self, question):
        self.page.get_by_label("Ask the memory").fill(question)
        self.page.keyboard.press("Enter")

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        complaints = [text for text in self._complaints if not any(re.search(ok, text) for ok in self._allowed)]
        self.context.close()
        if failure:
            print(*complaints, sep="\n")
        else:
            assert not complaints

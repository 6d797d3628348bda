"""curl and a browser follow `/v1/events` through a restart of the server."""

import json
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.console.driver import PATIENCE_MS, chromium


def insert(server, id):
    xml = f"<note xmlns:m='urn:activemem' m:id='{id}'>two\nlines</note>"
    server.http.post("/v1/documents?layer=episodic", content=xml).raise_for_status()


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl_and_an_event_source_of_another_origin_go_on_after_a_restart(server, tmp_path):
    def curl(*options):
        command = ["curl", "-sSN", "--noproxy", "*", "-H", f"Authorization: Bearer {server.token}", *options]
        return subprocess.Popen([*command, f"{server.url}/v1/events?xpath=/note"], stdout=subprocess.PIPE, text=True)

    def messages(lines):
        return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))

    ticket = server.http.post("/v1/event-tickets").json()["ticket"]
    (tmp_path / "index.html").write_text(
        f"<script>seen = []; new EventSource('{server.url}/v1/events?xpath=/note&snapshot=true&ticket={ticket}')"
        ".onmessage = ({data}) => { const {action, id} = JSON.parse(data); seen.push(id ?? action) }</script>"
    )
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as site, chromium() as browser:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{site.server_port}/", timeout=PATIENCE_MS)
        site.shutdown()
        page.wait_for_function("seen.includes('synced')", timeout=PATIENCE_MS)
        with curl() as first:
            assert next(messages(first.stdout))["action"] == "ready"
            insert(server, "before")
            assert next(each for each in messages(first.stdout) if "xml" in each)["xml"].endswith("two\nlines</note>")
            page.wait_for_function("seen.includes('before')", timeout=PATIENCE_MS)
            server.stop()
            rest = first.stdout.read().splitlines()
        assert first.returncode == 0 and [*messages(rest)][-1]["code"] == "unavailable"
        assert "timeout graceful shutdown" not in server.log.read_text()
        server.start()
        insert(server, "after")
        last_id = [line for line in rest if line.startswith("id: ")][-1].removeprefix("id: ")
        with curl("-H", f"Last-Event-ID: {last_id}") as second:
            resumed = next(each for each in messages(second.stdout) if "xml" in each)
            second.terminate()
        assert resumed["id"] == "after"
        page.wait_for_function("seen.includes('after')", timeout=PATIENCE_MS)
        assert [each for each in page.evaluate("seen") if each not in ("ready", "progress")] == [
            "synced",
            "before",
            "after",
        ]

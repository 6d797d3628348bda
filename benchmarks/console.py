"""What the timeline costs the browser with a short history and with a long one.

python -m benchmarks.console [--episodes N]
"""

import argparse
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from activemem_schemas.kinds.anchors import Episode
from tests import harness
from tests.console import furniture
from tests.console.driver import Console, chromium

SHORT = 2_000
SCROLLS = 200
SCROLL = """async (steps) => {
    const list = document.querySelector(".virtual");
    for (let step = 0; step < steps; step++) {
        while (list.scrollTop + list.clientHeight + 400 > list.scrollHeight) await new Promise(requestAnimationFrame);
        list.scrollTop += 400;
        await new Promise(requestAnimationFrame);
    }
}"""


def add_episodes(server, numbers):
    """Ten seconds apart, back from now, about the objects that are already there."""
    now = datetime.now(UTC)
    model = Episode.from_xml(furniture.stored(server, "/episode[@type='moved']")[0])
    model = model.changed(
        id="", revision=None, stored=None, source="", before=furniture.PICTURE, after=furniture.PICTURE
    )
    for first in range(0, len(numbers), 500):
        batch = numbers[first : first + 500]
        furniture.store(server, *(model.changed(time=now - timedelta(seconds=10 * number)) for number in batch))
    while server.http.get("/v1/status").json()["index"]["lag"]:
        time.sleep(0.5)


def measure(browser, server, count):
    with Console(browser, server) as console:
        page = console.sign_in()
        session = console.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy_s():
            return next(
                m["value"] for m in session.send("Performance.getMetrics")["metrics"] if m["name"] == "TaskDuration"
            )

        began = time.perf_counter()
        console.open("timeline")
        page.locator(".episode").first.wait_for()
        opening_s = time.perf_counter() - began
        page.locator(".bars span[style*='%']").first.wait_for()
        before_s = busy_s()
        page.evaluate(SCROLL, SCROLLS)
        frame_ms = 1000 * (busy_s() - before_s) / SCROLLS
        elements = page.locator("*").count()
        began = time.perf_counter()
        page.get_by_role("slider", name="Time").fill("500")
        with page.expect_response(lambda response: "until=" in response.url):
            page.get_by_role("slider", name="Time").fill("400")
        print(f"{count:>9,}{opening_s:>12.2f}{time.perf_counter() - began:>12.2f}{frame_ms:>22.1f}{elements:>10}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100_000)
    count = max(parser.parse_args().episodes, SHORT)
    with tempfile.TemporaryDirectory() as folder, harness.Server(Path(folder)) as server, chromium() as browser:
        furniture.store(server, *furniture.desk(), *furniture.moved_object("cup"))
        print(f"{'episodes':>9}{'open, s':>12}{'scrub, s':>12}{'CPU ms, scroll frame':>22}{'elements':>10}")
        for first, last in ((0, SHORT), (SHORT, count)):
            add_episodes(server, range(first, last))
            measure(browser, server, last)


if __name__ == "__main__":
    main()

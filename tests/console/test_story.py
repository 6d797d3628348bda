"""A newcomer's first minutes, in Chromium, against the real server and agents."""

import re
import subprocess
from contextlib import contextmanager

import cv2
from playwright.sync_api import expect

from activemem_cli import supervision
from activemem_vision.sim import Desk, Item, looking_at
from tests import harness
from tests.console import furniture
from tests.console.driver import Console, await_index, chromium

AGENTS = ["teaching", "learning", "recognition", "tracking", "anchoring"]
SIZE = (480, 360)
VISION_MS = 300_000


def film(path):
    """A still desk with sensor noise, at two frames a second. Returns the mug's box, as shares of the picture."""
    desk, items = Desk(seed=1, board=False), [Item("mug", 0.3, 0.2), Item("book", 0.52, 0.22)]
    with path.open("wb") as video:
        video.write(f"YUV4MPEG2 W{SIZE[0]} H{SIZE[1]} F2:1 Ip A1:1 C420jpeg\n".encode())
        for _ in range(4):
            seen = desk.render(items, looking_at(0.36, 0.2, distance_m=0.6))
            small = cv2.resize(seen.image, SIZE, interpolation=cv2.INTER_AREA)
            video.write(b"FRAME\n" + cv2.cvtColor(small, cv2.COLOR_BGR2YUV_I420).tobytes())
    height, width = seen.image.shape[:2]
    return [value / whole for value, whole in zip(seen.boxes["mug"], (width, height) * 2, strict=True)]


@contextmanager
def agents(server):
    environment = server.env | {supervision.VARIABLE: "1", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen([*harness.COMMAND, "agent", *AGENTS], env=environment, stdin=subprocess.PIPE) as process:
        try:
            yield
        finally:
            process.kill()


def drag(page, x, y, width, height):
    picture = page.get_by_role("application")
    picture.wait_for()
    area = picture.bounding_box()
    page.mouse.move(area["x"] + x * area["width"], area["y"] + y * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + (x + width) * area["width"], area["y"] + (y + height) * area["height"], steps=3)
    page.mouse.up()


def test_teach_ask_scrub_and_survive_a_restart(server, tmp_path):
    box = film(tmp_path / "desk.y4m")
    webcam = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={tmp_path / 'desk.y4m'}",
    ]
    with chromium(*webcam) as browser, agents(server), Console(browser, server) as console:
        await_index(server)
        page = console.sign_in()
        console.open("agents")
        expect(page.get_by_role("cell", name="running")).to_have_count(len(AGENTS), timeout=VISION_MS)

        page.get_by_role("link", name="Live").click()
        console.button("Use this camera").click()
        console.button("Teach an object").click()
        page.get_by_role("combobox", name="Name").fill("Mug")
        drag(page, *box)
        console.button("Accept").first.click()
        console.button("Finish").click()
        expect(page.locator(".box[data-label=mug]").first).to_be_visible(timeout=VISION_MS)

        console.ask("Where is my mug?")
        expect(page.locator(".answer .verdict").first).to_contain_text("The mug", timeout=VISION_MS)
        expect(page.locator(".answer-picture canvas").first).to_be_visible()

        page.get_by_role("link", name="Live").click()
        console.button("Stop this camera").click()
        page.get_by_role("link", name="Timeline").click()
        expect(page.locator(".pin").first).to_contain_text("mug")
        expect(page.locator(".episode").last).to_contain_text("appeared")
        expect(page.locator(".bars span[style*='%']").first).to_be_attached()
        page.get_by_role("slider", name="Time").press("Home")
        expect(page.get_by_text("Nothing had happened yet")).to_be_visible()
        expect(page.locator(".pin")).to_have_count(0)
        console.button("Now").click()
        expect(page.locator(".pin").first).to_contain_text("mug")

        # Chromium itself logs each attempt to reach a server that is down.
        console.allow(r"net::ERR_|WebSocket connection to")
        server.stop()
        expect(page.get_by_text("The memory is offline")).to_be_visible()
        server.start()
        expect(page.get_by_text("Connected", exact=True)).to_be_visible()
        furniture.store(server, *furniture.moved_object("keys"))
        expect(page.locator(".episode", has_text="keys")).to_have_count(2)
        page.reload()
        expect(page.locator(".episode", has_text=re.compile("mug.*appeared")).first).to_be_visible()

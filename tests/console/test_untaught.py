"""What the console says of candidates, and erasing them."""

import numpy as np
from playwright.sync_api import expect

from activemem import Anchor, Candidate
from activemem.pictures import encode_image
from tests.console.driver import Console, await_index, chromium
from tests.console.furniture import BOX, PICTURE, store, stored


def test_crops_are_explained_listed_and_erased(server):
    frame = {"camera": "<b>desk", "width": 320, "height": 240, "box": BOX, "crop_box": (0, 0, 320, 240)}
    times = {"last_seen": "2025-01-01T00:00:00Z", "crop_time": "2025-01-01T00:00:00Z", "ttl_s": 3 * 86_400 - 5}
    store(server, *[Candidate(crop=PICTURE, networks="test", descriptors="", **frame, **times)] * 3)
    recalled = np.full((480, 640, 3), 128, np.uint8)
    recalled[50:130, 30:130] = 200
    seen = {"camera": "desk", "box": BOX, "last_seen": times["last_seen"], "image": encode_image(recalled)}
    store(server, Anchor(label="keys", state="present", reliability=1, **seen))
    await_index(server)
    with chromium() as browser, Console(browser, server) as console:
        page = console.sign_in()
        console.open("memory?layer=episodic")
        page.get_by_text("An untaught thing · <b>desk").first.click()
        expect(page.get_by_role("img", name="s crop").locator("canvas")).to_be_visible()

        console.open("ask?q=where are the keys")
        expect(page.get_by_title("Only this part of the frame is kept").locator("canvas")).to_have_attribute(
            "width", "104"
        )

        console.open("objects")
        expect(page.get_by_role("region", name="Things that nobody taught")).to_contain_text("stay for 3 days")
        expect(console.button("An untaught thing")).to_have_count(3)
        console.button("An untaught thing").first.click()
        console.button("Erase this crop for good").click()
        expect(console.button("An untaught thing")).to_have_count(2)
        console.button("Erase all crops").click()
        console.button("Erase them").click()
        expect(page.get_by_text("Erased 2 crops.")).to_be_visible()
        expect(console.button("An untaught thing")).to_have_count(0)
    assert not stored(server, "/candidate")

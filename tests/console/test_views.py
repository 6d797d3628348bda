"""Each view in Chromium, against a real server under TLS that holds prepared documents."""

import asyncio
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from activemem_agents.speech.audio import read_wav
from activemem_schemas.kinds.anchors import Anchor, Episode, Presence, Seen
from activemem_schemas.kinds.detections import Hypothesis
from activemem_schemas.kinds.fusion import NextView
from activemem_schemas.kinds.objects import Correction
from activemem_schemas.kinds.scenes import SceneLabel
from activemem_schemas.kinds.speech import Transcript, Utterance
from activemem_schemas.wire import AgentStatus
from tests import harness
from tests.console import furniture
from tests.console.driver import Console, await_index, chromium
from tests.console.furniture import store, stored
from tests.server import room

HOSTILE = '<img src=x onerror=alert(1)> "o\'neil" a/b?#'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with harness.Server(tmp_path_factory.mktemp("server"), tls=True) as running:
        await_index(running)
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream") as launched:
        yield launched


@pytest.fixture(scope="module")
def shared(browser, server):
    with Console(browser, server, timezone_id="UTC") as console:
        console.sign_in()
        yield console


@pytest.fixture
def console(shared, server):
    """On an empty memory. Any error that the page logs fails the module."""
    shared.open("agents")
    shared.page.locator(".toast").evaluate_all("earlier => earlier.forEach(toast => toast.remove())")
    server.empty()
    return shared


def until(console, condition):
    """Playwright's waits let it handle the page's messages, which a sleep would not."""
    for _ in range(1200):
        if result := condition():
            return result
        console.page.wait_for_timeout(100)
    raise AssertionError("it did not happen")


def keep_showing(console, make_frame, locator):
    """A camera's frames reach only those who already listen, so send until one is shown."""
    until(console, lambda: store(console.server, *make_frame()) or locator.count())


def test_empty_views_say_what_to_do_next(console):
    page = console.page
    for key, advice in [
        ("1", "No camera is on"),
        ("2", "Nothing to ask about yet"),
        ("3", "No objects yet"),
        ("4", "No map yet"),
        ("5", "No documents here"),
        ("6", "Signed in as owner"),
    ]:
        page.keyboard.press(key)
        expect(page.get_by_text(advice)).to_be_visible()


def test_where_answers_with_picture_age_and_place_and_labels_stay_text(console):
    store(console.server, *furniture.desk(), *furniture.moved_object(HOSTILE))
    page = console.page
    console.ask(f"Where is my {HOSTILE}?")
    expect(page.get_by_role("heading", name=f"The {HOSTILE} was last seen on the desk.")).to_be_visible()
    expect(page.get_by_text("1 hour ago")).to_be_visible()
    expect(page.locator(".answer-picture canvas")).to_be_visible()
    expect(page.locator(".location-map .pin")).to_have_attribute("style", re.compile("left: 80%"))
    console.ask(f"where was the {HOSTILE} 2 hours ago")
    expect(page.locator(".location-map .pin")).to_have_attribute("style", re.compile("left: 20%"))
    console.ask("What moved in the last 2 hours?")
    expect(page.locator(".episode-card")).to_contain_text([HOSTILE])
    expect(page.locator("main img")).to_have_count(0)


def test_where_gives_a_position_relative_to_the_camera_and_keeps_up_with_an_object_in_view(console):
    earlier = datetime.now(UTC) - timedelta(hours=1)
    place = {"camera": "front", "box": furniture.BOX, "position_in_camera": (-0.2, 0.1, 1)}
    store(console.server, Anchor(label="cup", state="present", reliability=0.9, last_seen=earlier, **place))
    console.ask("Where is my cup?")
    facts = console.page.locator(".facts")
    expect(facts).to_contain_text("Relative to the camera1.00 m ahead, 0.20 m left, 0.10 m down")
    expect(facts).to_contain_text("1 hour ago")
    (anchor,) = map(Anchor.from_xml, stored(console.server, "/anchor"))
    seen = Seen(anchor=anchor.id, revision=anchor.revision, last_seen=earlier + timedelta(minutes=50))
    # The page may not have subscribed yet, and fleeting documents are not replayed.
    deadline = time.monotonic() + harness.PATIENCE_S
    while "10 minutes ago" not in facts.inner_text():
        assert time.monotonic() < deadline
        store(console.server, Presence(camera="front", seen=[seen]))


def test_the_scrubber_shows_past_moments(console):
    store(console.server, *furniture.desk(), *furniture.moved_object("cup"))
    page = console.page
    console.open("timeline")
    expect(page.locator(".pin")).to_have_attribute("style", re.compile("left: 80%"))
    expect(page.locator(".bars span[style*='%']")).to_have_count(2)
    page.get_by_role("slider", name="Time").fill("350")
    expect(page.locator(".pin")).to_have_attribute("style", re.compile("left: 20%"))
    expect(page.locator(".episode .badge")).to_have_text(["appeared"])
    console.button("Next episode").click()
    expect(page.locator(".episode .badge")).to_have_text(["moved", "appeared"])
    page.locator(".episode").first.click()
    expect(page.get_by_role("dialog").locator("figcaption")).to_have_text(["Before", "After"])


def test_a_long_history_is_paged_and_only_rows_in_sight_exist(console):
    start = datetime.now(UTC) - timedelta(days=1)
    episodes = [Episode(time=start + timedelta(seconds=n), type="moved", label=f"n{n}", anchor="a") for n in range(250)]
    store(console.server, *episodes)
    page = console.page
    console.open("timeline")
    expect(page.locator(".episode strong").first).to_have_text("n249")

    def at_the_end():
        page.locator(".virtual").evaluate("list => { list.scrollTop = list.scrollHeight }")
        return page.locator(".episode").get_by_text("n0", exact=True).count()

    until(console, at_the_end)
    assert page.locator(".episode").count() < 40


def test_live_draws_boxes_and_hints_and_points_to_what_is_out_of_view(console):
    hint = NextView(inspection="i", camera="front", state="looking", hint="look from the left", entropy_bits=1, views=1)
    store(console.server, *furniture.desk(), *furniture.moved_object("cup"), hint)
    page = console.page
    console.open("live?find=cup")
    keep_showing(console, lambda: [furniture.frame("front", x=-1)], page.get_by_text("Look right for the cup"))
    expect(page.locator(".arrow")).to_be_visible()
    expect(page.get_by_text("look from the left")).to_be_visible()
    keep_showing(console, lambda: [furniture.frame("front", x=0.8)], page.get_by_text("The cup was last seen here"))

    def seen():
        frame = furniture.frame("front", x=0.8)
        return [frame, Hypothesis(label="cup", camera="front", frame=frame.id, box=(80, 60, 160, 120), score=0.87)]

    keep_showing(console, seen, page.locator(".box.marked[style*='left: 25%']", has_text="87%"))

    def corrected():
        store(console.server, *seen())
        page.locator(".box button.tag").evaluate_all("tags => tags[0]?.click()")
        return page.get_by_role("dialog").count()

    until(console, corrected)
    console.button("Correct it").click()
    expect(page.get_by_role("dialog")).to_have_count(0)  # or its notice may come during the next test
    (xml,) = until(console, lambda: stored(console.server, "/correction[not(@anchor)]"))
    assert Correction.from_xml(xml).box == (80, 60, 160, 120)


def test_a_correction_names_the_stay_that_was_shown_and_can_be_undone(console):
    server = console.server
    store(server, *furniture.desk(), *furniture.moved_object("cup"))
    console.ask("where was the cup 2 hours ago")
    expect(console.page.locator(".facts")).to_contain_text("Worldroom")
    console.button("Wrong?").click()
    console.button("Correct it").click()
    (xml,) = until(console, lambda: stored(server, "/correction"))
    assert Correction.from_xml(xml).at == Episode.from_xml(*stored(server, "/episode[@type='appeared']")).time
    console.page.locator(".toast").get_by_role("button", name="Undo").click()
    until(console, lambda: not stored(server, "/correction"))

    store(server, Correction(label="cup", actual="vase", box=furniture.BOX, image=furniture.PICTURE))
    console.open("objects?label=cup")
    console.button("Undo this correction").click()
    expect(console.page.get_by_role("dialog")).to_contain_text("The view of the vase that this taught goes")
    console.button("Undo it").click()
    until(console, lambda: not stored(server, "/correction"))


def test_objects_are_corrected_renamed_and_forgotten(console):
    server, page = console.server, console.page
    store(server, *furniture.desk(), *furniture.moved_object("cup"))
    console.ask("cup")
    console.button("Wrong?").click()
    page.get_by_label("What is it?").fill("Tea Box")
    console.button("Correct it").click()
    until(console, lambda: stored(server, "/correction[@label='cup'][@actual='tea box'][@anchor]"))
    console.open("objects?label=cup")
    console.button("Rename").click()
    page.get_by_label("New name").fill("Mug")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Objects", exact=True)).to_be_visible()
    assert stored(server, "/anchor[@label='mug']")
    console.open("objects?label=mug")
    console.button("Forget").click()
    console.button("Forget it").click()
    expect(page.get_by_text("No objects yet")).to_be_visible()
    assert not stored(server, "/*[@label]")


def test_the_scene_and_a_place_can_be_named(console):
    server, page = console.server, console.page
    store(server, *furniture.desk())
    console.open("live")
    page.get_by_role("textbox", name="Scene").fill("Office desk")
    page.keyboard.press("Enter")
    until(console, lambda: stored(server, "/scene-label[@scene='office desk']"))
    console.open("timeline")
    console.button("Name this place").click()
    page.get_by_role("textbox", name="Name").fill("Bench")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="bench")).to_be_visible()


def test_context_answers_follow_the_verdicts_and_a_scene_can_be_taken_back(console):
    server, page = console.server, console.page
    label = SceneLabel(scene="office", plane="desk", duration_s=86_400)
    store(server, *furniture.desk(), *furniture.moved_object("cup"), label)
    console.ask("What is out of place?")
    expect(page.get_by_text("does not know yet what belongs where")).to_be_visible()
    store(server, furniture.office_with_a_stray("cup"))
    expect(page.get_by_text("on the desk in the scene 'office', but usually in 'kitchen'")).to_be_visible()
    console.ask("Where does the cup belong?")
    expect(page.get_by_text("The cup is usually in the scene 'kitchen'.")).to_be_visible()

    console.open("live")
    expect(page.get_by_text("cup is out of place")).to_be_visible()
    console.button("Done").click()
    until(console, lambda: stored(server, "/scene-label[@duration-s < 3600]"))
    console.button("Forget the scene office").click()
    console.button("Forget it").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert not stored(server, "/scene-label")


def test_the_memory_can_be_browsed_watched_and_queried(console):
    server, page = console.server, console.page
    store(server, *furniture.moved_object("cup"), furniture.network())
    console.open("memory?layer=episodic&xpath=/anchor")
    page.get_by_role("listitem").get_by_role("button").click()
    expect(page.locator(".lineage strong")).to_have_text(["sighting", "view"])
    page.locator(".lineage button").last.click()
    expect(page.locator(".markup")).to_contain_text("<view")

    console.open("memory?tab=watch&xpath=/episode[@type='moved']")
    expect(page.get_by_text("Nothing yet")).to_be_visible()
    store(server, *furniture.moved_object("keys"))
    expect(page.locator(".event")).to_contain_text(["keys · moved"])
    console.open("memory?tab=watch&xpath=/episode[")
    expect(page.get_by_role("alert")).to_contain_text("XPath")

    console.open("memory?tab=query")
    page.get_by_role("textbox", name="XQuery").fill("<b>{count($memory/episode)}</b>")
    console.button("Run").click()
    expect(page.locator(".result")).to_have_text("<b>4</b>")

    console.open("memory?tab=context")
    expect(page.get_by_role("row")).to_have_text(["Sceneabsentpresent", "desk0.2640.736", "computer0.5170.483"])


def test_talking_explains_what_to_install_and_asks_back_before_obeying_a_guess(console):
    server, page = console.server, console.page
    console.button("Push to talk").click()
    expect(page.get_by_role("dialog")).to_contain_text('pip install ".[speech]"')
    page.keyboard.press("Escape")

    # The test plays the agent's part: what Whisper would hear in a fake microphone depends on timing.
    status = server.http.get("/v1/status").json()
    status["agents"] = [AgentStatus(name="speech", provides=["transcript"], state="running").model_dump()]

    def talk():
        expect(console.button("Push to talk")).not_to_have_attribute("aria-busy", "true")
        with page.expect_request("**/v1/transactions") as sent:
            console.button("Push to talk").press("Enter")  # the recording ends by itself
        (operation,) = sent.value.post_data_json["operations"]
        return operation

    with page.route("**/v1/status", lambda route: route.fulfill(json=status)):
        expect(page.get_by_role("rowheader", name="speech")).to_be_visible()
        with page.expect_request("**/v1/blobs?*") as upload:
            operation = talk()
        assert "where is my {label}" in [phrase.text for phrase in Utterance.from_xml(operation["xml"]).phrase]
        assert read_wav(upload.value.post_data_buffer).size
        store(server, Transcript(utterance=operation["id"], guess="where is my {label}", label="cup"))
        page.get_by_role("dialog", name="Did you say “where is my cup”?").get_by_role("button", name="Yes").click()
        expect(page.get_by_role("heading", name="Where is my cup?")).to_be_visible()

        store(server, Transcript(utterance=talk()["id"], heard="Has anything moved since noon?"))
        expect(page.get_by_role("heading", name="Has anything moved since noon?")).to_be_visible()

        console.allow("status of 422")
        store(server, Transcript(utterance=talk()["id"], heard="What moved before the flood"))
        expect(page.get_by_text("'before the flood' is not understood")).to_be_visible()


def test_an_invited_reader_sees_disabled_controls_until_revoked(browser, server):
    server.empty()
    store(server, *furniture.moved_object("cup"))
    code = server.http.post("/v1/invitations", json={"name": "guest", "read_only": True}).json()["code"]
    with Console(browser, server, viewport={"width": 360, "height": 740}) as guest:
        page = guest.page
        page.goto(f"{server.url}/#invite={code}")
        expect(guest.button("Teach an object")).to_be_disabled()
        expect(page.get_by_label("Push to talk")).to_be_disabled()
        assert code not in page.url
        guest.open("objects?label=cup")
        expect(guest.button("Forget")).to_be_disabled()
        assert page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")
        guest.allow("status of 401")
        server.http.delete("/v1/clients/guest").raise_for_status()
        expect(page.get_by_role("heading", name="Sign in to activemem")).to_be_visible()


def test_a_browser_whose_websockets_fail_follows_all_its_subscriptions_on_one_stream(browser, server):
    server.empty()
    with Console(browser, server) as phone:
        phone.page.add_init_script(
            "WebSocket = class extends EventTarget { constructor() { super(); setTimeout(() => this.onclose()) } }"
        )
        page = phone.sign_in()
        phone.open("memory?tab=watch&xpath=/episode[")
        expect(page.get_by_role("alert")).to_contain_text("XPath")
        phone.open("memory?tab=watch&xpath=/episode[@type='moved']")
        expect(page.get_by_text("Nothing yet")).to_be_visible()
        page.evaluate("""async () => {
            const { mirror } = await import("/console/js/core/events.js");
            window.mirrors = Array.from({ length: 10 }, () => mirror("/anchor"));
        }""")
        store(server, *furniture.moved_object("keys"))
        expect(page.locator(".event")).to_contain_text(["keys · moved"])
        until(phone, lambda: page.evaluate("mirrors.every((each) => each.now?.length === 1)"))
        phone.ask("Where are my keys?")
        expect(page.locator(".facts")).to_be_visible()


def test_questions_are_read_by_the_server_in_the_browsers_zone(browser, server):
    server.empty()
    store(server, *furniture.desk(), *furniture.moved_object("cup"))
    with Console(browser, server, timezone_id="Asia/Kathmandu") as console:
        page = console.page
        console.sign_in()
        console.ask(f"Where was my cup at {datetime.now(UTC) + timedelta(hours=3, minutes=45):%Y-%m-%d %H:%M}?")
        expect(page.locator(".location-map .pin")).to_have_attribute("style", re.compile("left: 20%"))
        console.ask("Has anything changed in the last two hours?")
        expect(page.locator(".episode-card")).to_contain_text(["60 cm on the desk"])
        console.ask("what's on the desk")
        expect(page.locator("main a.item")).to_contain_text(["The cup was last seen on the desk."])
        console.allow("status of 422")
        console.ask("What moved before the flood?")
        expect(page.get_by_text("'before the flood' is not understood")).to_be_visible()


def test_a_box_is_shown_with_its_own_frame_or_not_at_all(shared):
    chosen = shared.page.evaluate(
        """async () => {
            const history = new (await import("/console/js/live/frame-history.js")).FrameHistory();
            const frame = (id, arrived) => history.addFrame({ id, arrived, found: [] });
            const look = (now) => [history.choose(now).frame.id, history.choose(now).boxes.length];
            const cup = { label: "cup", box: [0, 0, 9, 9], state: "visible" };
            frame("a", 0);
            frame("b", 100);
            const before = look(100);
            history.addFound("a", { ...cup, arrived: 150 });
            history.addFound("a", { ...cup, track: "t", arrived: 160 });
            frame("c", 200);
            const [found, overdue] = [look(200), look(1300)];
            history.addFound("b", { ...cup, state: "lost", arrived: 250 });
            return [before, found, overdue, look(250)];
        }"""
    )
    assert chosen == [["b", 0], ["a", 1], ["c", 0], ["c", 0]]


def test_answers_name_what_words_were_taken_for_and_mark_guesses(console):
    page = console.page
    store(console.server, *room.documents())
    console.ask("where is my mug")
    expect(page.get_by_text("Taking 'mug' to mean the flower mug or the white mug.")).to_be_visible()
    expect(page.locator(".verdict")).to_contain_text(["The flower mug", "The white mug"])
    console.ask("what is within 35 cm of the white mug")
    expect(page.locator(".things .item")).to_contain_text([re.compile("journal.*30 cm")])
    expect(page.get_by_text("for lack of a position: the hat")).to_be_visible()
    console.ask("have you seen my keys?")
    expect(page.get_by_text("Untaught things were not searched")).to_be_visible()

    with ThreadPoolExecutor(1) as thread:  # Playwright's loop has this one
        done = threading.Event()
        thread.submit(asyncio.run, room.find_keys(console.server, done))
        try:
            until(console, lambda: console.server.http.get("/v1/search?q=keys").is_success)
            console.ask("find my keys")
            expect(page.locator(".answer .badge", has_text="A guess")).to_have_count(3)
            console.button("That is it: teach it").first.click()
            expect(page.get_by_label("Its name")).to_have_value("keys")
            page.keyboard.press("Escape")
        finally:
            done.set()

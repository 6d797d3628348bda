import json
from datetime import UTC, datetime, timedelta

import pandas
import pytest
from lxml import etree
from PIL import Image

from activemem import Anchor, Blob, Episode, NotFound, Plane, Sighting, View
from activemem_schemas.kinds.anchors import Presence, Seen, Site

START = datetime(2025, 3, 1, 9, tzinfo=UTC)
BOX = 10, 10, 20, 20
ODD = 'bob\'s "mug" {$x} <&> 1/2 ?#%..'


def minute(count):
    return START + timedelta(minutes=count)


def site(x, plane, seen):
    return Site(camera="a", box=BOX, world="w", position=(x, 0, 0), size_m=0.1, plane=plane, seen=minute(seen))


@pytest.fixture
async def history(memory, tmp_path):
    """The cup is on the desk from 0, on the shelf from 10 and gone from 20. The can leaves the desk from 30 to 40."""
    Image.new("RGB", (64, 48), "blue").save(tmp_path / "frame.png")
    image = Blob.of((tmp_path / "frame.png").read_bytes())
    stays = {
        "cup": [
            ("appeared", 0, None, site(0, "desk", 0)),
            ("moved", 10, site(0, "desk", 8), site(2, "shelf", 10)),
            ("removed", 20, site(2, "shelf", 19), None),
        ],
        "can": [
            ("appeared", 0, None, site(0.2, "desk", 0)),
            ("removed", 30, site(0.2, "desk", 29), None),
            ("returned", 40, site(0.2, "desk", 29), site(0.21, "desk", 45)),
        ],
        ODD: [("appeared", 35, None, site(2.1, "shelf", 36))],
    }
    async with memory.transaction() as transaction:
        transaction.insert(Plane(id="desk", name="Office desk", camera="a"))
        transaction.insert(Plane(id="shelf", camera="a"))
        transaction.insert(View(label="white plate", image=image))
        for number, (label, episodes) in enumerate(stays.items()):
            view = transaction.insert(View(label=label, image=image))
            sighting = Sighting(label=label, camera="a", box=BOX, score=1, image=image, derived_from=(view,))
            common = {"label": label, "derived_from": (transaction.insert(sighting),)}
            for type, when, origin, destination in episodes:
                common["time"] = minute(when)
                sites = {"origin": origin, "destination": destination, "before": origin and image, "after": image}
                transaction.insert(Episode(type=type, anchor=f"a{number}", **sites, **common))
            last, state = destination or origin, "present" if destination else "removed"
            place = last.model_dump(exclude={"seen"}) | {"last_seen": last.seen, "image": image}
            transaction.insert(Anchor(id=f"a{number}", state=state, reliability=0.9, **place, **common))


async def test_where_answers_for_each_moment_of_the_past(memory, history):
    async def at(count):
        anchors = (await memory.where(" CUP ", at=minute(count))).anchors
        return [(a.state, a.position[0], a.place, a.age_s / 60, [n.label for n in a.neighbours]) for a in anchors]

    assert await at(-1) == []
    assert await at(9) == [("present", 0, "office desk", 1, ["can"])]
    assert await at(10) == [("present", 2, None, 0, [])]
    assert await at(25) == [("removed", 2, None, 6, [])]
    assert await at(50) == [("removed", 2, None, 31, [ODD])]
    (between,) = (await memory.where("cup", at=minute(4))).anchors
    assert (between.last_seen, between.seen_again) == (minute(0), minute(8))
    assert (await memory.where("can", at=minute(35))).anchors[0].state == "removed"


@pytest.mark.parametrize(("doubt", "earlier_in_the_stay"), [("missing", None), ("look-alike", "look-alike")])
async def test_the_doubts_of_the_present_stay_out_of_the_past(memory, history, doubt, earlier_in_the_stay):
    await memory.replace((await memory.get("a1", Anchor)).changed(doubt=doubt))
    answers = [await memory.where("can", at=minute(count)) for count in (5, 42, 50)]
    assert [each.anchors[0].doubt for each in answers] == [None, earlier_in_the_stay, doubt]


async def test_a_past_stay_keeps_its_own_doubt(memory, history):
    (move,) = await memory.find(Episode, "@type='moved'")
    await memory.replace(move.changed(origin=move.origin.changed(doubt="look-alike")))
    answers = [await memory.where("cup", at=minute(count)) for count in (5, 9, 15)]
    assert [each.anchors[0].doubt for each in answers] == ["look-alike", "look-alike", None]


async def test_a_doubt_is_told_now_and_for_the_stay_that_it_belongs_to(memory, history, cli):
    await memory.replace((await memory.get("a1", Anchor)).changed(doubt="hidden", cover="a2"))
    (removal,) = await memory.find(Episode, "@label='can' and @type='removed'")
    await memory.replace(removal.changed(cover="a0"))

    async def at(count):
        (can,) = (await memory.where("can", at=minute(count))).anchors
        return can.doubt, can.cover

    assert [await at(count) for count in (5, 35, 42, 50)] == [
        (None, None),
        ("hidden", "cup"),
        (None, None),
        ("hidden", ODD),
    ]
    assert f"Its place is covered by {ODD}" in cli("where", "can").stdout
    assert [each.cover for each in await memory.episodes(label="can")] == [None, "cup", None]


async def test_a_presence_moves_last_seen_on_until_its_anchor_is_changed(memory, history):
    can = await memory.get("a1", Anchor)
    for camera, when in (("a", 47), ("b", 46)):
        seen = Seen(anchor=can.id, revision=can.revision, last_seen=minute(when))
        await memory.insert(Presence(camera=camera, seen=[seen]))
    assert (await memory.where("can")).anchors[0].last_seen == minute(47)
    await memory.replace(can.changed(last_seen=minute(41)))
    assert (await memory.where("can")).anchors[0].last_seen == minute(41)


async def test_a_former_label_gets_the_new_one_as_its_suggestion(memory, history):
    await memory.rename("cup", "beaker")
    assert (await memory.ask("where is my cup?")).text.startswith("Nothing is called 'cup'. Did you mean 'beaker'?")


async def test_a_label_is_only_text_and_an_unknown_one_gets_suggestions(memory, history):
    assert len((await memory.where(ODD)).anchors) == len(await memory.episodes(ODD)) == 1
    assert await memory.episodes("cup' or '1'='1") == []
    assert (await memory.where("..")).label == ".."
    unknown, unseen = await memory.where("cupp"), await memory.where("white plate")
    assert (unknown.known, unknown.suggestions, unseen.known, unseen.anchors) == (False, ["cup"], True, [])
    assert [(each.label, len(each.anchors)) for each in await memory.objects()][1:] == [
        ("can", 1),
        ("cup", 1),
        ("white plate", 0),
    ]


async def test_episodes_are_filtered_and_paged_in_either_order(memory, server, history):
    async def told(*label, **filters):
        return [(each.label, each.type) for each in await memory.episodes(*label, **filters)]

    assert await told(type="removed") == [("cup", "removed"), ("can", "removed")]
    assert await told(since=minute(10), until=minute(20)) == [("cup", "moved"), ("cup", "removed")]
    assert await told("cup", place="OFFICE desk") == [("cup", "appeared"), ("cup", "moved")]
    assert await told(order="newest", limit=1) == [("can", "returned")]
    everything = [each.id for each in await memory.episodes()]
    for order, expected in (("oldest", everything), ("newest", everything[::-1])):
        paged, more = [], {}
        for _ in range(len(everything)):
            page = server.http.get("/v1/episodes", params={"order": order, "limit": 1} | more).json()
            paged, more = paged + [each["id"] for each in page["episodes"]], {"cursor": page["next"]}
        assert (paged, page["next"], len(paged)) == (expected, None, 7)
    root = etree.fromstring(server.http.get("/v1/episodes?limit=2", headers={"Accept": "application/xml"}).content)
    assert root.get("next") and [each.get("type") for each in root] == ["appeared"] * 2


async def test_what_is_on_a_place_and_what_changed(memory, history):
    assert [each.label for each in await memory.anchors(place="office desk")] == ["can"]
    assert [each.label for each in await memory.anchors(place="desk", at=minute(5))] == ["can", "cup"]
    changes = [(each.label, each.type) for each in await memory.changes(minute(5))]
    assert changes == [("cup", "removed"), (ODD, "appeared"), ("can", "returned")]
    assert [each.label for each in await memory.changes(minute(25), place="shelf")] == [ODD]
    with pytest.raises(NotFound, match="try 'office desk'"):
        await memory.anchors(place="ofice desk")


async def test_every_time_may_be_a_phrase_in_the_callers_zone(memory, server, history, monkeypatch):
    def count(path, key, **times):
        clock = {"now": minute(45).isoformat(), "zone": "Asia/Tokyo"}
        return len(server.http.get(path, params=clock | times).raise_for_status().json()[key])

    assert count("/v1/episodes", "episodes", since="10m ago") == 2
    assert count("/v1/episodes", "episodes", since="between 18:05 and 18:25") == 2
    assert count("/v1/documents", "documents", kind="episode", since="today", until="6.15 pm") == 3
    assert count("/v1/changes", "changes", since="18:05", until="18:15") == 1
    assert count("/v1/anchors", "anchors", at="half an hour ago") == 2
    monkeypatch.setenv("TZ", "JST-9")
    assert (await memory.where("cup", at="1 March 2025 at 18:09")).at == minute(9)
    assert len(await memory.episodes(since="2025-03-01 18:30", until="2025-03-01")) == 3
    assert len(await memory.find(Episode, since="2025-03-01 at 6.30 pm", until="10m ago")) == 3


async def test_questions_in_words_are_answered_in_words(memory, server, history, cli):
    async def told(text):
        return (await memory.ask(text, now=minute(50), zone="Europe/Berlin")).text.splitlines()

    assert (await told("Where was my cup at 10:09?"))[:3] == [
        "The cup was on the office desk, next to the can.",
        "  at (0.00, 0.00, 0.00) m in world 'w', as of 2025-03-01 10:09:00",
        "  last seen 60 s before (2025-03-01 10:08:00), there since 2025-03-01 10:00:00",
    ]
    assert await told("what was taken from the office desk?") == [
        "2 removals from the office desk:",
        "2025-03-01 10:30:00  The can was removed from the office desk.",
        "2025-03-01 10:10:00  The cup moved 200 cm from the office desk to (2.00, 0.00, 0.00) in world 'w'.",
    ]
    assert (await told("has anything moved in the last 25 minutes"))[0] == "2 moves since 2025-03-01 10:25:00:"
    assert (await told("what changed since 10:36"))[1].endswith("The can came back on the office desk.")
    assert (await told("what is missing"))[1].startswith("The cup is gone.")
    assert (await told("what is on the office desk"))[1:] == ["The can was last seen on the office desk."]
    verdicts = [await told(f"is the {label} on the office desk") for label in ("can", "cup")]
    assert [each[0].split()[0] for each in verdicts] == ["Yes.", "No."]
    assert await told("where is the white plate") == ["The white plate has not been seen yet."]
    assert await told("did the cupp move") == ["Nothing is called 'cupp'. Did you mean 'cup'?"]
    assert (await memory.ask(f"Where is {ODD}?")).answer.anchors[0].label == ODD
    for text, part in (("what moved before the flood", "'before the flood'"), ("what moved tomorrow", "future")):
        reply = server.http.get("/v1/ask", params={"q": text})
        assert reply.status_code == 422 and part in reply.json()["detail"]
    assert cli("ask", "where's", "my", "can?").stdout.startswith("The can was last seen on the office desk.\n")
    assert "'who'" in cli("ask", "who took the cup", check=False).stderr


async def test_a_since_in_the_future_is_refused_only_as_a_phrase(memory, server, history):
    assert await memory.episodes(since=memory.now() + timedelta(hours=1)) == []
    assert "in the future" in server.http.get("/v1/episodes", params={"since": "1 March 2999"}).json()["detail"]


async def test_answers_make_flat_data_frames(memory, history):
    episodes, anchors = pandas.DataFrame(await memory.episodes("cup")), pandas.DataFrame(await memory.anchors())
    assert list(episodes.time - START) == [timedelta(minutes=count) for count in (0, 10, 20)]
    assert list((episodes.destination_x - episodes.origin_x).dropna()) == [2]
    assert anchors.set_index("label").loc["can", ["place", "x"]].tolist() == ["office desk", 0.21]
    assert anchors.uncertainty_m.dtype == float
    assert anchors.last_seen.dt.minute.max() == 45
    assert list(pandas.DataFrame(await memory.changes(minute(36))).type) == ["returned"]


async def test_many_episodes_at_one_time_are_paged_whole(memory, server):
    async with memory.transaction() as transaction:
        for number in range(60):
            common = {"type": "appeared", "anchor": "a", "destination": site(0, "desk", 0)}
            transaction.insert(Episode(label=f"cup {number % 7}", time=minute(number // 25), **common))
    pages = [server.http.get("/v1/ask", params={"q": "what happened"}).json()["answer"]]
    while cursor := pages[-1]["next"]:
        pages.append(server.http.get("/v1/ask", params={"q": "what happened", "cursor": cursor}).json()["answer"])
    paged = [each["id"] for page in pages for each in page["episodes"]]
    assert (len(pages), paged[::-1]) == (3, [each.id for each in await memory.episodes()])


async def test_provenance_reaches_the_view_and_names_what_is_missing(memory, history):
    _, sighting, view = (await memory.provenance("a0")).documents
    assert (sighting.picture.box, view.kind, view.blobs) == (BOX, "view", [view.picture.sha256])
    await memory.remove(view.id)
    assert (await memory.provenance("a0")).missing == [view.id]


@pytest.mark.parametrize(
    "path",
    [
        "/v1/episodes?cursor=nonsense",
        "/v1/episodes?since=2025-03-01T09:00:00",
        "/v1/episodes?since=tomorrow+at+noon",
        "/v1/documents?since=today&until=yesterday",
        "/v1/changes?since=teatime",
        "/v1/changes?since=today&zone=Mars",
        "/v1/episodes?type=vanished",
        "/v1/episodes?anchor=%00",
        "/v1/objects/%20",
        "/v1/anchors?at=0001-01-01T00:00:00%2B10:00",
    ],
)
def test_a_bad_question_is_refused_with_its_cause(server, path):
    reply = server.http.get(path)
    assert reply.status_code == 400 and reply.json()["detail"]


async def test_the_commands_tell_a_person_and_save_pictures(cli, history, tmp_path):
    told = cli("where", "cup", "--at", "2025-03-01T09:09Z", "--why", "--picture", tmp_path / "cup.png").stdout
    assert all(part in told for part in ("on the office desk", "60 s before", "can (20 cm)", "view "))
    with Image.open(tmp_path / "cup.png") as picture:
        assert (picture.getpixel((8, 20)), picture.getpixel((20, 20))) == ((255, 214, 0), (0, 0, 255))
    assert "Did you mean 'cup'?" in cli("where", "cupp").stdout
    listed = json.loads(cli("episodes", "--label", "cup", "--last", 2, "--pictures", tmp_path / "all", "--json").stdout)
    assert [each["type"] for each in listed["episodes"]] == ["moved", "removed"]
    assert len(list((tmp_path / "all").iterdir())) == 2
    assert "can" in cli("objects", "--on", "office desk").stdout
    assert "returned" in cli("changes", "--since", "2025-03-01T09:25Z").stdout

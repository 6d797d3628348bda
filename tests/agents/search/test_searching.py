"""Search through HTTP, Python and the command, with the real agent and networks."""

import asyncio
import json
import math
from datetime import UTC, datetime, timedelta
from functools import cache

import cv2
import pytest

from activemem import Anchor, Candidate, Episode, InputError, Memory, Plane, Refused
from activemem.pictures import encode_image
from activemem_agents.candidates.agent import Candidates
from activemem_agents.recognition.agent import Recognition
from activemem_agents.search.agent import Search
from activemem_agents.search.settings import SearchSettings
from activemem_schemas.descriptors import Descriptors, Meaning
from activemem_schemas.kinds.anchors import Site
from activemem_vision.features.networks import load_networks, meanings
from activemem_vision.features.networks.meanings import meaning_of
from activemem_vision.geometry import crop, overlap
from activemem_vision.recognition.descriptions import Description
from activemem_vision.sim import Desk, Item, looking_at
from tests.agents.candidates.test_agent import ITEMS, show
from tests.harness import Server, until

NOW = datetime.now(UTC)


def ago(hours):
    return NOW - timedelta(hours=hours)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With TLS, so that it can invite."""
    with Server(tmp_path_factory.mktemp("server"), tls=True) as running:
        yield running


@cache
def views(shape):
    """From two sides, each with its box."""
    seen = (Desk(0).render([Item(shape, -0.2, 0.28, turn)], looking_at(-0.2, 0.24, distance_m=0.6)) for turn in (0, 50))
    return [(each.image, each.boxes[shape]) for each in seen]


def photo(shape):
    return crop(*views(shape)[0], margin=0.4)


@cache
def _seen(shape):
    (image, box), networks = views(shape)[0], load_networks()
    proposal = max(networks.proposer.propose(image), key=lambda each: overlap(each.box, box))
    descriptors = Descriptors(proposal.embedding, proposal.shift, proposal.scale, proposal.objectness).pack()
    frame = {"camera": "a", "box": box, "width": 640, "height": 480, "crop_box": (0, 0, 640, 480), "crop_time": NOW}
    vectors = {"networks": networks.name, "descriptors": descriptors, "meaning": meaning_of(image, box)}
    return Candidate(last_seen=NOW, crop=encode_image(image), **frame, **vectors)


async def saw(memory, id, shape, first, last, x=0.0, **fields):
    where = {"world": "w", "position": (x, 0, 0), "time": ago(first), "last_seen": ago(last)}
    await memory.insert(_seen(shape).changed(id=id, **where, **fields))


async def ids(memory, query, **options):
    return [each.id for each in (await memory.search(query, **options)).results]


async def test_words_find_what_is_there_and_nothing_else(server, memory, run_agent):
    await saw(memory, "mug", "mug", 3, 2)
    await run_agent(Search)
    await saw(memory, "can", "can", 3, 2, x=1)
    for words in ("mug", "My Mugs", "red mug", "a coffee mug!"):
        assert await ids(memory, words) == ["mug"], words
    for words in ("giraffe", "green mug", "my keys", "Schlüssel", "x" * 200, "<violin a='1'/>\x00"):
        assert await ids(memory, words) == [], words
    (result,) = (await memory.search("mug")).results
    assert (result.time, result.first_seen, result.position, result.label) == (ago(2), ago(3), (0, 0, 0), None)
    assert await memory.read(result.picture) == _seen("mug").crop.data
    printed = json.loads((await asyncio.to_thread(server.cli, "search", "coffee", "mug", "--json")).stdout)["results"]
    assert printed[0]["id"] == "mug" and {"time", "camera", "box", "score", "position", "picture"} <= set(printed[0])

    invitation = server.http.post("/v1/invitations", json={"name": "reader", "read_only": True}).json()
    token = server.http.post("/v1/join", json={"code": invitation["code"]}).json()["token"]
    revision = (await memory.status()).revision
    async with Memory.connect(profile=server.profile.model_copy(update={"token": token})) as reader:
        assert await ids(reader, "mug") == await ids(reader, photo("mug")) == ["mug"]
    assert (await memory.status()).revision == revision
    assert [each async for each in memory.find_xml("/search-request | /search-answer")] == []

    await memory.remove("mug")
    assert await ids(memory, "mug") == []


def test_a_fit_counts_for_less_among_more_things_but_a_clear_one_always_counts():
    meaning, description = Meaning.unpack(_seen("mug").meaning).embedding[None], Description("mug")
    few, more, many, most = (description.scores(meaning, among)[0] for among in (1, 100, 500, 100_000))
    assert few > more > many == most > SearchSettings.least_for_words


async def test_the_latest_place_comes_first_and_times_and_places_filter(memory, run_agent):
    await memory.insert(Plane(id="p", name="shelf", camera="a"))
    await saw(memory, "first", "mug", 9, 8, plane="p")
    await saw(memory, "last", "mug", 2, 1, x=2)
    await saw(memory, "second", "mug", 6, 5, x=1)
    await run_agent(Search)
    assert await ids(memory, "mug") == await ids(memory, photo("mug")) == ["last", "second", "first"]
    assert await ids(memory, "mug", limit=1) == await ids(memory, "mug", since="3 hours ago") == ["last"]
    assert await ids(memory, "mug", since=ago(5), until=ago(3)) == ["second"]
    assert await ids(memory, "mug", since=ago(4), until=ago(3)) == []
    (result,) = (await memory.search("mug", place="Shelf")).results
    assert (result.id, result.place) == ("first", "shelf")


async def test_a_picture_finds_that_very_thing(memory, run_agent, tmp_path):
    await saw(memory, "mug", "mug", 3, 2)
    await saw(memory, "can", "can", 3, 2, x=1)
    await run_agent(Search)
    turned, box = views("mug")[1]
    cv2.imwrite(str(tmp_path / "mug.JPG"), cv2.resize(turned, None, fx=5, fy=5))
    assert await ids(memory, str(tmp_path / "mug.JPG"), box=[5 * each for each in box]) == ["mug"]
    assert await ids(memory, turned, box=box, since=ago(1)) == []
    assert await ids(memory, photo("book")) == []


async def test_a_taught_object_is_found_by_its_name_and_its_look_once(memory, run_agent):
    image, box = views("mug")[0]
    await memory.insert(Plane(id="p", name="shelf", camera="a"))
    await memory.teach("big bertha", image, box=box, wait=False)
    was, now = (Site(camera="a", box=box, world="w", position=(x, 0, 0)) for x in (1, 0))
    was, its = was.changed(plane="p"), {"label": "big bertha", "anchor": "b"}
    await memory.insert(Episode(type="appeared", time=ago(9), destination=was, **its))
    await memory.insert(Episode(type="moved", time=ago(4), origin=was.changed(seen=ago(5)), destination=now, **its))
    place = now.model_dump(exclude={"seen"}) | {"time": ago(4), "last_seen": ago(1)}
    await memory.insert(Anchor(id="b", label="big bertha", state="present", reliability=1, **place))
    await run_agent(Search)
    assert await ids(memory, "bertha") == await ids(memory, "cup") == await ids(memory, image, box=box) == ["b"]

    await saw(memory, "former", "mug", 4, 3, x=0.02)
    await saw(memory, "another", "mug", 4, 3, x=2)
    assert sorted(await ids(memory, "mug")) == ["another", "b"]
    for scope in ({"until": ago(6)}, {"place": "shelf"}):
        (result,) = (await memory.search("mug", **scope)).results
        assert (result.position, result.first_seen, result.time, result.gone) == ((1, 0, 0), ago(9), ago(5), ago(4))
    assert await ids(memory, "bertha", since=ago(0.5)) == await ids(memory, "bertha", until=ago(10)) == []

    await memory.rename("big bertha", "杯子")
    assert [each.label for each in (await memory.search("杯子")).results] == ["杯子"]
    assert {each.label for each in (await memory.search("mug")).results} == {"杯子", None}


async def test_without_siglip_things_are_kept_and_are_found_once_it_comes(memory, run_agent, monkeypatch, tmp_path):
    Description("thing")
    monkeypatch.setenv(meanings.CHECKPOINT.variable, str(tmp_path))
    meanings.load_crop_encoder.cache_clear()
    meanings.load_word_encoder.cache_clear()
    for agent in (Recognition, Candidates, Search):
        await run_agent(agent)
    kept = await show(memory, "offline")
    assert kept and not any(each.meaning for each in kept)

    async def is_said():
        return any(meanings.CHECKPOINT.variable in (each.last_error or "") for each in (await memory.status()).agents)

    await until(is_said)
    with pytest.raises(Refused, match=meanings.CHECKPOINT.variable):
        await memory.search("mug")
    monkeypatch.undo()
    assert math.dist((await memory.search("mug")).results[0].position, ITEMS[0].centre) < 0.07


async def test_what_cannot_be_searched_is_refused_with_the_cause(server, memory):
    image = views("mug")[0][0]
    for query, options, cause in (
        (" ", {}, "what to look for"),
        ("?!", {}, "what to look for"),
        ("mug " * 60, {}, "200 characters"),
        ("钥匙", {}, "English"),
        ("mug", {"box": (1, 1, 9, 9)}, "goes with a picture"),
        ("mug", {"place": "attic"}, "no place is called"),
        ("mug", {"since": "the dawn"}, "since"),
        ("mug", {"limit": 0}, "limit"),
        ("missing.png", {}, "cannot be read"),
        ("mug", {}, "`activemem agent search`"),
        (image, {}, "`activemem agent search`"),
    ):
        with pytest.raises((InputError, Refused), match=cause):
            await memory.search(query, **options)
    assert "no parameter 'box'" in server.http.get("/v1/search", params={"q": "mug", "box": "1,1,9,9"}).text
    assert "no parameter 'q'" in server.http.post("/v1/search", params={"q": "mug"}, content=b"x").text

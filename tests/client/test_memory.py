import asyncio
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from activemem import (
    ActiveMemError,
    Blob,
    BlockingMemory,
    Camera,
    Conflict,
    CursorLost,
    Document,
    Frame,
    InputError,
    Memory,
    NotFound,
    Profile,
    Refused,
    Unauthorized,
    Unreachable,
    View,
    literal,
)
from activemem_cli.system import free_port
from tests.client.relay import Relay
from tests.harness import PATIENCE_S, until


class Note(Document, layer="episodic"):
    text: str = ""


class Descriptor(Document, layer="feature"):
    values: Blob


class Grasp(Document, layer="episodic", xmlns="urn:test"):
    force_n: float


async def test_a_document_comes_back_typed_with_its_metadata(memory):
    source = await memory.insert(Note(text="first"))
    seen = datetime(2026, 5, 1, 12, tzinfo=UTC)
    written = await memory.insert(Note(text='Zoë\'s "cup"'), derived_from=[source.id], time=seen, ttl_s=3600)
    (note,) = await memory.find(Note, "@text=" + literal('Zoë\'s "cup"'))
    assert note == await memory.get(written.id)
    assert (note.revision, note.derived_from, note.time, note.ttl_s) == (written.revision, (source.id,), seen, 3600)
    assert note.source == "owner"


async def test_replacing_what_somebody_else_changed_is_a_conflict(memory):
    note = await memory.get((await memory.insert(Note(text="a"))).id)
    await memory.replace(note.changed(text="b"))
    with pytest.raises(Conflict):
        await memory.replace(note.changed(text="c"))
    await memory.put(note.changed(text="d"))
    assert (await memory.get(note.id)).text == "d"


async def test_a_transaction_is_all_or_nothing(memory):
    with pytest.raises(NotFound):
        async with memory.transaction() as transaction:
            transaction.insert(Note())
            transaction.remove("nothing")
    assert await memory.find(Note) == []


async def test_a_transaction_that_is_committed_in_its_block_applies_each_change_once(memory):
    async with memory.transaction() as transaction:
        ids = [transaction.insert("<part/>", layer="feature")]
        await transaction.commit()
        ids.append(transaction.insert("<part/>", layer="feature"))
    assert [each.id for each in transaction.results] == ids == [each.id async for each in memory.find_xml("/part")]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda memory: memory.find(Frame, order="latest"), "order"),
        (lambda memory: memory.find(Frame, limit=-1), "limit"),
        (lambda memory: memory.episodes(limit=-1), "limit"),
        (lambda memory: memory.read_image("cup.jpg"), "'cup.jpg' is no blob"),
        (lambda memory: memory.query("$since", since=memory.now()), "variables.since"),
        (lambda memory: memory.insert("<part/>", layer="feature", time="soonish"), "soonish"),
        (lambda memory: memory.publish_frame(np.zeros((4, 4), np.uint8), time=time.time_ns()), "nanoseconds"),
        (lambda memory: memory.publish_frame(np.zeros((4, 4), np.uint8), baseline_m=-1), "baseline_m"),
    ],
)
async def test_a_mistake_is_named_in_one_of_our_errors(memory, call, cause):
    with pytest.raises(ActiveMemError, match=cause):
        await call(memory)


async def test_a_frame_takes_a_time_phrase_and_a_camera_matrix_as_ros_has_it(memory):
    before = memory.now()
    frame = await memory.publish_frame(
        np.zeros((4, 4), np.uint8), time="1h ago", intrinsics=[6, 0, 2, 0, 5, 3, 0, 0, 1]
    )
    assert before <= frame.time + timedelta(hours=1) <= memory.now()
    assert (frame.intrinsics.fy, frame.intrinsics.cx) == (5, 2)


async def test_concurrent_writes_each_get_their_own_answer_and_are_found_across_pages(memory):
    written = await asyncio.gather(*(memory.insert(Note(text=str(n))) for n in range(1200)))
    assert {note.id: note.text for note in await memory.find(Note)} == {w.id: str(n) for n, w in enumerate(written)}
    assert [note.text for note in await memory.find(Note, order="newest", limit=2)] == ["1199", "1198"]


async def test_a_variable_stays_text_in_a_query(memory):
    await memory.insert(Note(text="a"))
    count = "declare variable $text external; count($memory/note[@text = $text])"
    assert await memory.query(count, text="a") == ["1"]
    assert await memory.query(count, text="' or '1' = '1") == ["0"]


async def test_a_registered_kind_is_validated(memory):
    await memory.register(Grasp)
    await memory.insert(Grasp(force_n=2))
    with pytest.raises(Refused, match="force-n"):
        await memory.insert("<grasp xmlns='urn:test' force-n='hard'/>")
    assert [grasp.force_n for grasp in await memory.find(Grasp)] == [2]


async def test_a_frame_carries_its_image_depth_and_pose(server, memory):
    image, depth = np.full((48, 64, 3), (200, 100, 50), np.uint8), np.full((48, 64), 1.25)
    depth[0, :3] = np.nan, np.inf, -1
    lens = [[60, 0, 32], [0, 60, 24], [0, 0, 1]]
    async with server.connect() as reader, reader.subscribe("/frame[@camera='head']", latest=True) as frames:
        await memory.publish_frame(image, camera="head", depth=depth, intrinsics=lens, world_from_camera=np.eye(4))
        frame = (await frames.next()).read(Frame)
        assert np.allclose(await reader.read_image(frame.image), image, atol=3)
        assert (await reader.read_depth(frame.depth))[0, :4].tolist() == [0, 0, 0, 1.25]
        await reader.insert(View(label="wall", image=frame.image))
    assert (frame.intrinsics.fx, frame.placement.world, frame.revision) == (60, "head", None)
    assert [(camera.name, camera.width) for camera in await memory.find(Camera)] == [("head", 64)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"image": None}, "NumPy array"),
        ({"image": np.zeros((4, 4, 3))}, "uint8"),
        ({"depth": np.zeros((2, 2))}, "align"),
        ({"world_from_camera": np.eye(4)}, "intrinsics"),
        ({"world_from_camera": np.diag([2, 2, 2, 1]), "intrinsics": np.eye(3)}, "not a rotation"),
        ({"time": datetime(2026, 1, 1)}, "zone"),
    ],
)
async def test_a_frame_that_makes_no_sense_is_refused(memory, options, cause):
    with pytest.raises(InputError, match=cause):
        await memory.publish_frame(**{"image": np.zeros((4, 4, 3), np.uint8)} | options)


async def test_a_blob_that_the_server_has_lost_is_uploaded_again_from_the_clients_copy(server, memory):
    frame = await memory.publish_frame(np.full((8, 8, 3), 77, np.uint8))
    named = Blob(sha256=frame.image.sha256)
    await memory.read(named)
    server.kill()
    server.start()
    await memory.insert(View(label="grey", image=named))
    assert server.http.get(f"/v1/blobs/{named.sha256}").content == frame.image.data


async def test_a_write_whose_answer_was_lost_is_applied_once(server, memory):
    async with Relay(server) as relay, Memory.connect(profile=relay.profile, patience_s=PATIENCE_S) as far:
        await far.insert(Note(text="before"))
        relay.deaf = True
        writing = asyncio.create_task(far.insert(Note(text="once")))
        await until(lambda: memory.find(Note, "@text='once'"))
        relay.cut()
        written = await writing
    assert [note.id for note in await memory.find(Note, "@text='once'")] == [written.id]


async def test_a_subscription_has_no_gap_and_no_repeat_across_cuts(server, memory):
    async with Relay(server) as relay, Memory.connect(profile=relay.profile) as far, far.subscribe("/note") as events:
        written, seen = [], []
        for _ in range(3):
            relay.deaf = True
            written += [(await memory.insert(Note())).id for _ in range(3)]
            relay.cut()
            seen += [(await events.next()).id for _ in range(3)]
    assert seen == written


async def test_a_snapshot_that_breaks_off_still_ends_at_the_truth(server, memory):
    ids = [w.id for w in await asyncio.gather(*(memory.insert(Note(text="x" * 20_000)) for _ in range(600)))]
    async with Relay(server) as relay, Memory.connect(profile=relay.profile) as far:
        held, removed = set(), None
        async with far.subscribe("/note", snapshot=True) as events:
            async for event in events:
                if event.action == "insert":
                    assert event.id not in held
                    held.add(event.id)
                elif event.gone:
                    held.remove(event.id)
                if removed is None:
                    relay.cut()
                    removed = (await memory.remove(event.id)).id
                if held == set(ids) - {removed}:
                    break


async def test_a_cursor_from_another_memory_is_an_error(memory):
    with pytest.raises(CursorLost):
        await memory.subscribe("/note", after=0, memory_id="another").next()


async def test_a_wrong_token_is_refused_at_once_on_every_path(server):
    async with Memory.connect(server.url, token="wrong") as stranger:
        for call in (stranger.status, lambda: stranger.insert(Note()), stranger.subscribe("/note").next):
            with pytest.raises(Unauthorized):
                await call()


async def test_a_missing_server_is_named():
    url = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(Unreachable, match=f"no memory answers at {url}"):
        async with Memory.connect(url, token="any"):
            pass


async def test_a_client_of_another_protocol_says_which_side_to_upgrade(server, monkeypatch):
    monkeypatch.setattr("activemem._link.PROTOCOL", 99)
    with pytest.raises(Refused, match="protocol 99"):
        async with server.connect():
            pass


async def test_a_client_whose_clock_is_off_stamps_the_servers_time(server, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + 86400)
    async with server.connect() as memory:
        assert abs(memory.now().timestamp() - true_time()) < 600


async def test_documents_are_found_by_a_time_phrase(memory):
    for minutes in (30, 5):
        await memory.insert(Note(text=str(minutes)), time=memory.now() - timedelta(minutes=minutes))
    assert [note.text for note in await memory.find(Note, since="10m ago")] == ["5"]
    assert [note.text for note in await memory.find(Note, until="10m ago")] == ["30"]


async def test_arrays_are_stored_whole_and_an_answers_picture_is_read(server, memory):
    image = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    await memory.insert(View(label="wall", image=Blob.of(image)))
    stored = await memory.insert(Descriptor(values=Blob.of(image / 7)))
    async with server.connect() as reader:
        [wall] = await reader.objects()
        assert np.array_equal(await reader.read_image(wall.picture), image)
        assert np.array_equal(await reader.read_array((await reader.get(stored.id, Descriptor)).values), image / 7)
        with pytest.raises(InputError, match="no picture"):
            await reader.read_image(None)


def test_the_blocking_face_does_the_same_without_await(server):
    server.empty()
    with BlockingMemory.connect(profile=server.profile) as memory, memory.subscribe("/note") as events:
        with memory.transaction() as transaction:
            id = transaction.insert(Note(text="plain"))
        assert next(iter(events)).document.text == "plain"
        assert events.cursor == transaction.results[0].revision
        assert [listed.id for listed in memory.find_xml("/note")] == [id]
        with pytest.raises(NotFound):
            memory.get("nothing")


async def test_a_write_that_is_too_large_fails_alone(memory):
    notes = Note(text="before"), Note(text="x" * 17_000_000), Note(text="after")
    before, large, after = await asyncio.gather(*map(memory.insert, notes), return_exceptions=True)
    assert large.problem.code == "too-large"
    assert [note.id for note in await memory.find(Note)] == [before.id, after.id]


async def test_a_write_that_was_given_up_before_it_was_sent_is_not_sent_later(memory):
    given_up = asyncio.create_task(memory.insert(Note(text="stale")))
    await asyncio.sleep(0)  # it is queued, and there is no connection yet
    given_up.cancel()
    await memory.insert(Note(text="fresh"))
    assert [note.text for note in await memory.find(Note)] == ["fresh"]


async def test_xml_goes_back_as_it_came_and_other_things_are_no_documents(memory):
    id = (
        await memory.insert(
            "<?xml version='1.0' encoding='UTF-16'?><note text='Zoë'/>".encode("utf-16"), layer="episodic"
        )
    ).id
    await memory.replace(await memory.get_xml(id), id=id)
    assert (await memory.get(id, Note)).text == "Zoë"
    with pytest.raises(InputError, match="dict"):
        await memory.insert({"text": "a"})


async def test_a_client_that_waits_takes_the_profile_that_a_starting_server_saves(server, monkeypatch):
    profiles = iter([None, Profile(url=f"http://127.0.0.1:{free_port()}", token="old"), server.profile])
    monkeypatch.setattr(Profile, "saved", lambda: next(profiles, server.profile))
    async with Memory.connect(wait_s=PATIENCE_S) as memory:
        assert memory.url == server.url

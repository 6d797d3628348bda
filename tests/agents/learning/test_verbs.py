"""Teaching, recognising, correcting and publishing through HTTP and Python, with the real agents."""

import asyncio
import io
import json
import sys
from datetime import timedelta

import cv2
import numpy as np
import pytest
from PIL import Image

from activemem import ActiveMemError, Camera, Conflict, Frame, InputError, Memory, Observation, Refused, View
from activemem_agents.learning.agent import Learning
from activemem_agents.learning.training_set import TrainingSet
from activemem_agents.recognition import requests
from activemem_agents.recognition.agent import Recognition
from activemem_schemas.kinds.objects import Correction
from activemem_vision.geometry import overlap
from tests.harness import Server, until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With TLS, so that it can invite."""
    with Server(tmp_path_factory.mktemp("server"), tls=True) as running:
        yield running


def saved(image, format="PNG", **options):
    Image.fromarray(image[..., ::-1] if image.ndim == 3 else image).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def on_its_side(image, format="PNG"):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(np.rot90(image), format, exif=exif, lossless=True)


def spelt(box):
    return ",".join(map(str, box))


async def post(server, path, content, headers=None, **parameters):
    return await asyncio.to_thread(server.http.post, path, content=content, params=parameters, headers=headers)


async def test_without_agents_the_calls_fail_at_once_and_say_what_was_kept(server, memory, mug):
    for call, said in (
        (memory.teach("mug", mug[0], box=mug[1]), "is stored, but .* `activemem agent learning`"),
        (memory.recognize(mug[0]), "`activemem agent recognition`"),
    ):
        with pytest.raises(Refused, match=said) as refused:
            await call
        assert (refused.value.problem.status, refused.value.problem.code) == (503, "no-agent")
    assert len(await memory.find(View)) == 1
    assert (await memory.readiness()).not_learned == ["mug"]


async def test_a_picture_is_one_view_however_it_is_saved_and_however_many_send_it(server, memory, mug, tmp_path):
    image, box = mug
    (tmp_path / "é.png").write_bytes(saved(image))
    forms = [image, tmp_path / "é.png", on_its_side(image), on_its_side(image, "WEBP"), image.astype(np.uint16) * 257]
    forms += [np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]), np.uint16(np.rint(image * (4095 / 255)))]
    by_http = [
        post(server, "/v1/objects/A%2Fviews/views", saved(image), {"Content-Type": type}, box=spelt(box), wait=False)
        for type in ("application/json", "application/x-www-form-urlencoded", "multipart/form-data")
    ]
    *taught, one, two, three = await asyncio.gather(
        *(memory.teach("a/views", each, box=np.array(box), wait=False) for each in forms), *by_http
    )
    (view,) = await memory.find(View)
    assert [each.model_dump() for each in taught] == [one.json()] * len(forms) and two.json() == three.json()
    assert (taught[0].views, taught[0].object) == ([view.id], (await memory.where("a/views")).object)


async def test_a_retry_with_its_key_is_applied_once_whatever_happened_between(server, memory, mug):
    def call(method, path, key, content=None, **parameters):
        return server.http.request(method, path, content=content, params=parameters, headers={"Idempotency-Key": key})

    photo, other = saved(mug[0], "JPEG"), saved(mug[0][::-1], "JPEG")
    first, again = (call("POST", "/v1/frames", "frame", photo, camera="retried").json() for _ in range(2))
    assert first == again and len(await memory.find(Frame, "@camera='retried'")) == 1
    assert "different write" in call("POST", "/v1/frames", "frame", other, camera="retried").text

    first = call("POST", "/v1/objects/cup/views", "teach", photo, wait=False).json()
    await memory.rename("cup", "mug")
    assert call("POST", "/v1/objects/cup/views", "teach", photo, wait=False).json() == first | {"label": "mug"}

    asked = {"label": "mug", "wait": False}
    kept = await memory.correct("mug", mug[0], box=mug[1], wait=False)
    call("POST", "/v1/corrections", "correct", other, **asked).raise_for_status()
    first, again = (call("DELETE", "/v1/corrections/latest", "undo", **asked).json() for _ in range(2))
    assert first["views"] == again["views"]
    assert "undone" in call("POST", "/v1/corrections", "correct", other, **asked).text
    assert [each.id for each in await memory.find(Correction)] == [kept.id]
    assert [call("DELETE", "/v1/views", "drop", ids=kept.id, **asked).status_code for _ in range(2)] == [200, 200]


async def test_a_phones_largest_photo_is_taught_with_its_box_in_the_upright_original(memory):
    exif, photo = Image.Exif(), Image.new("L", (16320, 12240))
    exif[0x0112] = 6
    photo.paste(255, (0, 0, 4080, 2040))  # the top right corner, once it is upright
    photo.save(file := io.BytesIO(), "JPEG", exif=exif)
    await memory.teach("mug", file.getvalue(), box=(10200, 0, 2040, 4080), wait=False)
    (view,) = await memory.find(View)
    image = await memory.read_image(view.image)
    assert (image.shape, view.box) == ((1280, 960, 3), (800, 0, 160, 320))
    assert image[:320, 800:].mean() > 250 and image[330:].max() < 5


async def test_several_pictures_are_stored_all_or_none_and_go_round_a_turntable(memory, mug, tmp_path):
    for number in (1, 2, 10, 11):
        (tmp_path / f"{number}.png").write_bytes(saved(np.full((20, 20), number, np.uint8)))
    for pictures, options, cause in (
        ([tmp_path, saved(mug[0])[:2000]], {}, "damaged"),
        ([tmp_path, tmp_path / "absent.png"], {}, "absent.png"),
        ([mug[0], tmp_path], {"box": mug[1]}, "1.png: the box .* 20x20"),
        (tmp_path, {"turntable": 91}, "turntable"),
        (mug[0], {"box": (1, 2, 3)}, "four numbers"),
        (mug[0] / 255, {}, "float64"),
        (None, {}, "was it read"),
        ([mug[0]] * 201, {}, "201 pictures"),
    ):
        with pytest.raises(InputError, match=cause):
            await memory.teach("mug", pictures, wait=False, **options)
    assert not await memory.find(View)

    await memory.teach("mug", tmp_path, turntable=30, wait=False)
    views = await memory.find(View)
    assert [each.viewpoint for each in views] == [(0, 30), (90, 30), (180, 30), (270, 30)]
    assert [(await memory.read_image(each.image)).mean() for each in views] == [1, 2, 10, 11]


async def test_every_face_finds_the_same_in_the_pixels_of_the_upright_original(
    server, memory, run_agent, cli, mug, tmp_path
):
    await run_agent(Learning)
    await run_agent(Recognition)
    assert (await memory.recognize(mug[0])).objects == []
    await memory.teach("mug", mug[0], box=mug[1])
    large = cv2.resize(mug[0], None, fx=4, fy=4)
    (tmp_path / "large.png").write_bytes(turned := on_its_side(large))
    await memory.settled()

    found = await memory.recognize(large)
    assert found.objects[0].label == "mug" and overlap(found.objects[0].box, np.multiply(mug[1], 4)) > 0.7
    by_http = (await post(server, "/v1/recognize", turned)).json()
    by_command = json.loads((await asyncio.to_thread(cli, "recognize", tmp_path / "large.png", "--json")).stdout)
    assert by_http == found.model_dump(mode="json") and by_command["objects"] == by_http["objects"]
    assert [each async for each in memory.find_xml("/recognition-request | /recognition-answer")] == []

    invitation = server.http.post("/v1/invitations", json={"name": "reader", "read_only": True}).json()
    token = server.http.post("/v1/join", json={"code": invitation["code"]}).json()["token"]
    async with Memory.connect(profile=server.profile.model_copy(update={"token": token})) as reader:
        assert (await reader.recognize(mug[0], whole=True)).objects[0].label == "mug"
        with pytest.raises(Refused, match="only read"):
            await reader.teach("can", mug[0])

    first = await memory.correct("mug", turned, box=found.objects[0].box, actual="cup")
    assert await memory.correct("mug", large, box=found.objects[0].box, actual="cup") == first
    assert len(await memory.find(Correction)) == 1
    assert [each.label for each in (await memory.undo_correction("mug")).dropped] == ["mug", "cup"]


async def test_the_box_of_a_view_that_has_none_is_drawn_where_an_agent_finds_it(memory, run_agent, cli, mug, tmp_path):
    async def outline():
        said = (await asyncio.to_thread(cli, "views", "mug", "--save", tmp_path)).stderr
        difference = cv2.absdiff(cv2.imread(str(tmp_path / f"{id}.jpg")), mug[0])
        return int((difference.max(axis=2) > 80).sum()), said

    await run_agent(Learning)
    (id,) = (await memory.teach("mug", mug[0])).views
    plain, said = await outline()
    assert "without a box" in said
    await run_agent(Recognition)
    assert (await outline())[0] > plain + 100


async def test_requests_and_a_camera_take_turns(memory, run_agent, monkeypatch, mug):
    await run_agent(Learning)
    await run_agent(Recognition)
    await memory.teach("mug", mug[0], box=mug[1])
    await memory.settled()
    monkeypatch.setattr(requests, "_find", lambda *_: [])
    answered, done = [], False

    async def keep_asking():
        while not done:
            answered.append(await memory.recognize(mug[0][:32, :32]))

    askers = [asyncio.create_task(keep_asking()) for _ in range(8)]
    async with memory.subscribe(Observation.xpath(), actions=["insert"]) as searched:
        for second in range(3):
            before = len(answered)
            await memory.publish_frame(mug[0], camera="turns", time=1_700_000_000 + second)
            await searched.next()
            await until(lambda before=before: len(answered) > before)
    done = True
    await asyncio.gather(*askers)


async def test_teach_ends_with_the_cause_if_its_view_goes_before_it_is_learned(memory, run_agent, monkeypatch, mug):
    monkeypatch.setattr(TrainingSet, "_learn_quickly", lambda *_: asyncio.Event().wait())
    await run_agent(Learning)
    teaching = asyncio.create_task(memory.teach("mug", mug[0], box=mug[1]))
    (view,) = await until(lambda: memory.find(View))
    await memory.drop_views("mug", view.id)
    with pytest.raises(Conflict, match="dropped before"):
        await teaching


async def test_frames_by_http_are_upright_and_describe_their_camera(server, memory, mug):
    jpeg = saved(mug[0], "JPEG")
    replies = await asyncio.gather(
        *(post(server, "/v1/frames", jpeg, camera="door", time="2026-06-01T10:00:00Z") for _ in range(3))
    )
    frame = await memory.get(replies[-1].json()["id"], Frame)
    assert all(reply.status_code == 201 for reply in replies)
    assert (await memory.read(frame.image), frame.time.isoformat()) == (jpeg, "2026-06-01T10:00:00+00:00")

    async def same_as(image, format):
        reply = await post(server, "/v1/frames", saved(image, format), camera="door", time="2026-06-01T10:00:01Z")
        return (await memory.get(reply.json()["id"], Frame)).same_as

    assert (await same_as(mug[0], "PNG"), await same_as(mug[0][::-1], "JPEG")) == (frame.image.sha256, None)

    reply = await post(server, "/v1/frames", on_its_side(mug[0][:100, :200], "JPEG"), camera="door", time="2m ago")
    assert (await memory.read_image((await memory.get(reply.json()["id"], Frame)).image)).shape == (100, 200, 3)
    assert [(each.name, each.width) for each in await memory.find(Camera)] == [("door", 200)]

    for content, cause in ((jpeg[:-2000], "damaged"), (b"", "as its body"), (b"text", "not a picture")):
        reply = await post(server, "/v1/frames", content)
        assert reply.status_code == 400 and cause in reply.text
    assert "not a form" in server.http.post("/v1/frames", files={"image": jpeg}).text


async def test_play_and_teach_read_a_video_where_the_readers_are_installed(memory, monkeypatch, mug, tmp_path):
    writer = cv2.VideoWriter(str(video := tmp_path / "shelf.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 480))
    for _ in range(3):
        writer.write(mug[0])
    writer.release()

    assert await memory.play(video, lockstep=True, start="2026-06-01T10:00:00Z") == ("shelf", 3)
    frames = await memory.find(Frame, "@camera='shelf'")
    assert [(each.time.microsecond, each.last) for each in frames] == [(0, False), (100_000, False), (200_000, True)]
    assert len((await memory.teach("mug", video, frame=1, box=mug[1], wait=False)).views) == 1
    asked = memory.now() - timedelta(minutes=10)
    await memory.play(video, camera="earlier", start="10m ago")
    assert asked <= (await memory.find(Frame, "@camera='earlier'"))[0].time <= memory.now() - timedelta(minutes=10)
    with pytest.raises(InputError, match="calibration"):
        await memory.play(video, world="lab")

    monkeypatch.setitem(sys.modules, "activemem_agents.camera.player", None)
    with pytest.raises(ActiveMemError, match="needs all of activemem"):
        await memory.play(video)

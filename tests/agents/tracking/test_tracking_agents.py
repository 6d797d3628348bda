"""The tracking and teaching agents through a real memory."""

import itertools
from datetime import timedelta

import pytest

from activemem import Blob, Hypothesis, ObjectModel, Observation, View, new_id
from activemem.pictures import encode_image
from activemem_agents.teaching.agent import Teaching
from activemem_agents.tracking.agent import Tracking
from activemem_schemas.kinds.lessons import Lesson, TrackRequest, ViewProposal, ViewVerdict
from activemem_schemas.kinds.objects import Correction
from activemem_vision.geometry import overlap
from tests.agents.tracking.stage import OTHER, THING, scene

BOX = (100, 90, 48, 48)
BESIDE = (200, 90, 48, 48)
STILL = scene((THING, BOX))


class Camera:
    """Publishes in lockstep, ten frames to a second of video, and records the tracks' hypotheses."""

    def __init__(self, memory, events):
        self.memory, self.events, self.name = memory, events, new_id()
        start = memory.now()
        self.times = (start + timedelta(seconds=n / 10) for n in itertools.count())

    async def show(self, image):
        frame = await self.memory.publish_frame(image, camera=self.name, time=next(self.times))
        await self.memory.settled()
        return frame

    async def write(self, *documents):
        async with self.memory.transaction() as transaction:
            ids = [transaction.insert(document) for document in documents]
        await self.memory.settled()
        return ids[0]

    async def tracked(self, image):
        """The hypotheses for one more frame, by label."""
        frame = await self.show(image)
        await self.memory.insert(Observation.of(frame, ["end of frame"]))
        found = {}
        async for event in self.events:
            if event.kind == "observation":
                break
            if event.document.frame == frame.id:
                assert event.document.label not in found
                found[event.document.label] = event.document
        return found


@pytest.fixture
async def camera(memory):
    xpath = "/hypothesis[@track] | /observation[sought/@label='end of frame']"
    async with memory.subscribe(xpath, actions=["insert"]) as events:
        yield Camera(memory, events)


def detection(frame, label="cup", box=BOX, **values):
    return Hypothesis.of(frame, label=label, box=box, score=0.9, **values)


async def test_catches_up_from_a_late_detection_and_keeps_its_ids(camera, run_agent):
    await run_agent(Tracking)
    tin = (230, 20, 48, 48)
    boxes = [(20 + 20 * n, 120, 48, 48) for n in range(9)]
    images = [scene((THING, box), (OTHER, tin)) for box in boxes]
    frames = [await camera.show(image) for image in images[:7]]
    await camera.write(detection(frames[0], box=boxes[0]), detection(frames[0], "tin", tin))
    first = await camera.tracked(images[7])
    assert overlap(first["cup"].box, boxes[7]) > 0.6 and overlap(first["tin"].box, tin) > 0.6
    await camera.write(detection(frames[5], box=boxes[5]))
    second = await camera.tracked(images[8])
    assert second["cup"].track == first["cup"].track != second["tin"].track


async def test_ends_only_tracks_that_searches_do_not_confirm(camera, run_agent):
    await run_agent(Tracking)
    frame = await camera.show(STILL)
    await camera.write(
        *(detection(frame, label) for label in ("cup", "not sought")), detection(frame, "mistake", BESIDE)
    )
    for _ in range(2):
        frame = await camera.show(STILL)
        await camera.write(detection(frame), Observation.of(frame, ["cup", "mistake"]))
    assert set(await camera.tracked(STILL)) == {"cup", "not sought"}


async def test_a_track_ends_at_once_when_its_box_is_recognised_as_something_else(camera, run_agent):
    await run_agent(Tracking)
    await camera.write(detection(await camera.show(STILL), "mistake"))
    frame = await camera.show(STILL)
    await camera.write(detection(frame), Observation.of(frame, ["cup", "mistake"]))
    assert set(await camera.tracked(STILL)) == {"cup"}


async def test_a_doubtful_track_waits_for_a_second_detection_and_is_no_surer_than_that(camera, run_agent):
    await run_agent(Tracking)
    await camera.write(Observation.of(await camera.show(STILL), ["cup"]))
    await camera.write(detection(await camera.show(STILL)).changed(score=0.7))
    assert await camera.tracked(STILL) == {}
    await camera.write(detection(await camera.show(STILL)).changed(score=0.6))
    assert (await camera.tracked(STILL))["cup"].score == 0.6


async def test_a_track_that_loses_its_object_does_not_jump_to_one_like_it(camera, run_agent):
    await run_agent(Tracking)
    await camera.write(detection(await camera.show(STILL)))
    await camera.show(scene())
    seen = [await camera.tracked(scene((THING, (250, 170, 48, 48)))) for _ in range(16)]
    assert all(each["cup"].state != "visible" for each in seen if each)


async def test_a_track_ends_as_its_object_leaves_the_frame(camera, run_agent):
    await run_agent(Tracking)
    box = (40, 90, 48, 48)
    await camera.write(detection(await camera.show(scene((THING, box))), box=box))
    seen = [await camera.tracked(scene((THING, box), pan=pan)) for pan in range(8, 88, 8)]
    assert seen[3]["cup"].state == "visible" and seen[-1] == {}


async def test_a_correction_ends_the_track_and_the_old_model_starts_no_other(camera, memory, run_agent):
    await run_agent(Tracking)
    model = await camera.write(ObjectModel(label="cup", embedding="test", features=Blob.of(b"1")))
    frame = await camera.show(STILL)
    await camera.write(detection(frame), detection(frame, "tin", BESIDE))
    correction = await camera.write(Correction(label="cup", image=encode_image(STILL), box=BOX))
    assert set(await camera.tracked(STILL)) == {"tin"}

    searched_before = await camera.show(STILL)
    await camera.write(detection(searched_before))
    await memory.replace((await memory.get(model)).changed(derived_from=(correction,)))
    await memory.settled()
    await camera.write(detection(searched_before))
    assert set(await camera.tracked(STILL)) == {"tin"}

    await camera.write(detection(await camera.show(STILL)))
    assert set(await camera.tracked(STILL)) == {"cup", "tin"}


async def test_ends_the_tracks_of_forgotten_and_renamed_labels(camera, memory, run_agent):
    await run_agent(Tracking)
    models = {
        label: await camera.write(ObjectModel(label=label, embedding="test", features=Blob.of(b"1")))
        for label in ("kept", "forgotten", "renamed")
    }
    frame = await camera.show(STILL)
    await camera.write(*(detection(frame, label, derived_from=(id,)) for label, id in models.items()))
    await memory.remove(models["forgotten"])
    await memory.replace((await memory.get(models["renamed"])).changed(label="new"))
    await memory.settled()
    await camera.write(detection(await camera.show(STILL), "forgotten", derived_from=(models["forgotten"],)))
    assert set(await camera.tracked(STILL)) == {"kept"}


async def test_follows_a_users_box_until_the_request_is_removed(camera, memory, run_agent):
    await run_agent(Tracking)
    request = await camera.write(TrackRequest(label="that", camera=camera.name, box=BOX))
    outside = await camera.write(TrackRequest(label="none", camera=camera.name, box=(900, 0, 9, 9)))
    assert (await camera.tracked(STILL))["that"].track == request
    assert "320x240" in (await memory.get(outside)).ended
    assert (await camera.tracked(scene()))["that"].state != "visible"
    await memory.rename("that", "this")
    await memory.settled()
    again = (await camera.tracked(STILL))["this"]
    assert (again.track, again.state) == (request, "visible")  # a fresh track would have learnt the empty desk
    await memory.remove(request)
    await memory.settled()
    assert await camera.tracked(STILL) == {}


async def test_a_still_camera_gives_one_view_and_that_is_enough(camera, memory, run_agent):
    await run_agent(Teaching)
    lesson = await camera.write(Lesson(label="cup", camera=camera.name, box=BOX))
    for _ in range(8):
        assert (await camera.tracked(STILL))["cup"].track == lesson
    (proposal,) = await memory.find(ViewProposal)
    assert await memory.find(View) == []
    await camera.write(*[ViewVerdict(proposal=proposal.id, accept=True)] * 2)
    (view,) = await memory.find(View)
    assert (view.label, view.box, view.image) == ("cup", BOX, proposal.image)
    assert (await memory.get(lesson)).accepted == 1
    assert await memory.find(ViewProposal) == await memory.find(ViewVerdict) == []


async def test_a_lesson_catches_up_from_the_frame_that_was_pointed_at(camera, run_agent):
    await run_agent(Teaching)
    boxes = [(20 + 30 * n, 120, 48, 48) for n in range(6)]
    frames = [await camera.show(scene((THING, box))) for box in boxes]
    await camera.write(Lesson(label="cup", camera=camera.name, frame=frames[0].id, box=boxes[0]))
    found = await camera.tracked(scene((THING, boxes[-1]), (THING, boxes[0])))
    assert overlap(found["cup"].box, boxes[-1]) > 0.6


async def test_a_rejected_view_is_not_stored_and_a_different_one_completes_the_lesson(camera, memory, run_agent):
    await run_agent(Teaching)
    lesson = await camera.write(Lesson(label="cup", camera=camera.name, box=BOX, views=1))
    await camera.show(STILL)
    (first,) = await memory.find(ViewProposal)
    await camera.write(ViewVerdict(proposal=first.id, accept=False))
    turned = THING.copy()
    for columns in range(2, 64, 2):
        turned[:, :columns] = OTHER[:, :columns]
        await camera.show(scene((turned, BOX)))
    (second,) = await memory.find(ViewProposal)
    await camera.write(ViewVerdict(proposal=second.id, accept=True))
    assert [view.image for view in await memory.find(View)] == [second.image]
    assert (await memory.get(lesson)).state == "done"


async def test_pointing_at_nothing_fails_and_cancelling_withdraws_proposals(camera, memory, run_agent):
    await run_agent(Teaching)
    failing = await camera.write(Lesson(label="cup", camera=camera.name))
    await camera.show(STILL * 0 + 128)
    failed = await memory.get(failing)
    assert failed.state == "failed" and "No object stands out" in failed.message
    lesson = await camera.write(Lesson(label="cup", camera=camera.name, box=BOX))
    await camera.show(STILL)
    assert len(await memory.find(ViewProposal)) == 1
    await memory.remove(lesson)
    await memory.settled()
    assert await memory.find(ViewProposal) == []

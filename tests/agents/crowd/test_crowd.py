import numpy as np
import pytest

from activemem import Hypothesis, InputError, Observation
from activemem_agents.crowd.agent import Crowd
from activemem_agents.crowd.cascade import FILTERS, Cascade, CascadeSettings
from activemem_agents.crowd.mot import frames_without_video, read_detections
from tests import harness

FRAMES = 60


def person(x, foot):
    return (x, foot * 0.7, foot * 0.12, foot * 0.3, 0.95)


def walkers(n):
    return [person(10 + 4 * n, 120), person(290 - 4 * n, 170), person(20 + 3 * n, 230)]


def picture(detections):
    image = np.full((240, 320, 3), 90, np.uint8)
    for x, y, width, height, _ in detections:
        image[int(y) : int(y + height), int(x) : int(x + width)] = 220
    return image


def tracks(detected, without=(), seen=walkers):
    cascade = Cascade(CascadeSettings(frozenset(FILTERS) - set(without)))
    return [cascade.update(np.reshape(detected(n), (-1, 5)), n / 10, picture(seen(n))) for n in range(FRAMES)]


@pytest.mark.parametrize(
    ("name", "mistake", "moves"),
    [
        ("geometry", lambda n: [(10 + 2 * n, 5, 40, 100, 0.9)] * (n > 30), True),
        ("background", lambda n: [person(250, 70)] * (n > 30), False),
        ("trajectory", lambda n: [person(250, 70)] * (n == FRAMES - 1), True),
    ],
)
def test_each_filter_removes_its_kind_of_mistake(name, mistake, moves):
    def detected(n):
        return walkers(n) + mistake(n)

    seen = detected if moves else walkers
    assert len(tracks(detected, seen=seen)[-1]) == 3
    assert len(tracks(detected, [name], seen)[-1]) == 4


def test_particles_keep_an_identity_through_missed_detections():
    def detected(n):
        return walkers(n)[30 <= n < 36 :]

    found = tracks(detected)
    assert found[29].keys() == found[-1].keys()
    assert sorted(estimate.state for estimate in found[31].values()) == ["inferred", "visible", "visible"]
    unfiltered = tracks(detected, ["particles"])
    assert unfiltered[29].keys() != unfiltered[-1].keys()


def test_reads_files_as_spreadsheets_and_other_detectors_write_them(tmp_path):
    (tmp_path / "det.txt").write_bytes(b"\xef\xbb\xbfframe,id,x,y,w,h,conf\r\n2, -1, 11, 21, 5, 9, -1\r\n\r\n")
    assert read_detections(tmp_path / "det.txt")[1].tolist() == [[10, 20, 5, 9, 1]]
    (tmp_path / "det.txt").write_text("1,-1,1,1,5,9,1\n2,-1,1\n")
    with pytest.raises(InputError, match="line 2"):
        read_detections(tmp_path / "det.txt")


def test_a_long_stretch_without_detections_is_skipped():
    numbers = [number for number, _, _ in frames_without_video(dict.fromkeys([3, 5, 9_000_000]), 10)]
    assert numbers[:4] == [3, 4, 5, 6] and numbers[-1] == 9_000_000 and len(numbers) < 50


def test_the_command_links_a_mot_file(tmp_path):
    lines = (f"{n + 1},-1,{','.join(map(str, row))}\n" for n in range(20) for row in walkers(n))
    (tmp_path / "det.txt").write_text("".join(lines))
    harness.run("crowd", tmp_path / "det.txt", "--fps", 10, "--out", tmp_path / "tracks.txt")
    found = np.loadtxt(tmp_path / "tracks.txt", delimiter=",")
    assert set(found[:, 1]) == set(found[found[:, 0] == 20, 1]) == {1, 2, 3}


async def test_the_agent_tracks_another_agents_detections(memory, run_agent):
    await run_agent(Crowd)
    last, earlier = {}, None
    async with memory.subscribe("/hypothesis[@track] | /observation[not(sought)]", actions=["insert"]) as events:
        for n in range(9):
            frame = await memory.publish_frame(picture(walkers(n)), time=1e9 + n / 10)
            for *box, score in walkers(n):
                await memory.insert(Hypothesis.of(frame, label="person", box=box, score=score))
            if earlier:  # a second, slower detector
                await memory.insert(Observation.of(earlier, ["person"]))
            await memory.insert(Observation.of(frame, ["person"]))
            earlier = frame
            await memory.settled()
        await memory.insert(Observation.of(frame, []))
        async for event in events:
            if event.kind == "observation":
                break
            last[event.document.track] = event.document.frame
    assert list(last.values()) == [frame.id] * 3

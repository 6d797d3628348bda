import numpy as np
import pytest

from activemem import Placement
from activemem_agents.pose.agent import PoseAgent
from activemem_agents.pose.settings import TrajectorySettings
from activemem_agents.pose.trajectories import TrajectoryRecorder
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_vision.geometry import from_tum
from activemem_vision.sim import INTRINSICS, looking_at


def recorded(path, **settings):
    """Ten seconds at 30 frames a second."""
    recorder = TrajectoryRecorder(TrajectorySettings(**settings))
    for number in range(300):
        recorder.add("head", 1e9 + number / 30, Placement(world="lab", world_from_camera=path(number / 30)))
    return [np.reshape(piece.poses, (-1, 8)) for piece in recorder.take()]


def test_a_path_is_thinned_by_time_and_by_motion():
    def circling(time_s):
        return looking_at(0, 0, turn_deg=36 * time_s)

    [rows] = recorded(circling)
    assert len(rows) == 50
    for row in rows:
        assert from_tum(row[1:]) == pytest.approx(circling(row[0]), abs=1e-3)
    assert [len(rows) for rows in recorded(lambda time_s: looking_at(0.003 * np.sin(9 * time_s), 0))] == [1]
    assert recorded(circling, keep_s=0) == []


async def test_a_robots_own_poses_are_kept_for_a_week_once_its_recording_ends(memory, run_agent):
    await run_agent(PoseAgent)
    image = np.zeros((48, 64, 3), np.uint8)
    for number in range(3):
        placed = {"intrinsics": INTRINSICS, "world_from_camera": looking_at(number, 0), "world": "lab"}
        await memory.publish_frame(image, camera="robot", time=1e9 + number, last=number == 2, **placed)
    await memory.settled()
    pieces = await memory.find(Trajectory)
    assert {(piece.camera, piece.world, piece.ttl_s) for piece in pieces} == {("robot", "lab", 7 * 24 * 3600)}
    rows = [(piece.time_s + row[0], row[1]) for piece in pieces for row in np.reshape(piece.poses, (-1, 8))]
    assert np.array(rows) - [1e9, looking_at(0, 0)[0, 3]] == pytest.approx(np.array([[0, 0], [1, 1], [2, 2]]), abs=1e-3)


async def test_paths_are_erased_from_the_history_and_the_disk(server, memory, cli):
    def is_on_disk():
        return any(b"secret-walk" in file.read_bytes() for file in server.data.glob("journal.sqlite*"))

    for id in ("kept", "expired"):
        await memory.insert(Trajectory(id=id, camera="head", world="secret-walk", poses=[0] * 7 + [1]))
    await memory.remove("expired")
    assert is_on_disk()
    assert "trajectory 1" in cli("forget", "--trajectories").stdout
    assert await memory.find(Trajectory) == [] and not is_on_disk()

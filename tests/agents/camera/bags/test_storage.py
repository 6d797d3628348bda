"""Every way of storing a bag gives the same frames, and a damaged one says so."""

import os
import shutil
import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from rosbags.rosbag2 import storage_mcap
from rosbags.rosbag2.storage_mcap import write_string

from activemem import InputError
from activemem_agents.camera.bags import streams
from activemem_agents.camera.source import Source
from activemem_vision.geometry import rigid
from tests.agents.camera.bags import writing as ros
from tests.agents.camera.bags.writing import numbers, read, write

AS_ROS1 = {"ros2": "ros1", "cdr": "ros1", "ros2msg": "ros1msg"}


def run(first=0, last=6):
    entries = [ros.info()] if first == 0 else []
    for n in range(first, last):
        pose = ros.tf(n * ros.STEP_S, "map", ros.OPTICAL, rigid((0, 0, 0), (n, 0, 0)))
        entries += [ros.image(n * ros.STEP_S, ros.shade(n)), ros.depth(n * ros.STEP_S, 1000 + n), pose]
    return entries


def assert_whole(path):
    contents, captures = read(path)
    assert (contents.size, contents.fps, contents.frame_count, contents.warnings) == (ros.SIZE, 10, 6, ())
    assert contents.calibration.left.intrinsics.fx == 60
    assert numbers(captures) == list(range(6))
    assert [each.time_s - ros.START_S for each in captures] == pytest.approx(np.arange(6) / 10, abs=1e-6)
    assert [each.depth_mm[0, 0] - 1000 for each in captures] == list(range(6))
    assert [each.world_from_camera[0, 3] for each in captures] == pytest.approx(range(6), abs=1e-4)


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_ros1(tmp_path, compression):
    assert_whole(write(tmp_path / "run.bag", run(), compression))


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("MCAP", "STORAGE"), *((each, how) for each in ("MCAP", "SQLITE3") for how in (None, "FILE", "MESSAGE"))],
)
def test_ros2_as_a_folder_a_bare_file_and_without_metadata(tmp_path, storage, compression):
    folder = write(tmp_path / "run", run(), compression, storage)
    assert_whole(folder)
    assert_whole(folder / "metadata.yaml")
    (folder / "metadata.yaml").unlink()
    assert_whole(folder)
    assert_whole(next(folder.iterdir()))


def test_a_bag_from_humble_which_holds_no_definitions_under_an_awkward_name(tmp_path):
    file = write(tmp_path / "run", run(), storage="SQLITE3") / "run.db3"
    with closing(sqlite3.connect(file)) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert_whole(file.rename(tmp_path / os.fsdecode(b"take #2? 100%41 K\xfcche.db3")))


def test_a_type_whose_definition_the_recorder_lacked(tmp_path):
    file = write(tmp_path / "sqlite", run(), storage="SQLITE3") / "sqlite.db3"
    with closing(sqlite3.connect(file)) as database:
        database.executescript("UPDATE message_definitions SET encoding = 'unknown'")
    assert_whole(file)
    file = write(tmp_path / "mcap", run()) / "mcap.mcap"
    file.write_bytes(file.read_bytes().replace(b"ros2msg", b"unknown"))
    assert_whole(file)


def test_ros1_messages_in_an_mcap_file(tmp_path, monkeypatch):
    def as_ros1(entry):
        return ros.ROS1.serialize_ros1(ros.built(ros.ROS1, entry.kind, entry.fields), entry.kind)

    converted = iter([as_ros1(entry) for entry in sorted(run(), key=lambda each: each.time_s)])
    monkeypatch.setattr(ros.ROS2, "serialize_cdr", lambda *_: next(converted))
    monkeypatch.setattr(storage_mcap, "write_string", lambda file, text: write_string(file, AS_ROS1.get(text, text)))
    assert_whole(write(tmp_path / "run", run()) / "run.mcap")


def split(tmp_path, ending):
    (folder := tmp_path / "split").mkdir()
    for number, frames in ((9, (0, 2)), (10, (2, 4)), (11, (4, 6))):
        part = write(tmp_path / f"part{number}{ending * (ending == '.bag')}", run(*frames))
        shutil.move(next(part.glob("*.mcap")) if part.is_dir() else part, folder / f"run_{number}{ending}")
    return folder


@pytest.mark.parametrize("ending", [".bag", ".mcap"])
def test_the_files_of_a_split_bag_are_played_by_their_numbers(tmp_path, ending):
    assert_whole(split(tmp_path, ending))


def test_the_metadata_of_a_split_bag_counts_its_messages_and_names_a_missing_file(tmp_path):
    folder = split(tmp_path, ".mcap")
    metadata = (write(tmp_path / "whole", run()) / "metadata.yaml").read_text()
    (folder / "metadata.yaml").write_text(metadata.replace("- whole.mcap", "  [run_9.mcap, run_10.mcap, run_11.mcap]"))
    assert_whole(folder)
    (folder / "run_10.mcap").unlink()
    contents, captures = read(folder)
    assert numbers(captures) == [0, 1, 4, 5]
    assert "not there: run_10.mcap" in contents.warnings[0]


def test_a_split_bag_whose_last_file_was_never_closed_gives_the_others(tmp_path):
    folder = split(tmp_path, ".bag")
    os.truncate((folder / "run_11.bag").rename(folder / "run_11.bag.active"), 100)
    contents, captures = read(folder)
    assert numbers(captures) == [0, 1, 2, 3]
    assert "run_11.bag.active" in contents.warnings[0]


def test_a_folder_of_separate_bags_is_not_played_as_one(tmp_path):
    for name in ("hall.bag", "kitchen.bag"):
        write(tmp_path / name, run())
    with pytest.raises(InputError, match="name one: hall.bag, kitchen.bag"):
        read(tmp_path)


def large(count):
    noise = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    return [
        ros.image(n * ros.STEP_S, np.roll(noise, n) // 2 * (np.arange(400) > 0)[:, None] + np.uint8(n))
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("name", "compression"), [("run", None), ("run", "STORAGE"), ("run.bag", None), ("run.bag", "LZ4")]
)
def test_a_file_that_is_cut_short_gives_what_is_whole(tmp_path, name, compression):
    bag = write(tmp_path / name, [*large(20), *run()[3::3]], compression)
    file = next(bag.glob("*.mcap")) if bag.is_dir() else bag
    os.truncate(file, file.stat().st_size * 2 // 3)
    contents, captures = read(bag)
    assert 9 <= len(captures) < 15
    assert numbers(captures) == list(range(len(captures)))
    assert captures[3].world_from_camera[0, 3] == pytest.approx(3, abs=1e-4)
    assert "cut short" in contents.warnings[0]


def test_damage_in_the_middle_ends_the_frames_with_an_error(tmp_path):
    file = write(tmp_path / "run", large(30), "STORAGE") / "run.mcap"
    data = file.read_bytes()
    chunk = data.index(b"\x28\xb5\x2f\xfd", len(data) * 3 // 4)
    file.write_bytes(data[:chunk] + bytes(4) + data[chunk + 4 :])
    seen = []
    with Source(file) as source, pytest.raises(InputError, match="run.mcap is damaged"):
        seen.extend(source)
    assert numbers(seen) == list(range(24))
    assert seen[-1].last


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.bag", b"", "a.bag is empty"),
        ("a.mcap", b"<html>Not found</html>", "a.mcap is no ROS bag"),
        ("a.mcap", b"\x89MCAP0\r\n", "holds no messages"),
        ("a.bag", b"#ROSBAG V1.2\n", "version 102 is not supported"),
        ("a.db3", b"SQLite format 3\0" + bytes(200), "a.db3 is damaged"),
        ("a.db3.zstd", b"\x28\xb5\x2f\xfd" + bytes(3), "a.db3.zstd is damaged"),
    ],
)
def test_what_is_no_bag_is_refused(tmp_path, name, data, said):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=said):
        read(tmp_path / name)


def test_memory_is_bounded_when_each_topic_was_written_after_the_other(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MOST_HELD_BYTES", 1 << 20)
    poses = [ros.tf(n / 10, "map", ros.OPTICAL, rigid((0, 0, 0), (n, 0, 0))).late(20) for n in range(120)]
    depths = [ros.depth(n / 10, 1000 + n, size=(400, 300)).late(40) for n in range(120)]
    with Source(write(tmp_path / "run", [*large(120), *poses, *depths])) as source:
        tracemalloc.start()
        found = [
            (each.image[0, 0, 0], each.depth_mm[0, 0] - 1000, round(each.world_from_camera[0, 3])) for each in source
        ]
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert found == [(n, n, n) for n in range(120)]
    assert peak < 24e6  # of 72 MB in the bag


@pytest.mark.parametrize(("file_version", "turn"), [(3, 0.025), (4, -0.025)])
@pytest.mark.parametrize("version", ["0", "1"])
def test_a_recording_of_realsenses_sdk(tmp_path, monkeypatch, version, file_version, turn):
    colour, depth = "/device_0/sensor_1/Color_0", "/device_0/sensor_0/Depth_0"
    post = np.zeros((48, 64), np.uint16)
    post[:, 30] = 8000
    entries = [ros.image(0, ros.shade(1), "rgb8", f"{colour}/image/data", version)]
    entries += [ros.image(0, post, "mono16", f"{depth}/image/data", version)]
    entries += [ros.Entry("/device_0/sensor_0/option/Depth Units/value", "std_msgs/msg/Float32", 0, {"data": 0.00025})]
    entries += [ros.Entry("/file_version", "std_msgs/msg/UInt32", 0, {"data": file_version})]
    for stream, x, y in ((colour, 0.1, turn), (depth, 0, 0)):
        place = {"translation": {"x": x}, "rotation": {"y": y, "w": 1}}
        entries += [ros.Entry(f"{stream}/tf/0", "geometry_msgs/msg/Transform", 0, place)]
        entries += [ros.info(f"{stream}/info/camera_info", "", distortion_model="Brown Conrady", p=np.zeros(12))]
    plain = ros.ROS1.serialize_ros1

    def with_units(message, kind):
        return bytes(plain(message, kind)) + bytes(4 * (version == "1" and kind.endswith("/Image")))

    monkeypatch.setattr(ros.ROS1, "serialize_ros1", with_units)
    contents, (capture,) = read(write(tmp_path / "run.bag", entries, "LZ4"))
    assert contents.warnings == ()
    assert (np.flatnonzero(capture.depth_mm[24]).tolist(), capture.depth_mm.max()) == ([36], 2000)

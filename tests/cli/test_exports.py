"""Rerun recordings, read back with Rerun's SDK, and tables for spreadsheets."""

import csv
import io
import sys
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas
import pytest

from activemem import Anchor, Blob, Camera, Episode, InputError, Mosaic, Placement, Plane, Sighting
from activemem_schemas.kinds.anchors import Site
from activemem_schemas.kinds.trajectories import Trajectory
from activemem_vision.geometry import rigid
from activemem_vision.sim import INTRINSICS, SIZE, looking_at

START = datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)
BOX = (10, 20, 30, 40)


def at(seconds):
    return START + timedelta(seconds=seconds)


def site(world, position):
    return Site(camera="head", box=BOX, world=world, position=position)


def anchor(id, label, seconds=0, state="present", **place):
    seen = {"time": at(seconds), "last_seen": at(seconds), "camera": "head", "box": BOX}
    return Anchor(id=id, label=label, state=state, reliability=1, **seen, **place)


def reader_of(file):
    from rerun.chunk import RrdReader

    return RrdReader(file)


def read_back(file):
    """`[(seconds after START or None, value)]`, by entity and component."""
    rows = defaultdict(list)
    for chunk in reader_of(file).stream():
        for row in chunk.to_record_batch().to_pylist():
            time_s = row.get("time") and round((row["time"].replace(tzinfo=UTC) - START).total_seconds(), 3)
            for component, value in row.items():
                if value is not None:
                    rows[chunk.entity_path, component].append((time_s, value))
    return {key: sorted(found, key=lambda row: row[0] or 0) for key, found in rows.items()}


async def test_a_recording_has_each_world_apart_and_what_has_no_place(memory, cli, tmp_path):
    pytest.importorskip("rerun")
    pose, picture = looking_at(0.2, 0.1), Blob.of(np.full((SIZE[1], SIZE[0], 3), (255, 0, 0), np.uint8))
    size = {"width": SIZE[0], "height": SIZE[1]}
    seen = {"box": BOX, "score": 1, "image": picture, **size}
    placed = {"intrinsics": INTRINSICS, "placement": Placement(world="lab", world_from_camera=pose)}
    here, there, away = site("lab", (1, 2, 3)), site("lab", (2, 2, 3)), site("a/b", (-1, 0, 0))
    cup = {"label": "cup", "anchor": "c"}
    for document in [
        Camera(name="head", intrinsics=INTRINSICS, **size),
        Trajectory(camera="head", world="lab", time=at(10), poses=[0, 5, 0, 0, 0, 0, 0, 1, 1, 5, 1, 0, 0, 0, 1, 0]),
        Sighting(label="cup", camera="head", time=at(1), **seen, **placed),
        Sighting(label="pen", camera="head", time=at(1), **seen, **placed),
        Sighting(label="key", camera="webcam", time=at(2), **seen),
        Episode(type="appeared", time=at(1), destination=here, **cup),
        Episode(type="moved", time=at(3), origin=here, destination=there, **cup),
        Episode(type="moved", time=at(4), origin=there, destination=away, **cup),
        Episode(type="removed", time=at(5), origin=away, **cup),
        anchor("c", "cup", 5, "removed", world="a/b", position=(-1, 0, 0)),
        anchor("k", "key", 2),
        Plane(
            id="p", camera="head", world="lab", world_from_plane=rigid([0, 0, 0], [0, 0, 1]), outline=[0, 0, 2, 0, 2, 1]
        ),
        Mosaic(plane="p", image=picture, pixel_from_plane=[320, 0, -0.5, 0, -480, 479.5, 0, 0, 1], **size),
        Plane(id="q", camera="webcam"),
        Mosaic(plane="q", image=picture, pixel_from_plane=np.eye(3), **size),
    ]:
        await memory.insert(document)
    assert "2 pictures, 3 poses, 2 planes, 4 episodes, 2 anchors" in cli("export", "--rerun", tmp_path / "m.rrd").stdout
    rows = read_back(tmp_path / "m.rrd")

    shot = "/worlds/lab/pictures/head"
    assert rows[shot, "EncodedImage:blob"] == [(1, [list(picture.data)])]
    assert pytest.approx(pose[:3, :3], abs=1e-6) == np.reshape(rows[shot, "Transform3D:mat3x3"][0][1], (3, 3)).T
    lens = np.reshape(rows[shot, "Pinhole:image_from_camera"][0][1], (3, 3)).T
    assert (lens[0, 0], lens[1, 2]) == pytest.approx((INTRINSICS.fx, INTRINSICS.cy + 0.5))
    assert rows[f"{shot}/boxes", "Boxes2D:centers"] == [(1, [[25, 40]] * 2)]
    assert [time_s for time_s, _ in rows["/worlds/lab/cameras/head", "Transform3D:translation"]] == [1, 10, 11]
    assert rows["/worlds/lab/cameras/head", "Transform3D:quaternion"][-1] == (11, [[0, 0, 1, 0]])
    [(_, strips)] = rows["/worlds/lab/trajectories/head", "LineStrips3D:strips"]
    assert strips[0][0] == pytest.approx(pose[:3, 3]) and strips[1:] == [[[5, 0, 0], [5, 1, 0]]]

    in_lab, elsewhere = "/worlds/lab/anchors/cup/c", r"/worlds/a\/b/anchors/cup/c"
    assert rows[in_lab, "Points3D:positions"] == [(1, [[1, 2, 3]]), (3, [[2, 2, 3]])]
    assert rows[elsewhere, "Points3D:positions"] == [(4, [[-1, 0, 0]])]
    assert [rows[entity, "Clear:is_recursive"][0][0] for entity in (in_lab, elsewhere)] == [4, 5]
    assert [found for (_, name), found in rows.items() if name == "Arrows3D:vectors"] == [[(3, [[1, 0, 0]])]]
    assert [(time_s, level) for time_s, [level] in rows["/episodes", "TextLog:level"]] == [
        (1, "appeared"),
        (3, "moved"),
        (4, "moved"),
        (5, "removed"),
    ]

    mesh = "/worlds/lab/planes/p/mosaic"
    assert rows[mesh, "Mesh3D:vertex_positions"] == [(None, [[0, 0, 1], [2, 0, 1], [2, 1, 1]])]
    assert rows[mesh, "Mesh3D:vertex_texcoords"] == [(None, [[0, 1], [1, 1], [1, 0]])]
    assert rows[mesh, "Mesh3D:albedo_texture_buffer"][0][1][0][:3] == [0, 0, 255]

    assert rows["/unplaced/pictures/webcam/boxes", "Boxes2D:labels"] == [(2, ["key"])]
    assert ("/unplaced/planes/q", "EncodedImage:blob") in rows
    assert "key" in rows["/anchors", "TextDocument:text"][0][1][0]


async def test_an_empty_memory_gives_a_recording_and_a_mistake_none(memory, cli, tmp_path):
    pytest.importorskip("rerun")
    cli("export", "--rerun", file := tmp_path / "empty.rrd")
    assert len(reader_of(file).recordings()) == 1
    for arguments, cause in [(["--rerun", tmp_path], "name a file"), (["--rerun", file, "--xpath", "/a"], "either")]:
        assert cause in cli("export", *arguments, check=False).stderr


def test_without_the_sdk_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rerun", None)
    monkeypatch.delitem(sys.modules, "activemem_cli.rerun_export", raising=False)
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(InputError, match=r"\[rerun\]"):
        import activemem_cli.rerun_export  # noqa: F401


async def test_a_table_holds_no_formula_and_its_numbers_stay_numbers(memory, cli, tmp_path):
    labels = {"=1+1": "'=1+1", "-5": "'-5", "@x": "'@x", 'a;"+b': "a;'\"+b", "zoë, a-b": "zoë, a-b"}
    for number, label in enumerate(labels):
        await memory.insert(anchor(f"a{number}", label, world=" =w", position=(-1.5, 0, 1e-05)))
    await memory.insert(anchor("nowhere", "key"))
    cli("objects", "--csv", file := tmp_path / "objects.csv")
    assert file.read_bytes().startswith(b"\xef\xbb\xbflabel,state,since,since_local,")
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(file.read_text("utf-8-sig")))}
    assert [rows[f"a{number}"]["label"] for number in range(5)] == list(labels.values())
    assert (rows["a0"]["x"], rows["a0"]["world"], rows["nowhere"]["x"]) == ("-1.5", "' =w", "")
    table = pandas.read_csv(file, parse_dates=["since"])
    assert table.x.min() == -1.5 and set(table.since) == {START}
    assert rows["a0"]["since_local"] == f"{START.astimezone():%Y-%m-%d %H:%M:%S}"


async def test_a_table_has_all_the_episodes_that_its_filters_let_through(memory, cli):
    async with memory.transaction() as transaction:
        for number in range(1100):
            transaction.insert(Episode(type="appeared", label="cup" if number else "pen", anchor="c", time=at(number)))
    rows = list(csv.DictReader(cli("episodes", "--label", "cup", "--csv", "-").stdout.splitlines()))
    assert [datetime.fromisoformat(row["time"]) for row in rows] == [at(number) for number in range(1, 1100)]
    assert cli("episodes", "--type", "moved", "--csv", "-").stdout.splitlines() == [",".join(rows[0])]

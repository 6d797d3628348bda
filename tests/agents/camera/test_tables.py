import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from activemem import InputError
from activemem_agents.camera.source import Source
from activemem_vision.geometry import rigid

POSES = [rigid((0.3, -0.5, 0.2 + number / 10), (number, 0.25, -1.5)) for number in range(6)]
EPOCH_S = 1_700_000_000
SCENE_MM = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64) + 500


def table(header, line):
    """The six poses, each as `line` spells it."""
    lines = []
    for number, pose in enumerate(POSES):
        values = dict(zip(("x", "y", "z"), pose[:3, 3], strict=True))
        values |= {f"{axis}_mm": value * 1000 for axis, value in values.items()}
        values |= zip(("qx", "qy", "qz", "qw"), Rotation.from_matrix(pose[:3, :3]).as_quat(), strict=True)
        times = {"n": number, "n1": number + 1, "t": number / 10, "ms": number * 100, "ns": number * 10**8}
        times |= {"unix": EPOCH_S + number / 10, "unix_ns": EPOCH_S * 10**9 + number * 10**8}
        matrices = {f"m{count}": " ".join(map(str, pose.flat[:count])) for count in (12, 16)}
        rows = "\n".join(" ".join(map(str, row)) for row in pose)
        lines.append(line.format(**values, **times, **matrices, rows=rows))
    return "\n".join([header, *lines])


def read(folder, **options):
    with Source(folder, **options) as source:
        return source.contents, list(source)


def assert_poses(folder, **options):
    assert np.array([each.world_from_camera for each in read(folder, **options)[1]]) == pytest.approx(
        np.array(POSES), abs=1e-4
    )


TUM = "{t} {x} {y} {z} {qx} {qy} {qz} {qw}"
W_FIRST = "{t} {x} {y} {z} {qw} {qx} {qy} {qz}"
EUROC = "{unix_ns},{x},{y},{z},{qw},{qx},{qy},{qz},1,2,3"


@pytest.mark.parametrize(
    "text",
    [
        table("# timestamp tx ty tz qw qx qy qz", W_FIRST),
        table("# made by a tracker\n# format: t x y z qw qx qy qz\n# version 2", W_FIRST),
        table("# time, position (x y z), quaternion (w x y z)", W_FIRST),
        table("t x y z w x y z", W_FIRST),
        table("# time, position and quaternion (w comes first)", W_FIRST),
        table("#timestamp, p_RS_R_x, p_RS_R_y, p_RS_R_z, q_RS_w, q_RS_x, q_RS_y, q_RS_z", EUROC),
        table("# positions in millimetres", "{t} {x_mm} {y_mm} {z_mm} {qx} {qy} {qz} {qw}"),
        table("", TUM.replace(" ", ",") + ","),
        table("", TUM) + "\n0.25 0 0 0 0 0 0 0",
        table("", TUM) + "\n0.6 6 0.2",
        table("time [s] x [mm] y [mm] z [mm] qx qy qz qw", "{t} {x_mm} {y_mm} {z_mm} {qx} {qy} {qz} {qw}"),
        table("QuatW,QuatX,QuatY,QuatZ,State,PosZ,PosY,PosX,Time", "{qw},{qx},{qy},{qz},ok,{z},{y},{x},{t}"),
        table(",time_ms,x,y,z,qx,qy,qz,qw", "{n},{ms},{x},{y},{z},{qx},{qy},{qz},{qw}"),
        table('"t","x","y","z","qx","qy","qz","qw"', '"{t}","{x}","{y}","{z}","{qx}","{qy}","{qz}","{qw}"'),
        table("sep=;\nZeit;x;y;z;qx;qy;qz;qw", TUM).replace(" ", ";").replace(".", ","),
        table("", TUM).replace(" ", "\t").replace(".", ","),
        table("", TUM + " 0.9 12"),
        table("", TUM.replace("{t}", "{ms}")),
        table("", TUM.replace("{t}", "{ns}")),
        table("", TUM.replace("{t}", "{unix}")),
        table("", TUM.replace("{t}", "{unix_ns}")),
        table("", TUM.replace("{t}", "{n}")),
        table("frame tx ty tz qx qy qz qw", TUM.replace("{t}", "{n1}")),
        table("", TUM.replace("{t}", "2026-06-01 10:00:00.{n}+02:00")),
        table(
            "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [], "
            "v_RS_R_x [m s^-1], v_RS_R_y [m s^-1], v_RS_R_z [m s^-1]",
            EUROC,
        ),
        table(
            "%time,field.header.stamp,field.header.frame_id,"
            + ",".join(f"field.pose.{part}" for part in ("position.x", "position.y", "position.z"))
            + "".join(f",field.pose.orientation.{axis}" for axis in "xyzw"),
            "5,{unix_ns},map,{x},{y},{z},{qx},{qy},{qz},{qw}",
        ),
        table("sec,nanosec,x,y,z,qx,qy,qz,qw", "1700000000,{ns},{x},{y},{z},{qx},{qy},{qz},{qw}"),
        table("", "{m12}"),
        table("", "{t} {m12}"),
        table("", "{m16}"),
        table("", "{rows}"),
        table("", TUM) + "\n0.25 nan nan nan nan nan nan nan",
    ],
    ids=lambda text: " ".join(text.split())[:40],
)
def test_each_way_to_write_poses_gives_the_same_ones(recording, text):
    (recording / "trajectory.txt").write_text(text)
    assert_poses(recording)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_is_read_as_windows_programs_save_it(recording, encoding):
    (recording / "trajectory.txt").write_text(table("# Küche\nt x y z qw qx qy qz", W_FIRST), encoding, newline="\r\n")
    assert_poses(recording)


@pytest.mark.parametrize(
    "text",
    [table("", EUROC), table("t x y z q0 q1 q2 q3", W_FIRST), table("t p0 p1 p2 q0 q1 q2 q3", W_FIRST)],
    ids=["bare", "numbered", "all numbered"],
)
def test_an_order_that_cannot_be_known_is_asked_for(recording, text):
    (recording / "trajectory.txt").write_text(text)
    with pytest.raises(InputError, match="--quaternion wxyz"):
        read(recording)
    assert_poses(recording, quaternion="wxyz")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("t x y z roll pitch yaw", "{t} {x} {y} {z} 0 0 0"), "Euler"),
        (table("", "{m12}").rpartition("\n")[0], "has 5 for 6"),
        (table("", TUM.replace("{t}", "1.7E+18")), "spreadsheet"),
        ("t x y z\n0 1 2 3", "no quaternion"),
        ("# nothing", "lists nothing"),
    ],
    ids=lambda text: text[:12],
)
def test_a_table_that_gives_no_poses_says_why(recording, text, cause):
    (recording / "trajectory.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(recording)


def test_poses_under_another_name_are_pointed_out(recording):
    other = (recording / "trajectory.txt").rename(recording / "KeyFrameTrajectory.txt")
    contents, _ = read(recording)
    assert contents.world is None and other.name in contents.warnings[0] and "--poses" in contents.warnings[0]
    assert read(recording, poses=other)[0].warnings == ()


def test_a_video_takes_the_clock_of_poses_that_last_as_long(recording):
    (recording / "trajectory.txt").write_text(table("", TUM.replace("{t}", "{unix}")))
    contents, captures = read(recording)
    assert [each.time_s - EPOCH_S for each in captures] == pytest.approx(np.arange(6) / 10, abs=1e-6)
    assert contents.start_s == EPOCH_S and "--time-offset" in contents.warnings[0]
    assert [each.depth_mm is not None for each in captures] == [True, False, False] * 2


def test_poses_on_another_clock_that_last_longer_need_an_offset(recording):
    early = f"{EPOCH_S - 9} 0 0 0 0 0 0 1"
    (poses := recording / "other.txt").write_text(table(early, TUM.replace("{t}", "{unix}")))
    with pytest.raises(InputError, match="--time-offset=-1699999991"):
        read(recording / "color.mp4", poses=poses)
    assert_poses(recording / "color.mp4", poses=poses, time_offset=-EPOCH_S)
    with pytest.raises(InputError, match="--time-offset"):
        read(recording, time_offset=500)


@pytest.mark.parametrize("option", [{"depth_scale": 5000}, {"quaternion": "wxyz"}, {"fps": 5}, {"topic": "/image"}])
def test_an_option_that_does_not_apply_is_refused(recording, option):
    with pytest.raises(InputError, match="does not apply to a video"):
        read(recording / "color.mp4", **option)


def store_depth(folder, name, values, listed="0 {}"):
    if name.endswith((".npy", ".npz")):
        (np.save if name.endswith(".npy") else np.savez)(folder / name, values)
    else:
        cv2.imwrite(str(folder / name), values)
    (folder / "depth.txt").write_text(listed.format(name))


@pytest.mark.parametrize(
    ("name", "kind", "scale", "unknown"),
    [
        ("a.png", np.uint16, 1000, (0, 65535)),
        ("a.pgm", np.uint16, 1000, (32767, 65534)),
        ("a.tiff", np.float32, 1, (np.nan, np.inf)),
        ("a.pfm", np.float32, 1, (-1, 1e9)),
        ("a.npy", np.float64, 1, (np.nan, -np.inf)),
        ("a.npz", np.int32, 1000, (-1, 70000)),
    ],
)
def test_each_way_to_store_depth_gives_millimetres_and_0_for_unknown(recording, name, kind, scale, unknown):
    stored, wanted = (SCENE_MM / (1000 / scale)).astype(kind), SCENE_MM.copy()
    stored[0, :2], wanted[0, :2] = unknown, 0
    store_depth(recording, name, stored)
    assert np.array_equal(read(recording)[1][0].depth_mm, wanted)


@pytest.mark.parametrize(
    "listed",
    ["0.2 {}", "0,2;{}", "file,time\n{},0.2", '0.2,"{}"', "{} 0.2", "frame,file\n2,{}", "t_ms\tfile\n200\t{}"],
)
def test_each_way_to_list_depth_finds_its_frame(recording, listed):
    store_depth(recording, "far wall.png", SCENE_MM, listed)
    assert [each.depth_mm is not None for each in read(recording)[1]] == [False, False, True, False, False, False]


@pytest.mark.parametrize(("name", "stored", "scale"), [("a.png", SCENE_MM * 5, 5000), ("a.npy", SCENE_MM * 1.0, 1000)])
def test_a_scale_that_cannot_be_right_is_refused_until_it_is_given(recording, name, stored, scale):
    store_depth(recording, name, stored)
    with pytest.raises(InputError, match="--depth-scale"):
        read(recording)
    assert np.array_equal(read(recording, depth_scale=scale)[1][0].depth_mm, SCENE_MM)
    store_depth(recording, name, stored, f"# depth scale: {scale}\n0 {{}}")
    assert np.array_equal(read(recording)[1][0].depth_mm, SCENE_MM)


def test_a_far_scene_is_read_with_a_warning(recording):
    store_depth(recording, "a.png", SCENE_MM + 9000)
    contents, captures = read(recording)
    assert "--depth-scale" in contents.warnings[0] and captures[0].depth_mm.min() == 9500

"""Tells what a folder holds: a recording, a TUM RGB-D, EuRoC or KITTI sequence, or pictures."""

import re
from dataclasses import replace
from pathlib import Path

from activemem import Intrinsics
from activemem.picture_files import VIDEO_ENDINGS
from activemem_agents.camera import recording
from activemem_agents.camera.footage import euroc, kitti
from activemem_agents.camera.footage.file_lists import FileList, dated, files_in, read_list
from activemem_agents.camera.footage.inertial import read_mount
from activemem_agents.camera.footage.layout import Layout
from activemem_schemas.errors import InputError
from activemem_vision.geometry.calibration import Calibration, Lens, read_calibration

_LISTS = ("rgb.txt", "color.txt", "associations.txt", "associate.txt")
_RIGHT_OF = {"left": "right", "image_2": "image_3", "image_0": "image_1"}
_PICTURES = ("rgb", "color", "images", "image", "frames", *_RIGHT_OF)
_POSES = re.compile(r".*(traj|pose|ground_?truth|odom|\bgt\b)[^.]*\.(txt|csv|tsv|tum|freiburg)", re.IGNORECASE)
_TUM_SCALE = 5000
_TUM_REACH_S = 0.02
"""Its colour and depth are not synchronised. This is the default of its own tool that pairs them."""
_KINECT = Calibration((640, 480), Lens.alone(Intrinsics(fx=525, fy=525, cx=319.5, cy=239.5)))
"""TUM's depth is registered to these, and its authors advise them for all its cameras."""


def layout_of(folder: Path) -> Layout:
    name = folder.resolve().name
    if (video := recording.readable(folder / recording.COLOUR)).exists():
        right = recording.readable(folder / recording.RIGHT)
        return _with_tables(Layout("a recording", name, video, right if right.exists() else None), folder)
    if root := euroc.root_in(folder):
        return euroc.layout_of(root)
    if listed := _first(folder, *_LISTS):
        return _with_lists(Layout("a list of pictures", name, read_list(listed)), listed)
    if files := _pictures_in(folder):
        layout = _of_pictures(files, folder)
        return _as_tum(layout, layout.poses) if layout.poses and _is_from_tum(layout.poses) else layout
    raise InputError(f"{folder} is not a recording: {_lack(folder)}")


def _of_pictures(files: list[Path], folder: Path) -> Layout:
    """Depth may lie among them, if its names say so."""
    place, colour = files[0].parent, [each for each in files if "depth" not in each.stem.lower()] or files
    right = folder / _RIGHT_OF[place.name] if place != folder and place.name in _RIGHT_OF else None
    rights = files_in(right) if right and right.is_dir() else []
    named = folder.resolve().parent if folder.resolve().name in _PICTURES else folder.resolve()
    layout = Layout("a folder of pictures", named.name or "pictures", dated(colour), dated(rights) if rights else None)
    layout = _with_tables(layout, folder)
    if place.name in kitti.LEFT_CAMERAS and (folder / kitti.CALIBRATION).exists() and not layout.calibration:
        return kitti.completed(layout, folder, kitti.LEFT_CAMERAS[place.name])
    return replace(layout, depth=layout.depth or place) if len(colour) < len(files) else layout


def _pictures_in(folder: Path) -> list[Path]:
    """A subfolder comes first, as a plot or a preview may lie beside it."""
    places = (place for place in (*(folder / name for name in _PICTURES), folder) if place.is_dir())
    return next(filter(None, map(files_in, places)), [])


def _first(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).exists()), None)


def _table(folder: Path, *stems: str) -> Path | None:
    return _first(folder, *(stem + ending for stem in stems for ending in (".txt", ".csv", ".tsv")))


def _with_tables(layout: Layout, folder: Path) -> Layout:
    depth, warnings = _table(folder, "depth"), layout.warnings
    if not depth and (folder / "depth").is_dir():
        if isinstance(layout.pictures, FileList):
            depth = folder / "depth"
        else:
            warnings += (f"{folder / 'depth'} is left out, as there is no {recording.DEPTH} that lists its files",)
    if file := _first(folder, recording.CALIBRATION, "camera.yml", "camera.json", "left.yaml", "calibration.yaml"):
        layout = replace(layout, calibration=lambda: read_calibration(file), calibration_from=file.name)
    if mount := _first(folder, recording.IMU_MOUNT):
        layout = replace(layout, imu_mount=read_mount(mount))
    poses = _table(folder, "trajectory", "groundtruth", "poses")
    if not poses and (others := [each for each in folder.iterdir() if _POSES.fullmatch(each.name)]):
        layout = replace(layout, other_poses=min(others))
    return replace(
        layout,
        times=_table(folder, "times", "timestamps"),
        depth=depth,
        depth_scale=_TUM_SCALE if depth and _is_from_tum(depth) else None,
        poses=poses,
        imu=_table(folder, "imu", "accelerometer"),
        warnings=warnings,
    )


def _with_lists(layout: Layout, listed: Path) -> Layout:
    """`color.txt` is not TUM's name, so nothing else of TUM's is assumed with it."""
    layout = replace(_with_tables(layout, listed.parent), times=None, depth_reach_s=_TUM_REACH_S)
    if listed.stem.startswith("associat") and not (layout.depth and layout.depth.is_file()):
        layout = replace(layout, depth=listed)
    return layout if listed.name == "color.txt" else _as_tum(layout, listed)


def _as_tum(layout: Layout, table: Path) -> Layout:
    layout = replace(layout, kind="a TUM RGB-D sequence", depth_scale=_TUM_SCALE, depth_reach_s=_TUM_REACH_S)
    if layout.calibration_from:
        return layout
    if _is_from_tum(table) or "freiburg" in layout.name:
        return replace(layout, calibration=lambda: _KINECT, calibration_from="TUM's advice for its Kinects")
    return layout


def _is_from_tum(table: Path) -> bool:
    """Its lists name the bag that they were made from."""
    if not table.is_file():
        return False
    with table.open("rb") as file:
        return b"rgbd_dataset_freiburg" in file.read(300)


def _lack(folder: Path) -> str:
    inside = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    if videos := [each.name for each in inside if each.suffix.lower() in VIDEO_ENDINGS]:
        return f"it has no {recording.COLOUR}; to play {videos[0]}, name that file"
    folders = [each.name for each in inside if each.is_dir()]
    hint = f"; name one of its folders, such as {folders[0]}" if folders else ""
    return f"it has no {recording.COLOUR}, pictures, TUM rgb.txt, EuRoC mav0 or ROS bag{hint}"

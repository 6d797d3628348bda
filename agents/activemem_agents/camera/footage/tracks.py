"""The poses, depth and inertial samples that go with a source's pictures."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from activemem_agents.camera import depth
from activemem_agents.camera.footage.conventions import Convention, better_conventions, views_among
from activemem_agents.camera.footage.file_lists import FileList, dated, files_in, read_list
from activemem_agents.camera.footage.inertial import read_samples
from activemem_agents.camera.footage.layout import Layout
from activemem_agents.camera.footage.pose_table import read_poses
from activemem_agents.camera.footage.sequence import rate_of
from activemem_agents.camera.footage.stamps import Stamps
from activemem_agents.camera.footage.tables import Table
from activemem_agents.camera.footage.timeline import Timeline
from activemem_agents.camera.reader import ReadOptions
from activemem_agents.camera.trajectory import LONGEST_GAP_S, Trajectory
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, Size
from activemem_vision.geometry.calibration import Calibration


class PoseTrack:
    def __init__(self, path: Path, layout: Layout, options: ReadOptions, timeline: Timeline, salt: bytes) -> None:
        table = read_poses(path, options.quaternion, timeline.frame_count, timeline.duration_s, layout.quaternion)
        self._trajectory = Trajectory(np.c_[timeline.align(table.stamps, path), table.poses])
        self._posed_from_camera, self._timeline = layout.posed_from_camera, timeline
        self._path, self._table, self._by_frame = path, table, table.stamps.count_frames
        self._convention = Convention(
            False, options.pose_direction == "world-to-camera", options.camera_axes or "optical"
        )
        self._is_explained = bool(options.quaternion or options.pose_direction or options.camera_axes)
        self.world = Trajectory(np.c_[table.stamps.values, table.poses]).world_name(salt)
        whose = "camera" if np.allclose(self._posed_from_camera, np.eye(4)) else "body that carries the camera"
        self.detail = f"{len(table.poses)} of the {whose}, in {_short(path)}: {table.form}, {table.stamps.unit}"
        self.warnings = list(table.warnings)
        times_s = self._trajectory.times_s
        if (share := timeline.share_covered(times_s)) < 0.8:
            self.warnings.append(f"{path} covers only {share:.0%} of the frames; for another clock, see --time-offset")
        if 1 / rate_of(times_s) > max(LONGEST_GAP_S, 1.5 / timeline.fps):
            self.warnings.append(f"the poses in {path} are over {LONGEST_GAP_S} s apart: frames between get none")

    def check(self, pictures: Callable[[Collection[int]], Iterable[Array]], calibration: Calibration) -> None:
        """Refuses poses that the pictures show to be meant otherwise. If the user said how, it only warns."""
        if self._table.is_recorded or not np.allclose(self._posed_from_camera, np.eye(4)):
            return
        timeline = self._timeline
        poses = views_among(
            self._trajectory.at(timeline.time_of(n), timeline.frame_s) for n in range(timeline.frame_count)
        )
        views = zip(poses.values(), pictures(poses), strict=False)
        if better := better_conventions(self._convention, views, calibration, order_is_assumed=self._table.is_assumed):
            options = ", or with ".join(each.options_since(self._convention) for each in better)
            doubt = f"the poses in {self._path} do not fit the pictures as they are read, but do with {options}"
            if not self._is_explained:
                raise InputError(f"{doubt}; to read them as they are, give --camera-axes optical")
            self.warnings.append(doubt)

    def at(self, number: int, time_s: float) -> Array | None:
        time_s = self._timeline.time_of(number) if self._by_frame else time_s
        pose = self._trajectory.at(time_s, self._timeline.frame_s)
        return None if pose is None else self._convention.world_from_camera(pose) @ self._posed_from_camera


class DepthTrack:
    def __init__(
        self, path: Path, layout: Layout, options: ReadOptions, timeline: Timeline, pictures: list[Path], size: Size
    ) -> None:
        if path.is_dir():
            files = sorted(set(files_in(path, depth.DEPTH_ENDINGS)) - set(pictures), key=_digits)
            listed = dated(files) if files else None
        else:
            listed = read_list(path, timeline.frame_count, timeline.duration_s, of_depth=True)
        if not listed:
            raise InputError(f"{path} holds no depth images: those are {', '.join(sorted(depth.DEPTH_ENDINGS))}")
        if path.is_dir() or not listed.stamps:
            listed = _numbered(listed, pictures, timeline.frame_count, path)
        assert listed.stamps
        times_s = timeline.align(listed.stamps, path)
        self._timeline, self._by_frame = timeline, listed.stamps.count_frames
        order = np.argsort(times_s)
        self._files, self._times_s = [listed.files[n] for n in order], times_s[order]
        self._reach_s = max(timeline.frame_s / 2, layout.depth_reach_s)
        # The first, a middle and the last image, as any one may show a wall from close by, or nothing.
        samples = [depth.read_depth(self._files[n]) for n in sorted({0, len(order) // 2, len(order) - 1})]
        depth.fitted(depth.to_millimetres(samples[0]), size, str(self._files[0]))
        values = np.concatenate([each.ravel() for each in samples])
        by_layout = None if values.dtype.kind == "f" else layout.depth_scale
        stated = options.depth_scale or _stated_scale(path)
        self._scale = stated or by_layout or depth.usual_scale(values)
        doubt = None if stated else depth.check_scale(values, str(path), self._scale)
        self.warnings = [doubt] if doubt else []
        median = depth.median_m(values, self._scale)
        found = f"median {median:.2f} m" if median else "nothing is known in those sampled"
        self.detail = f"{len(order)} images in {_short(path)}: {values.dtype}, {self._scale:g} to the metre, {found}"

    def at(self, number: int, time_s: float, size: Size) -> Array | None:
        time_s = self._timeline.time_of(number) if self._by_frame else time_s
        after = int(np.searchsorted(self._times_s, time_s))
        nearest = min(max(after - 1, 0), min(after, len(self._files) - 1), key=lambda n: abs(self._times_s[n] - time_s))
        if abs(self._times_s[nearest] - time_s) > self._reach_s:
            return None
        file = self._files[nearest]
        return depth.fitted(depth.to_millimetres(depth.read_depth(file), self._scale), size, str(file))


class ImuTrack:
    def __init__(self, path: Path, timeline: Timeline) -> None:
        table = read_samples(path, timeline.duration_s)
        rows = np.c_[timeline.align(table.stamps, path), table.samples]
        self._rows = rows[np.argsort(rows[:, 0], kind="stable")]
        self._times_s = np.ascontiguousarray(self._rows[:, 0])
        self._given = 0
        parts = [name for name, n in (("gyroscope", 1), ("accelerometer", 4)) if np.isfinite(rows[:, n]).any()]
        self.detail = f"{len(rows)} samples in {_short(path)}: {' and '.join(parts)}, {rate_of(self._times_s):.0f} Hz"
        self.warnings: list[str] = []

    def until(self, time_s: float) -> Array:
        """Those that were not given yet."""
        first, self._given = self._given, int(np.searchsorted(self._times_s, time_s, "right"))
        return np.array(self._rows[first : self._given])


def _stated_scale(path: Path) -> float | None:
    stated = path.is_file() and re.search(
        r"scale\W+(?<![.])([1-9]\d*(?:\.\d+)?)\s*(\(.*\))?$", Table(path).preamble, re.I | re.M
    )
    return float(stated[1]) if stated else None


def _numbered(listed: FileList, pictures: list[Path], frame_count: int, path: Path) -> FileList:
    """Files that no list dates go with the pictures that have the same numbers, or by their own times, or in order."""
    frames = {_digits(file): number for number, file in enumerate(pictures)}
    matched = [file for file in listed.files if _digits(file) in frames]
    if len(frames) == len(pictures) and len(matched) > len(listed.files) / 2:
        return FileList(matched, Stamps(np.array([frames[_digits(file)] for file in matched], float), "frame numbers"))
    if listed.stamps:
        return listed
    if len(listed.files) != frame_count:
        raise InputError(
            f"{path} has {len(listed.files)} depth images for {frame_count} frames, and nothing says which go "
            "together: list them in a depth.txt, with a time and a file on each line"
        )
    return replace(listed, stamps=Stamps.in_order(frame_count))


def _digits(file: Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", file.stem)))


def _short(path: Path) -> str:
    return f"{path.parent.name}/{path.name}" if path.name == "data.csv" else path.name

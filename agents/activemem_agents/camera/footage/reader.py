"""Joins pictures from a camera, a video or files with their poses, depth and inertial samples."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from activemem_agents.camera.capture import Capture
from activemem_agents.camera.footage.feeds import Feeds
from activemem_agents.camera.footage.file_lists import FileList
from activemem_agents.camera.footage.layout import Layout
from activemem_agents.camera.footage.timeline import Timeline
from activemem_agents.camera.footage.tracks import DepthTrack, ImuTrack, PoseTrack
from activemem_agents.camera.reader import Contents, ReadOptions
from activemem_schemas.errors import InputError
from activemem_vision.geometry.calibration import Calibration


class Footage:
    def __init__(self, layout: Layout, options: ReadOptions, given: Calibration | None = None) -> None:
        """The layout already has the `right` and `poses` of the options. A webcam is asked for the size `given`."""
        _refuse_unused(layout, options)
        self._feeds = Feeds(layout, options.fps, given.size if given else None)
        try:
            self.contents = self._read_tables(layout, options, given)
        except BaseException:
            self.close()
            raise

    def _read_tables(self, layout: Layout, options: ReadOptions, given: Calibration | None) -> Contents:
        feeds = self._feeds
        if feeds.is_live and layout.poses:
            raise InputError("--poses is for files; this source is live")
        timeline = Timeline(feeds.times_s, feeds.fps, options.time_offset, has_clock=bool(feeds.dated_by))
        self._poses = self._depth = self._imu = None
        if layout.poses:
            first = feeds.files[0] if feeds.files else layout.pictures
            self._poses = PoseTrack(layout.poses, layout, options, timeline, _head(first))
        if layout.depth:
            self._depth = DepthTrack(layout.depth, layout, options, timeline, feeds.files, feeds.size)
        unread = []
        if layout.imu:
            try:
                self._imu = ImuTrack(layout.imu, timeline)
            except InputError as error:  # TUM's third camera has no accelerometer, and the table no rows
                unread.append(f"the inertial samples are left out: {error}")
        self._shift_s = timeline.shift_s
        every = {"poses": self._poses, "depth": self._depth, "imu": self._imu}
        tracks = {name: track for name, track in every.items() if track}
        details = {name: track.detail for name, track in tracks.items()}
        if feeds.dated_by:
            details["pictures"] = f"times from {feeds.dated_by}"
        calibration = layout.calibration() if layout.calibration and not options.calibration else None
        if calibration:
            details["calibration"] = f"from {layout.calibration_from}"
        if self._poses and (lens := given or calibration):
            self._poses.check(feeds.pictures, lens.for_size(feeds.size))
        doubts = (warning for track in tracks.values() for warning in track.warnings)
        if layout.other_poses and not layout.poses:
            unread.append(f"{layout.other_poses} is not read; if it holds the camera's poses, give it with --poses")
        return Contents(
            layout.kind,
            layout.name,
            feeds.size,
            feeds.fps,
            len(feeds.times_s),
            float(feeds.times_s[0] if len(feeds.times_s) else 0) + self._shift_s,
            is_live=feeds.is_live,
            is_pair=feeds.is_pair,
            has_depth=bool(self._depth),
            calibration=calibration,
            world=self._poses.world if self._poses else None,
            imu=layout.imu_mount if self._imu else None,
            details=details,
            warnings=(*layout.warnings, *feeds.warnings, *timeline.warnings, *doubts, *unread),
        )

    def __iter__(self) -> Iterator[Capture]:
        for number, capture in enumerate(self._feeds):
            time_s, (height, width) = capture.time_s, capture.image.shape[:2]
            samples = self._imu.until(time_s) if self._imu else None
            if samples is not None:
                samples[:, 0] += self._shift_s
            yield replace(
                capture,
                time_s=time_s + self._shift_s,
                depth_mm=self._depth.at(number, time_s, (width, height)) if self._depth else None,
                world_from_camera=self._poses.at(number, time_s) if self._poses else None,
                imu=samples,
            )

    def close(self) -> None:
        self._feeds.close()


def _refuse_unused(layout: Layout, options: ReadOptions) -> None:
    needs: dict[str, tuple[str, Path | None]] = {
        **dict.fromkeys(("quaternion", "pose_direction", "camera_axes"), ("poses", layout.poses)),
        "depth_scale": ("depth", layout.depth),
        "time_offset": ("poses or depth", layout.poses or layout.depth or layout.imu),
    }
    for_files = ["fps"] if isinstance(layout.pictures, FileList) else []
    options.refuse_all_but("right", "poses", *needs, *for_files, source=layout.kind)
    for option, (what, found) in needs.items():
        if getattr(options, option) is not None and not found:
            raise InputError(f"--{option.replace('_', '-')} does not apply to {layout.kind} without {what}")


def _head(pictures: object) -> bytes:
    """It tells apart the worlds of two recordings that have the same poses."""
    if not isinstance(pictures, Path):
        return b""
    with pictures.open("rb") as file:
        return file.read(1 << 20)

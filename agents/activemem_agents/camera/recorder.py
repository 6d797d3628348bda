"""Saves captures as a recording."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import cv2

from activemem_agents.camera import recording
from activemem_agents.camera.capture import Capture
from activemem_agents.camera.footage import inertial
from activemem_agents.camera.reader import Contents, Imu
from activemem_agents.camera.trajectory import tum_line
from activemem_schemas.errors import ActiveMemError, InputError
from activemem_vision.geometry import Array, Size
from activemem_vision.geometry.calibration import Calibration, write_calibration
from activemem_vision.media.images import write_image
from activemem_vision.media.paths import name_for_ffmpeg
from activemem_vision.media.pixels import resized
from activemem_vision.media.video import Video, check_has_ffmpeg, silence_decoders

_LONGEST_STILL_S = 5.0
"""A longer break in a live source is shortened to this."""


class Recorder:
    """Closing completes it.

    With `own_times`, each capture is one frame, whose time is listed. Without, the times count from 0 at the video's
    constant rate, so a picture is repeated until the next one came.
    """

    def __init__(
        self,
        folder: Path,
        size: Size,
        fps: float,
        calibration: Calibration | None = None,
        *,
        imu: Imu | None = None,
        own_times: bool = False,
    ) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is already there; record into a new or empty folder")
        check_has_ffmpeg()
        silence_decoders()
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._imu, self._own_times = folder, imu, own_times
        self._fps = round(min(max(fps, 1), 240), 2) if own_times else fps
        self._source_size, self._size = size, (size[0] // 2 * 2, size[1] // 2 * 2)  # MPEG-4 has no odd sizes
        self._calibration = calibration and replace(calibration, size=self._size)
        self._videos: dict[Path, cv2.VideoWriter] = {}
        self._last: Capture | None = None
        self._origin_s = 0.0
        self.frame_count = 0

    @classmethod
    def of(cls, found: Contents, folder: Path) -> Self:
        return cls(folder, found.size, found.fps, found.calibration, imu=found.imu, own_times=not found.is_live)

    def add(self, capture: Capture) -> None:
        if capture.image.shape[1::-1] != self._source_size:
            capture = self._fitted(capture)
        if self._last is None:
            self._origin_s = capture.time_s
            if self._calibration:
                write_calibration(self._folder / recording.CALIBRATION, self._calibration)
            if self._imu:
                inertial.write_mount(self._folder / recording.IMU_MOUNT, self._imu)
        elif not self._own_times:
            self._origin_s += max(capture.time_s - self._last.time_s - _LONGEST_STILL_S, 0)
            due = round((capture.time_s - self._origin_s) * self._fps)
            if due < self.frame_count:
                self._write_samples(capture)
                return
            while self.frame_count < due:
                self._write(replace(self._last, depth_mm=None))
        self._write(capture)
        self._write_samples(capture)
        self._last = capture

    def _fitted(self, capture: Capture) -> Capture:
        """At the first picture's size. One of another shape gets black bars, which no calibration would fit."""
        (height, width), size = capture.image.shape[:2], self._source_size
        if self._calibration:
            replace(self._calibration, size=size).for_size((width, height))
        factor = min(size[0] / width, size[1] / height)
        inner = (max(round(width * factor), 1), max(round(height * factor), 1))

        def framed(image: Array) -> Array:
            return cv2.copyMakeBorder(image, 0, size[1] - inner[1], 0, size[0] - inner[0], cv2.BORDER_CONSTANT)

        right, depth_mm = capture.right, capture.depth_mm
        return replace(
            capture,
            image=framed(resized(capture.image, inner)),
            right=None if right is None else framed(resized(right, inner)),
            depth_mm=None if depth_mm is None else framed(cv2.resize(depth_mm, inner, interpolation=cv2.INTER_NEAREST)),
        )

    def _write_samples(self, capture: Capture) -> None:
        if capture.imu is not None and len(capture.imu):
            origin_s = 0 if self._own_times else self._origin_s
            lines = [f"{t - origin_s:.6f} " + " ".join(f"{each:.9g}" for each in rest) for t, *rest in capture.imu]
            self._append(recording.IMU, "\n".join(lines), inertial.HEADER)

    def _write(self, capture: Capture) -> None:
        time_s = capture.time_s if self._own_times else self.frame_count / self._fps
        if self._own_times:
            self._append(recording.TIMES, f"{time_s:.6f}", "# time [s]")
        self._write_picture(recording.COLOUR, capture.image)
        if capture.right is not None:
            self._write_picture(recording.RIGHT, capture.right)
        if (pose := capture.world_from_camera) is not None:
            self._append(recording.TRAJECTORY, tum_line(time_s, pose), recording.TRAJECTORY_HEADER)
        if capture.depth_mm is not None:
            name = f"depth/{self.frame_count:06d}.png"
            write_image(self._folder / name, capture.depth_mm[: self._size[1], : self._size[0]])
            self._append(recording.DEPTH, f"{time_s:.6f} {name}", "# depth scale: 1000")
        self.frame_count += 1

    def _write_picture(self, name: str, image: Array) -> None:
        for path in (recording.spare_of(self._folder / name), self._folder / name):
            if path not in self._videos:
                codec = cv2.VideoWriter.fourcc(*"mp4v")  # OpenCV's wheels have no H.264 encoder
                with name_for_ffmpeg(path) as target:
                    self._videos[path] = cv2.VideoWriter(target, cv2.CAP_FFMPEG, codec, self._fps, self._size)
            if not self._videos[path].write(image[: self._size[1], : self._size[0]]):
                raise ActiveMemError(f"{path} cannot be written: is the disk full, or the folder read-only?")

    def _append(self, name: str, line: str, header: str = "") -> None:
        with (self._folder / name).open("a", encoding="utf-8") as file:
            file.write(f"{header}\n{line}\n" if header and not file.tell() else f"{line}\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for video in self._videos.values():
            video.release()
        for path in (self._folder / recording.COLOUR, self._folder / recording.RIGHT):
            # OpenCV does not report an index that it could not write, as on a full disk.
            with suppress(InputError), Video(path):
                recording.spare_of(path).unlink(missing_ok=True)

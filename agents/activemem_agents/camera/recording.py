"""The names of the files in a recording's folder."""

from pathlib import Path

COLOUR, RIGHT, CALIBRATION = "color.mp4", "right.mp4", "camera.yaml"
TIMES, TRAJECTORY, DEPTH = "times.txt", "trajectory.txt", "depth.txt"
IMU, IMU_MOUNT = "imu.txt", "imu.yaml"
TRAJECTORY_HEADER = "# camera to world, with x right, y down and z forward\n# t tx ty tz qx qy qz qw"


def spare_of(video: Path) -> Path:
    """The copy that is kept while a video is recorded. An MP4 cannot be read until it is complete, and an AVI can."""
    return video.with_suffix(".unfinished.avi")


def readable(video: Path) -> Path:
    """The video, or its spare if the recorder was killed."""
    return spare_of(video) if spare_of(video).exists() else video

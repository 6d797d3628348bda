"""The options that say how a source is read, which several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

SOURCE_HELP = (
    "A webcam's number, a video, a ROS bag, a folder (a recording, TUM RGB-D, EuRoC or pictures), or a stream's URL "
    "such as rtsp://user@host/path. Leave its password out: it is asked for, or read from ACTIVEMEM_STREAM_PASSWORD; "
    "add _FILE to that name to give a file. Write {token} for another secret, which is ACTIVEMEM_STREAM_TOKEN."
)
SourceArgument = Annotated[str, typer.Argument(help=SOURCE_HELP)]
_Command = Callable[..., None]
_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "calibration": (Path, "FILE", "The camera's calibration, from `calibrate`, ROS, OpenCV or Kalibr."),
    "right": (str, "SOURCE", "The right camera of a stereo pair; in a bag, its topic."),
    "poses": (Path, "FILE", "A table of the camera's poses, in the place of the source's own."),
    "quaternion": (Literal["xyzw", "wxyz"], None, "The order in a table of poses that does not say."),
    "pose_direction": (
        Literal["camera-to-world", "world-to-camera"],
        "WAY",
        "For a table of poses: camera-to-world, or world-to-camera.",
    ),
    "time_offset": (float, "SECONDS", "Add this to the times of poses and depth, to meet the pictures' clock."),
    "depth_scale": (float, "UNITS", "The depth value that means one metre: 1000 for millimetres."),
    "fps": (float, "RATE", "Play a folder's pictures this many to the second, in the order of their names."),
    "topic": (list[str], "TOPIC", "A bag's topic to read, where there is a choice. Repeat it for several."),
    "fixed_frame": (str, "FRAME", "The frame of a bag's /tf that is the world."),
    "pose_frame": (str, "FRAME", "The frame whose pose a bag's pose topic gives."),
    "camera_axes": (Literal["optical", "body", "opengl"], "AXES", "Forward is z (optical), x (body) or -z (opengl)."),
}
"""Each field of the camera's `ReadOptions`: its type, what stands for its value, and its help."""


def with_source_options(*names: str) -> Callable[[_Command], _Command]:
    """Adds those options, or all, to a command. It takes the ones that were given as `**reading`."""

    def add(command: _Command) -> _Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            command(**{name: value for name, value in given.items() if value is not None or name not in _OPTIONS})

        *own, _ = inspect.signature(command).parameters.values()
        run.__signature__ = inspect.Signature([*own, *map(_parameter, names or _OPTIONS)])  # type: ignore[attr-defined]
        return run

    return add


def _parameter(name: str) -> inspect.Parameter:
    kind, metavar, text = _OPTIONS[name]
    option = typer.Option(metavar=metavar, help=text, rich_help_panel="How the source is read")
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )

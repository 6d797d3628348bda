"""Reads a table of poses: by its header, or as TUM's lines, or as KITTI's matrices."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from activemem_agents.camera.footage.stamps import Stamps, read_stamps, time_column
from activemem_agents.camera.footage.tables import Table
from activemem_agents.camera.recording import TRAJECTORY_HEADER
from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array, quaternions_of

_POSITION = (
    r"(.*_)?(t|p|pos|position|trans|translation|loc|location)(_.*_|_)?{}",
    r"{}",
    r"(cam|camera|world)_{}",
    r"{}_pos.*",
)
_QUATERNION = r"(.*_)?(q|quat|quaternion|o|ori|orientation|r|rot|rotation)(_.*_|_)?{}"
_FORMS = "`t tx ty tz qx qy qz qw`, a header that names those columns, or a 3x4 or 4x4 matrix on each line"


@dataclass(frozen=True)
class PoseTable:
    stamps: Stamps
    poses: Array
    """Rows of `x y z qx qy qz qw`."""
    form: str
    is_assumed: bool
    """Nothing says that w comes last."""
    is_recorded: bool
    """By `--record`, so its meaning is known."""
    warnings: tuple[str, ...] = ()


def read_poses(
    path: Path, quaternion: str | None, frame_count: int, duration_s: float, by_layout: str | None = None
) -> PoseTable:
    """The order that the user gives, `quaternion`, comes before the header's, and that before the one `by_layout`.

    Lines with NaN or no rotation, as trackers write when lost, are left out.
    """
    table, warnings, is_assumed = Table(path), [], False
    time = time_column(table)
    if matrices := _matrices(table):
        if quaternion:
            raise InputError(f"--quaternion does not apply to {path}, which holds matrices")
        (poses, has_times), form = matrices, "matrices"
        time = 0 if has_times else None
    else:
        columns, order = _named_columns(table) or _usual_columns(table)
        is_assumed = not (order := quaternion or order or by_layout)
        if not (order := order or ("xyzw" if _is_like_tum(table) else None)):
            raise InputError(
                f"{path} does not say whether its quaternions have w first or last: give --quaternion wxyz or "
                "--quaternion xyzw, or add a header such as `t x y z qw qx qy qz`"
            )
        if time is None and 0 not in columns:
            time = 0
        poses, form = table.numbers(columns), f"quaternions as {order}"
        poses[:, :3] *= [(table.header[n].unit if table.header else None) or _remarked_unit(table) for n in columns[:3]]
        poses[:, 3:] = poses[:, [3 + order.index(axis) for axis in "xyzw"]]
        poses[~poses[:, 3:].any(axis=1)] = np.nan
        if (off := abs(np.linalg.norm(poses[:, 3:], axis=1) - 1) > 0.05).any():
            raise InputError(f"{table.place(int(off.argmax()))}: that is not a unit quaternion; expected {_FORMS}")
        if is_assumed and (table.width > 8 or poses[0].tolist() == [0, 0, 0, 1, 0, 0, 0]):
            warnings.append(f"{path} has no header, and is read with w last; if w comes first, give --quaternion wxyz")
    if time is None and len(poses) != frame_count:
        raise InputError(
            f"{path} has no times, so it needs one pose for each frame, but it has {len(poses)} for {frame_count}"
        )
    stamps = Stamps.in_order(len(poses)) if time is None else read_stamps(table, time, frame_count, duration_s)
    if not (known := np.isfinite(poses).all(axis=1)).any():
        raise InputError(f"{path} has no pose with finite numbers and a unit quaternion")
    return PoseTable(
        Stamps(stamps.values[known], stamps.unit),
        poses[known],
        form,
        is_assumed,
        TRAJECTORY_HEADER in table.preamble,
        tuple(warnings),
    )


def _remarked_unit(table: Table) -> float:
    """In metres, by a comment such as `positions in mm`."""
    stated = re.search(r"\b(?:in|units?:?) (?:(mm|millimet(?:er|re)s)|cm|centimet(?:er|re)s)\b", table.preamble.lower())
    return 1 if not stated else 1e-3 if stated[1] else 1e-2


def _matrices(table: Table) -> tuple[Array, bool] | None:
    """The poses, and whether a time comes before each. A 4x4 matrix may also take four lines."""
    is_stacked = table.width == 4 and len(table.rows) % 4 == 0
    if table.find(_QUATERNION.format("w")) is not None or not (is_stacked or table.width in (12, 13, 16, 17)):
        return None
    has_times = table.width % 4 == 1
    values = table.numbers(range(has_times, table.width))
    matrices = (values.reshape(-1, 16) if is_stacked else values)[:, :12].reshape(-1, 3, 4)
    known = np.isfinite(matrices).all(axis=(1, 2))
    turns = matrices[known, :, :3]
    if not known.any() or abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)).max() > 0.02:
        return None
    if (np.linalg.det(turns) < 0).any():
        raise InputError(f"{table.path} holds a matrix that mirrors: poses must be right-handed")
    if values.shape[1] != 12 and abs(values.reshape(-1, 16)[known, 12:15]).max() > 1e-6:
        raise InputError(f"{table.path} holds matrices whose last row is not 0 0 0 1: write them row by row")
    poses = np.full((len(matrices), 7), np.nan)
    poses[known] = np.c_[matrices[known, :, 3], quaternions_of(turns)]
    return poses, has_times


def _named_columns(table: Table) -> tuple[list[int], str | None] | None:
    """The position's columns and then the quaternion's, with the order of those if it is stated."""
    if table.find(r"(.*_)?(roll|yaw)") is not None and table.find(_QUATERNION.format("[w0]")) is None:
        raise InputError(f"{table.path} has Euler angles, whose axes and order cannot be known: give {_FORMS}")
    position = [n for axis in "xyz" if (n := table.find(*(each.format(axis) for each in _POSITION))) is not None]
    if len(position) < 3:
        return None
    stem = "" if (w := table.find(_QUATERNION.format("w"))) is None else table.header[w].name[:-1]
    names = {stem + axis: axis for axis in "xyzw"}
    turn = {n: names[each.name] for n, each in enumerate(table.header) if each.name in names and n not in position}
    if sorted(turn.values()) == list("wxyz"):
        return position + sorted(turn), "".join(turn[n] for n in sorted(turn))
    numbered = [n for digit in "01234" if (n := table.find(_QUATERNION.format(digit))) is not None]
    if len(numbered) != 4:
        raise InputError(f"the header of {table.path} names no quaternion: expected {_FORMS}")
    return position + numbered, None


def _usual_columns(table: Table) -> tuple[list[int], str | None]:
    if table.width < 7:
        raise InputError(f"{table.place(0)}: expected {_FORMS}")
    columns = list(range(7)) if table.width == 7 else list(range(1, 8))
    remark = re.sub(r"[\W_q]", "", table.preamble.lower())
    if stated := re.search(r"wxyz(?!w)|xyzw(?!xyz)|(?:scalar|real|w)(?:part)?(?:comes|is)?(first|last)", remark):
        return columns, "wxyz" if stated[0] == "wxyz" or stated[1] == "first" else "xyzw"
    named = "".join(re.findall(r"\bq(?:_\w+_|_)?([wxyz])\b", table.preamble.lower()))
    return columns, named if named in ("wxyz", "xyzw") else None


def _is_like_tum(table: Table) -> bool:
    """Its lines have w last. Commas with more columns or nanoseconds may as well be EuRoC's, which have it first."""
    is_like_euroc = table.has_commas and (table.width > 8 or table.numbers([0])[0, 0] > 1e17)
    return not (is_like_euroc or table.width == 7 or table.find(_QUATERNION.format("[0-4]")) is not None)

"""A map as bytes: NumPy's `.npz`, with the arrays `flags`, `keyframes`, `control`, `landmarks` and `observations`."""

import io
import zipfile

import numpy as np

from activemem_schemas.errors import InputError
from activemem_vision.geometry import Array
from activemem_vision.mapping.keyframes import Keyframe
from activemem_vision.mapping.map import LANDMARK, OBSERVATION, Map

_FLAGS = np.dtype([("is_metric", "?"), ("is_level", "?"), ("is_fixed", "?")])
_KEYFRAME = np.dtype(
    [
        ("id", "<i8"),
        ("time_s", "<f8"),
        ("world_from_camera", "<f8", (4, 4)),
        ("distance", "<f8"),
        ("is_pinned", "?"),
        ("has_depth", "?"),
        ("has_scale", "?"),
    ]
)
_CONTROL = np.dtype([("keyframe", "<i8"), ("row", "<f8", 6)])
_LAYOUT = {
    "flags": _FLAGS,
    "keyframes": _KEYFRAME,
    "control": _CONTROL,
    "landmarks": LANDMARK,
    "observations": OBSERVATION,
}


def to_bytes(map: Map) -> bytes:
    keyframes = map.keyframes.values()
    np.savez(
        file := io.BytesIO(),
        flags=np.array([(map.is_metric, map.is_level, map.is_fixed)], _FLAGS),
        keyframes=np.array([tuple(getattr(k, name) for name in _KEYFRAME.names or ()) for k in keyframes], _KEYFRAME),
        control=np.array([(keyframe.id, row) for keyframe in keyframes for row in keyframe.control], _CONTROL),
        landmarks=map.landmarks,
        observations=map.observations,
    )
    return file.getvalue()


def from_bytes(data: bytes, name: str = "") -> Map:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(data)) as file:
            arrays = {key: file[key] for key in _LAYOUT}
    except (ValueError, EOFError, OSError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"the stored map cannot be read: {error}") from None
    if any(arrays[key].dtype != dtype or arrays[key].ndim != 1 for key, dtype in _LAYOUT.items()):
        raise InputError("the stored map has another format")
    flags, keyframes, control, landmarks, observations = arrays.values()
    if len(flags) != 1 or not _holds_together(keyframes, landmarks, observations):
        raise InputError("the stored map names keyframes or landmarks that it does not hold")
    map = Map(name)
    map.is_metric, map.is_level, map.is_fixed = flags[0].tolist()
    own = [Keyframe(*row) for row in keyframes.tolist()]
    for keyframe in own:
        keyframe.control = control["row"][control["keyframe"] == keyframe.id]
    map.add(own, landmarks, observations)
    map.changes = 0
    return map


def _holds_together(keyframes: Array, landmarks: Array, observations: Array) -> bool:
    named = np.isin(np.r_[landmarks["keyframe"], observations["keyframe"]], keyframes["id"]).all()
    return bool(named and ((observations["landmark"] >= 0) & (observations["landmark"] < len(landmarks))).all())

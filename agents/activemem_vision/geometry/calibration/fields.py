"""Reads a calibration file's syntax, whatever the file is called, into names and values."""

import io
import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from activemem_schemas.errors import InputError

Fields = dict[str, Any]

_MOST_BYTES = 32 << 20
_COLMAP_CAMERA = re.compile(r"^(\d+) ([A-Z][A-Z_]+) (\d+) (\d+) (.+)$", re.MULTILINE)
_COLMAP_MODELS = {
    "SIMPLE_PINHOLE": ("radtan", "f cx cy"),
    "PINHOLE": ("radtan", "fx fy cx cy"),
    "SIMPLE_RADIAL": ("radtan", "f cx cy k1"),
    "RADIAL": ("radtan", "f cx cy k1 k2"),
    "OPENCV": ("radtan", "fx fy cx cy k1 k2 p1 p2"),
    "FULL_OPENCV": ("radtan", "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
    "OPENCV_FISHEYE": ("fisheye", "fx fy cx cy k1 k2 k3 k4"),
    "SIMPLE_RADIAL_FISHEYE": ("fisheye", "f cx cy k1"),
    "RADIAL_FISHEYE": ("fisheye", "f cx cy k1 k2"),
}


def load_fields(path: Path) -> Fields:
    """From YAML, JSON or XML, OpenCV's included; NumPy's files; COLMAP's cameras, by id; or the numbers of a bare K.

    A number may come as text.
    """
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    try:
        fields = _parsed(data)
    except Exception as error:  # the parsers raise errors of many types for damaged files
        line = error.problem_mark.line + 1 if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark else None
        line = error.position[0] if isinstance(error, ElementTree.ParseError) else line
        cause = f"it is malformed at line {line}" if line else "it is damaged, or another kind of file"
        raise InputError(f"{path} cannot be read as a calibration: {cause}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a calibration; `activemem calibrate` makes one")
    return {str(key): value for key, value in fields.items()}


def _parsed(data: bytes) -> object:
    if data.startswith((np.lib.format.MAGIC_PREFIX, b"PK\x03\x04")):
        arrays = np.load(io.BytesIO(data), allow_pickle=False)
        return {"K": arrays} if isinstance(arrays, np.ndarray) else dict(arrays)
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace").strip()
    if text.startswith("<"):
        return _from_xml(ElementTree.fromstring(text))
    if cameras := _COLMAP_CAMERA.findall(text):
        return {f"cam{id}": _from_colmap(*rest) for id, *rest in cameras}
    if re.fullmatch(r"[-+\d.eE\s,;\[\]]+", bare := re.sub(r"#.*", "", text)):
        return {"K": re.findall(r"[-+\d.eE]+", bare)}
    if text.startswith("{"):  # OpenCV writes comments, and numbers such as `525.`, which only YAML takes
        try:
            return json.loads(text)
        except ValueError:
            text = re.sub(r"(?<!:)//.*", "", text)
    # OpenCV's YAML has a version line and tags of its own, and needs no space after a colon.
    text = re.sub(r"(?m)^%YAML.*|!!opencv-[\w-]+", "", text).replace("\t", "  ")
    text = re.sub(r"(?m)^( *[\w.]+:)(?=\S)", r"\1 ", text)
    return next(yaml.safe_load_all(text), None)  # `rostopic echo` repeats the message


def _from_xml(element: ElementTree.Element) -> object:
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    words = (element.text or "").replace('"', "").split()
    return words[0] if len(words) == 1 else words


def _from_colmap(model: str, width: str, height: str, numbers: str) -> Fields:
    if model not in _COLMAP_MODELS:
        return {"camera_model": model}
    kind, names = _COLMAP_MODELS[model]
    values = dict(zip(names.split(), map(float, numbers.split()), strict=True))
    focal = dict.fromkeys(("fx", "fy"), values.get("f"))
    centre = {name: values[name] - 0.5 for name in ("cx", "cy")}  # COLMAP's first pixel has its centre at 0.5
    return {"distortion_model": kind, "width": width, "height": height} | focal | values | centre

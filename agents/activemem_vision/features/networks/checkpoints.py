"""Published weights: fetched at a pinned revision or read from the user's folder, and converted once."""

import hashlib
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open

from activemem_vision.features.networks.hub import NetworkError, fetch
from activemem_vision.features.networks.sessions import IDLE_S, Session

Arrays = dict[str, Any]
"""A conversion: `graph` is its `Session`, and the rest are arrays."""
Weights = Mapping[str, NDArray[np.float32]]

WEIGHTS_FILE = "model.safetensors"
_CONVERSION = 6
"""Raise it when a graph changes, so that cached conversions are not used."""
_GRAPH_FILE, _GRAPH_WEIGHTS_FILE, _CHECKSUM_FILE = "graph.onnx", "graph.weights", "checksum"
"""The checksum is written last."""
_PAGE_BYTES = 4096

_sessions: dict[Path, Session] = {}
"""One for each conversion, however many agents load it at once."""


class _Tensors(Weights):
    """Reads each tensor when it is asked for, so that the whole file is never in memory."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._file.get_tensor(name), np.float32)

    def __iter__(self) -> Iterator[str]:
        return map(str, self._file.keys())

    def __len__(self) -> int:
        return len(self._file.keys())


@dataclass(frozen=True)
class Checkpoint:
    title: str
    repository: str
    revision: str
    size_mb: int
    variable: str
    """Of the environment. It names a folder that holds `files`, for machines with no network."""
    convert: Callable[[Weights, Path], Arrays]
    """From the weights, and the folder of `files`."""
    files: tuple[str, ...] = (WEIGHTS_FILE,)
    idle_s: float = IDLE_S

    def load(self) -> tuple[str, Arrays]:
        """A digest of the weights, and their conversion. The hub is asked only if that is not in the cache."""
        converted = self._converted()
        self._provide(converted, _is_whole)
        # Mapped, so that of a table of tokens only the rows in use take RAM.
        arrays: Arrays = {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in converted.glob("*.npy")}
        session = _sessions.setdefault(converted, Session(lambda: self._graph_file(converted), self.idle_s))
        return str(arrays["digest"].item()), arrays | {"graph": session}

    def _graph_file(self, converted: Path) -> Path:
        """The cache may have been emptied since the network was last open."""
        self._provide(converted, _is_there)
        return converted / _GRAPH_FILE

    def _provide(self, converted: Path, is_usable: Callable[[Path], bool]) -> None:
        converted.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(converted.with_suffix(".lock")):
            if not is_usable(converted):
                self._convert(self._named_folder() or self._download(), converted)

    def is_cached(self) -> bool:
        """Whether `load` has only files to read."""
        try:
            return _is_there(self._converted())
        except NetworkError:
            return False

    def _converted(self) -> Path:
        source = f"{self.repository} {self.revision}"
        if folder := self._named_folder():
            weights = (folder / WEIGHTS_FILE).resolve()
            source = f"{weights} {weights.stat().st_size} {weights.stat().st_mtime_ns}"
        key = hashlib.sha256(f"{source} {_CONVERSION}".encode()).hexdigest()[:16]
        return user_cache_path("activemem") / "models" / f"{self.title.lower()}-{key}"

    def _named_folder(self) -> Path | None:
        if not (named := os.environ.get(self.variable)):
            return None
        folder = Path(named).expanduser()
        for file in self.files:
            if not (folder / file).is_file():
                raise NetworkError(
                    f"{self.variable} names {folder}, which holds no {file}; copy {self.repository} there"
                )
        return folder

    def _download(self) -> Path:
        return fetch(self.repository, self.files, variable=self.variable, revision=self.revision, size_mb=self.size_mb)

    def _convert(self, folder: Path, converted: Path) -> None:
        weights = folder / WEIGHTS_FILE
        try:
            with safe_open(weights, "np") as file:
                arrays = self.convert(_Tensors(file), folder)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise NetworkError(
                f"{folder} does not hold the model {self.title} ({error}); use the files of {self.repository}"
            ) from error
        with weights.open("rb") as original:
            arrays["digest"] = np.array(hashlib.file_digest(original, "sha256").hexdigest()[:12])
        _write(converted, arrays)


def _write(converted: Path, arrays: Arrays) -> None:
    """The weights are apart from the graph, so that onnxruntime maps them, where it would hold three copies."""
    import onnx

    shutil.rmtree(converted, ignore_errors=True)
    converted.mkdir(exist_ok=True)
    graph, weights = onnx.load_from_string(arrays.pop("graph").source()), converted / _GRAPH_WEIGHTS_FILE
    with weights.open("wb") as file:
        for tensor in graph.graph.initializer:
            if len(data := tensor.raw_data) >= _PAGE_BYTES:
                offset = file.seek(-file.tell() % _PAGE_BYTES, os.SEEK_CUR)
                onnx.external_data_helper.set_external_data(tensor, weights.name, offset, file.write(data))
                tensor.ClearField("raw_data")
    (converted / _GRAPH_FILE).write_bytes(graph.SerializeToString())
    for name, array in arrays.items():
        np.save(converted / f"{name}.npy", array, allow_pickle=False)
    (converted / _CHECKSUM_FILE).write_bytes(_checksum(converted))


def _checksum(converted: Path) -> bytes:
    total = 0
    for path in sorted(each for each in converted.iterdir() if each.suffix in (".npy", ".onnx", ".weights")):
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                total = zlib.crc32(block, total)
    return b"%08x" % total


def _is_there(converted: Path) -> bool:
    """Cleaners of caches delete single files, by their size or age."""
    return all((converted / name).exists() for name in (_GRAPH_FILE, _GRAPH_WEIGHTS_FILE, _CHECKSUM_FILE))


def _is_whole(converted: Path) -> bool:
    try:
        return (converted / _CHECKSUM_FILE).read_bytes() == _checksum(converted)
    except OSError:
        return False

"""Published weights: fetched at a pinned revision or read from the user's folder, and converted once."""

import hashlib
import os
import zipfile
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

Arrays = dict[str, NDArray[Any]]
Weights = Mapping[str, NDArray[np.float32]]

WEIGHTS_FILE = "model.safetensors"
_CONVERSION = 5
"""Raise it when a graph changes, so that cached conversions are not used."""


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

    def load(self) -> tuple[str, Arrays]:
        """A digest of the weights, and their conversion. The hub is asked only if that is not in the cache."""
        converted = self._converted()
        converted.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(converted.with_suffix(".lock")):
            try:
                return _read(converted)
            except (OSError, ValueError, EOFError, zipfile.BadZipFile):
                self._convert(self._named_folder() or self._download(), converted)
                return _read(converted)

    def is_cached(self) -> bool:
        """Whether `load` has only a file to read."""
        try:
            return self._converted().exists()
        except NetworkError:
            return False

    def _converted(self) -> Path:
        source = f"{self.repository} {self.revision}"
        if folder := self._named_folder():
            weights = (folder / WEIGHTS_FILE).resolve()
            source = f"{weights} {weights.stat().st_size} {weights.stat().st_mtime_ns}"
        key = hashlib.sha256(f"{source} {_CONVERSION}".encode()).hexdigest()[:16]
        return user_cache_path("activemem") / "models" / f"{self.title.lower()}-{key}.npz"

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
        partial = converted.with_suffix(".partial")
        with partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        partial.replace(converted)


def _read(converted: Path) -> tuple[str, Arrays]:
    with converted.open("rb") as file, np.load(file) as stored:
        return str(stored["digest"]), dict(stored)

"""The image embedding: DINOv2 on onnxruntime, from the model hub or from a folder that the user names."""

import hashlib
import logging
import os
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from activemem_schemas.errors import ActiveMemError

Vectors = NDArray[np.float32]

HUB_MODEL = "facebook/dinov2-small"
MODEL_VARIABLE = "ACTIVEMEM_MODEL"
PATCH_PX = 14
_WEIGHTS_FILE = "model.safetensors"
_GRAPH_VERSION = 1
_MEAN_RGB = np.array([0.485, 0.456, 0.406], np.float32) * 255
_DEVIATION_RGB = np.array([0.229, 0.224, 0.225], np.float32) * 255

log = logging.getLogger(__name__)


class EmbeddingError(ActiveMemError):
    """The model's weights cannot be fetched or read."""


@dataclass(frozen=True)
class Tokens:
    """Unit vectors: one for the whole image, and one for each patch as (rows, columns, width)."""

    whole: Vectors
    patches: Vectors


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Each vector along the last axis at length 1; a zero vector stays zero."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9), np.float32)


class Embedding:
    """Runs on one thread and one image at a time: int8 results would depend on the rest of a batch."""

    def __init__(self, name: str, graph: bytes, positions: Vectors) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.name = name
        """Names the weights by their content: vectors compare only under the same name."""
        self.width: int = positions.shape[-1]
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._positions = positions

    def embed(self, image_bgr: NDArray[np.uint8]) -> Tokens:
        """The image's sides are multiples of `PATCH_PX`."""
        rows, columns = image_bgr.shape[0] // PATCH_PX, image_bgr.shape[1] // PATCH_PX
        pixels = (image_bgr[..., ::-1] - _MEAN_RGB) / _DEVIATION_RGB
        patches = pixels.reshape(rows, PATCH_PX, columns, PATCH_PX, 3).swapaxes(1, 2).reshape(1, rows * columns, -1)
        feed = {"patches": patches, "positions": self._positions_for(rows, columns)}
        tokens = unit(self._session.run(None, feed)[0][0])
        return Tokens(tokens[0], tokens[1:].reshape(rows, columns, -1))

    def _positions_for(self, rows: int, columns: int) -> Vectors:
        # OpenCV 5 takes at most 128 channels.
        parts = np.split(self._positions, range(128, self.width, 128), axis=2)
        resized = [cv2.resize(part, (columns, rows), interpolation=cv2.INTER_CUBIC) for part in parts]
        return np.asarray(np.concatenate(resized, axis=2).reshape(1, rows * columns, -1), np.float32)


def load_embedding() -> Embedding:
    """The embedding in the folder that `ACTIVEMEM_MODEL` names, else DINOv2-small. Fetched and converted once."""
    return _load(os.environ.get(MODEL_VARIABLE, ""))


@cache
def _load(folder: str) -> Embedding:
    weights = _named_weights(Path(folder).expanduser()) if folder else None
    source = f"{weights.resolve()} {weights.stat().st_size} {weights.stat().st_mtime_ns}" if weights else HUB_MODEL
    key = hashlib.sha256(f"{source} {_GRAPH_VERSION}".encode()).hexdigest()[:16]
    converted = user_cache_path("activemem") / "models" / f"dinov2-{key}.npz"
    converted.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(converted.with_suffix(".lock")):
        try:
            parts = _read(converted)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            _convert(weights or _download(), converted)
            parts = _read(converted)
    return Embedding(*parts)


def _read(converted: Path) -> tuple[str, bytes, Vectors]:
    with converted.open("rb") as file, np.load(file) as stored:
        return str(stored["name"]), stored["graph"].tobytes(), stored["positions"]


def _named_weights(folder: Path) -> Path:
    if not (folder / _WEIGHTS_FILE).is_file():
        raise EmbeddingError(f"{MODEL_VARIABLE} names {folder}, which holds no {_WEIGHTS_FILE}; copy {HUB_MODEL} there")
    return folder / _WEIGHTS_FILE


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it would report each of its retries
    log.info("fetching %s (88 MB, once)", HUB_MODEL)
    try:
        return Path(hf_hub_download(HUB_MODEL, _WEIGHTS_FILE))
    except Exception as error:  # the hub's client lets the errors of its HTTP library through
        raise EmbeddingError(
            f"cannot download {HUB_MODEL} from the model hub ({type(error).__name__}); connect to the network once, "
            f"or set {MODEL_VARIABLE} to a folder that holds its {_WEIGHTS_FILE}"
        ) from error


def _convert(weights: Path, converted: Path) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from activemem_agents.vision.dinov2 import build_graph

    try:
        tensors = {name: tensor.astype(np.float32) for name, tensor in load_file(weights).items()}
        if "embeddings.register_tokens" in tensors:
            raise ValueError("variants with registers are not supported")
        graph, positions = build_graph(tensors)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise EmbeddingError(f"{weights} is not a DINOv2 model ({error}); use the file from {HUB_MODEL}") from error
    with weights.open("rb") as original:
        name = f"dinov2-{hashlib.file_digest(original, 'sha256').hexdigest()[:12]}-int8"
    partial = converted.with_suffix(".partial")
    with partial.open("wb") as file:
        np.savez(file, name=name, graph=np.frombuffer(graph, np.uint8), positions=positions)
    partial.replace(converted)

"""Builds int8 ONNX graphs of transformers from published weights, without torch, and runs them."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from activemem_vision.arrays import Vectors
from activemem_vision.features.networks.sessions import Session

RUNTIME = "com.microsoft"
HEAD_WIDTH = 64
# Seven bits, because x86 without VNNI adds pairs of int8 products in 16 bits, which eight would overflow.
_LARGEST_WEIGHT = 63
_BLOCK = 32


class Graph:
    """Collects nodes and constants; a method returns the name of its result."""

    def __init__(self, weights: Mapping[str, Vectors], epsilon: float) -> None:
        import onnx

        self.weights, self._epsilon, self._onnx = weights, epsilon, onnx
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def constant(self, value: NDArray[Any]) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def norm(self, x: str, name: str) -> str:
        scale, bias = (self.constant(self.weights[f"{name}.{part}"]) for part in ("weight", "bias"))
        return self.node("LayerNormalization", x, scale, bias, epsilon=self._epsilon)

    def product(self, x: str, matrix: Vectors, bias: Vectors) -> str:
        """The matrix is quantised for each output channel."""
        step = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _LARGEST_WEIGHT
        levels = self.constant(np.round(matrix / step).astype(np.int8))
        return self.node(
            "DynamicQuantizeMatMul", x, levels, self.constant(step), "", self.constant(bias), domain=RUNTIME
        )

    def linear(self, x: str, name: str, gain: Vectors | float = 1.0) -> str:
        """`gain` folds a layer scale into the weights."""
        return self.product(x, self.weights[f"{name}.weight"].T * gain, self.weights[f"{name}.bias"] * gain)

    def exact_linear(self, x: str, name: str) -> str:
        product = self.node("MatMul", x, self.constant(self.weights[f"{name}.weight"].T))
        return self.node("Add", product, self.constant(self.weights[f"{name}.bias"]))

    def attention(self, x: str, projections: Sequence[str], width: int, **attributes: int) -> str:
        parts = (self.linear(x, name) for name in projections)
        return self.node("MultiHeadAttention", *parts, num_heads=width // HEAD_WIDTH, domain=RUNTIME, **attributes)

    def perceptron(self, x: str, name: str, activation: str) -> str:
        return self.linear(self.node(activation, self.linear(x, f"{name}.fc1"), domain=RUNTIME), f"{name}.fc2")

    def encoder(self, x: str, tower: str, width: int, activation: str, **attention: int) -> str:
        """The layers of a tower that is laid out like CLIP's."""
        count = sum(name.startswith(tower) and name.endswith("layer_norm1.weight") for name in self.weights)
        for name in (f"{tower}.encoder.layers.{layer}" for layer in range(count)):
            projections = [f"{name}.self_attn.{part}_proj" for part in "qkv"]
            attended = self.attention(self.norm(x, f"{name}.layer_norm1"), projections, width, **attention)
            x = self.node("Add", x, self.linear(attended, f"{name}.self_attn.out_proj"))
            x = self.node("Add", x, self.perceptron(self.norm(x, f"{name}.layer_norm2"), f"{name}.mlp", activation))
        return x

    def session(self, *outputs: str, inputs: Sequence[str] = ("patches", "positions")) -> Session:
        helper, real = self._onnx.helper, self._onnx.TensorProto.FLOAT
        given = [helper.make_tensor_value_info(name, real, [1, "n", name]) for name in inputs]
        made = [helper.make_tensor_value_info(name, real, None) for name in outputs]
        model = helper.make_model(
            helper.make_graph(self._nodes, "transformer", given, made, self._constants),
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME, 1)],
            ir_version=8,
        )
        return Session(model.SerializeToString)


class BlockGraph(Graph):
    """For networks with a few huge activations, which spoil int8: the layers that take those go in small blocks."""

    def linear(self, x: str, name: str, gain: Vectors | float = 1.0) -> str:
        if not name.endswith("fc2"):
            return super().linear(x, name, gain)
        matrix, bias = self.weights[f"{name}.weight"].T * gain, self.weights[f"{name}.bias"] * gain
        inputs, outputs = matrix.shape
        blocks = matrix.T.reshape(outputs, -1, _BLOCK)
        steps = np.maximum(np.abs(blocks).max(axis=2), 1e-12) / 127
        levels = self.constant((np.round(blocks / steps[..., None]) + 128).astype(np.uint8))
        layout = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
        product = self.node("MatMulNBits", x, levels, self.constant(steps), domain=RUNTIME, **layout)
        return self.node("Add", product, self.constant(bias))


class ExactGraph(Graph):
    """Without quantisation."""

    def linear(self, x: str, name: str, gain: Vectors | float = 1.0) -> str:
        return self.node("Mul", self.exact_linear(x, name), self.constant(np.asarray(gain, np.float32)))


def in_bytes(rows: Vectors) -> tuple[NDArray[np.int8], Vectors]:
    """A table as signed bytes, and the step of each row."""
    steps = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12) / 127
    return np.rint(rows / steps).astype(np.int8), steps


class Transformer:
    """Runs on one image at a time: int8 results would depend on the rest of a batch."""

    def __init__(self, session: Session, positions: Vectors, patch_px: int) -> None:
        self._session = session
        self._positions, self._patch_px = positions, patch_px

    def run(self, pixels: Vectors) -> list[Vectors]:
        """The graph's outputs for normalised RGB whose sides are multiples of the patch."""
        side = self._patch_px
        rows, columns = pixels.shape[0] // side, pixels.shape[1] // side
        patches = pixels.reshape(rows, side, columns, side, 3).swapaxes(1, 2).reshape(1, rows * columns, -1)
        # OpenCV 5 takes at most 128 channels.
        parts = np.split(self._positions, range(128, self._positions.shape[2], 128), axis=2)
        resized = [cv2.resize(part, (columns, rows), interpolation=cv2.INTER_CUBIC) for part in parts]
        positions = np.concatenate(resized, axis=2).reshape(1, rows * columns, -1)
        return [output[0] for output in self._session.run({"patches": patches, "positions": positions})]

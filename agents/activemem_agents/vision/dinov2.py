"""DINOv2's transformer as an int8 ONNX graph, built from the published weights without torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

Weights = NDArray[np.float32]

_RUNTIME = "com.microsoft"
_HEAD_WIDTH = 64
# Seven bits, because x86 without VNNI adds pairs of int8 products in 16 bits, which eight would overflow.
_LARGEST_WEIGHT = 63


class _Graph:
    """Collects nodes and constants; every method returns the name of its result."""

    def __init__(self, weights: Mapping[str, Weights]) -> None:
        self.weights = weights
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [f"n{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def norm(self, x: str, name: str) -> str:
        scale, bias = (self.constant(self.weights[f"{name}.{part}"]) for part in ("weight", "bias"))
        return self.node("LayerNormalization", x, scale, bias, epsilon=1e-6)

    def linear(self, x: str, name: str, gain: Weights | float = 1.0) -> str:
        """Weights are quantised for each output channel; `gain` folds a layer scale into them."""
        matrix = self.weights[f"{name}.weight"].T * gain
        step = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _LARGEST_WEIGHT
        levels = self.constant(np.round(matrix / step).astype(np.int8))
        bias = self.constant(self.weights[f"{name}.bias"] * gain)
        return self.node("DynamicQuantizeMatMul", x, levels, self.constant(step), "", bias, domain=_RUNTIME)

    def block(self, x: str, name: str, heads: int) -> str:
        normed = self.norm(x, f"{name}.norm1")
        parts = [self.linear(normed, f"{name}.attention.attention.{part}") for part in ("query", "key", "value")]
        attended = self.node("MultiHeadAttention", *parts, num_heads=heads, domain=_RUNTIME)
        gain = self.weights[f"{name}.layer_scale1.lambda1"]
        x = self.node("Add", x, self.linear(attended, f"{name}.attention.output.dense", gain))
        hidden = self.node("Gelu", self.linear(self.norm(x, f"{name}.norm2"), f"{name}.mlp.fc1"), domain=_RUNTIME)
        gain = self.weights[f"{name}.layer_scale2.lambda1"]
        return self.node("Add", x, self.linear(hidden, f"{name}.mlp.fc2", gain))


def build_graph(weights: Mapping[str, Weights]) -> tuple[bytes, Weights]:
    """The serialised graph, and the square grid of position vectors that its caller resizes to each image.

    The graph maps `patches` (1, n, 588) and `positions` (1, n, width) to the class token and the n patch tokens.
    """
    graph = _Graph(weights)
    projection = weights["embeddings.patch_embeddings.projection.weight"]
    positions = weights["embeddings.position_embeddings"]
    width = len(projection)
    pixels_first = projection.transpose(2, 3, 1, 0).reshape(-1, width)
    x = graph.node("Add", graph.node("MatMul", "patches", graph.constant(pixels_first)), "positions")
    x = graph.node("Concat", graph.constant(weights["embeddings.cls_token"] + positions[:, :1]), x, axis=1)
    for layer in range(sum(name.endswith("norm1.weight") for name in weights)):
        x = graph.block(x, f"encoder.layer.{layer}", width // _HEAD_WIDTH)
    inputs = [
        helper.make_tensor_value_info("patches", TensorProto.FLOAT, [1, "n", len(pixels_first)]),
        helper.make_tensor_value_info("positions", TensorProto.FLOAT, [1, "n", width]),
    ]
    output = helper.make_tensor_value_info(graph.norm(x, "layernorm"), TensorProto.FLOAT, [1, "tokens", width])
    model = helper.make_model(
        helper.make_graph(graph.nodes, "dinov2", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)],
        ir_version=8,
    )
    side = round((positions.shape[1] - 1) ** 0.5)
    grid = positions[0, 1:].reshape(side, side, width) + weights["embeddings.patch_embeddings.projection.bias"]
    return model.SerializeToString(), grid

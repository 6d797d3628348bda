"""DINOv2's transformer, converted from its published weights."""

from pathlib import Path

from activemem_vision.features.networks.checkpoints import Arrays, Weights
from activemem_vision.features.networks.graphs import RUNTIME, Graph


def convert(weights: Weights, _: Path) -> Arrays:
    """`graph` gives the class token and the patch tokens, at the end and half-way. `positions` is a square grid."""
    if "embeddings.register_tokens" in set(weights):
        raise ValueError("variants with registers are not supported")
    graph = Graph(weights, epsilon=1e-6)
    projection = weights["embeddings.patch_embeddings.projection.weight"]
    positions = weights["embeddings.position_embeddings"]
    width, layers = len(projection), sum(name.endswith("norm1.weight") for name in weights)
    pixels_first = projection.transpose(2, 3, 1, 0).reshape(-1, width)
    x = graph.node("Add", graph.node("MatMul", "patches", graph.constant(pixels_first)), "positions")
    x = graph.node("Concat", graph.constant(weights["embeddings.cls_token"] + positions[:, :1]), x, axis=1)
    entering = []
    for name in (f"encoder.layer.{layer}" for layer in range(layers)):
        entering.append(graph.norm(x, f"{name}.norm1"))
        projections = [f"{name}.attention.attention.{part}" for part in ("query", "key", "value")]
        attended = graph.attention(entering[-1], projections, width)
        gains = weights[f"{name}.layer_scale1.lambda1"], weights[f"{name}.layer_scale2.lambda1"]
        x = graph.node("Add", x, graph.linear(attended, f"{name}.attention.output.dense", gains[0]))
        hidden = graph.node("Gelu", graph.linear(graph.norm(x, f"{name}.norm2"), f"{name}.mlp.fc1"), domain=RUNTIME)
        x = graph.node("Add", x, graph.linear(hidden, f"{name}.mlp.fc2", gains[1]))
    side = round((positions.shape[1] - 1) ** 0.5)
    return {
        "graph": graph.session(graph.norm(x, "layernorm"), entering[layers // 2]),
        "positions": positions[0, 1:].reshape(side, side, width)
        + weights["embeddings.patch_embeddings.projection.bias"],
    }

"""OWL-ViT's detector, converted from its published weights. Its text encoder runs only here, on fixed prompts."""

import json
from pathlib import Path

import numpy as np

from activemem_vision.arrays import Vectors, unit
from activemem_vision.features.networks.checkpoints import Arrays, Weights
from activemem_vision.features.networks.graphs import HEAD_WIDTH, RUNTIME, Graph

VOCABULARY_FILE = "vocab.json"
OBJECTS = (
    *("an object", "a thing", "a small object", "a household item", "a product", "a package", "a container"),
    *("a toy", "a box", "a bottle", "a can", "a cup", "a plate", "a book", "a bag", "a tool", "a device"),
    *("food", "clothing", "a shoe", "a plant"),
)
"""The model has no score for "any object", and the likeliest of these stands in for one. Each word is one token."""
PEOPLE = ("a person", "a hand", "an arm")
CATEGORIES = {
    "bodies": (
        *("a face", "a human face", "a head", "a finger", "a man", "a woman", "a child", "a baby", "a pedestrian"),
        *("a human leg", "a human foot"),
    ),
    "belongings": (
        *("keys", "a key", "a phone", "a wallet", "a remote", "a pen", "glasses", "a watch", "headphones", "scissors"),
        *("a laptop", "a keyboard", "a screen", "an appliance", "a lamp", "a chair", "a bowl", "a mug", "a ball"),
    ),
    "fixtures": (
        *("a wall", "the floor", "a ceiling", "a door", "a window", "a table", "a cabinet", "a shadow"),
        *("the ground", "grass", "a road", "a building"),
    ),
}
"""They sort the proposals that nobody taught, and have no part in which boxes are proposed."""
_EPSILON = 1e-5
_GELU = 1.702


def convert(weights: Weights, folder: Path) -> Arrays:
    """`graph` gives, for each patch: a box's logits, an embedding, and the shift and scale of its similarities."""
    graph, tower = Graph(weights, _EPSILON), "owlvit.vision_model"
    projection = weights[f"{tower}.embeddings.patch_embedding.weight"]
    positions = weights[f"{tower}.embeddings.position_embedding.weight"]
    width = len(projection)
    x = graph.product("patches", projection.transpose(2, 3, 1, 0).reshape(-1, width), np.zeros(width, np.float32))
    first = weights[f"{tower}.embeddings.class_embedding"] + positions[0]
    x = graph.node("Concat", graph.constant(first[None, None]), graph.node("Add", x, "positions"), axis=1)
    x = graph.norm(x, f"{tower}.pre_layernorm")
    for name in _layers(weights, tower):
        projections = [f"{name}.self_attn.{part}_proj" for part in "qkv"]
        attended = graph.attention(graph.norm(x, f"{name}.layer_norm1"), projections, width)
        x = graph.node("Add", x, graph.linear(attended, f"{name}.self_attn.out_proj"))
        hidden = graph.linear(graph.norm(x, f"{name}.layer_norm2"), f"{name}.mlp.fc1")
        hidden = graph.node("QuickGelu", hidden, alpha=_GELU, domain=RUNTIME)
        x = graph.node("Add", x, graph.linear(hidden, f"{name}.mlp.fc2"))
    x = graph.norm(x, f"{tower}.post_layernorm")
    zero, one, end = (graph.constant(np.array([index], np.int64)) for index in (0, 1, 1 << 30))
    patches, whole = graph.node("Slice", x, one, end, one), graph.node("Slice", x, zero, one, one)
    box = x = graph.norm(graph.node("Mul", patches, whole), "layer_norm")
    for name in ("box_head.dense0", "box_head.dense1"):
        box = graph.node("Gelu", graph.linear(box, name), domain=RUNTIME)
    outputs = (
        graph.exact_linear(box, "box_head.dense2"),
        graph.linear(x, "class_head.dense0"),
        graph.exact_linear(x, "class_head.logit_shift"),
        graph.node("Elu", graph.exact_linear(x, "class_head.logit_scale")),
    )
    side, vocabulary = round((len(positions) - 1) ** 0.5), json.loads((folder / VOCABULARY_FILE).read_bytes())
    prompts = _encode_text(weights, vocabulary, OBJECTS + PEOPLE)
    return {
        "graph": graph.serialised(*outputs),
        "positions": positions[1:].reshape(side, side, width),
        "objects": prompts[: len(OBJECTS)],
        "people": prompts[len(OBJECTS) :],
        **{name: _encode_text(weights, vocabulary, each) for name, each in CATEGORIES.items()},
    }


def _layers(weights: Weights, tower: str) -> list[str]:
    count = sum(name.startswith(tower) and name.endswith("layer_norm1.weight") for name in weights)
    return [f"{tower}.encoder.layers.{layer}" for layer in range(count)]


def _encode_text(weights: Weights, vocabulary: dict[str, int], prompts: tuple[str, ...]) -> Vectors:
    """CLIP's causal transformer, read out at each prompt's end token."""

    def norm(x: Vectors, name: str) -> Vectors:
        standard = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + _EPSILON)
        return np.asarray(standard * weights[f"{name}.weight"] + weights[f"{name}.bias"], np.float32)

    def linear(x: Vectors, name: str) -> Vectors:
        return np.asarray(np.tensordot(x, weights[f"{name}.weight"], (-1, 1)) + weights[f"{name}.bias"], np.float32)

    tower, words = "owlvit.text_model", [prompt.split() for prompt in prompts]
    length = 2 + max(map(len, words))
    padded = [["<|startoftext|>", *(f"{word}</w>" for word in each), *["<|endoftext|>"] * length] for each in words]
    x = weights[f"{tower}.embeddings.token_embedding.weight"][[[vocabulary[t] for t in row[:length]] for row in padded]]
    x = x + weights[f"{tower}.embeddings.position_embedding.weight"][:length]
    for name in _layers(weights, tower):
        normed, by_head = norm(x, f"{name}.layer_norm1"), (len(x), length, -1, HEAD_WIDTH)
        query, key, value = (linear(normed, f"{name}.self_attn.{part}_proj").reshape(by_head) for part in "qkv")
        logits = np.einsum("pqhd,pkhd->phqk", query, key) / HEAD_WIDTH**0.5
        logits = np.where(np.tri(length, dtype=bool), logits, -np.inf)
        shares = np.exp(logits - logits.max(axis=-1, keepdims=True))
        attended = np.einsum("phqk,pkhd->pqhd", shares / shares.sum(axis=-1, keepdims=True), value)
        x = x + linear(attended.reshape(x.shape), f"{name}.self_attn.out_proj")
        hidden = linear(norm(x, f"{name}.layer_norm2"), f"{name}.mlp.fc1")
        x = x + linear(hidden * (1 + np.tanh(_GELU * hidden / 2)) / 2, f"{name}.mlp.fc2")
    ends = norm(x, f"{tower}.final_layer_norm")[np.arange(len(x)), [1 + len(each) for each in words]]
    return unit(ends @ weights["owlvit.text_projection.weight"].T)

"""OWL-ViT's detector and its text encoder, converted from its published weights."""

from pathlib import Path

import numpy as np

from activemem_vision.features.networks.checkpoints import Arrays, Weights
from activemem_vision.features.networks.graphs import RUNTIME, BlockGraph, ExactGraph, Graph, in_bytes
from activemem_vision.features.networks.text import TextEncoder

VOCABULARY_FILE = "vocab.json"
OBJECTS = (
    *("an object", "a thing", "a small object", "a household item", "a product", "a package", "a container"),
    *("a toy", "a box", "a bottle", "a can", "a cup", "a plate", "a book", "a bag", "a tool", "a device"),
    *("food", "clothing", "a shoe", "a plant"),
)
"""The model has no score for "any object", and the likeliest of these stands in for one."""
PEOPLE = ("a person", "a hand", "an arm")
CATEGORIES = {
    "bodies": (
        *("a face", "a human face", "a head", "a finger", "a man", "a woman", "a child", "a baby", "a pedestrian"),
        *("a human leg", "a human foot"),
    ),
    "belongings": (
        *("keys", "a key", "a phone", "a wallet", "a remote", "a pen", "glasses", "a watch", "headphones", "scissors"),
        *("a laptop", "a keyboard", "a screen", "an appliance", "a lamp", "a chair", "a bowl", "a mug", "a ball"),
        *("a fruit", "an apple", "a vegetable", "sunglasses", "a backpack", "an umbrella", "a computer mouse"),
    ),
    "clothes": ("clothing", "a shirt", "a sleeve", "a jacket", "trousers", "a shoe", "a hat"),
    "tables": ("a table", "a desk", "a kitchen counter"),
    "fixtures": (
        *("a wall", "the floor", "a ceiling", "a door", "a window", "a table", "a cabinet", "a shadow"),
        *("the ground", "grass", "a road", "a building"),
    ),
}
"""They sort the proposals that nobody taught, and have no part in which boxes are proposed."""
_EPSILON = 1e-5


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
    x = graph.encoder(x, tower, width, "QuickGelu")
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
    side = round((len(positions) - 1) ** 0.5)
    encode = TextEncoder(_text_tower(ExactGraph(weights, _EPSILON), folder)).encode
    return {
        "graph": graph.session(*outputs),
        "positions": positions[1:].reshape(side, side, width),
        "objects": encode(OBJECTS),
        "people": encode(PEOPLE),
        **{name: encode(each) for name, each in CATEGORIES.items()},
    }


def convert_text(weights: Weights, folder: Path) -> Arrays:
    """What `TextEncoder` takes. The tokens' embeddings are in signed bytes, each with its own step."""
    arrays = _text_tower(BlockGraph(weights, _EPSILON), folder)
    tokens, steps = in_bytes(arrays["tokens"])
    return arrays | {"tokens": tokens, "steps": steps}


def _text_tower(graph: Graph, folder: Path) -> Arrays:
    """CLIP's causal transformer."""
    weights, tower = graph.weights, "owlvit.text_model"
    tokens = weights[f"{tower}.embeddings.token_embedding.weight"]
    x = graph.norm(
        graph.encoder("tokens", tower, tokens.shape[1], "QuickGelu", unidirectional=1), f"{tower}.final_layer_norm"
    )
    x = graph.node("MatMul", x, graph.constant(weights["owlvit.text_projection.weight"].T))
    return {
        "graph": graph.session(x, inputs=["tokens"]),
        "vocabulary": np.frombuffer((folder / VOCABULARY_FILE).read_bytes(), np.uint8),
        "tokens": tokens,
        "steps": np.ones((len(tokens), 1), np.float32),
        "positions": weights[f"{tower}.embeddings.position_embedding.weight"],
    }

"""SigLIP's two transformers, converted from its published weights, and its tokenizer."""

import json
import re
import string
import unicodedata
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from activemem_vision.features.networks.checkpoints import Arrays, Weights
from activemem_vision.features.networks.graphs import HEAD_WIDTH, RUNTIME, BlockGraph, in_bytes

TOKENIZER_FILE = "tokenizer.json"
END = 1
"""The token that ends a text, and pads it."""
_EPSILON = 1e-6
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_LONGEST_PIECE = 16


def convert_vision(weights: Weights, _: Path) -> Arrays:
    """`graph` gives one embedding for a picture."""
    graph, tower, head = BlockGraph(weights, _EPSILON), "vision_model", "vision_model.head"
    projection = weights[f"{tower}.embeddings.patch_embedding.weight"]
    positions, width = weights[f"{tower}.embeddings.position_embedding.weight"], len(projection)
    x = graph.node("MatMul", "patches", graph.constant(projection.transpose(2, 3, 1, 0).reshape(-1, width)))
    x = graph.encoder(graph.node("Add", x, "positions"), tower, width, "FastGelu")
    x = graph.norm(x, f"{tower}.post_layernorm")
    matrices, biases = (np.split(weights[f"{head}.attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
    probe = graph.constant(weights[f"{head}.probe"] @ matrices[0].T + biases[0])
    keys, values = (graph.product(x, matrices[n].T, biases[n]) for n in (1, 2))
    x = graph.node("MultiHeadAttention", probe, keys, values, num_heads=width // HEAD_WIDTH, domain=RUNTIME)
    x = graph.linear(x, f"{head}.attention.out_proj")
    x = graph.node("Add", x, graph.perceptron(graph.norm(x, f"{head}.layernorm"), f"{head}.mlp", "FastGelu"))
    side = round(len(positions) ** 0.5)
    return {
        "graph": graph.serialised(x),
        "positions": positions.reshape(side, side, width) + weights[f"{tower}.embeddings.patch_embedding.bias"],
    }


def convert_text(weights: Weights, folder: Path) -> Arrays:
    """The last row that `graph` gives is the text's embedding. A cosine with it, times `scale`, is in log odds."""
    graph, tower = BlockGraph(weights, _EPSILON), "text_model"
    tokens, steps = in_bytes(weights[f"{tower}.embeddings.token_embedding.weight"])
    x = graph.norm(graph.encoder("tokens", tower, tokens.shape[1], "FastGelu"), f"{tower}.final_layer_norm")
    pieces = json.loads((folder / TOKENIZER_FILE).read_bytes())["model"]["vocab"]
    return {
        "graph": graph.serialised(graph.linear(x, f"{tower}.head"), inputs=["tokens"]),
        "pieces": np.frombuffer(json.dumps(pieces).encode(), np.uint8),
        "tokens": tokens,
        "steps": steps,
        "positions": weights[f"{tower}.embeddings.position_embedding.weight"],
        "scale": np.exp(weights["logit_scale"][0]),
    }


def tokenize(text: str, pieces: Mapping[str, tuple[int, float]]) -> list[int] | None:
    """SentencePiece's likeliest split, from each piece's token and log probability. None if a letter has no piece."""
    words = _PUNCTUATION.sub("", unicodedata.normalize("NFKC", text).lower()).split()
    spelt = "".join(f"\u2581{word}" for word in words)
    best: dict[int, tuple[float, list[int]]] = {0: (0, [])}
    for end in range(1, len(spelt) + 1):
        starts = (start for start in range(max(end - _LONGEST_PIECE, 0), end) if start in best)
        splits = [(best[start], piece) for start in starts if (piece := pieces.get(spelt[start:end]))]
        if splits:
            best[end] = max((so_far + more, [*ids, id]) for (so_far, ids), (id, more) in splits)
    return best[len(spelt)][1] if len(spelt) in best else None

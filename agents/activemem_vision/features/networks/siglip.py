"""SigLIP's two transformers, converted from its published weights, and its tokenizer."""

import json
import re
import string
import unicodedata
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from activemem_vision.arrays import Vectors, unit
from activemem_vision.features.networks.checkpoints import Arrays, Weights
from activemem_vision.features.networks.graphs import HEAD_WIDTH, RUNTIME, BlockGraph, in_bytes
from activemem_vision.features.networks.sessions import Session

TOKENIZER_FILE = "tokenizer.json"
_END, _UNKNOWN = 1, 2
_UNKNOWN_LOG_PROBABILITY = -30
PROMPT = "a photo of a {}"
COMMON_THINGS = (
    "object, thing, container, box, cardboard box, package, bag, plastic bag, backpack, basket, bin, bottle, jar, "
    "can, cup, bowl, plate, tray, pot, cutlery, food, fruit, snack, drink, book, paper, folder, poster, picture, "
    "label, sign, pen, tool, cable, device, computer, monitor, keyboard, phone, speaker, lamp, light, clock, "
    "appliance, sink, switch, handle, toy, figurine, ball, animal, plant, flower, vase, decoration, clothes, shoe, "
    "hat, towel, cloth, pillow, blanket, curtain, rug, chair, sofa, bed, table, desk, shelf, cabinet, drawer, door, "
    "window, wall, floor, mirror, pole, rock, tree, building, vehicle, person, hand, shadow, pattern, blur"
)
"""What other words have to compete with."""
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
        "graph": graph.session(x),
        "positions": positions.reshape(side, side, width) + weights[f"{tower}.embeddings.patch_embedding.bias"],
    }


def convert_text(weights: Weights, folder: Path) -> Arrays:
    """The last row that `graph` gives is the text's embedding. A cosine with it, times `scale`, is in log odds."""
    graph, tower = BlockGraph(weights, _EPSILON), "text_model"
    tokens, steps = in_bytes(weights[f"{tower}.embeddings.token_embedding.weight"])
    x = graph.norm(graph.encoder("tokens", tower, tokens.shape[1], "FastGelu"), f"{tower}.final_layer_norm")
    pieces = json.loads((folder / TOKENIZER_FILE).read_bytes())["model"]["vocab"]
    arrays = {
        "graph": graph.session(graph.linear(x, f"{tower}.head"), inputs=["tokens"]),
        "pieces": np.frombuffer(json.dumps(pieces).encode(), np.uint8),
        "tokens": tokens,
        "steps": steps,
        "positions": weights[f"{tower}.embeddings.position_embedding.weight"],
        "scale": np.exp(weights["logit_scale"][0]),
    }
    encode = TextTower(arrays).encode
    return arrays | {"common": np.stack([encode(PROMPT.format(each)) for each in COMMON_THINGS.split(", ")])}


class TextTower:
    def __init__(self, arrays: Arrays) -> None:
        self._session: Session = arrays["graph"]
        self._pieces = {piece: (id, odds) for id, (piece, odds) in enumerate(json.loads(arrays["pieces"].tobytes()))}
        self._tokens, self._steps, self._positions = arrays["tokens"], arrays["steps"], arrays["positions"]

    def encode(self, text: str) -> Vectors:
        """A unit vector. It reads 63 tokens, which is about 250 letters of English."""
        ids = tokenize(text, self._pieces)[: len(self._positions) - 1]
        ids += [_END] * (len(self._positions) - len(ids))
        tokens = self._tokens[ids] * self._steps[ids] + self._positions
        return unit(self._session.run({"tokens": tokens[None]})[0][0, -1])


def tokenize(text: str, pieces: Mapping[str, tuple[int, float]]) -> list[int]:
    """SentencePiece's likeliest split, from each piece's token and log probability."""
    words = _PUNCTUATION.sub("", unicodedata.normalize("NFKC", text).lower()).split()
    spelt = "".join(f"\u2581{word}" for word in words)
    best: list[tuple[float, list[int]]] = [(0, [])]
    for end in range(1, len(spelt) + 1):
        starts = range(max(end - _LONGEST_PIECE, 0), end)
        splits = [(best[start], piece) for start in starts if (piece := pieces.get(spelt[start:end]))]
        splits.append((best[-1], (_UNKNOWN, _UNKNOWN_LOG_PROBABILITY)))
        best.append(max((so_far + more, [*ids, id]) for (so_far, ids), (id, more) in splits))
    return best[-1][1]

"""Whisper's encoder and decoder (Radford et al., 2022) in NumPy, from the published weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from activemem_agents.speech.audio import Floats

_HEAD_WIDTH = 64

Context = list[tuple[Floats, Floats]]
"""Attention keys and values for each layer, as batch x heads x positions x head width."""


@dataclass(frozen=True)
class Decoding:
    """Some equally long token sequences for one recording, and the log-probabilities of each one's next token."""

    audio: Context
    text: Context
    next_token: Floats


def _gelu(x: Floats) -> Floats:
    result: Floats = 0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x)))
    return result


def _heads(x: Floats) -> Floats:
    return x.reshape(*x.shape[:2], -1, _HEAD_WIDTH).transpose(0, 2, 1, 3)


class Whisper:
    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self._weights = {name.removeprefix("model."): np.asarray(value, np.float32) for name, value in weights.items()}
        self.bands = self._weights["encoder.conv1.weight"].shape[1]

    def listen(self, spectrogram: Floats) -> Context:
        x = self._convolve(self._convolve(spectrogram, "encoder.conv1", 1), "encoder.conv2", 2)
        x = (x + self._weights["encoder.embed_positions.weight"][: len(x)])[None]
        for layer in self._layers("encoder"):
            normed = self._norm(x, f"{layer}.self_attn_layer_norm")
            x = x + self._attend(normed, self._remember(normed, f"{layer}.self_attn"), f"{layer}.self_attn")
            x = x + self._feed_forward(x, layer)
        x = self._norm(x, "encoder.layer_norm")
        return [self._remember(x, f"{layer}.encoder_attn") for layer in self._layers("decoder")]

    def begin(self, audio: Context, token: int) -> Decoding:
        nothing = audio[0][0][:, :, :0]
        empty = Decoding(audio, [(nothing, nothing)] * len(audio), np.zeros((1, 0), np.float32))
        return self.extend(empty, [0], [token])

    def extend(self, decoding: Decoding, rows: Sequence[int], tokens: Sequence[int]) -> Decoding:
        """The sequences `rows`, which may repeat, each followed by its token."""
        vocabulary = self._weights["decoder.embed_tokens.weight"]
        position = self._weights["decoder.embed_positions.weight"][decoding.text[0][0].shape[2]]
        x = (vocabulary[list(tokens)] + position)[:, None]
        text: Context = []
        for layer, audio, past in zip(self._layers("decoder"), decoding.audio, decoding.text, strict=True):
            normed = self._norm(x, f"{layer}.self_attn_layer_norm")
            new = self._remember(normed, f"{layer}.self_attn")
            keys, values = (np.concatenate([past[part][list(rows)], new[part]], axis=2) for part in (0, 1))
            text.append((keys, values))
            x = x + self._attend(normed, text[-1], f"{layer}.self_attn")
            x = x + self._attend(self._norm(x, f"{layer}.encoder_attn_layer_norm"), audio, f"{layer}.encoder_attn")
            x = x + self._feed_forward(x, layer)
        logits = self._norm(x, "decoder.layer_norm")[:, 0] @ vocabulary.T
        return Decoding(decoding.audio, text, log_softmax(logits, axis=1))

    def _layers(self, half: str) -> list[str]:
        count = sum(name.startswith(half) and name.endswith("fc1.weight") for name in self._weights)
        return [f"{half}.layers.{index}" for index in range(count)]

    def _linear(self, x: Floats, name: str) -> Floats:
        product = x.reshape(-1, x.shape[-1]) @ self._weights[f"{name}.weight"].T
        return (product + self._weights.get(f"{name}.bias", 0)).reshape(*x.shape[:-1], -1)

    def _norm(self, x: Floats, name: str) -> Floats:
        normed = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
        result: Floats = normed * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]
        return result

    def _convolve(self, x: Floats, name: str, stride: int) -> Floats:
        kernel = self._weights[f"{name}.weight"]
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((1, 1), (0, 0))), 3, axis=0)[::stride]
        product = windows.reshape(len(windows), -1) @ kernel.reshape(len(kernel), -1).T
        return _gelu(product + self._weights[f"{name}.bias"])

    def _feed_forward(self, x: Floats, layer: str) -> Floats:
        hidden = self._linear(self._norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self._linear(_gelu(hidden), f"{layer}.fc2")

    def _remember(self, x: Floats, name: str) -> tuple[Floats, Floats]:
        return _heads(self._linear(x, f"{name}.k_proj")), _heads(self._linear(x, f"{name}.v_proj"))

    def _attend(self, x: Floats, context: tuple[Floats, Floats], name: str) -> Floats:
        keys, values = context
        scores = _heads(self._linear(x, f"{name}.q_proj")) @ keys.transpose(0, 1, 3, 2)
        scores *= _HEAD_WIDTH**-0.5
        scores -= scores.max(axis=-1, keepdims=True)
        np.exp(scores, out=scores)
        attended = scores @ values / scores.sum(axis=-1, keepdims=True)
        return self._linear(attended.transpose(0, 2, 1, 3).reshape(x.shape), f"{name}.out_proj")

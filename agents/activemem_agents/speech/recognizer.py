"""Picks the entry of a lexicon that Whisper finds likeliest, or none if dictation explains the sound far better."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.special import logsumexp

from activemem_agents.speech.audio import FRAMES_PER_S, RATE_HZ, Floats, log_mel
from activemem_agents.speech.lexicon import LexiconEntry
from activemem_agents.speech.whisper import Decoding, Whisper
from activemem_schemas.errors import ActiveMemError
from activemem_schemas.fields import Probability
from activemem_vision.features.networks.hub import NetworkError, fetch

HUB_MODEL = "openai/whisper-tiny"
MODEL_VARIABLE = "ACTIVEMEM_SPEECH_MODEL"
_FILES = ("model.safetensors", "tokenizer.json")
_SOUND_MARKS = ("[", "(", "*", "♪")
"""Whisper writes what is not speech as subtitles do: `[Music]`."""
_WITHIN_A_TIME = re.compile(r"(\d\.\d+|\d ?[ap]\.m|[ap]\.m\. \w+)$", re.IGNORECASE)


class SpeechError(ActiveMemError):
    """The speech model cannot be used."""


@dataclass(frozen=True)
class SpeechSettings:
    margin_nats: NonNegativeFloat = 2.0
    """How much likelier dictation may be than the best entry. More accepts more mumbling, and more wrong words."""
    guess_nats: NonNegativeFloat = 4.0
    """The same for an entry that is offered to the speaker to confirm. More asks back after more stray words."""
    beam: PositiveInt = 12
    """Beginnings kept at each token. More costs time, and helps only where many entries begin alike."""
    window_s: Annotated[int, Field(gt=0, le=30)] = 10
    """Audio is padded to this. Whisper was trained on 30, which takes three times as long."""
    quietest_peak: Probability = 0.004
    """Of full scale. Below it nothing was said: Whisper invents words for silence."""
    most_tokens: PositiveInt = 32
    """Dictation stops here, which bounds the time spent on a recording that makes Whisper repeat itself."""


@dataclass(frozen=True)
class SpeechResult:
    """`text` is free dictation. `best` is the likeliest entry, `confidence` its share among them."""

    text: str = ""
    best: LexiconEntry | None = None
    confidence: float = 0
    accepted: bool = False
    plausible: bool = False
    """Accepted, or near enough to ask back."""


@dataclass
class _Prefix:
    """A node of the tree of all spellings' tokens."""

    following: dict[int, "_Prefix"] = field(default_factory=dict)
    completes: LexiconEntry | None = None


class Recognizer:
    def __init__(self, folder: Path, settings: SpeechSettings | None = None) -> None:
        from safetensors.numpy import load_file

        try:
            from tokenizers import Tokenizer
        except ImportError:
            raise SpeechError('speech is an extra: in the checkout, run `pip install ".[speech]"`') from None
        if missing := [name for name in _FILES if not (folder / name).is_file()]:
            raise SpeechError(f"{folder} has no {missing[0]}; it should be a copy of a model such as {HUB_MODEL}")
        self._settings = settings or SpeechSettings()
        self._model = Whisper(load_file(folder / _FILES[0]))
        self._tokenizer = Tokenizer.from_file(str(folder / _FILES[1])).compile()
        token = self._tokenizer.token_to_id
        self._prompt = [token(f"<|{name}|>") for name in ("startoftranscript", "en", "transcribe", "notimestamps")]
        self._end = token("<|endoftext|>")
        self._endings = [self._end, token("."), token("?"), token("!")]

    @classmethod
    def load(cls, settings: SpeechSettings | None = None) -> Self:
        """The model that `MODEL_VARIABLE` names, as a folder or on the hub; by default `HUB_MODEL`."""
        name = os.environ.get(MODEL_VARIABLE) or HUB_MODEL
        if Path(name).expanduser().is_dir():
            return cls(Path(name).expanduser(), settings)
        try:
            return cls(fetch(name, _FILES, variable=MODEL_VARIABLE), settings)
        except NetworkError as error:
            raise SpeechError(str(error)) from error

    def recognize(self, samples: Floats, lexicon: Sequence[LexiconEntry]) -> SpeechResult:
        if len(samples) < RATE_HZ / 10 or np.abs(samples).max() < self._settings.quietest_peak:
            return SpeechResult()
        # A word that starts on the very first sample is often misheard.
        samples = np.pad(samples * (0.5 / np.abs(samples).max()), (RATE_HZ // 4, 0))
        frames = max(self._settings.window_s, len(samples) // RATE_HZ + 2) * FRAMES_PER_S
        start = self._model.begin(self._model.listen(log_mel(samples, frames, self._model.bands)), self._prompt[0])
        for token in self._prompt[1:]:
            start = self._model.extend(start, [0], [token])
        text, dictated = self._dictate(start)
        if text.startswith(_SOUND_MARKS):
            return SpeechResult()
        scores = self._score(start, lexicon)
        if not scores:
            return SpeechResult(text)
        best = max(scores, key=scores.__getitem__)
        confidence = float(np.exp(scores[best] - logsumexp(list(scores.values()))))
        behind = dictated - scores[best]
        accepted, plausible = behind < self._settings.margin_nats, behind < self._settings.guess_nats
        return SpeechResult(text, best, min(confidence, 1), accepted, plausible)

    def _dictate(self, decoding: Decoding) -> tuple[str, float]:
        """The greedy transcript of the first sentence, and its log-probability."""
        tokens: list[int] = []
        scores: list[float] = []
        while len(tokens) < self._settings.most_tokens:
            token = self._likeliest(decoding)
            if token in self._endings and not self._goes_on(decoding, [*tokens, token]):
                ending = logsumexp(decoding.next_token[0, self._endings])
                return self._tokenizer.decode(tokens).strip(), float(sum(scores) + ending)
            tokens.append(token)
            scores.append(decoding.next_token[0, token])
            decoding = self._model.extend(decoding, [0], [token])
        # It is repeating itself, and the sum over all that would make any entry look good.
        return "", float(scores[0])

    def _likeliest(self, decoding: Decoding) -> int:
        return int(decoding.next_token[0, : self._end + 1].argmax())

    def _goes_on(self, decoding: Decoding, tokens: list[int]) -> bool:
        """The full stops in "9.30" and "3 p.m. yesterday" end no sentence."""
        if not re.search(r"\d ?([ap](\.m)?)?\.$", self._tokenizer.decode(tokens), re.IGNORECASE):
            return False
        following = self._likeliest(self._model.extend(decoding, [0], tokens[-1:]))
        return bool(_WITHIN_A_TIME.search(self._tokenizer.decode([*tokens, following])))

    def _score(self, decoding: Decoding, lexicon: Sequence[LexiconEntry]) -> dict[LexiconEntry, float]:
        """Beam search along the lexicon's spellings, so that its size costs little. One entry's spellings add up."""
        scores: dict[LexiconEntry, float] = {}
        beam = [(0.0, self._tree(lexicon))]
        while True:
            longer = []
            for row, (score, prefix) in enumerate(beam):
                likelihood = decoding.next_token[row]
                if entry := prefix.completes:
                    ended = score + logsumexp(likelihood[self._endings])
                    scores[entry] = float(np.logaddexp(scores.get(entry, -np.inf), ended))
                longer += [(score + likelihood[token], row, token, node) for token, node in prefix.following.items()]
            longer = sorted(longer, key=lambda each: -each[0])[: self._settings.beam]
            if not longer:
                return scores
            decoding = self._model.extend(decoding, [each[1] for each in longer], [each[2] for each in longer])
            beam = [(each[0], each[3]) for each in longer]

    def _tree(self, lexicon: Sequence[LexiconEntry]) -> _Prefix:
        root = _Prefix()
        for entry in lexicon:
            for spelling in sorted(entry.spellings()):
                prefix = root
                for token in self._tokenizer.encode(spelling, add_special_tokens=False, encode_special_tokens=True).ids:
                    prefix = prefix.following.setdefault(token, _Prefix())
                prefix.completes = prefix.completes or entry
        return root

"""The sentences that a speaker could mean, and the ways in which Whisper might write each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_SLOT = "{label}"
_NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_AS_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS)}
_AS_WORDS = {digits: word for word, digits in _AS_DIGITS.items()}


@dataclass(frozen=True)
class LexiconEntry:
    """A phrase, with the label that fills its slot if it has one."""

    phrase: str
    label: str | None = None

    def spellings(self) -> set[str]:
        words = self.phrase.replace(_SLOT, self.label or "").replace("_", " ").lower().split()
        texts = {" ".join(numbers.get(word, word) for word in words) for numbers in ({}, _AS_DIGITS, _AS_WORDS)}
        return {" " + cased for text in texts if text for cased in (text, text.capitalize(), text.title())}


def expand(phrases: Sequence[str], labels: Iterable[str]) -> list[LexiconEntry]:
    """With no phrases, each label alone."""
    names = sorted(set(labels))
    entries: list[LexiconEntry] = []
    for phrase in dict.fromkeys(phrases or [_SLOT]):
        entries += [LexiconEntry(phrase, label) for label in names] if _SLOT in phrase else [LexiconEntry(phrase)]
    return entries

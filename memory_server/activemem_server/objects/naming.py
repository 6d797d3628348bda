"""Which labels a person's words stand for. Questions ask here; verbs that change or erase take a label as it is."""

import difflib
import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from activemem_schemas.problems import Refusal
from activemem_server.objects.time_phrases import NUMBERS
from activemem_server.storage.records import label_key

_SUGGESTIONS = 3
_ARTICLES = frozenset({"the", "a", "an", "my", "our", "your"})
_AFTER_THE_NOUN = frozenset({"of", "with", "for", "from", "in", "on", "at"})
_PUNCTUATION = "['\u2019\"\u201c\u201d?!]|\\.+$"
_PLURAL_ENDINGS = {
    r"$": "s",
    r"(?<=[sxzoh])$": "es",
    r"(?<=[^aeiou])y$": "ies",
    r"fe?$": "ves",
    r"ouse$": "ice",
}
_OTHER_THINGS = frozenset({"glasses", "shorts"})
"""Alone, these are no plurals: who asks for their glasses does not want the wine glass."""


class _Name(NamedTuple):
    """The words of a name, and the one that says what the thing is: a "phone charger" is no phone."""

    words: tuple[str, ...]
    noun: str
    joined: str
    """With spaces only between digits: "lunch box" is "lunchbox", but "bin 1 2" is not "bin 12"."""


_MOST_CHOICES = 6


def labels_meant(words: str, labels: Iterable[str]) -> list[str]:
    """The label itself; else those that are it in another spelling; else those that say the same, and more.

    "mugs" and "my mug" are spellings of "mug". "white mug" says more than "mug", and nothing of a "red mug".
    """
    text = label_key(words)
    found = labels_of_kind(text, labels)
    return [text] if text in found else [each for each in found if _spelt_alike(_name(each), _name(text))] or found


def labels_of_kind(words: str, labels: Iterable[str]) -> list[str]:
    """All of those three: the nearest "mug" may be the "white mug", even if another is called just "mug"."""
    text = label_key(words)
    return [label for label in sorted(labels) if label == text or _fits(_name(label), _name(text))]


def bare(words: str) -> str:
    """Without "my" or "the", which say nothing of what a thing looks like."""
    first, _, rest = words.partition(" ")
    return rest if first in _ARTICLES and rest else words


def near(text: str, known: Iterable[str]) -> list[str]:
    """Those that contain it or are spelt like it, then those that share a word with it."""
    choices, words = sorted(known), set(text.split()) - _ARTICLES
    containing = [each for each in choices if len(text) > 2 and text in each]
    alike = difflib.get_close_matches(text, choices, _SUGGESTIONS, 0.65)
    return list(dict.fromkeys([*containing, *alike, *(c for c in choices if words & set(c.split()))]))[:_SUGGESTIONS]


@lru_cache(maxsize=16384)
def _name(label: str) -> _Name:
    head, *details = re.split(r"[(,]", bare(re.sub(_PUNCTUATION, "", label)))  # as in "mug (dark blue)"
    words, more = _words(head), _words(" ".join(details))
    ends = next((n for n, word in enumerate(words) if n and word in _AFTER_THE_NOUN), len(words))
    nouns = [word for word in words[:ends] if not re.fullmatch(r"[\d.]+|[a-z]", word)]  # as in "box 2"
    joined = re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words + more))
    return _Name(words + more, (nouns or words or more or ("",))[-1], joined)


def _words(text: str) -> tuple[str, ...]:
    split = re.split(r"[\s_#)-]+|(?<=[a-z]{2})(?=\d)", text)
    return tuple(str(NUMBERS.get(word, word)) for word in split if word)


@lru_cache(maxsize=16384)
def _forms(word: str) -> frozenset[str]:
    """Itself, and what its plural may be."""
    if len(word) < 2 or not word[-1].isalpha():
        return frozenset({word})
    return frozenset({word, *(re.sub(ending, plural, word, count=1) for ending, plural in _PLURAL_ENDINGS.items())})


def _same_word(one: str, other: str) -> bool:
    return one[:1] == other[:1] and (one in _forms(other) or other in _forms(one))


def _spelt_alike(name: _Name, asked: _Name) -> bool:
    return _same_word(name.joined, asked.joined)


def _fits(name: _Name, asked: _Name) -> bool:
    if not asked.words or (len(asked.words) == 1 and _OTHER_THINGS & ({name.noun} ^ {asked.noun})):
        return False
    narrows = _same_word(name.noun, asked.noun) and all(
        any(_same_word(word, each) for each in name.words) for word in asked.words
    )
    return narrows or _spelt_alike(name, asked)


def called(name: str, known: Collection[str], what: str) -> str:
    """A question in words has lost the name's capitals and hyphens."""
    alike = [name] if name in known else [each for each in known if _letters(each) == _letters(name)]
    if len(alike) != 1:
        advice = f"try {choices(alike or known)}" if known else "there is none yet"
        raise Refusal("not-found", f"no {what} is called {name!r}: {advice}")
    return alike[0]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def choices(names: Iterable[str]) -> str:
    return " or ".join(map(repr, sorted(names)[:_MOST_CHOICES]))
